"""Pascal VOC XML, also with roLabelImg's rotated boxes and DroneVehicle's polygons."""

import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from labelengine.core.boxes import get_rotated_corners
from labelengine.formats.base import (
    NO_BOX,
    Annotation,
    ImageFormat,
    LabelOptions,
    Shape,
    Signature,
    convert_corners,
    make_polygon_shape,
)
from labelengine.formats.files import read_xml, report_errors
from labelengine.formats.probe import FileProbe
from labelengine.formats.rotation import make_rotated_shape, validate_radians
from labelengine.formats.rows import numbers, parse_flag, parse_label, parse_number
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

# DIOR names the corners of its rotated boxes.
_NAMED_CORNERS = [
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
]


def read_voc(file: Location, spec: LabelSpec) -> Annotation:
    root = read_xml(file)
    with report_errors(file):
        objects = list(root.iter("object"))
        if root.tag != "annotation" and not objects:
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        # LabelMe's web tool keeps the objects that were deleted.
        shapes = [
            _parse_shape(item, spec) for item in objects if not parse_flag(item.findtext("deleted"))
        ]
        return Annotation(shapes, _parse_image_size(root))


def _parse_shape(element: Element, spec: LabelSpec) -> Shape:
    label = parse_label(spec.single_class or element.findtext("name") or "")
    ignore = spec.difficult == "ignore" and parse_flag(element.findtext("difficult"))
    if (rotated := element.find("robndbox")) is not None:
        if rotated.find("cx") is None:
            return make_polygon_shape(
                label, _parse_children(rotated, *_NAMED_CORNERS), ignore, spec.origin
            )
        x, y, width, height, angle = _parse_children(rotated, "cx", "cy", "w", "h", "angle")
        corners = get_rotated_corners(x, y, width, height, validate_radians(angle))
        return make_polygon_shape(label, corners, ignore, spec.origin)
    if (polygon := element.find("polygon")) is not None and len(polygon):
        return make_polygon_shape(label, _parse_points(polygon), ignore, spec.origin)
    if (bndbox := element.find("bndbox")) is None:
        return Shape(label, NO_BOX, ignore)
    if bndbox.find("xmin") is None and bndbox.find("x3") is not None:
        return make_polygon_shape(label, _parse_points(bndbox), ignore, spec.origin)
    x0, y0, x1, y1 = _parse_children(bndbox, "xmin", "ymin", "xmax", "ymax")
    box = convert_corners(x0, y0, x1, y1, spec.origin)
    return make_rotated_shape(label, box, math.radians(_parse_cvat_rotation(element)), ignore)


def _parse_children(parent: Element, *tags: str) -> list[float]:
    texts = {child.tag: child.text or "" for child in parent}
    try:
        return numbers([texts[tag] for tag in tags])
    except KeyError as error:
        raise ValueError(f"a <{parent.tag}> has no <{error.args[0]}>") from None


def _parse_points(polygon: Element) -> list[float]:
    if points := polygon.findall("pt"):
        return [value for point in points for value in _parse_children(point, "x", "y")]
    indices = [child.tag[1:] for child in polygon if child.tag.startswith("x")]
    return _parse_children(polygon, *(axis + index for index in sorted(indices) for axis in "xy"))


def _parse_cvat_rotation(element: Element) -> float:
    for attributes in element.findall("attributes"):
        for attribute in attributes:
            if attribute.findtext("name") == "rotation":
                return parse_number(attribute.findtext("value"))
    return 0


def _parse_image_size(root: Element) -> tuple[float, float] | None:
    try:
        return parse_number(root.findtext("size/width")), parse_number(root.findtext("size/height"))
    except ValueError:
        return None  # the size is optional


def _detect_voc(probe: FileProbe) -> Iterator[LabelOptions]:
    if re.search(r"<(annotation|object)\b", probe.head, re.IGNORECASE):
        yield {}


VOC = ImageFormat(read_voc, signature=Signature((".xml",), _detect_voc))
