"""The result of each job, in a file named by the hash of the job's inputs."""

import functools
from dataclasses import dataclass
from pathlib import Path

import msgspec

from labelengine.errors import LabelEngineError
from labelengine.storage.cache_files import read_cache_file, write_cache_file


@dataclass(frozen=True)
class ResultStore:
    work_dir: Path

    @property
    def directory(self) -> Path:
        return self.work_dir / "results"

    def contains(self, key: str) -> bool:
        """False for a corrupt result too, so that its job runs again."""
        path = self._get_path(key)
        try:
            stat = path.stat()
            return _is_valid(path, stat.st_ino, stat.st_size, stat.st_ctime_ns)
        except FileNotFoundError:
            return False

    def read[T](self, key: str, result_type: type[T]) -> T:
        path = self._get_path(key)
        try:
            return read_cache_file(path, result_type)
        except msgspec.DecodeError as error:
            path.unlink(missing_ok=True)
            raise LabelEngineError(
                f"The cached result {path} was damaged ({error}) and has been deleted. Rerun the "
                "build to recompute it."
            ) from error

    def write(self, key: str, result: object) -> None:
        write_cache_file(self._get_path(key), result)

    def _get_path(self, key: str) -> Path:
        return self.directory / key[:2] / key


@functools.lru_cache(maxsize=2**16)
def _is_valid(path: Path, *stat_fields: int) -> bool:
    try:
        read_cache_file(path, msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
