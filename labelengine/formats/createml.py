"""Create ML JSON: one record per image, with each box's centre and size in pixels."""

from msgspec import Struct

from labelengine.formats.base import (
    Annotation,
    Number,
    Shape,
    TableFormat,
    TableRow,
    convert_cxcywh,
    mark_predictions,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_json, report_errors
from labelengine.formats.probe import make_json_signature
from labelengine.formats.rows import parse_label
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location


class _Coordinates(Struct, gc=False):
    x: Number
    y: Number
    width: Number
    height: Number


class _Object(Struct, gc=False):
    label: str | int
    coordinates: _Coordinates
    confidence: Number | None = None


class _Record(Struct, gc=False):
    """Apple's documentation has `imagefilename` and `annotation`; most tools write the others."""

    image: str | None = None
    imagefilename: str | None = None
    annotations: list[_Object] | None = None
    annotation: list[_Object] | None = None


def read_createml(file: Location, spec: LabelSpec) -> list[TableRow]:
    rows = []
    with report_errors(file):
        for index, record in enumerate(
            read_json(file, list[_Record], "Create ML JSON", MAX_TABLE_BYTES)
        ):
            name = record.image or record.imagefilename
            objects = record.annotation if record.annotations is None else record.annotations
            if not name or objects is None:
                raise ValueError(f"record {index} needs the keys `image` and `annotations`")
            rows.append(TableRow(Annotation([_parse_shape(each, spec) for each in objects]), name))
    mark_predictions([row.annotation for row in rows])
    return rows


def _parse_shape(item: _Object, spec: LabelSpec) -> Shape:
    coordinates = item.coordinates
    x, y, width, height = coordinates.x, coordinates.y, coordinates.width, coordinates.height
    box = convert_cxcywh(x, y, width, height, spec.origin)
    return Shape(parse_label(str(item.label)), box, score=item.confidence)


CREATEML = TableFormat(read_createml, signature=make_json_signature("label", "coordinates"))
