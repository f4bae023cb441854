"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image size."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from msgspec import Meta, Struct

from labelengine.formats.base import (
    DEFAULT_CLASS_ID,
    NO_BOX,
    Annotation,
    LabelOptions,
    Number,
    Shape,
    Signature,
    TableFormat,
    TableRow,
    convert_ellipse,
    make_polygon_shape,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_json, report_errors
from labelengine.formats.probe import FileProbe
from labelengine.formats.rows import parse_label
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(?:-|__)")  # put before the name of an uploaded file
_LABEL_KEYS = ("rectangle", "polygon", "ellipse", "brush", "keypoint", "bitmask", "vector", "")
_GEOMETRY_KEYS = {"x", "points", "rle", "sequence", "imageDataURL", "vertices"}
_Size = Annotated[int, Meta(ge=1, le=10**6)]


class _Result(Struct):
    value: dict[str, Any] = {}
    id: str | int | None = None
    original_width: Any = None
    original_height: Any = None
    parent_id: str | None = msgspec.field(name="parentID", default=None)


class _Annotation(Struct):
    result: list[_Result] = []
    id: int | str | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Region(Struct):
    original_width: _Size | None = None
    original_height: _Size | None = None
    x: Number | None = None
    y: Number | None = None
    width: Number | None = None
    height: Number | None = None
    radius_x: Number | None = msgspec.field(name="radiusX", default=None)
    radius_y: Number | None = msgspec.field(name="radiusY", default=None)
    rotation: Number | None = 0  # degrees, clockwise
    points: list[tuple[Number, Number]] | None = None
    rle: list[Annotated[int, Meta(ge=0, le=255)]] | None = None


def read_label_studio(file: Location, spec: LabelSpec) -> list[TableRow]:
    """Uses each image's newest annotation. Predictions and unannotated tasks give no labels."""
    schema: Any = list[dict[str, Any]] | dict[str, Any]
    tasks = read_json(file, schema, "Label Studio JSON", MAX_TABLE_BYTES)
    annotations: dict[str, list[_Annotation]] = {}
    rows = []
    with report_errors(file):
        for task in tasks if isinstance(tasks, list) else [tasks]:
            if task_annotations := _parse_annotations(task):
                annotations.setdefault(_find_image_path(task), []).extend(task_annotations)
        for path, candidates in annotations.items():
            shapes = _parse_shapes(max(candidates, key=_rank_annotation).result)
            annotation = Annotation(shapes, size=(1, 1), scaled=True)
            rows.append(TableRow(annotation, path, original_name=get_original_name(path)))
    return rows


def get_original_name(path: str) -> str | None:
    """The name that an exported image had before its upload, if it differs."""
    name = path.rpartition("/")[2]
    prefix = UPLOAD_PREFIX.match(name)
    original_name = unquote(name[prefix.end() :] if prefix else name)
    return None if original_name == name else original_name


def _convert[Record](value: object, schema: type[Record]) -> Record:
    try:
        return msgspec.convert(value, schema, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not Label Studio JSON ({error})") from error


def _parse_annotations(task: dict[str, Any]) -> list[_Annotation]:
    if isinstance(task.get("data"), dict):
        records = task.get("annotations") or task.get("completions") or []
        return [each for each in _convert(records, list[_Annotation]) if not each.was_cancelled]
    # JSON-MIN has one flat record per annotation, with a list of regions per control tag.
    regions = [item for value in task.values() if isinstance(value, list) for item in value]
    results = [{"value": region} for region in regions if isinstance(region, dict)]
    if not results and not task.get("annotation_id"):
        return []
    record = {"id": task.get("annotation_id"), "updated_at": task.get("updated_at")}
    return [_convert(record | {"result": results}, _Annotation)]


def _rank_annotation(annotation: _Annotation) -> tuple[bool, str, str]:
    return bool(annotation.ground_truth), annotation.updated_at or "", f"{annotation.id!s:0>20}"


def _find_image_path(task: dict[str, Any]) -> str:
    """The image may be an upload, a file of local storage (`?d=`), or any URL."""
    fields = task["data"] if isinstance(task.get("data"), dict) else task
    for value in [fields.get("image"), *fields.values()]:
        if isinstance(value, str):
            url = urlsplit(value)
            path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
            if get_suffix(path) in IMAGE_SUFFIXES:
                return re.sub(r"^/?data/upload/(\d+/)?", "", path)
    raise ValueError(f"task {task.get('id')} names no image file")


def _parse_shapes(results: list[_Result]) -> list[Shape]:
    # With separate <Rectangle> and <Labels> tags, one region is two results with the same id.
    regions: dict[object, dict[str, Any]] = {}
    for index, result in enumerate(results):
        is_keypoint_of_box = result.parent_id and "keypointlabels" in result.value
        if not is_keypoint_of_box:
            size = {key: getattr(result, key) for key in ("original_width", "original_height")}
            regions.setdefault(result.id or (index,), size).update(result.value)
    return [_parse_shape(values) for values in regions.values() if values.keys() & _GEOMETRY_KEYS]


def _parse_shape(values: dict[str, Any]) -> Shape:
    names = next(filter(None, (values.get(f"{key}labels") for key in _LABEL_KEYS)), None)
    names = _convert(names or values.get("choices") or [DEFAULT_CLASS_ID], list[str])
    label, region = parse_label(names[0]), _convert(values, _Region)
    if region.points is not None:
        points = [value / 100 for point in region.points for value in point]
        return Shape(label, make_polygon_shape(label, points).box, box_by="mask")
    if (region.rle or region.rotation) and not (region.original_width and region.original_height):
        raise ValueError("a rotated region or a brush mask has no original_width")
    # A rotation is rigid in pixels, not in percentages.
    width, height = region.original_width or 1, region.original_height or 1
    if region.rle:
        shape = Shape(label, _get_brush_box(bytes(region.rle), width), box_by="mask")
    elif region.x is None or region.y is None:
        raise ValueError("a region is not a rectangle, polygon, ellipse, brush mask or keypoint")
    else:
        shape = _parse_pixel_shape(label, region, region.x, region.y, width / 100, height / 100)
    x0, y0, x1, y1 = shape.box
    shape.box = x0 / width, y0 / height, x1 / width, y1 / height
    if shape.polygon:
        shape.polygon = tuple(v / (width, height)[i % 2] for i, v in enumerate(shape.polygon))
    return shape


def _parse_pixel_shape(
    label: str, region: _Region, x: float, y: float, scale_x: float, scale_y: float
) -> Shape:
    x, y, radians = x * scale_x, y * scale_y, math.radians(region.rotation or 0)
    if region.radius_x is not None and region.radius_y is not None:
        radius_x, radius_y = region.radius_x * scale_x, region.radius_y * scale_y
        return Shape(label, convert_ellipse(x, y, radius_x, radius_y, radians))
    if region.width is None or region.height is None:
        return Shape(label, NO_BOX)  # a keypoint
    width, height = region.width * scale_x, region.height * scale_y
    if not radians:
        return Shape(label, (x, y, x + width, y + height))
    # A rectangle rotates about its top left corner.
    cos, sin = math.cos(radians), math.sin(radians)
    corners: list[float] = []
    for dx, dy in ((0, 0), (width, 0), (width, height), (0, height)):
        corners += x + dx * cos - dy * sin, y + dx * sin + dy * cos
    return make_polygon_shape(label, corners)


def _get_brush_box(content: bytes, width: int) -> tuple[float, float, float, float]:
    """The extent of the non-zero pixels in a bit-packed, run-length encoded RGBA mask."""
    bits, position = f"{int.from_bytes(content):0{8 * len(content)}b}", 0

    def read_bits(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush mask is truncated")
        return int(bits[position - count : position], 2)

    total, word_bits = read_bits(32), read_bits(5) + 1
    length_bits = [read_bits(4) + 1 for _ in range(4)]
    index, xs, ys = 0, set[int](), set[int]()
    while index < total:
        is_run = read_bits(1)
        length = read_bits(length_bits[read_bits(2)]) + 1
        for count in [length] if is_run else [1] * length:
            # Only the alpha channel, every fourth value, counts.
            first, last = index // 4, (index + count) // 4 - 1
            if read_bits(word_bits) and first <= last:
                wraps = first // width != last // width
                xs.update((0, width - 1) if wraps else (first % width, last % width))
                ys.update((first // width, last // width))
            index += count
    return (min(xs), min(ys), max(xs) + 1, max(ys) + 1) if xs else NO_BOX


def _detect_label_studio(probe: FileProbe) -> Iterator[LabelOptions]:
    if probe.has_keys("original_width") or probe.has_keys("from_name", "to_name", "value"):
        yield {}


LABEL_STUDIO = TableFormat(read_label_studio, signature=Signature((".json",), _detect_label_studio))
