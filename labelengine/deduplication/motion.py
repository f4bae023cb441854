"""Measures camera motion and local change between two frames, on thumbnails."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_SIZE = 360  # the shorter edge at 16:9; other aspect ratios have the same area
_THUMBNAIL_AREA = THUMBNAIL_SIZE**2 * 16 / 9
_MIN_EDGE = 64  # optical flow fails on smaller images
_MIN_OVERLAP = 0.75
_LOCAL_CHANGE = 20  # in grey levels, averaged over a small window
_MIN_ABRUPT_CHANGE, _MAX_ABRUPT_CHANGE = 15, 45
_ACTIVITY_KERNEL = np.ones((41, 41), np.uint8)

type Pixels = NDArray[np.uint8]
type Transform = NDArray[np.float64]  # 2x3 affine


@dataclass
class Thumbnail:
    pixels: Pixels

    @classmethod
    def from_image(cls, image: Image.Image, aspect_ratio: float) -> "Thumbnail":
        """Thumbnails with equal `aspect_ratio` have equal sizes, at any decoded size."""
        edges = np.sqrt(_THUMBNAIL_AREA * np.array([aspect_ratio, 1 / aspect_ratio]))
        size = [max(_MIN_EDGE, 2 * round(edge / 2)) for edge in edges]
        interpolation = cv2.INTER_AREA if size[0] < image.width else cv2.INTER_LINEAR
        return cls(np.asarray(cv2.resize(np.asarray(image), size, interpolation=interpolation)))

    @cached_property
    def half_size(self) -> Pixels:
        return np.asarray(cv2.resize(self.pixels, None, None, 0.5, 0.5, cv2.INTER_AREA))


class FramePair:
    """Two thumbnails of equal size, and the optical flow from the later one to the earlier one."""

    def __init__(self, earlier: Thumbnail, later: Thumbnail) -> None:
        self._earlier, self._later = earlier, later
        greys = [cv2.cvtColor(item.half_size, cv2.COLOR_RGB2GRAY) for item in (later, earlier)]
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._positions = np.asarray(estimator.calc(*greys, None))  # type: ignore[call-overload]
        self._positions[..., 0] += np.arange(greys[0].shape[1], dtype=np.float32)
        self._positions[..., 1] += np.arange(greys[0].shape[0], dtype=np.float32)[:, None]

    def estimate_camera_motion(self, width: int) -> Transform:
        """Maps points of the later frame to the earlier one, for frames `width` pixels wide."""
        rows, columns = self._positions.shape[:2]
        y, x = np.mgrid[8:rows:16, 8:columns:16].reshape(2, -1)
        points = np.stack([x, y], axis=1).astype(np.float32)
        transform, _ = cv2.estimateAffine2D(points, self._positions[y, x], ransacReprojThreshold=1)
        if transform is None:
            return np.eye(2, 3)
        return np.asarray(transform) * np.array([1, 1, width / columns])

    def has_local_change(self) -> bool:
        """Whether anything moved, appeared or disappeared, apart from the camera's own motion."""
        earlier, later = self._earlier.pixels, self._later.pixels
        height, width = later.shape[:2]
        transform = self.estimate_camera_motion(width)
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
        outline = (corners @ transform[:, :2].T + transform[:, 2]).astype(np.float32)
        area, _ = cv2.intersectConvexConvex(outline, corners)
        if area < _MIN_OVERLAP * max(width * height, cv2.contourArea(outline)):
            return True
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpAffine(
            earlier, transform, (width, height), later.copy(), flags, cv2.BORDER_TRANSPARENT
        )
        return bool(_compute_residual(np.asarray(aligned), later, 5).max() > _LOCAL_CHANGE)

    def compute_flow_residual(self) -> Pixels:
        """Returns the change that motion does not explain, such as an object that appears."""
        earlier, later = self._earlier.half_size, self._later.half_size
        x, y = cv2.split(self._positions)
        aligned = cv2.remap(earlier, x, y, cv2.INTER_LINEAR, later.copy(), cv2.BORDER_TRANSPARENT)
        return _compute_residual(np.asarray(aligned), later, 7)


def is_abrupt_change(residual: Pixels, previous_residual: Pixels | None) -> bool:
    """The threshold is higher where the previous step changed too, as in spray or foliage."""
    if residual.max() <= _MIN_ABRUPT_CHANGE or previous_residual is None:
        return bool(residual.max() > _MIN_ABRUPT_CHANGE)
    activity = cv2.dilate(previous_residual, _ACTIVITY_KERNEL).astype(np.int16)
    thresholds = np.minimum(_MIN_ABRUPT_CHANGE + 3 * activity, _MAX_ABRUPT_CHANGE)
    return bool((residual > thresholds).any())


def _compute_residual(first: Pixels, second: Pixels, window_size: int) -> Pixels:
    """Returns how far each pixel is outside the value range of its window in the other image.

    Unlike a plain difference, this ignores a misalignment of up to half of `window_size`.
    """
    kernel = np.ones((window_size, window_size), np.uint8)
    residual = np.zeros_like(first)
    for image, other in (first, second), (second, first):
        cv2.max(residual, cv2.subtract(image, cv2.dilate(other, kernel)), residual)
        cv2.max(residual, cv2.subtract(cv2.erode(other, kernel), image), residual)
    red, green, blue = cv2.split(residual)
    return np.asarray(cv2.blur(cv2.max(cv2.max(red, green), blue), kernel.shape))
