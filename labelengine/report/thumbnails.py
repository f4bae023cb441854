"""Encodes the page's JPEG images. The browser draws the boxes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from labelengine.core.boxes import compute_areas
from labelengine.core.records import Box, Window
from labelengine.corpus.rows import Row
from labelengine.imaging.decoding import encode_jpeg, load_image
from labelengine.imaging.location import remove_location

_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE = 720, 4096
_MIN_BOX_SIZE = 20  # an image is not downscaled so far that its small boxes fall below this
_CROP_SIZE = 128
_OVERVIEW_SIZE = 400  # of the full image behind a crop

# Typical sizes after encoding, and the total up to which original JPEGs are embedded instead.
_IMAGE_BYTES, _CROP_BYTES, _ORIGINALS_BYTES = 100_000, 2_500, 10_000_000
_THREAD_COUNT = min(4, os.cpu_count() or 1)


class Thumbnail(NamedTuple):
    jpeg: bytes
    window: Window  # the part of its row that it shows


class RenderRequest(NamedTuple):
    full_image: bool  # if False, an overview is enough
    crops: list[int]  # indices of objects


class RenderedRow(NamedTuple):
    row: Row
    image: Thumbnail
    crops: dict[int, Thumbnail]  # empty if `image` is the original
    scale: float = 1  # of `image`


def render_thumbnails(
    rows: Iterable[Row], requests: Sequence[RenderRequest]
) -> Iterator[RenderedRow]:
    """While the byte budget lasts, a JPEG is embedded without decoding it."""
    remaining_bytes = _ORIGINALS_BYTES - sum(map(_estimate_bytes, requests))
    pending: deque[Future[RenderedRow]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for row, request in zip(rows, requests, strict=True):
            extra_bytes = len(row.image.bytes) - _estimate_bytes(request)
            use_original = (
                extra_bytes <= max(0, remaining_bytes)
                and row.image.bytes.startswith(b"\xff\xd8")
                and max(row.width, row.height) <= _MAX_IMAGE_SIZE
            )
            remaining_bytes -= extra_bytes if use_original else 0
            render = _embed_original if use_original else _render_downscaled
            pending.append(pool.submit(render, row, request))
            if len(pending) > 2 * _THREAD_COUNT:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def encode_thumbnail(image: Image.Image, max_size: float, quality: int = 60) -> bytes:
    scale = min(1, max_size / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    resized = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
    resized.info.clear()  # Pillow would copy a JPEG comment
    return encode_jpeg(resized, quality)


def _estimate_bytes(request: RenderRequest) -> int:
    return _IMAGE_BYTES // (1 if request.full_image else 10) + len(request.crops) * _CROP_BYTES


def _embed_original(row: Row, request: RenderRequest) -> RenderedRow:
    thumbnail = Thumbnail(remove_location(row.image.bytes), (0, 0, row.width, row.height))
    row.image.bytes = b""
    return RenderedRow(row, thumbnail, {})


def _render_downscaled(row: Row, request: RenderRequest) -> RenderedRow:
    windows = {index: _get_context_window(row.objects[index].bbox, row) for index in request.crops}
    row_size = max(row.width, row.height)
    image_size = min(row_size, _choose_image_size(row) if request.full_image else _OVERVIEW_SIZE)
    crop_scales = [_CROP_SIZE / max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in windows.values()]
    scale = max([image_size / row_size, *(0.7 * crop_scale for crop_scale in crop_scales)])
    min_size = max(1, int(scale * min(row.width, row.height)))
    image = load_image(row.image.bytes, use_exif=False, min_side=min_size)
    row.image.bytes = b""
    reduction = round(row.width / image.width)
    crops = {}
    for index, window in windows.items():
        x0, y0, x1, y1 = (value // reduction for value in window)
        x1, y1 = max(x1, x0 + 1), max(y1, y0 + 1)
        crops[index] = Thumbnail(
            encode_thumbnail(image.crop((x0, y0, x1, y1)), _CROP_SIZE, 75),
            (x0 * reduction, y0 * reduction, x1 * reduction, y1 * reduction),
        )
    jpeg = encode_thumbnail(image, image_size, 60 if request.full_image else 35)
    thumbnail = Thumbnail(jpeg, (0, 0, row.width, row.height))
    return RenderedRow(row, thumbnail, crops, image_size / row_size)


def _choose_image_size(row: Row) -> float:
    areas = compute_areas([item.bbox for item in row.objects if not item.ignore])
    small_box_size = float(np.sqrt(np.quantile(areas, 0.1))) if len(areas) else np.inf
    size = max(row.width, row.height) * _MIN_BOX_SIZE / max(1, small_box_size)
    return min(max(size, _MIN_IMAGE_SIZE), _MAX_IMAGE_SIZE)


def _get_context_window(box: Box, row: Row) -> Window:
    """The square around `box`. `getContextWindow` in boxes.js shows the same one."""
    radius = max(24, box[2] - box[0], box[3] - box[1])
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return (
        max(0, int(x - radius)),
        max(0, int(y - radius)),
        min(row.width, int(x + radius) + 1),
        min(row.height, int(y + radius) + 1),
    )
