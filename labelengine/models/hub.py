"""Resolves a model name to its files and revision. Imports no model library."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from labelengine.errors import LabelEngineError
from labelengine.storage import FileHashCache, compute_digest, get_cache_directory

# Safetensors weights only, without the exports that repositories keep in subdirectories.
_ALLOW_PATTERNS = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]
_IGNORE_PATTERNS = ["*/*"]
NOT_DOWNLOADED = "not downloaded"

_may_download = ContextVar("may_download", default=True)


@dataclass(frozen=True)
class ModelFiles:
    id: str  # recorded in the corpus: a hub id, or a directory name
    revision: str  # a hub commit, or a content hash
    path: Path

    @property
    def identity(self) -> tuple[str, str]:
        """The model's part of a cache key."""
        return self.id, self.revision


@contextlib.contextmanager
def disable_downloads() -> Iterator[None]:
    """For a dry run: a model that is not cached gets the revision `NOT_DOWNLOADED`."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def locate_model(name: str, *, update: bool = False) -> ModelFiles:
    """Resolves a local path or a hub id. A cached hub model is used offline unless `update` is set.

    The result is not memoized, since the files can change between two builds of one process.
    """
    path = Path(name).expanduser()
    if path.exists():
        path = path.resolve()
        return ModelFiles(path.name, _hash_local_model(path), path)
    repository, _, revision = name.partition("@")
    snapshot = _get_snapshot(repository, revision or None, update)
    return ModelFiles(repository, snapshot.name, snapshot)


def _get_snapshot(repository: str, revision: str | None, update: bool) -> Path:
    import huggingface_hub

    def download(offline: bool) -> Path:
        directory = huggingface_hub.snapshot_download(
            repository,
            revision=revision,
            allow_patterns=_ALLOW_PATTERNS,
            ignore_patterns=_IGNORE_PATTERNS,
            local_files_only=offline,
        )
        return Path(directory)

    with contextlib.suppress(OSError, ValueError):
        if not update and any((cached := download(offline=True)).glob("*.safetensors")):
            return cached
    if not _may_download.get():
        return Path(NOT_DOWNLOADED)
    try:
        return download(offline=False)
    except (OSError, ValueError) as error:
        raise LabelEngineError(
            f"The model '{repository}' is not a local directory and could not be downloaded "
            f"({str(error).strip().splitlines()[0]}). Check the name, or run "
            "`labelengine fetch --models SET` on a machine with network access."
        ) from error


def _hash_local_model(path: Path) -> str:
    """Hashes a file, or a directory's top-level files. Only changed files are read again."""
    files = [path] if path.is_file() else sorted(filter(Path.is_file, path.iterdir()))
    cache_file = get_cache_directory() / "model_hashes" / compute_digest(str(path))
    cache = FileHashCache(cache_file, path.parent if path.is_file() else path)
    stats = cache.get_stats([file.name for file in files if not file.name.startswith(".")])
    with contextlib.suppress(PermissionError):  # a cluster's home directory may be read-only
        cache.hash_missing(stats, dry_run=False)
    return compute_digest({name: stat.sha256 for name, stat in stats.items()})
