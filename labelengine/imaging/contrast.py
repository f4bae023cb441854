"""Maps 16-bit and floating-point samples onto 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_CHUNK_SIZE = 2**22


def find_value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The 0.01st and 99.99th percentiles, without NaN and the extreme no-data values of floats."""
    values = values.astype(np.float64)
    values = values[np.abs(values) < 1e30]
    low, high = np.percentile(values, (0.01, 99.99)) if values.size else (0.0, 0.0)
    return float(low), float(high)


def scale_to_uint8(values: NDArray[Any], value_range: tuple[float, float]) -> NDArray[np.uint8]:
    """Converts a few rows at a time, which bounds the size of the float64 copy."""
    low, high = value_range
    gain = 255 / (high - low or 1)
    scaled = np.empty(values.shape, np.uint8)
    row_count = max(1, _CHUNK_SIZE // values[0].size)
    for top in range(0, len(values), row_count):
        with np.errstate(all="ignore"):
            rows = (values[top : top + row_count].astype(np.float64) - low) * gain
        scaled[top : top + row_count] = np.nan_to_num(rows).clip(0, 255).round()
    return scaled
