"""The output directory. An earlier export is replaced only if none of its files has changed."""

import errno
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from labelengine.errors import LabelEngineError
from labelengine.storage import (
    FsspecPath,
    Location,
    get_cache_directory,
    get_file_stats,
    list_files,
    move_file,
    write_atomically,
)

_MARKER = ".labelengine-export"
_STAGING_DIRECTORY = ".labelengine-export.partial"
_UPLOADING = "uploading"
_UPLOAD_THREAD_COUNT = 16


@contextmanager
def replace_export(out: Location) -> Iterator[Path]:
    """Yields an empty directory, whose contents replace those of `out` if the block succeeds."""
    _check_replaceable(out)
    is_new = not out.exists()
    # Inside `out`, which may be a mount point or the working directory.
    parent = out if isinstance(out, Path) else get_cache_directory()
    staging_dir = parent / _STAGING_DIRECTORY
    try:
        parent.mkdir(parents=True, exist_ok=True)
        if isinstance(out, Path):
            shutil.rmtree(staging_dir, ignore_errors=True)
            staging_dir.mkdir()
        else:
            staging_dir = Path(tempfile.mkdtemp(prefix=_STAGING_DIRECTORY, dir=parent))
        yield staging_dir
        _check_replaceable(out)
        _move_export(staging_dir, out) if isinstance(out, Path) else _upload_export(
            staging_dir, out
        )
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise LabelEngineError(
            f"The export to {out} does not fit on the disk of {parent} ({error.strerror}). Nothing "
            "was changed. Free some space, choose another --out, or select fewer rows."
        ) from error
    finally:
        shutil.rmtree(staging_dir, ignore_errors=True)
        if is_new and isinstance(out, Path):
            with suppress(OSError):
                out.rmdir()  # only succeeds after a failure


def _move_export(staging_dir: Path, out: Path) -> None:
    (staging_dir / _MARKER).write_text(_hash_file_stats(staging_dir))
    for path in _list_entries(out):
        shutil.rmtree(str(path)) if path.is_dir() else path.unlink()
    for path in list(staging_dir.iterdir()):
        path.replace(out / path.name)


def _upload_export(staging_dir: Path, out: FsspecPath) -> None:
    write_atomically(out / _MARKER, _UPLOADING.encode())  # an interrupted upload can be rerun
    paths = list_files(staging_dir)
    obsolete = set(list_files(out)) - {_MARKER, *paths}
    with ThreadPoolExecutor(_UPLOAD_THREAD_COUNT) as threads:
        list(threads.map(lambda path: move_file(staging_dir / path, out / path), paths))
        list(threads.map(lambda path: (out / path).unlink(), obsolete))
    write_atomically(out / _MARKER, _hash_file_stats(out).encode())


def _check_replaceable(out: Location) -> None:
    if not out.exists() or (out.is_dir() and not _list_entries(out)):
        return
    if not (out / _MARKER).is_file():
        raise LabelEngineError(
            f"{out} exists and is not an export. Choose a new or empty directory."
        )
    if (out / _MARKER).read_text() not in (_UPLOADING, _hash_file_stats(out)):
        raise LabelEngineError(
            f"{out} is an earlier export in which files have been added or changed. Choose a new "
            "directory, or save what you need and delete this one."
        )


def _list_entries(directory: Location) -> list[Location]:
    return [path for path in directory.iterdir() if path.name not in (_MARKER, _STAGING_DIRECTORY)]


def _hash_file_stats(directory: Location) -> str:
    """A hash of each file's path, size and mtime."""
    paths = list_files(directory, lambda name: name not in (_MARKER, _STAGING_DIRECTORY))
    paths.sort(key=lambda path: path.split("/"))
    digest = hashlib.sha256()
    for path, stat in get_file_stats(directory, paths).items():
        parent, _, name = f"/{path}".rpartition("/")
        digest.update(ascii((parent, name, stat.size, stat.mtime_ns)).encode())
    return digest.hexdigest()
