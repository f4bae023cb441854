"""Local copies of immutable remote files, for repeated random access."""

import shutil
from pathlib import Path

from labelengine.storage.files import get_cache_directory, replace_atomically
from labelengine.storage.fsspec_path import FsspecPath, Location
from labelengine.storage.hashing import compute_digest, hash_file

_MIN_FREE_BYTES = 2 * 2**30
_BLOCK_BYTES = 2**24


def get_download_path(sha256: str) -> Path:
    return get_cache_directory() / "downloads" / compute_digest(sha256)


def download_file(location: FsspecPath, sha256: str, size: int) -> Location:
    """The local copy of `location`, or `location` itself if the disk is full."""
    from filelock import FileLock

    path = get_download_path(sha256)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # loader processes share one download
        if not path.exists():
            if shutil.disk_usage(path.parent).free < size + _MIN_FREE_BYTES:
                return location
            with replace_atomically(path, sync=True) as temporary_path:
                with location.open("rb") as source, temporary_path.open("wb") as destination:
                    shutil.copyfileobj(source, destination, _BLOCK_BYTES)
                if hash_file(temporary_path) != sha256:
                    raise OSError("SHA-256 mismatch")
    return path
