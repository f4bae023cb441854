"""Converts a sample into rows: the full image, or overlapping tiles of a large one."""

import hashlib
import io
import re
from collections.abc import Iterator

import numpy as np
from msgspec.structs import asdict, replace
from PIL import Image

from labelengine.core.boxes import clip_box, compute_area, shift_box, shift_polygon, to_box_array
from labelengine.core.drop_reasons import (
    EMPTY_TILE,
    IGNORED_BOX_IN_EMPTY_TILES,
    NO_OBJECT,
    NO_OBJECT_FOUND,
)
from labelengine.core.records import Drop, Instance, Sample, Split, Window
from labelengine.core.windows import get_covering_windows
from labelengine.corpus.rows import EncodedImage, Row
from labelengine.imaging.decoding import encode_jpeg
from labelengine.imaging.location import remove_location
from labelengine.settings.data import TileSettings
from labelengine.sources.context import StageContext
from labelengine.storage import hash_to_unit_interval

type Tile = tuple[Window, list[Instance]]  # the objects are in the window's coordinates

_JPEG_MAX_SIZE = 65_500


def is_tiled(width: int, height: int, settings: TileSettings) -> bool:
    max_untiled_size = max(settings.size, settings.above or 2 * settings.size)
    return settings.enabled and max(width, height) > max_untiled_size


def split_into_tiles(sample: Sample, settings: TileSettings) -> tuple[list[Tile], list[Drop]]:
    """Returns the tiles to write, and a drop for each omitted image, tile or box."""
    empty_reason = NO_OBJECT_FOUND if sample.find_objects else NO_OBJECT
    image_drop = Drop(sample.source, sample.id, None, "tile", empty_reason)
    if not is_tiled(sample.width, sample.height, settings):
        if sample.complete_for or _has_object(sample.objects):
            return [((0, 0, sample.width, sample.height), sample.objects)], []
        return [], [image_drop]

    windows = get_covering_windows(sample.width, sample.height, settings.size, settings.overlap)
    tiles, drops = [], []
    for window, objects in clip_to_windows(sample.objects, windows, settings.min_visible):
        if _has_object(objects) or (
            sample.complete_for and hash_to_unit_interval(sample.id, window) < settings.empty_share
        ):
            tiles.append((window, objects))
        else:
            drops.append(Drop(sample.source, get_tile_id(sample, window), None, "tile", EMPTY_TILE))
    if not tiles:
        return [], [image_drop]
    written_ids = {item.id for _, objects in tiles for item in objects}
    drops += [
        Drop(sample.source, sample.id, item.id, "tile", IGNORED_BOX_IN_EMPTY_TILES)
        for item in sample.objects
        if item.id not in written_ids
    ]
    return tiles, drops


def clip_to_windows(
    objects: list[Instance], windows: list[Window], min_visible: float
) -> list[Tile]:
    boxes = to_box_array([item.bbox for item in objects])
    tiles = [(window, _clip_objects(window, objects, boxes, min_visible)) for window in windows]
    _restore_large_objects(objects, [part for _, parts in tiles for part in parts])
    return tiles


def get_tile_id(sample: Sample, window: Window) -> str:
    if window == (0, 0, sample.width, sample.height):
        return sample.id
    return f"{sample.id}@{','.join(map(str, window))}"


def get_parent_id(image_id: str) -> str:
    return re.sub(r"@\d+,\d+,\d+,\d+$", "", image_id)


def create_rows(
    sample: Sample, tiles: list[Tile], split: Split, context: StageContext
) -> Iterator[Row]:
    flight = asdict(sample.flight) if sample.flight else {}
    images = _encode_windows(sample, [window for window, _ in tiles], context)
    for (window, objects), (content, sha256) in zip(tiles, images, strict=True):
        yield Row(
            image_id=get_tile_id(sample, window),
            parent_id=sample.id,
            source=sample.source,
            split=split,
            source_split=sample.source_split,
            sequence=sample.sequence,
            frame=sample.frame,
            image=EncodedImage(content, sample.path),
            sha256=sha256,
            width=window[2] - window[0],
            height=window[3] - window[1],
            offset_x=window[0],
            offset_y=window[1],
            parent_width=sample.width,
            parent_height=sample.height,
            objects=objects,
            complete_for=sample.complete_for,
            **flight,
        )


def remove_row_location(row: Row) -> Row:
    """Returns `row` without coordinates in its columns or in its image's metadata."""
    content = remove_location(row.image.bytes)
    if content is not row.image.bytes:
        sha256 = hashlib.sha256(content).hexdigest()
        row = replace(row, image=EncodedImage(content, row.image.path), sha256=sha256)
    return replace(row, latitude=None, longitude=None)


def _has_object(objects: list[Instance]) -> bool:
    return any(not item.ignore for item in objects)


def _clip_objects(
    window: Window, objects: list[Instance], boxes: np.ndarray, min_visible: float
) -> list[Instance]:
    x0, y0, x1, y1 = window
    overlaps = (boxes[:, 0] < x1) & (boxes[:, 2] > x0) & (boxes[:, 1] < y1) & (boxes[:, 3] > y0)
    parts = []
    for index in np.flatnonzero(overlaps).tolist():
        item = objects[index]
        clipped = clip_box(item.bbox, window)
        # A thinner box would have zero width as float32.
        if clipped is None or min(clipped[2] - clipped[0], clipped[3] - clipped[1]) < 1e-3:
            continue
        fraction = compute_area(clipped) / compute_area(item.bbox)
        parts.append(
            replace(
                item,
                bbox=shift_box(clipped, -x0, -y0),
                polygon=item.polygon and shift_polygon(item.polygon, -x0, -y0),
                visible=item.visible * fraction,
                ignore=item.ignore or fraction < min_visible,
            )
        )
    return parts


def _restore_large_objects(objects: list[Instance], parts: list[Instance]) -> None:
    """Clears `ignore` on the largest part of each object that no tile shows enough of."""
    hidden_ids = {item.id for item in objects if not item.ignore}
    hidden_ids -= {part.id for part in parts if not part.ignore}
    for part in sorted((part for part in parts if part.id in hidden_ids), key=lambda p: -p.visible):
        if part.id in hidden_ids:
            part.ignore = False
            hidden_ids.remove(part.id)


def _encode_windows(
    sample: Sample, windows: list[Window], context: StageContext
) -> Iterator[tuple[bytes, str]]:
    """Yields each window's encoded image and its SHA-256. Decodes the file at most once."""
    reference, full_window = sample.image, (0, 0, sample.width, sample.height)
    if reference.is_copyable and windows == [full_window]:
        yield context.read_image_bytes(reference), reference.sha256
    elif windows:
        context.check_unchanged(reference)
        image = context.load_image(reference)
        for window in windows:
            tile = image if window == full_window else image.crop(window)
            content = _encode_image(tile, context.settings.shards.jpeg_quality)
            yield content, hashlib.sha256(content).hexdigest()


def _encode_image(image: Image.Image, quality: int) -> bytes:
    if max(image.size) <= _JPEG_MAX_SIZE:
        return encode_jpeg(image, quality)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, exif=b"")
    return buffer.getvalue()
