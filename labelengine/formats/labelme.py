"""LabelMe JSON: rectangles, polygons and circles."""

import math

from msgspec import Struct

from labelengine.core.boxes import get_enclosing_box
from labelengine.formats.base import (
    NO_BOX,
    Annotation,
    ImageFormat,
    Number,
    Shape,
    make_polygon_shape,
)
from labelengine.formats.files import read_json, report_errors
from labelengine.formats.probe import make_json_signature
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

MAX_BYTES = 512 * 2**20  # LabelMe embeds the image in the file


class _Shape(Struct, gc=False):
    label: str | int
    points: list[tuple[Number, Number]]
    shape_type: str | None = None
    group_id: int | None = None
    difficult: bool | None = False


class _Document(Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def read_labelme(file: Location, spec: LabelSpec) -> Annotation:
    document = read_json(file, _Document, "LabelMe JSON", MAX_BYTES)
    # Polygons that share a label and a group are the visible parts of one object.
    objects: dict[object, list[Shape]] = {}
    for index, item in enumerate(document.shapes):
        with report_errors(file):
            shape = _parse_shape(item, spec)
        is_part = item.group_id is not None and shape.box_by == "mask"
        objects.setdefault((shape.label, item.group_id) if is_part else index, []).append(shape)
    width, height = document.image_width, document.image_height
    size = (width, height) if width and height else None
    return Annotation([_merge_shapes(parts) for parts in objects.values()], size)


def _parse_shape(item: _Shape, spec: LabelSpec) -> Shape:
    label, kind = str(item.label).strip(), (item.shape_type or "polygon").strip().lower()
    ignore = bool(item.difficult) and spec.difficult == "ignore"
    if kind == "circle" and len(item.points) == 2:
        (x, y), radius = item.points[0], math.dist(*item.points)
        return Shape(label, (x - radius, y - radius, x + radius, y + radius), ignore)
    shape = make_polygon_shape(label, [value for point in item.points for value in point], ignore)
    if kind == "rectangle":
        return Shape(label, shape.box, ignore)
    if kind in ("polygon", "mask"):
        return Shape(label, shape.box, ignore, "mask")
    if kind in ("rotation", "oriented_rectangle", "quadrilateral"):
        return shape
    if kind in ("point", "points", "line", "linestrip"):
        return Shape(label, NO_BOX, ignore)
    raise ValueError(f"a '{kind[:40]}' of {len(item.points)} points is not a supported shape")


def _merge_shapes(parts: list[Shape]) -> Shape:
    first = parts[0]
    if corners := [value for part in parts if part.box != NO_BOX for value in part.box]:
        first.box = get_enclosing_box(corners)
    return first


LABELME = ImageFormat(read_labelme, signature=make_json_signature("shapes"))
