"""KITTI object labels: a class name of one or more words, 14 numbers, and an optional score."""

from collections.abc import Iterator

from labelengine.formats.base import (
    Annotation,
    ImageFormat,
    LabelOptions,
    Shape,
    convert_corners,
    mark_predictions,
)
from labelengine.formats.probe import Rows, is_number, make_row_signature
from labelengine.formats.rows import numbers, parse_label, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

_NUMBER_COUNT = 14  # truncation, occlusion, alpha, the box, and the 3D size, position and rotation


def read_kitti(file: Location, spec: LabelSpec) -> Annotation:
    def parse_shape(fields: list[str]) -> Shape:
        if (start := _find_first_number(fields)) is None:
            raise ValueError(f"{len(fields)} fields are not a class name and 14 or 15 numbers")
        label, values = parse_label(" ".join(fields[:start])), numbers(fields[start:])
        x0, y0, x1, y1 = values[3:7]
        shape = Shape(label, convert_corners(x0, y0, x1, y1, spec.origin))
        if label.lower() == "dontcare":
            shape.label = None
        elif len(values) > _NUMBER_COUNT:
            shape.score = values[-1]
        return shape

    annotation = Annotation(parse_rows(file, parse_shape))
    mark_predictions([annotation])
    return annotation


def _find_first_number(fields: list[str]) -> int | None:
    """The index of the truncation. A name may end in a number, as in `boeing 737`."""
    start = len(fields) - _NUMBER_COUNT
    if start < 1 or not all(map(is_number, fields[start:])):
        return None
    if start == 1 or not is_number(previous := fields[start - 1]):
        return start
    # A truncation is at most 1, and is followed by the occlusion, an integer.
    ends_name = previous.isdecimal() and (float(previous) > 1 or "." in fields[start])
    return start if ends_name else start - 1


def _detect_kitti(rows: Rows) -> Iterator[LabelOptions]:
    if all(_find_first_number(row) and not is_number(row[0]) for row in rows):
        yield {}


KITTI = ImageFormat(read_kitti, signature=make_row_signature(_detect_kitti))
