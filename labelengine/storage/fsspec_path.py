"""`Location`: a local `Path`, or the same interface over an fsspec file system."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

from labelengine.storage.file_stat import FileStat

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class FsspecPath(ABC):
    """The subset of `pathlib.Path` that sources and corpora need.

    It is not `os.PathLike`, so that code which assumes a local file fails instead of creating a
    directory named `s3:`. Unlike fsspec's `isfile`, no method reports an outage as a missing file.
    """

    def __init__(self, container: "Location | str", key: str = "") -> None:
        self.container = container  # the bucket's URL, or the archive
        self.key = posixpath.normpath(f"/{key}").strip("/")

    @abstractmethod
    def connect(self) -> AbstractContextManager[tuple["AbstractFileSystem", str]]:
        """Yields the file system and the path in it, and translates that file system's errors."""

    @abstractmethod
    def open(self, mode: Literal["rb"], buffering: int = -1) -> BinaryIO: ...

    @staticmethod
    @abstractmethod
    def _to_stat(info: dict[str, Any]) -> FileStat: ...

    def __str__(self) -> str:
        return f"{self.container}/{self.key}" if self.key else str(self.container)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FsspecPath) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __lt__(self, other: "Location") -> bool:
        return self.parts < other.parts

    def joinpath(self, *segments: str | PurePosixPath | Path) -> Self:
        return type(self)(self.container, "/".join([self.key, *map(str, segments)]))

    def __truediv__(self, segment: str | PurePosixPath | Path) -> Self:
        return self.joinpath(segment)

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(str(self)).parts

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Location":
        if self.key or isinstance(self.container, str):
            return self / ".."
        return self.container.parent

    @property
    def parents(self) -> tuple["Location", ...]:
        return () if self.parent == self else (self.parent, *self.parent.parents)

    def with_name(self, name: str) -> "Location":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Location":
        return self.with_name(self.stem + suffix)

    def relative_to(self, other: "Location") -> PurePosixPath:
        return PurePosixPath(str(self)).relative_to(str(other))

    def is_relative_to(self, other: "Location") -> bool:
        return PurePosixPath(str(self)).is_relative_to(str(other))

    def as_posix(self) -> str:
        return str(self)

    def absolute(self) -> Self:
        return self

    resolve = expanduser = absolute

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self._get_type() is not None

    def is_file(self) -> bool:
        return self._get_type() == "file"

    def is_dir(self) -> bool:
        return self._get_type() == "directory"

    def stat(self) -> FileStat:
        with self.connect() as (filesystem, path):
            info = filesystem.info(path)
        return self._to_stat(info) if info["type"] == "file" else FileStat()

    def iterdir(self) -> Iterator[Self]:
        with self.connect() as (filesystem, path):
            names = {name.rstrip("/") for name in filesystem.ls(path, detail=False)} - {path}
        return (self / posixpath.basename(name) for name in sorted(names))

    def find_files(self) -> dict[str, FileStat]:
        """Every file below this directory, by relative path, from one paged listing."""
        with self.connect() as (filesystem, path):
            infos = filesystem.find(path, detail=True)
        prefix = f"{path}/" if path else ""
        return {
            name.removeprefix(prefix): self._to_stat(info)
            for name, info in infos.items()
            # Consoles represent a directory as an empty object whose key ends in a slash.
            if name.startswith(prefix) and info["type"] == "file" and not name.endswith("/")
        }

    def read_bytes(self) -> bytes:
        with self.connect() as (filesystem, path):
            return filesystem.cat_file(path)

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes().decode(encoding, errors)

    def unlink(self, missing_ok: bool = True) -> None:
        """Deleting a missing object is never an error on S3."""
        with self.connect() as (filesystem, path):
            filesystem.rm_file(path)

    def _get_type(self) -> str | None:
        try:
            with self.connect() as (filesystem, path):
                return filesystem.info(path)["type"]
        except FileNotFoundError:
            return None


Location = Path | FsspecPath
