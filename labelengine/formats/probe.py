"""The view of a candidate label file that a format's signature inspects."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from labelengine.formats.base import LabelOptions, Signature
from labelengine.formats.files import MAX_TABLE_BYTES, read_bytes
from labelengine.formats.rows import parse_number, split_row
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.storage import Location

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_HEAD_BYTES = 16_384
_MAX_ROWS = 100

type Rows = list[list[str]]


@dataclass
class FileProbe:
    file: Location
    has_image: bool = False  # an image has the same stem

    @cached_property
    def head(self) -> str:
        """The first complete lines; empty if the file cannot be read."""
        try:
            with self.file.open("rb") as stream:
                head = stream.read(_HEAD_BYTES)
        except OSError:
            return ""
        if len(head) == _HEAD_BYTES and b"\n" in head:
            head = head.rpartition(b"\n")[0]
        return head.decode("utf-8-sig", "replace")

    @cached_property
    def content(self) -> bytes:
        return read_bytes(self.file, MAX_TABLE_BYTES)

    @cached_property
    def rows(self) -> Rows:
        """The fields of the first rows that have at least four numbers."""
        lines = (line.strip().rstrip(",; \t") for line in self.head.replace('"', "").splitlines())
        rows = (split_row(line) for line in lines if line and not line.startswith("#"))
        return [row for row in rows if sum(map(is_number, row)) >= 4][:_MAX_ROWS]

    @property
    def lists_images(self) -> bool:
        """Whether each row starts with an image's file name."""
        suffixes = {get_suffix(row[0].strip()) for row in self.rows}
        return bool(suffixes) and suffixes <= IMAGE_SUFFIXES

    def has_keys(self, *keys: str) -> bool:
        return all(f'"{key}"'.encode() in self.content for key in keys)


def make_json_signature(*keys: str) -> Signature:
    """For JSON files that contain all of `keys`."""
    return Signature((".json", ".geojson"), lambda probe: [{}] * probe.has_keys(*keys))


def make_row_signature(
    detect: Callable[[Rows], Iterator[LabelOptions]], is_track: bool = False
) -> Signature:
    """For text files of rows without a header. A track is not named after an image."""

    def detect_file(probe: FileProbe) -> Iterator[LabelOptions]:
        # Flight logs and training curves are CSV tables of numbers too.
        is_candidate = probe.has_image or get_suffix(probe.file.name) == ".txt"
        if is_candidate and probe.rows and not probe.lists_images:
            yield from () if is_track and probe.has_image else detect(probe.rows)

    return Signature(TEXT_SUFFIXES, detect_file)


def parse_or_nan(text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        return math.nan


def is_number(text: str) -> bool:
    return not math.isnan(parse_or_nan(text)) or text.strip().lower() == "nan"


def is_class(text: str) -> bool:
    """Whether a field is a class name or a plausible class id."""
    value = parse_or_nan(text)
    if not is_number(text):
        return not text.endswith(":")  # a key, as in KITTI's calibration files
    return value.is_integer() and 0 <= value < 10_000


def has_corners(rows: Rows, start: int) -> bool:
    """Whether the four columns from index `start` can be x0, y0, x1, y1."""
    boxes = (map(parse_or_nan, row[start : start + 4]) for row in rows)
    return all(x0 <= x1 and y0 <= y1 for x0, y0, x1, y1 in boxes)
