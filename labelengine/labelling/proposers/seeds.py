"""Point prompts for SAM: the centres of blobs with high local contrast."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from labelengine.core.boxes import FloatArray

_SCALES = (1.5, 3.0, 6.0, 12.0)
_LAB_WEIGHTS = np.array([1, 1.5, 1.5], np.float32)
_NOISE_FLOOR = 10.0  # keeps the noise of a uniform surface from scoring as blobs
_MIN_CONTRAST = 0.05
_SPACING = 1.5  # times the smaller scale of two seeds


def find_seeds(pixels: NDArray[np.uint8], count: int) -> FloatArray:
    """Up to `count` rows of x, y, scale and contrast, the strongest first."""
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB) * _LAB_WEIGHTS
    seeds = np.concatenate([_detect_blobs(colours, scale) for scale in _SCALES])
    seeds = seeds[np.argsort(-seeds[:, 3], kind="stable")[: 4 * count]]
    neighbours = KDTree(seeds[:, :2]).query_ball_point(seeds[:, :2], _SPACING * seeds[:, 2] + 2)
    kept = np.zeros(len(seeds), bool)
    for index, indices in enumerate(neighbours):
        kept_neighbours = seeds[indices][kept[indices]]
        distances = np.hypot(*(kept_neighbours[:, :2] - seeds[index, :2]).T)
        kept[index] = not (distances <= _SPACING * kept_neighbours[:, 2] + 2).any()
    return seeds[kept][:count]


def _detect_blobs(colours: NDArray[np.floating], scale: float) -> FloatArray:
    """Peaks of the Hessian's determinant, which does not respond to edges."""
    step = max(1.0, scale / 2)
    sigma = scale / step
    downscaled = cv2.resize(colours, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(downscaled, (0, 0), 1.4 * sigma)
    xx, yy, xy = (cv2.Sobel(smooth, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    determinant = cv2.transform(xx * yy - xy * xy, np.ones((1, 3)))
    response = np.sqrt(np.maximum(determinant, 0)) * sigma**2
    # Normalized locally: foliage and facades have many blobs, and objects are isolated.
    contrast = response / (cv2.GaussianBlur(response, (0, 0), 6 * sigma) + _NOISE_FLOOR)
    peaks = (contrast == cv2.dilate(contrast, np.ones((5, 5)))) & (contrast > _MIN_CONTRAST)
    ys, xs = np.nonzero(peaks)
    return np.column_stack(
        [(xs + 0.5) * step, (ys + 0.5) * step, np.full(len(xs), scale), contrast[peaks]]
    )
