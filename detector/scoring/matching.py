"""COCO's greedy matching of detections to ground truth, for all images and thresholds at once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.inference.detections import Detections
from labelengine.core.boxes import FloatArray, compute_areas, to_box_array

type IndexArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
SIZE_RANGES = {
    "all": (0, 1e10),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, 1e10),
}
ALL_CLASSES = -1
_PAIRS_PER_CHUNK = 2**22


class GroundTruth(NamedTuple):
    """One image's objects and ignore regions."""

    boxes: FloatArray
    classes: IndexArray  # EVERY_CLASS for a region that covers all
    ignore: BoolArray

    def select(self, kept: BoolArray) -> "GroundTruth":
        return GroundTruth(self.boxes[kept], self.classes[kept], self.ignore[kept])


class Matches(NamedTuple):
    """Covers only the detections that reach the lowest IoU threshold with some target."""

    detections: IndexArray  # numbered over all images, ascending
    is_true_positive: BoolArray  # (sizes, thresholds, detections)
    matched: BoolArray  # also to an ignore region, or to an object outside the size range


def get_size_masks(boxes: FloatArray) -> BoolArray:
    """(sizes, boxes)"""
    low, high = np.array(list(SIZE_RANGES.values())).T[..., None]
    area = compute_areas(boxes)
    return (area >= low) & (area <= high)


def match_detections(
    ground_truths: Sequence[GroundTruth], detections: Sequence[Detections]
) -> Matches:
    """Best score first, each detection matches the unmatched object of its class with most IoU.

    Only detections of one image and class compete, so all such groups advance in parallel.
    """
    detection, target, iou = _find_candidate_pairs(ground_truths, detections)
    is_ignored = np.concatenate([gt.ignore for gt in ground_truths])
    scored = get_size_masks(np.vstack([gt.boxes for gt in ground_truths])) & ~is_ignored
    classes = np.concatenate([item.classes for item in detections])
    image = np.repeat(np.arange(len(detections)), [len(item) for item in detections])

    candidates, detection = np.unique(detection, return_inverse=True)
    groups = image[candidates] * (classes.max(initial=0) + 1) + classes[candidates]
    round_index = rank_in_group(groups)[detection]
    order = np.lexsort((target, iou, detection, round_index))
    detection, target, iou = detection[order], target[order], iou[order]
    bounds = np.searchsorted(round_index[order], np.arange(round_index.max(initial=-1) + 2))

    shape = (len(SIZE_RANGES), len(IOU_THRESHOLDS))
    is_true_positive, matched = np.zeros((2, *shape, len(candidates)), bool)
    is_taken = np.zeros((*shape, len(is_ignored)), bool)
    for start, end in pairwise(bounds):
        targets, count = target[start:end], end - start
        group_starts = np.flatnonzero(np.diff(detection[start:end], prepend=-1))
        is_available = (iou[start:end] >= IOU_THRESHOLDS[:, None]) & ~is_taken[:, :, targets]
        # A pair's priority is its rank by IoU; scored objects rank above ignored ones.
        priority = np.arange(1, count + 1) + count * scored[:, None, targets]
        best = np.maximum.reduceat(priority * is_available, group_starts, axis=2)
        is_true_positive[:, :, detection[start + group_starts]] = best > count
        matched[:, :, detection[start + group_starts]] = best > 0
        size, threshold, _ = assigned = np.nonzero(best)
        matched_targets = targets[(best[assigned] - 1) % count]
        is_taken[size, threshold, matched_targets] = ~is_ignored[matched_targets]
    return Matches(candidates, is_true_positive, matched)


def _find_candidate_pairs(
    ground_truths: Sequence[GroundTruth], detections: Sequence[Detections]
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Each detection and target of one class with sufficient IoU, indexed over all images."""
    pairs = [np.zeros((2, 0), np.int64)]
    detection_start = target_start = 0
    for gt, item in zip(ground_truths, detections, strict=True):
        step = _PAIRS_PER_CHUNK // max(1, len(gt.boxes)) + 1
        for start in range(0, len(item), step):
            touching = np.nonzero(_find_intersecting(item[start : start + step], gt))
            pairs.append(np.add(touching, [[detection_start + start], [target_start]]))
        detection_start += len(item)
        target_start += len(gt.boxes)
    detection, target = np.hstack(pairs)
    first = to_box_array(np.vstack([item.boxes for item in detections])[detection])
    second = np.vstack([gt.boxes for gt in ground_truths])[target]
    sizes = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    intersection = sizes.prod(axis=1)
    is_ignored = np.concatenate([gt.ignore for gt in ground_truths])[target]
    union = compute_areas(first) + np.where(is_ignored, 0, compute_areas(second) - intersection)
    iou = intersection / np.maximum(union, 1e-12)
    is_candidate = iou >= IOU_THRESHOLDS[0]
    return detection[is_candidate], target[is_candidate], iou[is_candidate]


def _find_intersecting(detections: Detections, gt: GroundTruth) -> BoolArray:
    candidates = (detections.classes[:, None] == gt.classes) | (gt.classes == ALL_CLASSES)
    for axis in (0, 1):
        candidates &= detections.boxes[:, axis, None] < gt.boxes[:, axis + 2]
        candidates &= detections.boxes[:, axis + 2, None] > gt.boxes[:, axis]
    return candidates


def rank_in_group(groups: IndexArray) -> IndexArray:
    """For each element, the number of equal elements before it."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
