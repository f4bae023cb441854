"""Precision-recall curves at IoU 0.5, and the score threshold that maximises F1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import nms

from detector.inference.detections import Detections
from detector.scoring.matching import match_detections
from detector.scoring.results import ImageResult

_MIN_OBJECTS = 10  # a class with fewer uses the threshold of all classes together
_MIN_THRESHOLD = 0.02


class OperatingPoint(NamedTuple):
    threshold: float
    precision: float
    recall: float
    f1: float


class PrecisionRecallCurve(NamedTuple):
    """One entry per detection, by descending score."""

    scores: NDArray[np.float32]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    object_count: int

    def find_best_point(self) -> OperatingPoint | None:
        """None if no detection is correct."""
        if not self.recall.any():
            return None
        f1 = 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)
        next_scores = np.append(self.scores[1:], self.scores[-1] / 2)
        index = np.where(next_scores < self.scores, f1, -1).argmax()  # ties cannot be separated
        threshold = (self.scores[index] + next_scores[index]) / 2
        return OperatingPoint(
            *map(float, (threshold, self.precision[index], self.recall[index], f1[index]))
        )


def keep_best_labels(detections: Detections, iou: float) -> Detections:
    """Class-agnostic NMS: one label per object."""
    boxes, scores = torch.from_numpy(detections.boxes), torch.from_numpy(detections.scores)
    return detections[nms(boxes, scores, iou).numpy()]


def compute_curves(
    results: Sequence[ImageResult], names: Sequence[str], iou: float
) -> tuple[dict[str, PrecisionRecallCurve], PrecisionRecallCurve]:
    """The curve of each class with objects, and of all together, with one label per object."""
    ground_truths = [result.ground_truth for result in results]
    detections = [keep_best_labels(result.detections, iou) for result in results]
    matches = match_detections(ground_truths, detections)
    scores = np.concatenate([item.scores for item in detections])
    classes = np.concatenate([item.classes for item in detections])
    is_correct, is_counted = np.zeros(len(scores), bool), np.ones(len(scores), bool)
    is_correct[matches.detections] = matches.is_true_positive[0, 0]
    is_counted[matches.detections] = matches.is_true_positive[0, 0] | ~matches.matched[0, 0]
    object_classes = np.concatenate([gt.classes[~gt.ignore] for gt in ground_truths])
    object_counts = np.bincount(object_classes, minlength=len(names))
    order = np.argsort(-scores, kind="stable")
    order = order[is_counted[order]]

    def compute_curve(indices: NDArray[np.int64], object_count: int) -> PrecisionRecallCurve:
        hits = np.cumsum(is_correct[indices])
        precision = hits / np.arange(1, len(hits) + 1)
        return PrecisionRecallCurve(
            scores[indices], precision, hits / max(1, object_count), object_count
        )

    curves = {
        names[index]: compute_curve(order[classes[order] == index], int(object_counts[index]))
        for index in np.flatnonzero(object_counts)
    }
    return curves, compute_curve(order, len(object_classes))


def fit_thresholds(
    results: Sequence[ImageResult], names: Sequence[str], labels: Sequence[str], iou: float
) -> dict[str, float]:
    """A threshold for each of `labels`, or none at all if no detection is correct."""
    curves, overall = compute_curves(results, names, iou)
    if (default := overall.find_best_point()) is None:
        return {}
    points = {
        name: curve.find_best_point()
        for name, curve in curves.items()
        if curve.object_count >= _MIN_OBJECTS
    }
    return {
        label: round(max(_MIN_THRESHOLD, (points.get(label) or default).threshold), 4)
        for label in labels
    }
