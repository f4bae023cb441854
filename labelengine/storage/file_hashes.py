"""Content hashes of a source's files, cached by relative path and file stat."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import msgspec

from labelengine.errors import raise_if_transient
from labelengine.storage.cache_files import read_cache_file, write_cache_file
from labelengine.storage.file_stat import UNREADABLE, FileStat
from labelengine.storage.fsspec_path import Location
from labelengine.storage.hashing import hash_file
from labelengine.storage.listing import get_file_stats

# A second write within one tick of the file system's clock would leave ctime unchanged.
_SETTLING_NS = 2 * 10**9
_SAVE_INTERVAL_S = 60
_BATCH_SIZE = 2048
_PROBE_COUNT, _SLOW_FILE_S, _THREAD_COUNT = 8, 1e-4, 8


class FileHashCache:
    """Construct it immediately before `get_stats`."""

    def __init__(self, cache_file: Path, root: Location) -> None:
        self._cache_file = cache_file
        self._root = root
        self._max_ctime_ns = time.time_ns() - _SETTLING_NS

    @property
    def is_new(self) -> bool:
        return not self._cache_file.exists()

    def get_stats(self, paths: Iterable[str]) -> dict[str, FileStat]:
        """Each file's stat, with `sha256` set where the cached stat still matches."""
        try:
            cached = read_cache_file(self._cache_file, dict[str, FileStat])
        except (FileNotFoundError, msgspec.DecodeError):
            cached = {}
        stats = get_file_stats(self._root, paths)
        for path, stat in stats.items():
            if (previous := cached.get(path)) is not None and previous.matches(stat):
                stats[path] = previous
        return stats

    def hash_missing(self, stats: dict[str, FileStat], *, dry_run: bool) -> None:
        """Sets `sha256` where it is missing. An interruption keeps the hashes computed so far."""
        if not (paths := [path for path, stat in stats.items() if stat.sha256 == UNREADABLE]):
            return
        save_time = time.monotonic()
        try:
            for batch in batched(paths, _BATCH_SIZE):
                _hash_files(self._root, list(batch), stats)
                if not dry_run and time.monotonic() - save_time > _SAVE_INTERVAL_S:
                    self._save(stats)
                    save_time = time.monotonic()
        finally:
            if not dry_run:
                self._save(stats)

    def _save(self, stats: dict[str, FileStat]) -> None:
        cacheable = {
            path: stat
            for path, stat in stats.items()
            if stat.ctime_ns < self._max_ctime_ns and stat.sha256 != UNREADABLE
        }
        write_cache_file(self._cache_file, cacheable)


def _hash_files(root: Location, paths: list[str], stats: dict[str, FileStat]) -> None:
    def hash_paths(chunk: list[str]) -> None:
        for path in chunk:
            location = f"{root}/{path}" if isinstance(root, Path) else root / path
            try:
                stats[path].sha256 = hash_file(location)
            except OSError as error:
                raise_if_transient(error, location)

    # Threads only contend for the GIL, unless files are large or storage is slow.
    start_time = time.monotonic()
    hash_paths(paths[:_PROBE_COUNT])
    is_slow = time.monotonic() - start_time > _SLOW_FILE_S * _PROBE_COUNT
    thread_count = _THREAD_COUNT if is_slow else 1
    chunks = [paths[_PROBE_COUNT + index :: thread_count] for index in range(thread_count)]
    with ThreadPoolExecutor(thread_count) as threads:
        list(threads.map(hash_paths, chunks))
