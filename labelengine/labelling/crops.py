"""Crops boxes for the classifiers."""

import numpy as np
from PIL import Image

from labelengine.core.boxes import FloatArray
from labelengine.core.records import Box

_MIN_CROP_SIZE = 12
_GREY = 128
_MARGIN = 0.04  # fraction of the crop that stays visible around an isolated box


def crop_square(image: Image.Image, box: Box, size: int, context: float) -> Image.Image:
    """A crop of `size` px that is centred on `box` and spans `context` times its longer side.

    Pixels outside the image are grey, so that the box stays centred.
    """
    x0, y0, x1, y1 = box
    span = _get_crop_size(box, context)
    left, top = (x0 + x1 - span) / 2, (y0 + y1 - span) / 2
    region = max(left, 0), max(top, 0), min(left + span, image.width), min(top + span, image.height)
    u0, v0, u1, v1 = (
        round((edge - origin) * size / span)
        for edge, origin in zip(region, (left, top) * 2, strict=True)
    )
    crop = Image.new("RGB", (size, size), (_GREY,) * 3)
    if u1 > u0 and v1 > v0:
        crop.paste(image.resize((u1 - u0, v1 - v0), Image.Resampling.BICUBIC, region), (u0, v0))
    return crop


def crop_isolated(image: Image.Image, box: Box, size: int, context: float) -> Image.Image:
    """`crop_square` with grey outside the box, which hides the object around a part."""
    mask = compute_coverage(box, size, context, _MARGIN)[..., None]
    pixels = mask * np.asarray(crop_square(image, box, size, context)) + (1 - mask) * _GREY
    return Image.fromarray(pixels.round().astype(np.uint8))


def compute_coverage(box: Box, cells: int, context: float, margin: float = 0) -> FloatArray:
    """The fraction of each cell that `box` covers, in a `cells` x `cells` grid over its crop."""
    radii = np.subtract(box[2:], box[:2]) / _get_crop_size(box, context) / 2 + margin
    distances = abs((np.arange(cells) + 0.5) / cells - 0.5)
    columns, rows = ((radii[:, None] - distances) * cells + 0.5).clip(0, 1)
    return np.outer(rows, columns)


def _get_crop_size(box: Box, context: float) -> float:
    return max(_MIN_CROP_SIZE, context * max(box[2] - box[0], box[3] - box[1]))
