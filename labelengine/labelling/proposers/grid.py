"""The paper's proposer: segment-anything's grid of points, on windows of a large image."""

import numpy as np
from PIL import Image

from labelengine.core.windows import get_covering_windows
from labelengine.labelling.proposals import (
    Proposal,
    get_inference_scale,
    suppress_overlaps,
    to_proposals,
)
from labelengine.models.hub import ModelFiles
from labelengine.settings.labelling import ProposalSettings

# The generator enlarges every mask to the size of its input, which must therefore be bounded.
_MAX_INPUT_SIZE = 2048
_OVERLAP = 0.15
_EDGE_MARGIN = 4  # pixels from a window's inner edge within which a mask is truncated
_MAX_IOU = 0.7


def propose_from_grid(
    image: Image.Image, files: ModelFiles, settings: ProposalSettings, max_count: int
) -> list[Proposal]:
    """Proposals in the image's pixels, by descending score."""
    from labelengine.models.sam_grid import generate_grid_boxes

    full_window = (0, 0, *image.size)
    size = round(
        _MAX_INPUT_SIZE / get_inference_scale(*image.size, settings.megapixels, max_scale=1)
    )
    window_rows = []
    for window in dict.fromkeys([full_window, *get_covering_windows(*image.size, size, _OVERLAP)]):
        window_size = np.subtract(window[2:], window[:2])
        input_size = np.ceil(window_size * min(1, _MAX_INPUT_SIZE / window_size.max())).astype(int)
        pixels = image.resize(tuple(input_size.tolist()), Image.Resampling.BICUBIC, window)
        boxes, scores, areas = generate_grid_boxes(files, np.array(pixels), settings.grid)
        scale = window_size / input_size
        boxes = boxes * np.tile(scale, 2) + np.tile(window[:2], 2)
        is_truncated = (abs(boxes - window) < _EDGE_MARGIN * scale[0]) & np.not_equal(
            window, full_window
        )
        window_rows.append(
            np.column_stack([boxes, scores, areas * scale.prod()])[~is_truncated.any(axis=1)]
        )
    rows = np.concatenate(window_rows)
    rows = rows[suppress_overlaps(rows[:, :4], rows[:, 4], _MAX_IOU, len(rows))]
    largest = np.argsort(-rows[:, 5], kind="stable")[: settings.grid.largest]
    rows = rows[np.sort(largest)][:max_count]
    return to_proposals(rows[:, :4], rows[:, 4])
