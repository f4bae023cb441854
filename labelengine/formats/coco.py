"""COCO JSON: boxes, rotated boxes, polygons and run-length masks."""

import math
import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from labelengine.formats.base import (
    NO_BOX,
    Annotation,
    Number,
    Shape,
    TableFormat,
    TableRow,
    convert_cxcywh,
    convert_xywh,
    make_polygon_shape,
    mark_predictions,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_json, report_errors
from labelengine.formats.label_studio import get_original_name
from labelengine.formats.probe import make_json_signature
from labelengine.formats.rotation import make_rotated_shape, validate_radians
from labelengine.formats.rows import parse_number
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

Id = int | float | str
Flag = bool | float | None

# Groups of up to six characters, each ended by one without the continuation bit.
_COMPRESSED_COUNTS = re.compile(r"(?:[P-o]{0,5}[0-O])+")
_MIN_OBJECTS_ALL_CROWDS = 10


class _Image(Struct, gc=False):
    id: Id
    file_name: str | None = None
    filename: str | None = None  # HIT-UAV's spelling
    width: float | None = None
    height: float | None = None
    source: Any = None  # SeaDronesSee keeps the video and frame here
    video_id: Id | None = None
    frame_id: int | None = None


class _Category(Struct, gc=False):
    id: Id
    name: str | int


class _Object(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: list[Number] | None = None
    segmentation: Raw = Raw(b"null")  # decoded only where there is no box
    iscrowd: Flag = False
    ignore: Flag = False
    difficult: Flag = False
    attributes: Any = None
    score: Number | None = None


class _RunLengths(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Document(Struct):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Object] | None = None
    annotation: list[_Object] | None = None  # HIT-UAV's spelling


def read_coco(file: Location, spec: LabelSpec) -> list[TableRow]:
    document = read_json(file, _Document, "COCO JSON", MAX_TABLE_BYTES)
    objects = document.annotation if document.annotations is None else document.annotations
    if objects is None:
        return []  # a list of test images, whose labels are withheld
    names = {
        _normalize_id(category.id): str(category.name).strip() for category in document.categories
    }
    # Some writers set `iscrowd` to say that a segmentation is run-length encoded.
    crowd_means_mask = len(objects) >= _MIN_OBJECTS_ALL_CROWDS and all(
        item.iscrowd and _has_run_lengths(item) for item in objects
    )
    with report_errors(file):
        rows: dict[Id, TableRow] = {}
        for image in document.images:
            row = _parse_image(image)
            if rows.setdefault(_normalize_id(image.id), row).image != row.image:
                raise ValueError(f"two images have the id {image.id}")
        for item in objects:
            image_id, category = _normalize_id(item.image_id), _normalize_id(item.category_id)
            if isinstance(category, int):
                category += spec.class_offset
            if image_id not in rows:
                rows[image_id] = TableRow(Annotation(), f"image id {image_id}")
            label = names.get(category) or str(category)
            shape = _parse_shape(item, label, spec, crowd_means_mask)
            shape.score = item.score
            rows[image_id].annotation.shapes.append(shape)
    mark_predictions([row.annotation for row in rows.values()])
    return list(rows.values())


def _normalize_id(value: Id) -> Id:
    """One file may write an id both as 7 and as "7"."""
    if (
        isinstance(value, str)
        and value.isdecimal()
        and len(value) < 19
        and value == str(int(value))
    ):
        return int(value)
    return value


def _parse_image(image: _Image) -> TableRow:
    name = image.file_name or image.filename
    if not name:
        raise ValueError(f"image {image.id} has no file_name")
    size = (image.width, image.height) if image.width and image.height else None
    row = TableRow(Annotation([], size), name, original_name=get_original_name(name))
    source = image.source if isinstance(image.source, dict) else {}
    if source.get("video") and isinstance(source.get("frame_no"), int):
        parts = (source.get("drone"), source.get("folder_name"), source["video"])
        row.sequence = "/".join(str(part) for part in parts if part)
        row.frame = source["frame_no"]
    elif image.video_id is not None and image.frame_id is not None:
        row.sequence, row.frame = str(image.video_id), image.frame_id
    return row


def _has_run_lengths(item: _Object) -> bool:
    return memoryview(item.segmentation)[:1] == b"{"


def _is_crowd(item: _Object) -> bool:
    """CVAT, whose objects have the attribute `occluded`, sets `iscrowd` for every mask."""
    attributes = item.attributes
    if isinstance(attributes, dict) and "occluded" in attributes and _has_run_lengths(item):
        return attributes.get("is_crowd", attributes.get("iscrowd")) in (True, "true")
    return True


def _parse_shape(item: _Object, label: str, spec: LabelSpec, crowd_means_mask: bool) -> Shape:
    is_crowd = item.iscrowd and not crowd_means_mask and _is_crowd(item)
    ignore = bool(is_crowd or item.ignore or (item.difficult and spec.difficult == "ignore"))
    if not item.bbox or not any(item.bbox):
        return _parse_segmentation(item, label, ignore)
    if len(item.bbox) == 5:
        x, y, width, height, angle = item.bbox
        box = convert_cxcywh(x, y, width, height, spec.origin)
        return make_rotated_shape(label, box, validate_radians(angle), ignore)
    if len(item.bbox) != 4:
        raise ValueError(f"a bbox of image {item.image_id} has {len(item.bbox)} numbers, not 4")
    x, y, width, height = item.bbox
    box = convert_xywh(x, y, width, height, spec.origin)
    if isinstance(item.attributes, dict) and (degrees := item.attributes.get("rotation")):
        return make_rotated_shape(label, box, math.radians(parse_number(str(degrees))), ignore)
    return Shape(label, box, ignore)


def _parse_segmentation(item: _Object, label: str, ignore: bool) -> Shape:
    schema: Any = list[list[Number] | Number] | _RunLengths | None
    try:
        segmentation = msgspec.json.decode(item.segmentation, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"a segmentation of image {item.image_id} is invalid ({error})") from error
    if isinstance(segmentation, _RunLengths):
        return Shape(label, convert_xywh(*_get_run_length_box(segmentation)), ignore, "mask")
    parts = [part if isinstance(part, list) else [part] for part in segmentation or ()]
    points = [value for part in parts for value in part]
    if len(points) % 2:
        raise ValueError(f"a polygon of image {item.image_id} has an odd number of values")
    return Shape(label, make_polygon_shape(label, points).box if points else NO_BOX, ignore, "mask")


def _get_run_length_box(mask: _RunLengths) -> list[Any]:
    from pycocotools import mask as run_lengths

    # pycocotools does not validate its input, and would crash the process.
    height, width = mask.size
    if isinstance(mask.counts, str):
        is_valid = bool(_COMPRESSED_COUNTS.fullmatch(mask.counts))
    else:
        is_valid = sum(mask.counts) == height * width and min(mask.counts, default=-1) >= 0
    if not (is_valid and height > 0 and 0 < height * width < 2**32):
        raise ValueError("a run-length mask does not match its size")
    encoded: Any = {"size": [height, width], "counts": mask.counts}
    if isinstance(mask.counts, list):
        encoded = run_lengths.frPyObjects(encoded, height, width)
    return run_lengths.toBbox(encoded).tolist()


COCO = TableFormat(read_coco, signature=make_json_signature("images"))
