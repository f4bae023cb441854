"""Extracts zip and tar archives: regular files only, and only inside the target directory."""

import filecmp
import functools
import gzip
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from labelengine.errors import LabelEngineError
from labelengine.sources.download import ProgressCallback, require_free_space

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_FILES = 5_000_000
MAX_DEPTH = 64
# Label files compress about 30-fold. Blank masks compress more, but stay below MIN_SIZE_LIMIT.
MAX_COMPRESSION_RATIO = 200
MIN_SIZE_LIMIT = 2**30

_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
)


@dataclass(frozen=True)
class _ArchiveMember:
    name: str
    size: int
    is_regular: bool  # not a link, device or pipe
    open: Callable[[], IO[bytes] | None]


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def extract_archive(
    archive: Path, directory: Path, progress: ProgressCallback | None = None
) -> None:
    """Extracts into the temporary `directory`, which `merge_tree` then moves to its destination."""
    directory.mkdir(parents=True, exist_ok=True)
    archive_size = archive.stat().st_size
    require_free_space(directory, archive_size, f"Extracting {archive.name}")
    limit, extracted_size = max(MIN_SIZE_LIMIT, archive_size * MAX_COMPRESSION_RATIO), 0
    try:
        with archive.open("rb") as stream:
            for count, member in enumerate(_iterate_members(stream, archive), 1):
                # Both libraries stop reading a member at its declared size.
                extracted_size += member.size
                if extracted_size > limit or count > MAX_FILES:
                    raise _make_unsafe_error(
                        archive, f"expands to over {limit / 1e9:,.0f} GB or {MAX_FILES:,} files"
                    )
                _write_member(member, directory / _validate_member_path(member, archive))
                if progress:
                    progress(stream.tell(), archive_size)
    except _CORRUPTION_ERRORS as error:
        raise LabelEngineError(
            f"{archive} is corrupt or truncated ({str(error).splitlines()[0]}). "
            "Delete it and download it again."
        ) from error
    except NotImplementedError as error:
        raise LabelEngineError(
            f"{archive} uses an unsupported compression method ({error}). "
            "Extract it with `unzip` or 7-Zip."
        ) from error


def _iterate_members(stream: IO[bytes], archive: Path) -> Iterator[_ArchiveMember]:
    if archive.suffix.lower() != ".zip":
        with tarfile.open(fileobj=stream) as tar:
            for item in tar:
                if not item.isdir():
                    read = functools.partial(tar.extractfile, item)
                    yield _ArchiveMember(item.name, item.size, item.isreg(), read)
            _verify_tar_trailer(tar)
        return
    with zipfile.ZipFile(stream) as zip_file:
        for info in zip_file.infolist():
            if info.flag_bits & 1:
                raise LabelEngineError(
                    f"{archive} needs a password. Extract it with `unzip` or 7-Zip."
                )
            if not info.filename.endswith(("/", "\\")):
                is_regular = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
                open_member = functools.partial(zip_file.open, info)
                yield _ArchiveMember(info.filename, info.file_size, is_regular, open_member)


def _verify_tar_trailer(tar: tarfile.TarFile) -> None:
    """tarfile ignores truncation between members, and stops before gzip's checksum."""
    if not tar.fileobj.read(tarfile.BLOCKSIZE):
        raise EOFError("it has no end-of-archive marker")
    for _ in range(64):  # exceeds any tar's padding
        tar.fileobj.read(2**16)


def _validate_member_path(member: _ArchiveMember, archive: Path) -> PurePosixPath:
    path = PurePosixPath(member.name.replace("\\", "/"))  # as some Windows programs write it
    if not member.is_regular:
        raise _make_unsafe_error(archive, f"contains a link or device, {member.name!r}")
    has_drive = any(re.match(r"[A-Za-z]:", part) for part in path.parts)
    if path.is_absolute() or has_drive or ".." in path.parts or not path.parts:
        raise _make_unsafe_error(archive, f"has a path outside its root, {member.name!r}")
    if len(path.parts) > MAX_DEPTH:
        raise _make_unsafe_error(archive, f"has over {MAX_DEPTH} directory levels")
    return path


def _write_member(member: _ArchiveMember, target: Path) -> None:
    source = member.open()
    assert source is not None  # only a tar member that is not regular has no content
    target.parent.mkdir(parents=True, exist_ok=True)
    with source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _make_unsafe_error(archive: Path, cause: str) -> LabelEngineError:
    return LabelEngineError(
        f"{archive} {cause}, so it was not extracted. Check where it came from."
    )


def merge_tree(source: Path, destination: Path) -> list[Path]:
    """Moves a tree by renaming. Returns the existing files that differ, which are not replaced."""
    if not destination.exists() and not destination.is_symlink():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, destination)
        return []
    if source.is_dir() and destination.is_dir():
        results = (merge_tree(path, destination / path.name) for path in sorted(source.iterdir()))
        return [conflict for conflicts in results for conflict in conflicts]
    return [] if destination.is_file() and filecmp.cmp(source, destination) else [destination]
