"""SAM's output records, importable without torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labelengine.core.boxes import FloatArray

CELL_SIZE = 16  # pixels per cell of SAM's embedding


@dataclass(frozen=True)
class Masks:
    """SAM's predictions for point prompts. Each array starts with the axes (point, mask)."""

    boxes: FloatArray
    qualities: FloatArray  # predicted IoU times stability
    is_truncated: NDArray[np.bool_]  # the mask extends beyond the decoded window
