"""VGG Image Annotator (VIA) 1 and 2: JSON and CSV exports, and project files."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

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
    bad_labels,
    convert_ellipse,
    convert_xywh,
)
from labelengine.formats.csv_boxes import DELIMITERS, iterate_rows
from labelengine.formats.files import (
    MAX_TABLE_BYTES,
    decode_json,
    read_json,
    read_text,
    report_errors,
)
from labelengine.formats.probe import FileProbe
from labelengine.formats.rows import parse_label
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

# Users name the attributes. These usually hold the class, the likeliest first.
_CLASS_ATTRIBUTES = (
    *("class", "classname", "classes", "label", "labels", "category", "type", "objecttype"),
    *("species", "object", "objects", "name", "names"),
)
_CSV_COLUMNS = ("filename", "region_shape_attributes", "region_attributes")


class _Geometry(Struct, gc=False):
    name: str | None = None
    x: Number | None = None
    y: Number | None = None
    width: Number | None = None
    height: Number | None = None
    cx: Number | None = None
    cy: Number | None = None
    r: Number | None = None
    rx: Number | None = None
    ry: Number | None = None
    theta: Number = 0  # radians
    all_points_x: list[Number] = []
    all_points_y: list[Number] = []

    def require_values(self, *names: str) -> list[float]:
        if missing := [name for name in names if getattr(self, name) is None]:
            raise ValueError(f"a {self.name} has no {missing[0]}")
        return [getattr(self, name) for name in names]


class _Region(Struct, gc=False):
    shape_attributes: _Geometry
    region_attributes: dict[str, Any] = {}


class _Image(Struct, gc=False):
    filename: str
    regions: list[_Region | None] | dict[str, _Region] = []  # VIA 1 writes a mapping


def read_via(file: Location, spec: LabelSpec) -> list[TableRow]:
    with report_errors(file):
        is_json = file.suffix.lower() == ".json" or FileProbe(file).head.lstrip().startswith("{")
        images = _read_json_regions(file) if is_json else _read_csv_regions(file)
        attribute = _choose_class_attribute(images, spec)
        return [
            TableRow(Annotation([_parse_shape(region, attribute) for region in regions]), name)
            for name, regions in images.items()
        ]


def _read_json_regions(file: Location) -> dict[str, list[_Region]]:
    records = read_json(file, dict[str, Raw], "VIA JSON", MAX_TABLE_BYTES)
    if "_via_img_metadata" in records:
        records = decode_json(bytes(records["_via_img_metadata"]), dict[str, Raw], "VIA JSON")
    images: dict[str, list[_Region]] = {}
    for record in records.values():
        image = decode_json(bytes(record), _Image, "VIA JSON")
        if image.filename in images:
            raise ValueError(f"two images are named {image.filename}")
        regions = image.regions.values() if isinstance(image.regions, dict) else image.regions
        images[image.filename] = [region for region in regions if region]
    return images


def _read_csv_regions(file: Location) -> dict[str, list[_Region]]:
    text = read_text(file, MAX_TABLE_BYTES)
    header = re.search(f'region_shape_attributes"? *([{DELIMITERS}])', text, re.IGNORECASE)
    images: dict[str, list[_Region]] = {}
    indices: list[int] = []
    for line, fields in iterate_rows(text, header[1] if header else ","):
        headings = [field.lstrip("#").lower() for field in fields]
        if set(_CSV_COLUMNS) <= set(headings):
            indices = [headings.index(column) for column in _CSV_COLUMNS]
        elif indices:
            name, geometry, attributes = ("".join(fields[i : i + 1]) for i in indices)
            if not geometry.startswith("{") and get_suffix(name) not in IMAGE_SUFFIXES:
                continue  # a total or a note
            content = f'{{"shape_attributes":{geometry},"region_attributes":{attributes or {}}}}'
            try:
                region = decode_json(content.encode(), _Region, "a VIA region")
            except ValueError as error:
                raise bad_labels(file, str(error), "Correct its attributes", line) from error
            images.setdefault(name, []).extend([region] if region.shape_attributes.name else [])
    if not indices:
        raise ValueError(f"it has no header with {', '.join(_CSV_COLUMNS)}")
    return images


def _choose_class_attribute(images: dict[str, list[_Region]], spec: LabelSpec) -> str | None:
    """Returns None if the regions have no class."""
    names = {
        name
        for regions in images.values()
        for region in regions
        for name, value in region.region_attributes.items()
        if value not in ("", None, {})
    }
    requested = spec.options.get("class_attribute")
    if spec.single_class or not names:
        return None
    if requested in names:
        return str(requested)
    by_key = {re.sub(r"[\W_]", "", name.lower()): name for name in sorted(names)}
    candidates = [by_key[key] for key in _CLASS_ATTRIBUTES if key in by_key][:1] or list(names)
    if requested or len(candidates) > 1:
        raise ValueError(
            f"set `labels.options: {{class_attribute: NAME}}` to the region attribute that holds "
            f"the class, one of {', '.join(sorted(names))}"
        )
    return candidates[0]


def _parse_class(region: _Region, attribute: str | None) -> str | None:
    """A region with no class, or with several checked, is an ignore region."""
    if attribute is None:
        return DEFAULT_CLASS_ID
    value = region.region_attributes.get(attribute)
    if isinstance(value, dict):
        checked = [name for name, is_checked in value.items() if is_checked]
        value = checked[0] if len(checked) == 1 else None
    return None if value is None or not str(value).strip() else parse_label(str(value))


def _parse_shape(region: _Region, attribute: str | None) -> Shape:
    label, geometry = _parse_class(region, attribute), region.shape_attributes
    match kind := (geometry.name or "").strip().lower():
        case "rect":
            x, y, width, height = geometry.require_values("x", "y", "width", "height")
            return Shape(label, convert_xywh(x, y, width, height))
        case "circle" | "ellipse":
            radii = ("r", "r") if kind == "circle" else ("rx", "ry")
            x, y, radius_x, radius_y = geometry.require_values("cx", "cy", *radii)
            return Shape(label, convert_ellipse(x, y, radius_x, radius_y, geometry.theta))
        case "polygon" if (xs := geometry.all_points_x) and (ys := geometry.all_points_y):
            return Shape(label, (min(xs), min(ys), max(xs), max(ys)), box_by="mask")
        case "polygon" | "polyline" | "point":
            return Shape(label, NO_BOX)
    raise ValueError(f"'{kind[:40]}' is not a supported shape")


def _detect_via(probe: FileProbe) -> Iterator[LabelOptions]:
    if probe.file.suffix.lower() == ".json":
        is_match = probe.has_keys("filename", "regions", "shape_attributes")
    else:
        is_match = "region_shape_attributes" in probe.head.lower()
    if is_match:
        yield {}


VIA = TableFormat(read_via, signature=Signature((".json", ".csv", ".tsv"), _detect_via))
