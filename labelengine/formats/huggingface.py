"""Hugging Face detection datasets: `imagefolder` metadata, and Parquet with embedded images."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from labelengine.formats.base import (
    DEFAULT_CLASS_ID,
    Annotation,
    LabelOptions,
    Number,
    Shape,
    Signature,
    TableFormat,
    TableRow,
    mark_predictions,
)
from labelengine.formats.columns import GEOMETRIES, find_geometry
from labelengine.formats.files import MAX_TABLE_BYTES, decode_json, read_text, report_errors
from labelengine.formats.parquet import has_values, open_parquet, read_cell
from labelengine.formats.probe import FileProbe
from labelengine.formats.rows import parse_label
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

# The hub has no fixed schema. These are the common field names, the likeliest first.
_OBJECT_KEYS = ("objects", "annotations")
_BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
_CLASS_KEYS = (
    *("category_name", "category", "categories", "label", "labels", "class", "classes"),
    *("category_id", "class_id"),
)
_CORNERS, _XYWH, _CXCYWH = GEOMETRIES
_MIN_BOXES_FOR_CORNERS = 20
_SIZE_TOLERANCE = 1.05


class _Object(Struct, gc=False):
    bbox: tuple[Number, Number, Number, Number]
    label: str | int | None = None
    area: Number | None = None
    iscrowd: bool | int | None = None
    score: Number | None = None


class _Image(Struct, gc=False):
    name: str
    objects: list[_Object] | None
    width: Number | None = None
    height: Number | None = None
    embedded_index: int | None = None


def read_huggingface(file: Location, spec: LabelSpec) -> list[TableRow]:
    with report_errors(file):
        is_parquet = FileProbe(file).head.startswith("PAR1")
        records, class_names = _read_parquet(file) if is_parquet else (_read_lines(file), [])
        images = [_parse_image(record, index) for index, record in enumerate(records)]
        convert_box = GEOMETRIES[find_geometry(spec.columns) or _infer_geometry(images)]
        rows = []
        for image in images:
            if image.objects is not None:
                shapes = [
                    Shape(
                        _get_class_name(item.label, class_names),
                        convert_box(*item.bbox, spec.origin),
                        bool(item.iscrowd),
                        score=item.score,
                    )
                    for item in image.objects
                ]
                size = (image.width, image.height) if image.width and image.height else None
                annotation = Annotation(shapes, size)
                rows.append(TableRow(annotation, image.name, embedded_index=image.embedded_index))
    mark_predictions([row.annotation for row in rows])
    return rows


def _read_lines(file: Location) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(read_text(file, MAX_TABLE_BYTES).split("\n"), 1):
        if line.strip():
            try:
                yield decode_json(line.encode(), dict[str, Any], "a JSON object")
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error


def _read_parquet(file: Location) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns the records without their image bytes, and the `ClassLabel` names."""
    with open_parquet(file) as parquet:
        schema = parquet.schema_arrow
        keys = ("file_name", "width", "height", *_OBJECT_KEYS, *_BOX_KEYS, *_CLASS_KEYS)
        columns = [key for key in keys if key in schema.names] + ["image.path"]
        records = parquet.read(columns).to_pylist()
        is_embedded = has_values(parquet, "image.bytes")
    for index, record in enumerate(records):
        # The path is the uploader's, and may be null.
        path = (record.get("image") or {}).get("path") or ""
        if is_embedded:
            name = path.replace("\\", "/").rpartition("/")[2].strip(".")
            record |= {"file_name": name or f"{file.stem}-{index}", "embedded_index": index}
        elif path:
            record["file_name"] = path
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return records, find_class_label_names(info)


def find_class_label_names(node: object, is_class_field: bool = False) -> Any:
    """Searches `datasets` feature metadata, in JSON or a dataset card, for the class names."""
    if isinstance(node, dict):
        is_class_field |= node.get("name") in _CLASS_KEYS
        if is_class_field and isinstance(node.get("names"), list | dict):
            return node["names"]
        keys = sorted(node, key=lambda key: key not in _OBJECT_KEYS)
        children = [(node[key], is_class_field or key in _CLASS_KEYS) for key in keys]
    elif isinstance(node, list):
        items = sorted(node, key=lambda n: isinstance(n, dict) and n.get("name") in _OBJECT_KEYS)
        children = [(item, is_class_field) for item in reversed(items)]
    else:
        return []
    return next(filter(None, (find_class_label_names(*child) for child in children)), [])


def _get_first(record: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _parse_image(record: dict[str, Any], index: int) -> _Image:
    """Objects are a mapping of lists or a list of mappings; the lists may be top-level columns."""
    objects = _get_first(record, _OBJECT_KEYS)
    if objects is None and _get_first(record, _BOX_KEYS) is not None:
        objects = record
    if isinstance(objects, dict):
        boxes = _get_first(objects, _BOX_KEYS)
        if not isinstance(boxes, list):
            raise ValueError(f"the objects of record {index + 1} have no list `bbox`")
        keys = (*_BOX_KEYS, *_CLASS_KEYS, "area", "iscrowd", "score")
        lists = {key: objects[key] for key in keys if isinstance(objects.get(key), list)}
        if any(len(values) != len(boxes) for values in lists.values()):
            raise ValueError(f"the object lists of record {index + 1} differ in length")
        objects = [
            dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)
        ]
    if isinstance(objects, list) and all(isinstance(item, dict) for item in objects):
        objects = [
            item | {"bbox": _get_first(item, _BOX_KEYS), "label": _get_first(item, _CLASS_KEYS)}
            for item in objects
        ]
    try:
        values = record | {"name": record.get("file_name"), "objects": objects}
        return msgspec.convert(values, _Image, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"record {index + 1} is not an image with boxes ({error})") from error


def _get_class_name(label: str | int | None, class_names: Sequence[str]) -> str:
    if isinstance(label, int) and 0 <= label < len(class_names):
        label = class_names[label]
    return DEFAULT_CLASS_ID if label is None else parse_label(str(label))


def _infer_geometry(images: list[_Image]) -> tuple[str, str, str, str]:
    """The hub's guide uses x, y, w, h in pixels, but many datasets store corners or centres."""
    values = [
        (*item.bbox, image.width or np.inf, image.height or np.inf, item.area or np.nan)
        for image in images
        for item in image.objects or ()
    ]
    table = np.array(values, float).reshape(-1, 7)
    first, second, limits, areas = table[:, :2], table[:, 2:4], table[:, 4:6], table[:, 6]
    is_normalized = len(table) > 0 and table[:, :4].max() < 1.5
    limits = np.ones_like(limits) if is_normalized else limits
    overflows = (first + second > limits * _SIZE_TOLERANCE).any()
    if len(table) and (second >= first).all():
        if np.allclose(areas, second.prod(axis=1), rtol=0.01):
            return _XYWH
        matches_area = np.allclose(areas, (second - first).prod(axis=1), rtol=0.01)
        has_no_sizes = np.isinf(limits).all() and len(table) >= _MIN_BOXES_FOR_CORNERS
        if matches_area or overflows or has_no_sizes:
            return _CORNERS
    if is_normalized and (first - second / 2 > -0.01).all():
        if overflows:
            return _CXCYWH
        raise ValueError(
            "its boxes are fractions that may start at a corner or at the centre. Set "
            "`labels.columns` to [x, y, w, h] or [cx, cy, w, h]"
        )
    return _XYWH


def _detect_huggingface(probe: FileProbe) -> Iterator[LabelOptions]:
    if probe.file.suffix.lower() == ".parquet":
        with open_parquet(probe.file) as parquet:
            paths = [column.path for column in parquet.schema]
        names = {name for path in paths for name in path.split(".")}
        is_match = bool(names & {*_BOX_KEYS} and {"file_name", "image.bytes"} & {*paths})
    else:
        is_match = any(probe.has_keys("file_name", key) for key in _BOX_KEYS)
    if is_match:
        yield {}


HUGGINGFACE = TableFormat(
    read_huggingface,
    signature=Signature((".jsonl", ".parquet"), _detect_huggingface),
    read_image=lambda file, index: read_cell(file, index, "image.bytes") or b"",
)
