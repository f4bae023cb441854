"""Box geometry: scalar functions for one box, NumPy functions for many."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelengine.core.records import Box

type FloatArray = NDArray[np.float64]


def xywh_to_xyxy(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def get_enclosing_box(polygon: Sequence[float]) -> Box:
    xs, ys = polygon[0::2], polygon[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def get_rotated_corners(
    centre_x: float, centre_y: float, width: float, height: float, radians: float
) -> tuple[float, ...]:
    """The corners of a box rotated clockwise, in image coordinates, about its centre."""
    cos, sin = math.cos(radians), math.sin(radians)
    corners: list[float] = []
    for sign_x, sign_y in ((-1, -1), (1, -1), (1, 1), (-1, 1)):
        dx, dy = sign_x * width / 2, sign_y * height / 2
        corners += centre_x + dx * cos - dy * sin, centre_y + dx * sin + dy * cos
    return tuple(corners)


def clip_box(box: Box, window: Box) -> Box | None:
    """The part of `box` inside `window`, or None if that has no area."""
    x0, y0 = max(box[0], window[0]), max(box[1], window[1])
    x1, y1 = min(box[2], window[2]), min(box[3], window[3])
    return (x0, y0, x1, y1) if x1 > x0 and y1 > y0 else None


def shift_polygon(points: Sequence[float], dx: float, dy: float) -> tuple[float, ...]:
    """Translates a polygon given as x, y, x, y, ..."""
    return tuple(value + (dy if index % 2 else dx) for index, value in enumerate(points))


def shift_box(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


def compute_area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def to_box_array(boxes: ArrayLike) -> FloatArray:
    return np.asarray(boxes, dtype=np.float64).reshape(-1, 4)


def compute_areas(boxes: ArrayLike) -> FloatArray:
    array = to_box_array(boxes)
    return (array[:, 2] - array[:, 0]) * (array[:, 3] - array[:, 1])


def compute_intersections(first: ArrayLike, second: ArrayLike) -> FloatArray:
    """Intersection area of every pair, shaped (len(first), len(second))."""
    a, b = to_box_array(first)[:, None], to_box_array(second)[None]
    sizes = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.prod(sizes.clip(min=0), axis=-1)


def compute_ious(first: ArrayLike, second: ArrayLike) -> FloatArray:
    intersections = compute_intersections(first, second)
    unions = compute_areas(first)[:, None] + compute_areas(second)[None] - intersections
    return intersections / np.maximum(unions, 1e-9)


def compute_containment(first: ArrayLike, second: ArrayLike) -> FloatArray:
    """The fraction of each box of `first` that lies inside each box of `second`."""
    return compute_intersections(first, second) / np.maximum(compute_areas(first)[:, None], 1e-9)
