"""Detects damaged files, and records the damage so that the next build repairs it."""

import functools
from contextlib import suppress
from pathlib import Path, PurePosixPath

from labelengine.corpus.index import INDEX_FILE, Attachment, Shard
from labelengine.errors import LabelEngineError, StorageError
from labelengine.storage import Location, get_file_stat, hash_file, write_atomically

DAMAGE_DIRECTORY = ".damaged"


def is_stored(corpus: Location, file: Shard | Attachment) -> bool:
    """Compares the size, and the hash if damage was recorded or the file changed after publishing.

    Hashing every file would make an up-to-date build as slow as `verify`.
    """
    path = corpus / file.path
    stat = get_file_stat(path)
    if stat.size != file.bytes or not (file.bytes or path.exists()):
        return False
    # An object's mtime is its upload time, which says nothing in a copied corpus.
    is_modified = (
        isinstance(corpus, Path) and stat.mtime_ns > get_file_stat(corpus / INDEX_FILE).mtime_ns
    )
    if _get_marker(corpus, file).exists():
        return hash_file(path) == file.sha256
    return not is_modified or has_sha256(path, file.sha256)


def has_sha256(path: Location, sha256: str) -> bool:
    """Each process hashes a file once, until its stat changes."""
    stat = get_file_stat(path)
    return _hash_once(path, stat.size, stat.ctime_ns, stat.etag) == sha256


def record_damage(corpus: Location, file: Shard | Attachment) -> bool:
    """False if the corpus is read-only."""
    with suppress(OSError, StorageError):
        write_atomically(_get_marker(corpus, file), b"")
        return True
    return False


def make_damage_error(corpus: Location, file: Shard | Attachment, cause: object) -> Exception:
    path = corpus / file.path
    if isinstance(cause, FileNotFoundError):
        return LabelEngineError(
            f"{path} cannot be read: it is missing. If a build has changed the corpus, rerun the "
            "command. Otherwise run `labelengine verify`, then `labelengine build` to repair it."
        )
    if isinstance(cause, PermissionError):
        return LabelEngineError(f"{path} cannot be read: {cause.strerror}. Fix its permissions.")
    record_damage(corpus, file)
    detail = str(cause).strip().partition("\n")[0]
    return LabelEngineError(
        f"{path} cannot be read: it is damaged ({detail}). Run `labelengine verify` "
        "to find all damage, then `labelengine build` to repair it."
    )


def _get_marker(corpus: Location, file: Shard | Attachment) -> Location:
    return corpus / DAMAGE_DIRECTORY / PurePosixPath(file.path).name


@functools.lru_cache(maxsize=2**14)
def _hash_once(path: Location, *stat_fields: object) -> str:
    return hash_file(path)
