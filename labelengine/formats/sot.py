"""Single-object tracks: one file per sequence, and one row for each frame."""

import re
from collections.abc import Iterator

from labelengine.formats.base import (
    Annotation,
    LabelOptions,
    Shape,
    TableFormat,
    TableRow,
    bad_labels,
    convert_xywh,
    make_polygon_shape,
)
from labelengine.formats.files import MAX_TABLE_BYTES
from labelengine.formats.probe import Rows, make_row_signature
from labelengine.formats.rows import numbers, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location


def read_sot(file: Location, spec: LabelSpec) -> list[TableRow]:
    """A frame without its target gives a row without shapes, which counts as unlabelled."""
    # `wakeboard7.txt`, or `bird-3/groundtruth.txt`
    name = file.parent.name if file.stem.lower().startswith(("groundtruth", "gt")) else file.stem
    letters = re.match(r"[^\W\d_]+", name)
    label = spec.single_class or (letters[0] if letters else name)

    def parse_row(fields: list[str]) -> list[Shape] | None:
        if not fields:
            return None
        if all(field.strip().lower() == "nan" for field in fields):
            return []
        values = numbers(fields)
        if len(values) not in (4, 8):
            raise ValueError(f"{len(values)} fields do not match x, y, w, h")
        if not any(values):
            return []
        if len(values) == 8:
            return [make_polygon_shape(label, values, origin=spec.origin)]
        x, y, width, height = values
        return [Shape(label, convert_xywh(x, y, width, height, spec.origin))]

    rows = parse_rows(file, parse_row, limit=MAX_TABLE_BYTES, keep_empty=True)
    while rows and rows[-1] is None:
        rows.pop()
    frames = [shapes for shapes in rows if shapes is not None]
    is_double_spaced = len(frames) > 2 and frames == rows[::2]
    if len(frames) < len(rows) and not is_double_spaced:
        cause = f"the empty row after row {rows.index(None)} may or may not represent a frame"
        raise bad_labels(file, cause, "Delete it, or write NaN,NaN,NaN,NaN for an absent target")
    return [TableRow(Annotation(shapes), frame=index) for index, shapes in enumerate(frames)]


def _detect_sot(rows: Rows) -> Iterator[LabelOptions]:
    if all(len(row) == 4 for row in rows):
        yield {}


SOT = TableFormat(
    read_sot, counts_frames=True, signature=make_row_signature(_detect_sot, is_track=True)
)
