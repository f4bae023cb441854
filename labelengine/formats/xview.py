"""xView GeoJSON: pixel corners in each feature's properties. The geometry is geographic."""

from msgspec import Struct

from labelengine.formats.base import (
    NO_BOX,
    Annotation,
    Shape,
    TableFormat,
    TableRow,
    convert_corners,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_json, report_errors
from labelengine.formats.probe import make_json_signature
from labelengine.formats.rows import numbers
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location


class _Properties(Struct, gc=False):
    image_id: str
    type_id: int
    bounds_imcoords: str | None


class _Feature(Struct, gc=False):
    properties: _Properties


class _Document(Struct):
    features: list[_Feature]


def read_xview(file: Location, spec: LabelSpec) -> list[TableRow]:
    images: dict[str, list[Shape]] = {}
    with report_errors(file):
        for feature in read_json(file, _Document, "xView GeoJSON", MAX_TABLE_BYTES).features:
            properties, box = feature.properties, NO_BOX
            if properties.bounds_imcoords:
                if properties.bounds_imcoords.count(",") != 3:
                    raise ValueError(f"'{properties.bounds_imcoords[:60]}' is not four coordinates")
                x0, y0, x1, y1 = numbers(properties.bounds_imcoords.split(","))
                box = convert_corners(x0, y0, x1, y1, spec.origin)
            images.setdefault(properties.image_id, []).append(Shape(str(properties.type_id), box))
    return [TableRow(Annotation(shapes), image) for image, shapes in images.items()]


XVIEW = TableFormat(
    read_xview, numbered=True, signature=make_json_signature("features", "bounds_imcoords")
)
