"""The default proposer: SAM prompted at blobs, at a high and at a low resolution."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from labelengine.core.boxes import FloatArray, compute_areas
from labelengine.labelling.proposals import (
    Proposal,
    get_inference_scale,
    suppress_overlaps,
    to_proposals,
)
from labelengine.labelling.proposers.seeds import find_seeds
from labelengine.models.hub import ModelFiles
from labelengine.models.masks import CELL_SIZE, Masks
from labelengine.settings.labelling import ProposalSettings

_MAX_SCALE = 1.5
_OVERVIEW_SIZE = 448
_OVERVIEW_GRID = 6
_MIN_AREA = 25  # in SAM's input pixels
_MIN_QUALITY = 0.05
_MAX_IOU = 0.5
_WINDOWS = {0: 6, 6: 8, 12: 12}  # minimum seed scale -> decoder window size in cells
_WIDE_WINDOW = 13
_WIDENED_FRACTION = 1 / 8  # of the seeds
_VOTE_TOLERANCE = 0.2  # fraction of a box's size, per edge

# Takes points and a window size in cells.
Prompter = Callable[[FloatArray, int], Masks]


def propose_from_seeds(
    image: Image.Image, files: ModelFiles, settings: ProposalSettings, max_count: int
) -> list[Proposal]:
    """Proposals in the image's pixels, by descending score."""
    scale = get_inference_scale(*image.size, settings.megapixels, _MAX_SCALE)
    overview_scale = min(scale / 2, _OVERVIEW_SIZE / max(image.size))
    density = settings.seeds_per_megapixel
    rows = np.concatenate(
        [
            _run_pass(image, files, scale, density, is_overview=False),
            _run_pass(image, files, overview_scale, density, is_overview=True),
        ]
    )
    if not len(rows):
        return []
    boxes, scores = _vote_boxes(rows[:, :4], rows[:, 4])
    kept = suppress_overlaps(boxes, scores, _MAX_IOU, max_count)
    return to_proposals(boxes[kept], scores[kept])


def _run_pass(
    image: Image.Image, files: ModelFiles, scale: float, density: int, is_overview: bool
) -> FloatArray:
    """Rows of x0, y0, x1, y1 and quality."""
    from labelengine.models.sam import load_segmenter

    width, height = (max(32, round(length * scale / 32) * 32) for length in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    seeds = find_seeds(pixels, max(16, round(density * width * height / 1e6)))
    if not len(seeds):
        return np.empty((0, 5))
    segmenter = load_segmenter(files)
    prompt = partial(segmenter.predict_masks, segmenter.encode_image(pixels))
    rows = list(_prompt_at_seeds(prompt, seeds))
    if is_overview:  # a roof or a ship is not a blob, and exceeds every window
        steps = (np.arange(_OVERVIEW_GRID) + 0.5) / _OVERVIEW_GRID
        points = np.stack(np.meshgrid(steps * width, steps * height), axis=-1).reshape(-1, 2)
        rows.append(_select_masks(prompt(points, _OVERVIEW_SIZE // CELL_SIZE)))
    return np.concatenate(rows) * [*(image.width / width, image.height / height) * 2, 1]


def _prompt_at_seeds(prompt: Prompter, seeds: FloatArray) -> Iterator[FloatArray]:
    """Seeds whose best mask is truncated by its window are retried with a wider window."""
    cells = np.array(list(_WINDOWS.values()))[np.digitize(seeds[:, 2], list(_WINDOWS)) - 1]
    truncated_boxes, truncated_qualities = np.zeros((len(seeds), 4)), np.zeros(len(seeds))
    for size in np.unique(cells).tolist():
        selected = cells == size
        masks = prompt(seeds[selected, :2], size)
        yield _select_masks(masks)
        qualities = masks.is_truncated * masks.qualities
        truncated_qualities[selected] = qualities.max(axis=1)
        truncated_boxes[selected] = masks.boxes[np.arange(len(qualities)), qualities.argmax(axis=1)]
    best = suppress_overlaps(
        truncated_boxes, truncated_qualities, 0.6, round(_WIDENED_FRACTION * len(seeds))
    )
    if retried := [index for index in best if truncated_qualities[index] > 0]:
        yield _select_masks(prompt(seeds[retried, :2], _WIDE_WINDOW))


def _select_masks(masks: Masks) -> FloatArray:
    is_valid = ~masks.is_truncated & (masks.qualities > _MIN_QUALITY)
    is_valid &= compute_areas(masks.boxes).reshape(is_valid.shape) >= _MIN_AREA
    return np.column_stack([masks.boxes[is_valid], masks.qualities[is_valid]])


def _vote_boxes(boxes: FloatArray, qualities: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Replaces each box by the weighted mean of its near-duplicates, whose count adds score."""
    tolerances = _VOTE_TOLERANCE * np.sqrt(compute_areas(boxes))
    groups = KDTree(boxes).query_ball_point(boxes, tolerances, p=np.inf, return_sorted=True)
    votes = np.array([len(group) for group in groups])
    members, starts = np.concatenate(groups), np.cumsum(votes) - votes
    weights = qualities[members, None]
    means = np.add.reduceat(boxes[members] * weights, starts) / np.add.reduceat(weights, starts)
    return means, np.tanh(qualities * votes**0.3)
