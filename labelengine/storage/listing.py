"""Recursive listings and file stats, in bulk."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from labelengine.errors import LabelEngineError, raise_if_transient
from labelengine.storage.file_stat import FileStat
from labelengine.storage.fsspec_path import FsspecPath, Location

_MAX_SINGLE_STATS = 2048  # above it, listing the root takes fewer requests
_STAT_THREAD_COUNT = 16

type NameFilter = Callable[[str], bool]
type DirectoryFilter = Callable[[list[str]], bool]


def list_files(
    root: Location,
    accept_name: NameFilter | None = None,
    accept_directory: DirectoryFilter | None = None,
) -> list[str]:
    """Sorted POSIX paths, relative to `root`, of the files below it.

    `accept_name` filters each path component. `accept_directory` prunes a directory, given the
    components of its relative path.
    """
    walk = _walk_local if isinstance(root, Path) else _walk_fsspec
    filters = accept_name or (lambda _: True), accept_directory or (lambda _: True)
    return sorted(walk(root, *filters))  # type: ignore[arg-type]


def get_file_stat(location: Location | str) -> FileStat:
    """All zeros for a missing file. A `str` is a local path, which is cheaper than a `Path`."""
    try:
        if isinstance(location, FsspecPath):
            return location.stat()
        stat = os.stat(location)  # noqa: PTH116
    except OSError:
        return FileStat()
    return FileStat(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def get_file_stats(root: Location, paths: Iterable[str]) -> dict[str, FileStat]:
    unique_paths = dict.fromkeys(paths)
    if isinstance(root, Path):
        prefix = f"{root}/"
        return {path: get_file_stat(prefix + path) for path in unique_paths}
    if len(unique_paths) > _MAX_SINGLE_STATS:
        stats = root.find_files()
        return {path: stats.get(path) or get_file_stat(root / path) for path in unique_paths}
    with ThreadPoolExecutor(_STAT_THREAD_COUNT) as threads:
        results = threads.map(get_file_stat, map(root.joinpath, unique_paths))
        return dict(zip(unique_paths, results, strict=True))


def _walk_local(
    root: Path, accept_name: NameFilter, accept_directory: DirectoryFilter
) -> Iterator[str]:
    pending: list[tuple[list[str], tuple[tuple[int, int], ...]]] = [([], ())]
    while pending:
        parts, ancestors = pending.pop()
        directory, prefix = root.joinpath(*parts), "".join(f"{name}/" for name in parts)
        try:
            stat = directory.stat()
            inode = stat.st_dev, stat.st_ino
            if stat.st_ino and inode in ancestors:
                continue  # a symlink cycle
            with os.scandir(directory) as entries:
                for entry in entries:
                    if not accept_name(name := entry.name):
                        continue
                    target = Path(entry.path) if entry.is_symlink() else entry
                    if not target.is_dir():
                        # A broken symlink is listed, to be reported. Reading a FIFO would block.
                        if target.is_file() or not Path(entry.path).exists():
                            yield prefix + name
                    elif name != "lost+found" and accept_directory([*parts, name]):
                        pending.append(([*parts, name], (*ancestors, inode)))
        except OSError as error:
            raise_if_transient(error, directory)
            raise LabelEngineError(
                f"{directory} cannot be listed: {error.strerror}. Fix its permissions, or move it."
            ) from error


def _walk_fsspec(
    root: FsspecPath, accept_name: NameFilter, accept_directory: DirectoryFilter
) -> Iterator[str]:
    @functools.cache
    def is_reachable(directory: str) -> bool:
        parent, _, name = directory.rpartition("/")
        return not directory or (
            is_reachable(parent)
            and accept_name(name or ".")
            and accept_directory(directory.split("/"))
        )

    for path in root.find_files():
        directory, _, name = path.rpartition("/")
        if is_reachable(directory) and accept_name(name):
            yield path
