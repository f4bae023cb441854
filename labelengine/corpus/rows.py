"""One row of a shard, as a typed record."""

import builtins
from datetime import datetime

from msgspec import Struct

from labelengine.core.records import Instance, Split


class EncodedImage(Struct, gc=False):
    bytes: builtins.bytes  # a lazy annotation `bytes` would resolve to this field
    path: str


class Phrase(Struct, gc=False):
    """A span of the caption, in code points with the end exclusive, and the objects it names."""

    start: int
    end: int
    objects: list[int]


class Row(Struct, gc=False):
    """A full source image or a tile of one. Only UAVCAP rows have a caption."""

    image_id: str
    parent_id: str
    source: str
    split: Split
    source_split: str | None
    sequence: str | None
    frame: int | None
    image: EncodedImage
    sha256: str
    width: int
    height: int
    offset_x: int
    offset_y: int
    parent_width: int
    parent_height: int
    objects: list[Instance]
    complete_for: list[str]
    caption: str | None = None
    caption_by: str | None = None
    phrases: list[Phrase] = []
    captured_at: datetime | None = None
    altitude_m: float | None = None
    gimbal_pitch_deg: float | None = None
    latitude: float | None = None
    longitude: float | None = None
