"""File names of exported images. The base name is all that every review tool preserves, so it
identifies the image, its window in the source image, and the boxes that it was exported with:

    <source>_<stem>_<key><c or n><checksum>_<parent width>x<parent height>[-x0-y0-x1-y1]
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from labelengine.core.records import Window
from labelengine.corpus.rows import Row
from labelengine.corrections.reviews import ReviewedBox

DECIMALS = 2  # of exported coordinates; CVAT preserves no more

# Label Studio truncates an upload's path to 100 characters, including its directories and prefix.
_MAX_STEM_LENGTH = 74
_BOX_CHECKSUM_LENGTH, _CROWD_CHECKSUM_LENGTH = 5, 3
_NAME_PATTERN = re.compile(
    r"_(?P<key>[a-z2-7]{16})(?P<state>[cn])(?P<checksum>[a-z2-7]{8})"
    r"_(?P<width>\d{1,7})x(?P<height>\d{1,7})(?P<window>(?:-\d{1,7}){4})?"
)


class ExportName(NamedTuple):
    key: str
    is_corrected: bool  # the exported boxes included earlier corrections
    checksum: str
    size: tuple[int, int]
    window: Window


def get_source_prefix(source: str) -> str:
    """The common prefix of the correction keys of `source`."""
    return _hash_to_base32(source, 4)


def get_correction_key(parent_id: str) -> str:
    return get_source_prefix(parent_id.partition("/")[0]) + _hash_to_base32(parent_id, 12)


def build_export_stem(row: Row, boxes: Sequence[ReviewedBox], is_corrected: bool) -> str:
    """Unique on case-insensitive file systems too. `boxes` are in the coordinates of `row`."""
    geometry = f"{row.parent_width}x{row.parent_height}"
    if (row.width, row.height) != (row.parent_width, row.parent_height):
        x, y = row.offset_x, row.offset_y
        geometry += f"-{x}-{y}-{x + row.width}-{y + row.height}"
    state = "c" if is_corrected else "n"
    suffix = f"_{get_correction_key(row.parent_id)}{state}{_compute_checksum(boxes)}_{geometry}"
    stem = PurePosixPath(row.image.path).stem
    if row.frame is not None and row.parent_id.endswith(f"#{row.frame}"):
        stem += f"-{row.frame:06}"
    source = row.source[:12]
    stem_length = max(1, _MAX_STEM_LENGTH - len(suffix) - len(source) - 1)
    return re.sub(r"[^A-Za-z0-9_-]", "-", f"{source}_{stem[-stem_length:]}") + suffix


def parse_export_name(file_name: str) -> ExportName | None:
    """Accepts the directories, prefixes and suffixes that tools add to `file_name`."""
    matches = list(_NAME_PATTERN.finditer(file_name.lower()))
    if not matches:
        return None
    match = matches[-1]
    width, height = int(match["width"]), int(match["height"])
    x0, y0, x1, y1 = map(int, (match["window"] or f"-0-0-{width}-{height}").split("-")[1:])
    return ExportName(
        match["key"], match["state"] == "c", match["checksum"], (width, height), (x0, y0, x1, y1)
    )


def is_edited(name: ExportName, boxes: Sequence[ReviewedBox]) -> bool:
    flags = {box.crowd for box in boxes}
    length = _BOX_CHECKSUM_LENGTH if None in flags and True not in flags else None
    return _compute_checksum(boxes)[:length] != name.checksum[:length]


def _compute_checksum(boxes: Sequence[ReviewedBox]) -> str:
    """Independent of the order of `boxes`. Crowd flags, which tools may drop, are hashed apart."""
    lines = [
        f"{[round(value * 10**DECIMALS) for value in box.bbox]}{box.category.strip().casefold()}"
        for box in boxes
    ]
    crowd_lines = [line for line, box in zip(lines, boxes, strict=True) if box.crowd]
    return _hash_to_base32("\n".join(sorted(lines)), _BOX_CHECKSUM_LENGTH) + _hash_to_base32(
        "\n".join(sorted(crowd_lines)), _CROWD_CHECKSUM_LENGTH
    )


def _hash_to_base32(text: str, length: int) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return base64.b32encode(digest[:10])[:length].decode().lower()
