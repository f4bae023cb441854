"""Converts a rotated box from an axis-aligned box and an angle."""

import math

from labelengine.core.boxes import get_rotated_corners
from labelengine.core.records import Box
from labelengine.formats.base import Shape, make_polygon_shape


def validate_radians(angle: float) -> float:
    if abs(angle) > 2 * math.pi + 0.01:
        raise ValueError(f"the angle {angle:g} of a rotated box is not in radians")
    return angle


def make_rotated_shape(label: str, box: Box, radians: float, ignore: bool = False) -> Shape:
    """Rotates `box` clockwise about its centre."""
    x0, y0, x1, y1 = box
    if not radians or x1 <= x0 or y1 <= y0:
        return Shape(label, box, ignore)
    corners = get_rotated_corners((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, radians)
    return make_polygon_shape(label, corners, ignore)
