"""Parses COCO files as CVAT, Label Studio, FiftyOne or a text editor write them."""

import json
import math
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from labelengine.core.boxes import get_enclosing_box, get_rotated_corners, xywh_to_xyxy
from labelengine.corrections.file_names import ExportName, is_edited, parse_export_name
from labelengine.corrections.reviews import IGNORE_CATEGORY, ReviewedBox
from labelengine.errors import LabelEngineError
from labelengine.storage import Location

_MAX_BYTES = 2**30
# FiftyOne omits `annotations` once the last box is deleted.
_KEYS_WITHOUT_ANNOTATIONS = {"info", "licenses", "categories", "images"}
_HINT = "Use the COCO file of images that were written by `labelengine export --format coco`."


class _Image(Struct):
    id: int | str
    file_name: str
    width: float | None = None  # Label Studio omits the size if no box provides it
    height: float | None = None


class _Category(Struct):
    id: int | str
    name: str


class _Attributes(Struct):
    rotation: float | None = None  # from CVAT, in degrees


class _Annotation(Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = None
    segmentation: Any = None
    attributes: _Attributes | None = None
    # Keys of the export. A tool that preserves them preserves `iscrowd` too.
    box_by: str | None = None
    object_id: int | None = None


class _CocoFile(Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    info: Any = None


class CocoImage(NamedTuple):
    file_name: str
    export: ExportName
    boxes: list[ReviewedBox]  # in the coordinates of the exported image
    is_edited: bool


def read_coco_images(path: Location) -> tuple[list[CocoImage], list[str]]:
    """Returns the annotated images, and the names of the Label Studio tasks that lost all boxes.

    Label Studio writes one image entry per annotation of a task, newest first. A task without an
    annotation gets one entry without boxes, which must not be read as a deletion.
    """
    file = _load_coco_file(path)
    boxes = _group_boxes(file, path)
    from_label_studio = (
        isinstance(file.info, dict) and file.info.get("contributor") == "Label Studio"
    )
    entries = defaultdict(list)
    for image in file.images:
        entries[_parse_image_name(image, path)].append(image)
    images, unannotated = [], []
    for export, (newest, *older) in entries.items():
        base_name = newest.file_name.replace("\\", "/").rpartition("/")[2]
        image_boxes = boxes[str(newest.id)]
        has_changes = is_edited(export, image_boxes)
        if image_boxes or older or not (from_label_studio or newest.width is None):
            images.append(CocoImage(base_name, export, image_boxes, has_changes))
        elif has_changes:
            unannotated.append(base_name)
    return images, unannotated


def _group_boxes(file: _CocoFile, path: Location) -> dict[str, list[ReviewedBox]]:
    boxes: dict[str, list[ReviewedBox]] = {str(image.id): [] for image in file.images}
    if len(boxes) < len(file.images):
        raise LabelEngineError(
            f"{path} gives two images the same id. To merge files, list each under `corrections`."
        )
    categories = _get_category_names(file.categories)
    for index, annotation in enumerate(file.annotations):
        location = f"{path}: annotations[{index}]"
        category = categories.get(str(annotation.category_id))
        if not category:
            raise LabelEngineError(
                f"{location} has category_id {annotation.category_id}, which has no name under "
                "`categories`. Give the box a class."
            )
        if str(annotation.image_id) not in boxes:
            raise LabelEngineError(
                f"{location} has image_id {annotation.image_id}, which is not under `images`. "
                "Restore that image, or delete its boxes too."
            )
        boxes[str(annotation.image_id)].append(_parse_annotation(annotation, category, location))
    return boxes


def _load_coco_file(path: Location) -> _CocoFile:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise LabelEngineError(
                f"{path} is larger than 1 GiB. Export and correct fewer images at a time, with "
                "--source or --max-score."
            )
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.keys() <= _KEYS_WITHOUT_ANNOTATIONS:
            content["annotations"] = []
        return msgspec.convert(content, _CocoFile, strict=False)
    except OSError as error:
        raise LabelEngineError(
            f"The corrections file {path} cannot be read ({error.strerror}). {_HINT}"
        ) from error
    except msgspec.ValidationError as error:
        raise LabelEngineError(f"{path} is not a COCO file of boxes ({error}). {_HINT}") from error
    except (ValueError, RecursionError) as error:
        is_archive = path.suffix.lower() == ".zip"
        hint = "Extract it and list the JSON file." if is_archive else "Fix it, or save it again."
        raise LabelEngineError(f"{path} is not valid JSON ({error}). {hint}") from error


def _get_category_names(categories: list[_Category]) -> dict[str, str]:
    """Maps ids to names. Names that differ only in case get one spelling, lower case if present."""
    spellings = {IGNORE_CATEGORY: IGNORE_CATEGORY}
    names = {str(category.id): category.name.strip() for category in categories}
    for name in sorted(names.values(), key=lambda name: not name.islower()):
        spellings.setdefault(name.casefold(), name)
    return {category_id: spellings[name.casefold()] for category_id, name in names.items()}


def _parse_annotation(annotation: _Annotation, category: str, location: str) -> ReviewedBox:
    x, y, width, height = annotation.bbox
    degrees = (annotation.attributes and annotation.attributes.rotation) or 0
    if not all(abs(value) < 1e9 for value in (*annotation.bbox, degrees)) or min(width, height) < 0:
        raise LabelEngineError(
            f"{location} has the bbox {list(annotation.bbox)}, which is not a left, top, width and "
            "height. Draw the box again."
        )
    box = xywh_to_xyxy(x, y, width, height)
    if degrees:
        centre = x + width / 2, y + height / 2
        box = get_enclosing_box(get_rotated_corners(*centre, width, height, math.radians(degrees)))
    crowd: bool | None = bool(annotation.iscrowd)
    # CVAT and Label Studio reset the flag, and CVAT sets it on every mask.
    if isinstance(annotation.segmentation, dict) or (not crowd and annotation.box_by is None):
        crowd = None
    return ReviewedBox(box, category, crowd, annotation.object_id)


def _parse_image_name(image: _Image, path: Location) -> ExportName:
    name = parse_export_name(image.file_name)
    if name is None:
        raise LabelEngineError(
            f"{path}: '{image.file_name}' is not the name of an exported image. {_HINT} "
            "Directories and prefixes may change; the rest of each name must stay."
        )
    x0, y0, x1, y1 = name.window
    if image.width and image.height and (image.width, image.height) != (x1 - x0, y1 - y0):
        raise LabelEngineError(
            f"{path}: '{image.file_name}' is {image.width:g}x{image.height:g} pixels, but was "
            f"exported as {x1 - x0}x{y1 - y0}. Save the corrections without resizing or cropping."
        )
    return name
