"""Merges the detections of overlapping tiles and of the full image."""

from collections.abc import Sequence

import numpy as np

from detector.inference.detections import Detections
from detector.models.artifact import InferenceDefaults
from labelengine.core.boxes import compute_areas, compute_intersections
from labelengine.core.records import Window
from labelengine.errors import LabelEngineError
from labelengine.settings.data import TileSettings

TILE_OVERLAP = 0.2
_EDGE_MARGIN = 0.01  # as a fraction of the tile size; a box this near an edge may be truncated
_DUPLICATE_IOU = 0.5
_FRAGMENT_CONTAINMENT = 0.7


def validate_tile_size(tile_size: int | None) -> None:
    if tile_size and tile_size < 64:
        raise LabelEngineError(f"tile={tile_size} is too small. Use at least 64, or 0 for none.")


def get_tile_size(
    size: tuple[int, int], input_size: int, requested: int | None, defaults: InferenceDefaults
) -> int:
    """The tile size for an image of `size`, or 0 for no tiling.

    Without a requested or stored size, images are tiled as in a default build, so that objects
    have their training scale. A larger `input_size` uses larger tiles.
    """
    if requested is not None:
        return requested if max(size) > requested else 0
    tile_size = defaults.tile_size or max(TileSettings().size, input_size)
    return tile_size if max(size) > (defaults.tile_above or 2 * tile_size) else 0


def merge_tiles(
    full_image: Detections,
    tiles: Sequence[Detections],
    windows: Sequence[Window],
    tile: int,
    multi_label: bool,
) -> Detections:
    """Keeps one detection per object.

    An object smaller than the overlap is complete in some tile, so its truncated boxes and its
    box from `full_image` are dropped. Otherwise complete boxes suppress truncated ones.
    """
    image_window = np.array([0, 0, *np.max(windows, axis=0)[2:]])
    overlap = tile * (TILE_OVERLAP - 2 * _EDGE_MARGIN)
    views = [full_image[(full_image.boxes[:, 2:] - full_image.boxes[:, :2]).max(axis=1) > overlap]]
    truncated_masks = [np.zeros(len(views[0]), bool)]
    for detections, window in zip(tiles, windows, strict=True):
        touches = (abs(detections.boxes - window) < tile * _EDGE_MARGIN) & (image_window != window)
        small = np.tile(detections.boxes[:, 2:] - detections.boxes[:, :2] <= overlap, 2)
        kept = ~(touches & small).any(axis=1)
        views.append(detections[kept])
        truncated_masks.append(touches.any(axis=1)[kept])

    merged = Detections(
        np.vstack([view.boxes for view in views]),
        np.concatenate([view.scores for view in views]),
        np.concatenate([view.classes for view in views]),
        full_image.prompts,
    )
    is_truncated = np.concatenate(truncated_masks)
    rank = merged.scores * np.where(is_truncated, 0.5, 1)
    order = np.argsort(-rank, kind="stable")
    view_indices = np.repeat(np.arange(len(views)), [len(view) for view in views])
    ranks = np.argsort(order)
    areas = compute_areas(merged.boxes)
    max_overlaps = np.where(is_truncated, _FRAGMENT_CONTAINMENT * areas, np.inf)
    suppressors: dict[int, list[int]] = {}
    for view_index, window in enumerate(windows, start=1):
        current = np.flatnonzero(view_indices == view_index)
        near = (merged.boxes[:, :2] < window[2:]) & (merged.boxes[:, 2:] > window[:2])
        previous = np.flatnonzero(near.all(axis=1) & (view_indices < view_index))
        overlaps = compute_intersections(merged.boxes[current], merged.boxes[previous])
        unions = areas[current, None] + areas[previous] - overlaps
        is_duplicate = overlaps > _DUPLICATE_IOU * unions
        is_duplicate |= overlaps > np.minimum.outer(max_overlaps[current], max_overlaps[previous])
        if multi_label:
            is_duplicate &= merged.classes[current, None] == merged.classes[previous]
        rows, columns = np.nonzero(is_duplicate)
        pairs = np.sort([ranks[current[rows]], ranks[previous[columns]]], axis=0)
        for first, second in pairs.T.tolist():
            suppressors.setdefault(second, []).append(first)

    is_kept = np.ones(len(merged), bool)
    for candidate in sorted(suppressors):
        is_kept[candidate] = not is_kept[suppressors[candidate]].any()
    merged = merged[order[is_kept]]
    return merged[np.argsort(-merged.scores, kind="stable")]
