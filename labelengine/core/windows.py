"""Overlapping windows that cover an image."""

import math

from labelengine.core.records import Window


def get_covering_windows(width: int, height: int, size: int, overlap: float) -> list[Window]:
    """Evenly spaced windows of at most `size`, overlapping by at least `overlap * size`."""
    return [
        (x, y, min(x + size, width), min(y + size, height))
        for y in _get_offsets(height, size, overlap)
        for x in _get_offsets(width, size, overlap)
    ]


def _get_offsets(length: int, size: int, overlap: float) -> list[int]:
    if length <= size:
        return [0]
    step_count = math.ceil((length - size) / max(1, int(size * (1 - overlap))))
    return [step * (length - size) // step_count for step in range(step_count + 1)]
