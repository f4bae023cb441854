"""Content hashes and cache keys."""

import hashlib
from typing import BinaryIO

import msgspec

from labelengine.storage.fsspec_path import FsspecPath, Location

_BLOCK_BYTES, _REMOTE_BLOCK_BYTES = 2**18, 2**24


def _dump_settings(value: object) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} cannot be part of a cache key")


_KEY_ENCODER = msgspec.json.Encoder(enc_hook=_dump_settings, order="deterministic")


def compute_digest(*parts: object) -> str:
    """A cache key for plain data, records and settings. Rejects paths, so keys survive a move."""
    return hashlib.sha256(_KEY_ENCODER.encode(parts)).hexdigest()[:32]


def hash_to_unit_interval(*parts: object) -> float:
    """A number in [0, 1) that depends only on `parts`, for deterministic sampling."""
    return int(compute_digest(*parts)[:12], 16) / 16**12


def hash_file(location: Location | str) -> str:
    """The SHA-256 of a file. A `str` is a local path, which is cheaper than a `Path`."""
    if isinstance(location, FsspecPath):
        with location.connect(), location.open("rb") as remote_file:
            return _hash_stream(remote_file, _REMOTE_BLOCK_BYTES)
    with open(location, "rb", buffering=0) as file:  # noqa: PTH123
        return _hash_stream(file, _BLOCK_BYTES)


def _hash_stream(file: BinaryIO, block_size: int) -> str:
    """`hashlib.file_digest` zeroes a buffer for each file, which dominates for small ones."""
    digest = hashlib.sha256()
    while block := file.read(block_size):
        digest.update(block)
    return digest.hexdigest()
