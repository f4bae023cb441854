"""MessagePack files with a checksum. Caches are not synced, so a power failure can corrupt them."""

import zlib
from pathlib import Path
from typing import Any

import msgspec

from labelengine.storage.files import write_atomically

_MAGIC = b"\xc1"  # unused in MessagePack, so files of release 0.1, which lack a header, differ
_HEADER_SIZE = 5


def write_cache_file(path: Path, value: object) -> None:
    payload = msgspec.msgpack.encode(value)
    write_atomically(path, _make_header(payload) + payload)


def read_cache_file(path: Path, value_type: Any) -> Any:
    """Raises `msgspec.DecodeError` if the file is corrupt."""
    content = memoryview(path.read_bytes())
    if content[:1] == _MAGIC:
        header, content = content[:_HEADER_SIZE], content[_HEADER_SIZE:]
        if header != _make_header(content):
            raise msgspec.DecodeError("checksum mismatch")
    try:
        return msgspec.msgpack.decode(content, type=value_type)
    except UnicodeDecodeError as error:
        raise msgspec.DecodeError(str(error)) from error


def _make_header(payload: bytes | memoryview) -> bytes:
    return _MAGIC + zlib.crc32(payload).to_bytes(4)
