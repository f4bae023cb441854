"""Text files with one box per row, whose formats differ only in their column order."""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter

from labelengine.formats.base import (
    Annotation,
    ImageFormat,
    LabelOptions,
    Shape,
    convert_corners,
    convert_cxcywh,
    convert_xywh,
    mark_predictions,
)
from labelengine.formats.files import report_errors
from labelengine.formats.probe import (
    Rows,
    has_corners,
    is_class,
    is_number,
    make_row_signature,
    parse_or_nan,
)
from labelengine.formats.rows import numbers, parse_label, parse_number, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

GEOMETRIES = {
    ("x0", "y0", "x1", "y1"): convert_corners,
    ("x", "y", "w", "h"): convert_xywh,
    ("cx", "cy", "w", "h"): convert_cxcywh,
}


def find_geometry(columns: Sequence[str]) -> tuple[str, str, str, str] | None:
    return next((names for names in GEOMETRIES if set(names) <= set(columns)), None)


class ColumnLayout:
    """Parses the fields of a row into a shape. Skipped columns at the end may be absent."""

    def __init__(self, columns: Sequence[str], spec: LabelSpec) -> None:
        if (geometry := find_geometry(columns)) is None:
            options = " or ".join(", ".join(names) for names in GEOMETRIES)
            raise ValueError(f"`labels.columns` must contain {options}")
        if "class" not in columns and spec.single_class is None:
            raise ValueError("there is no class column, and `labels.single_class` is not set")
        self._columns = columns
        unused = ("_",) if spec.single_class is None else ("_", "class")
        self._min_fields = 1 + max(i for i, name in enumerate(columns) if name not in unused)
        self._get_coordinates = itemgetter(*map(columns.index, geometry))
        self._convert_box = GEOMETRIES[geometry]
        self._class_index = columns.index("class") if spec.single_class is None else None
        self._score_index = columns.index("score") if "score" in columns else None
        self._single_class = spec.single_class
        self._origin = spec.origin

    def parse_shape(self, fields: list[str]) -> Shape:
        if not self._min_fields <= len(fields) <= len(self._columns):
            raise ValueError(f"{len(fields)} fields do not match {', '.join(self._columns)}")
        a, b, c, d = numbers(self._get_coordinates(fields))
        index = self._class_index
        label = self._single_class if index is None else parse_label(fields[index])
        shape = Shape(label, self._convert_box(a, b, c, d, self._origin))
        if self._score_index is not None and (text := fields[self._score_index]):
            shape.score = 1.0 if text == "1" else parse_number(text)
            shape.ignore = shape.score == 0
        return shape


def read_columns(default_columns: Sequence[str], file: Location, spec: LabelSpec) -> Annotation:
    with report_errors(file):
        layout = ColumnLayout(spec.columns or default_columns, spec)
    annotation = Annotation(parse_rows(file, layout.parse_shape))
    mark_predictions([annotation])
    return annotation


def _detect_visdrone(rows: Rows) -> Iterator[LabelOptions]:
    if all(len(row) == 8 and 0 <= parse_or_nan(row[4]) <= 1 for row in rows):
        yield {}


def _detect_corner_text(rows: Rows) -> Iterator[LabelOptions]:
    if all(len(row) == 5 for row in rows):
        if all(is_class(row[4]) for row in rows) and has_corners(rows, 0):
            yield {}
        if not all(is_number(row[0]) for row in rows) and has_corners(rows, 1):
            yield {"columns": ["class", "x0", "y0", "x1", "y1"]}


VISDRONE = ImageFormat(
    partial(read_columns, ("x", "y", "w", "h", "score", "class", "_", "_")),
    numbered=True,
    signature=make_row_signature(_detect_visdrone),
)
CORNER_TEXT = ImageFormat(
    partial(read_columns, ("x0", "y0", "x1", "y1", "class")),
    signature=make_row_signature(_detect_corner_text),
)
