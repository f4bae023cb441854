"""Stored JSON with a `format_version` field."""

import msgspec

from labelengine.errors import LabelEngineError


class _Versioned(msgspec.Struct):
    format_version: int


def decode_versioned[T](
    content: bytes | str, record_type: type[T], max_version: int, path: object
) -> T:
    """Checks the version first, since a newer record may have any other fields."""
    version = msgspec.json.decode(content, type=_Versioned).format_version
    if version > max_version:
        raise LabelEngineError(
            f"{path} has format version {version}, and this release reads up to {max_version}. "
            "Upgrade labelengine."
        )
    return msgspec.json.decode(content, type=record_type)
