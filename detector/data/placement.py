"""Renders an image on a canvas: scaling and translation in one pass over the pixels."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detector.settings.training import MAX_STRIDE
from labelengine.core.records import Window

type Pixels = NDArray[np.uint8]  # (height, width, 3), RGB
type Pair = tuple[float, float]  # x, y
PADDING_VALUE = 114
_MIN_UNPADDED_SIZE = 8 * MAX_STRIDE  # rounding to the stride changes it by at most 6%


class Placement(NamedTuple):
    """An image's position and size on the canvas, and the window that it is clipped to."""

    x: float
    y: float
    width: float
    height: float
    window: Window

    @property
    def visible(self) -> Window | None:
        left, top, right, bottom = self.window
        x0, y0 = max(left, round(self.x)), max(top, round(self.y))
        x1, y1 = min(right, round(self.x + self.width)), min(bottom, round(self.y + self.height))
        return (x0, y0, x1, y1) if x1 > x0 and y1 > y0 else None

    def get_min_side(self, size: tuple[int, int]) -> int:
        """The minimum shorter side at which an image of `size` can be decoded without loss."""
        return math.ceil(min(size) * max(self.width / size[0], self.height / size[1]))

    def transform_boxes(
        self, boxes: NDArray[np.float32], size: tuple[int, int]
    ) -> NDArray[np.float32]:
        """Boxes of an image of `size`, in the canvas's pixels and not yet clipped."""
        scale = np.array([self.width / size[0], self.height / size[1]] * 2, np.float32)
        return boxes * scale + np.array([self.x, self.y] * 2, np.float32)


def get_resized_size(size: tuple[int, int], image_size: int, stretch: bool) -> tuple[float, float]:
    if stretch:
        return image_size, image_size
    scale = image_size / max(size)
    return max(1.0, size[0] * scale), max(1.0, size[1] * scale)


def create_canvas(width: int, height: int) -> Pixels:
    return np.full((height, width, 3), PADDING_VALUE, np.uint8)


class ImagePyramid:
    """An image at successively halved resolutions, for rendering it several times."""

    def __init__(self, image: Image.Image, min_side: int) -> None:
        """Discards the levels whose shorter side is at least twice `min_side`."""
        pixels = np.asarray(image)
        while min(pixels.shape[:2]) >= 2 * min_side:
            pixels = _halve_resolution(pixels)
        self._levels, self._size = [pixels], image.size
        self.byte_count = pixels.nbytes * 4 // 3  # with all levels

    def render(self, canvas: Pixels, placement: Placement) -> None:
        if (visible := placement.visible) is None:
            return
        reduction = min(self._levels[0].shape[:2]) / placement.get_min_side(self._size)
        level = max(0, int(math.log2(reduction)))
        while len(self._levels) <= level:
            self._levels.append(_halve_resolution(self._levels[-1]))
        pixels = self._levels[level]
        steps = pixels.shape[1] / placement.width, pixels.shape[0] / placement.height
        corner = (visible[0] - placement.x) * steps[0], (visible[1] - placement.y) * steps[1]
        _resample_window(canvas, visible, pixels, corner, steps)


def _halve_resolution(pixels: Pixels) -> Pixels:
    size = (pixels.shape[1] + 1) // 2, (pixels.shape[0] + 1) // 2
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))


def render_image(canvas: Pixels, image: Image.Image, placement: Placement) -> None:
    """`image` may have any resolution: it is scaled to `placement`."""
    if (visible := placement.visible) is None:
        return
    x0, y0, x1, y1 = visible
    step_x, step_y = image.width / placement.width, image.height / placement.height
    left, top = (x0 - placement.x) * step_x, (y0 - placement.y) * step_y
    right, bottom = (x1 - placement.x) * step_x, (y1 - placement.y) * step_y
    box = (
        max(0, math.floor(left) - 1),
        max(0, math.floor(top) - 1),
        min(image.width, math.ceil(right) + 1),
        min(image.height, math.ceil(bottom) + 1),
    )
    # Bilinear sampling skips pixels from half scale down, and small objects with them.
    reduction_x, reduction_y = max(1, int(step_x)), max(1, int(step_y))
    crop = np.asarray(image.reduce((reduction_x, reduction_y), box))
    corner = (left - box[0]) / reduction_x, (top - box[1]) / reduction_y
    _resample_window(canvas, visible, crop, corner, (step_x / reduction_x, step_y / reduction_y))


def _resample_window(
    canvas: Pixels, window: Window, pixels: Pixels, corner: Pair, steps: Pair
) -> None:
    """Fills `window` from `pixels`, starting at `corner` and moving by `steps` for each pixel."""
    x0, y0, x1, y1 = window
    (left, top), (step_x, step_y) = corner, steps
    cv2.warpAffine(
        pixels,
        np.array([[step_x, 0, left + step_x / 2 - 0.5], [0, step_y, top + step_y / 2 - 0.5]]),
        (x1 - x0, y1 - y0),
        canvas[y0:y1, x0:x1],
        cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        cv2.BORDER_REPLICATE,
    )


def render_input(
    image: Image.Image,
    size: tuple[int, int],
    window: Window,
    image_size: int,
    stretch: bool,
    *,
    avoid_padding: bool = False,
) -> tuple[Pixels, tuple[float, float]]:
    """A network's input for a window of an image whose full size is `size`, and the zoom.

    It is padded only to the next multiple of the stride, not to a square. With `avoid_padding`
    it is resized to the nearest multiple instead, unless that would distort it.
    """
    x0, y0, x1, y1 = window
    width, height = get_resized_size((x1 - x0, y1 - y0), image_size, stretch)
    if avoid_padding and min(width, height) >= _MIN_UNPADDED_SIZE:
        width, height = (MAX_STRIDE * round(length / MAX_STRIDE) for length in (width, height))
    zoom_x, zoom_y = width / (x1 - x0), height / (y1 - y0)
    # An exported network needs two cells each way at its coarsest level.
    canvas = create_canvas(
        *(max(2, math.ceil(round(n) / MAX_STRIDE)) * MAX_STRIDE for n in (width, height))
    )
    clip_window = (0, 0, round(width), round(height))
    placement = Placement(
        -x0 * zoom_x, -y0 * zoom_y, size[0] * zoom_x, size[1] * zoom_y, clip_window
    )
    render_image(canvas, image, placement)
    return canvas, (zoom_x, zoom_y)
