"""A zip archive as a read-only directory."""

import errno
import functools
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal

from fsspec.implementations.zip import ZipFileSystem

from labelengine.errors import StorageError
from labelengine.storage.file_stat import FileStat
from labelengine.storage.fsspec_path import FsspecPath, Location


class ZipPath(FsspecPath):
    container: Location

    @contextmanager
    def connect(self) -> Iterator[tuple[ZipFileSystem, str]]:
        stat = self.container.stat()
        try:
            filesystem = _open_archive(self.container, os.getpid(), stat.st_size, stat.st_mtime_ns)
            yield filesystem, self.key
        except (FileNotFoundError, KeyError):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise StorageError(
                f"{self} cannot be read as a zip archive ({error}). Download it again, or extract "
                "it and pass the directory."
            ) from error

    def open(self, mode: Literal["rb"], buffering: int = -1) -> BinaryIO:
        with self.connect() as (filesystem, path):
            return filesystem.open(path, mode)

    def _get_type(self) -> str | None:
        return super()._get_type() if self.key else "directory"

    @staticmethod
    def _to_stat(info: dict[str, Any]) -> FileStat:
        return FileStat(info["size"], etag=f"{info['CRC']:08x}")


@functools.lru_cache(maxsize=16)
def _open_archive(archive: Location, process_id: int, size: int, mtime_ns: int) -> ZipFileSystem:
    """The other parameters are the cache key: a forked process would share the file offset."""
    filesystem = ZipFileSystem(archive.open("rb"))
    filesystem.exists("")  # builds the index, which is not thread-safe
    return filesystem
