"""Masks: images whose pixel value or colour is the class."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelengine.formats.base import MaskFormat


def get_index_values(strip: Image.Image) -> NDArray[np.integer]:
    """For a palette image, returns the indices and not the colours."""
    values = np.asarray(strip)
    if values.ndim == 3:
        grey = values[..., 0]
        if strip.mode != "LA" and not (values[..., 1:3] == grey[..., None]).all():
            raise ValueError("it has colours, not class numbers, so its format is rgb-mask")
        return grey
    if values.dtype.kind == "f" and not (np.abs(values) < 2**31).all():
        raise ValueError("its values are not class numbers")
    if values.dtype.kind == "f" and (values % 1).any():
        raise ValueError("its values are not integers")
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def get_colour_values(strip: Image.Image) -> NDArray[np.integer]:
    rgb = strip if strip.mode == "RGB" else strip.convert("RGB")
    packed = np.frombuffer(rgb.tobytes("raw", "RGBX"), "<u4")
    return (packed & 0xFFFFFF).reshape(strip.height, strip.width)


INDEX_MASK = MaskFormat(get_index_values, coloured=False)
RGB_MASK = MaskFormat(get_colour_values, coloured=True)
