"""A contact sheet of a source as a build would read it, and a crop of each class."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw

from labelengine.core.drop_reasons import IMAGE_TOO_LARGE
from labelengine.core.records import Instance
from labelengine.discovery.directory import sample_evenly
from labelengine.discovery.image_groups import MAX_DECODED_PIXELS
from labelengine.errors import BadFileError
from labelengine.formats.base import MaskFormat
from labelengine.formats.registry import get_format
from labelengine.imaging.decoding import open_image
from labelengine.imaging.drawing import (
    IGNORE_COLOR,
    draw_boxes,
    draw_objects,
    get_label_color,
    make_contact_sheet,
)
from labelengine.manifest import Manifest
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry
from labelengine.sources.label_statistics import LabelStatistics
from labelengine.sources.masks import map_values_to_class_keys
from labelengine.sources.samples import read_entry

_CELL_SIZE = 640
_COLUMN_COUNT = 3
_MAX_IMAGES = 9
_MAX_VIDEOS = 3
_CROP_SIZE = 157  # four per cell
_MAX_CROPS = 36
_MAX_FRAME_INDEX = 600


def render_source_sheet(manifest: Manifest, statistics: LabelStatistics) -> Image.Image | None:
    """Returns None if no image can be decoded."""
    labelled = [entry for entry in statistics.images if entry.labelled]
    videos = sample_evenly([each for each in statistics.videos if not each.members], _MAX_VIDEOS)
    # A labelled frame is reached by decoding its video from the start.
    labelled = [
        e for e in labelled if not e.is_video_frame or e.index < _MAX_FRAME_INDEX
    ] or labelled
    overviews = sample_evenly(labelled or statistics.images, _MAX_IMAGES - len(videos))
    examples = list(statistics.examples.values())[:_MAX_CROPS]
    cells: list[Image.Image] = []
    crops: dict[str, Image.Image] = {}
    for path, entry in {entry.path: entry for entry in (*overviews, *examples)}.items():
        with suppress(BadFileError):
            image, objects = _load_sample(manifest, entry)
            if entry in overviews:
                cells.append(_add_title(_render_overview(manifest, entry, image, objects), path))
            for item in sorted(objects, key=lambda each: each.bbox[0] - each.bbox[2]):
                if item.label and item.label not in crops:
                    crops[item.label] = _render_crop(image, item)
    cells += _render_first_frames(manifest, videos)
    if not cells:
        return None
    parts = [make_contact_sheet(cells, _CELL_SIZE, _COLUMN_COUNT)]
    if crops:
        crop_cells = list(crops.values())[:_MAX_CROPS]
        parts.insert(0, make_contact_sheet(crop_cells, _CROP_SIZE, 4 * _COLUMN_COUNT))
    size = max(part.width for part in parts), sum(part.height for part in parts)
    sheet = Image.new("RGB", size, "white")
    sheet.paste(parts[0])
    sheet.paste(parts[-1], (0, size[1] - parts[-1].height))
    return sheet


def _load_sample(manifest: Manifest, entry: Entry) -> tuple[Image.Image, list[Instance]]:
    if entry.container:
        entry = Entry(entry.container, label_set=entry.label_set, members=[entry])
        manifest = manifest.model_copy(update={"unlabelled": "skip"})  # no other video frame
    else:
        with open_image(manifest.root / entry.path) as image:
            if image.width * image.height > MAX_DECODED_PIXELS:
                raise BadFileError(IMAGE_TOO_LARGE, entry.path)
    with TemporaryDirectory() as work_directory:
        context = StageContext(manifest.root, Path(work_directory), Settings())
        samples, drops = read_entry(manifest, entry, "", context)
        if not samples:
            raise BadFileError(drops[0].reason, drops[0].detail)
        return context.load_image(samples[0].image), samples[0].objects


def _render_overview(
    manifest: Manifest, entry: Entry, image: Image.Image, objects: list[Instance]
) -> Image.Image:
    if len(objects) > 30:  # their names would hide them
        colours = (IGNORE_COLOR if o.ignore else get_label_color(o.label or "") for o in objects)
        cell = draw_boxes(
            image, [(o.bbox, "", c) for o, c in zip(objects, colours, strict=True)], _CELL_SIZE
        )
    else:
        cell = draw_objects(image, objects, _CELL_SIZE)
    reader = get_format(manifest.labels[entry.label_set].format) if entry.labelled else None
    if isinstance(reader, MaskFormat):
        with open_image(manifest.root / entry.label_files[0], raw=True) as mask:
            values = reader.values(mask.resize(cell.size, Image.Resampling.NEAREST))
        _overlay_mask(cell, values, manifest, reader.coloured)
    return cell


def _overlay_mask(
    cell: Image.Image, values: np.ndarray, manifest: Manifest, coloured: bool
) -> None:
    """Colours each class's pixels, and writes each stuff class's name at its widest point."""
    import cv2

    names = []
    for value, key in map_values_to_class_keys(manifest.classes, coloured).items():
        region, spec = np.pad(values == value, 1).astype(np.uint8), manifest.classes[key]
        if region.any():
            cell.paste(get_label_color(spec.name), mask=Image.fromarray(region[1:-1, 1:-1] * 80))
            if spec.role == "stuff":
                distances = cv2.distanceTransform(region, cv2.DIST_L1, 3)
                names.append((cv2.minMaxLoc(distances)[3], spec.name))
    for position, name in names:
        _draw_text(cell, position, name, "mm")


def _render_crop(image: Image.Image, item: Instance) -> Image.Image:
    x0, y0, x1, y1 = item.bbox
    size = max(48, round(1.6 * max(x1 - x0, y1 - y0)))
    left, top = round((x0 + x1 - size) / 2), round((y0 + y1 - size) / 2)
    crop = image.crop((left, top, left + size, top + size)).resize((_CROP_SIZE, _CROP_SIZE))
    scale, label = _CROP_SIZE / size, item.label or ""
    box = (x0 - left) * scale, (y0 - top) * scale, (x1 - left) * scale, (y1 - top) * scale
    return _add_title(draw_boxes(crop, [(box, "", get_label_color(label))]), label)


def _render_first_frames(manifest: Manifest, videos: list[Entry]) -> Iterator[Image.Image]:
    for entry in videos:
        from labelengine.imaging.video import decode_frames

        with suppress(BadFileError):
            for frame in islice(decode_frames(manifest.root / entry.path, 1), 1):
                yield _add_title(draw_objects(frame.image, [], _CELL_SIZE), entry.path)


def _add_title(cell: Image.Image, title: str) -> Image.Image:
    _draw_text(cell, (3, cell.height - 3), title, "ld")
    return cell


def _draw_text(cell: Image.Image, position: Sequence[int], text: str, anchor: str) -> None:
    text = " ".join(text.split())
    draw = ImageDraw.Draw(cell)
    draw.text(
        (position[0], position[1]),
        text,
        "white",
        anchor=anchor,
        font_size=14,
        stroke_width=2,
        stroke_fill="black",
    )
