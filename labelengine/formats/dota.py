"""DOTA text: four corners, a class name, and an optional difficulty."""

from collections.abc import Iterator

from labelengine.formats.base import (
    Annotation,
    ImageFormat,
    LabelOptions,
    Shape,
    Signature,
    make_polygon_shape,
)
from labelengine.formats.probe import FileProbe, is_number
from labelengine.formats.rows import numbers, parse_label, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

_HEADERS = ("imagesource", "gsd", "acquisition")


def read_dota(file: Location, spec: LabelSpec) -> Annotation:
    def parse_shape(fields: list[str]) -> Shape:
        if len(fields) < 9:
            raise ValueError(f"{len(fields)} fields are not eight coordinates and a class")
        words = [field.strip() for field in fields[8:]]
        has_flag = len(words) > 1 and words[-1].replace(".", "", 1).isdecimal()
        ignore = has_flag and float(words.pop()) != 0 and spec.difficult == "ignore"
        label = parse_label(" ".join(words))
        return make_polygon_shape(label, numbers(fields[:8]), ignore, spec.origin)

    return Annotation(parse_rows(file, parse_shape, _HEADERS))


def _detect_dota(probe: FileProbe) -> Iterator[LabelOptions]:
    matches = [[*map(is_number, row[:9])] == [True] * 8 + [False] for row in probe.rows]
    if all(matches) if matches else probe.head.lower().startswith(_HEADERS[:2]):
        yield {}


DOTA = ImageFormat(read_dota, signature=Signature((".txt",), _detect_dota))
