"""The cattle table: one line per image, with its name, its box count and seven fields per box."""

import re
from collections.abc import Iterator

from labelengine.formats.base import (
    Annotation,
    LabelOptions,
    Shape,
    Signature,
    TableFormat,
    TableRow,
    bad_labels,
    convert_xywh,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_text
from labelengine.formats.probe import TEXT_SUFFIXES, FileProbe, parse_or_nan
from labelengine.formats.rows import numbers, reject_ambiguous_points
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

_FIELDS_PER_BOX = 7


def read_cattle(file: Location, spec: LabelSpec) -> list[TableRow]:
    rows: list[TableRow] = []
    text = read_text(file, MAX_TABLE_BYTES)
    reject_ambiguous_points(file, text)
    for line_number, line in enumerate(text.replace('"', "").splitlines(), 1):
        fields = line.split("\t") if "\t" in line else re.split("[,;]", line)
        name = fields[0].strip()
        try:
            if get_suffix(name) in IMAGE_SUFFIXES:
                rows.append(TableRow(Annotation(_parse_shapes(fields[2:], spec)), name))
            elif rows and any(map(str.strip, fields)) and not name.startswith("#"):
                raise ValueError(f"'{name[:60]}' is not an image's name")
        except ValueError as error:
            raise bad_labels(file, str(error), "Correct the line", line_number) from error
    if not rows:
        raise bad_labels(file, "no line starts with an image's name", "Check `labels.format`")
    return rows


def _parse_shapes(fields: list[str], spec: LabelSpec) -> list[Shape]:
    shapes = []
    for start in range(0, len(fields), _FIELDS_PER_BOX):
        coordinates = fields[start : start + 4]
        if any(map(str.strip, coordinates)):
            if len(coordinates) < 4:
                raise ValueError("the last box has fewer than four coordinates")
            x, y, width, height = numbers(coordinates)
            shapes.append(Shape("cattle", convert_xywh(x, y, width, height, spec.origin)))
    return shapes


def _detect_cattle(probe: FileProbe) -> Iterator[LabelOptions]:
    rows = probe.rows
    if probe.lists_images and all(len(r) == 2 + _FIELDS_PER_BOX * parse_or_nan(r[1]) for r in rows):
        yield {}


CATTLE = TableFormat(read_cattle, signature=Signature(TEXT_SUFFIXES, _detect_cattle))
