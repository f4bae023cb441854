"""Atomic and durable writes."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labelengine.storage.fsspec_path import Location

PARTIAL_SUFFIX = ".partial"


def get_cache_directory() -> Path:
    """Holds the work directories and the cached shards of corpora on S3."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "labelengine")
    return Path(os.environ.get("LABELENGINE_CACHE") or default).expanduser().absolute()


@contextmanager
def replace_atomically(path: Path, *, sync: bool = False) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block succeeds.

    With `sync`, the file also survives a power failure once the block has ended.
    """
    _make_directory(path.parent, sync)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield temporary_path
        _rename(temporary_path, path, sync)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(location: Location, content: bytes, *, sync: bool = False) -> None:
    if isinstance(location, Path):
        with replace_atomically(location, sync=sync) as temporary_path:
            temporary_path.write_bytes(content)
    else:
        with location.connect() as (filesystem, path):
            filesystem.pipe_file(path, content)


def move_file(source: Path, destination: Location) -> None:
    """Atomic and durable. `source` is kept if the move fails."""
    if isinstance(destination, Path):
        _make_directory(destination.parent, sync=True)
        try:
            return _rename(source, destination, sync=True)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        with replace_atomically(destination, sync=True) as temporary_path:
            shutil.copyfile(source, temporary_path)
    else:
        with destination.connect() as (filesystem, path):
            filesystem.put_file(str(source), path, max_concurrency=4)
    return source.unlink()


def _sync_path(path: Path) -> None:
    """Flushes a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as on some network file systems
            raise
    finally:
        os.close(descriptor)


def _rename(source: Path, destination: Path, sync: bool) -> None:
    if sync:
        _sync_path(source)
    os.replace(source, destination)
    if sync:
        _sync_path(destination.parent)


def _make_directory(directory: Path, sync: bool) -> None:
    if not directory.is_dir():
        _make_directory(directory.parent, sync)
        directory.mkdir(exist_ok=True)
        if sync:
            _sync_path(directory.parent)
