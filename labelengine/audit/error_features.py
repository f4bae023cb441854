"""Features that compare a row's stored boxes with a detector's predictions."""

from dataclasses import dataclass

import numpy as np

from labelengine.core.boxes import compute_areas, compute_containment, compute_ious

MIN_SCORE = 0.01  # of the predictions to pass in


@dataclass
class RowEvidence:
    """Parallel arrays. Classes are indices into the detector's prompts."""

    size: tuple[int, int]
    boxes: np.ndarray  # the stored boxes that count, and whose class the detector was asked for
    classes: np.ndarray
    other_boxes: np.ndarray  # all other stored boxes
    predicted_boxes: np.ndarray
    predicted_classes: np.ndarray
    scores: np.ndarray

    def compare_boxes(
        self, boxes: np.ndarray, excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The IoU of `boxes` with each prediction, and whether that prediction is available.

        It is not if it fits a stored box better, other than the box at index `excluded`.
        """
        ious = compute_ious(boxes, self.predicted_boxes)
        stored = compute_ious(self.boxes, self.predicted_boxes)
        stored = np.vstack([stored, np.zeros((2, len(self.scores)))])
        second, best = np.partition(stored, -2, axis=0)[-2:]
        competitor = np.where(stored.argmax(axis=0) == excluded[:, None], second, best)
        return ious, (competitor < 0.5) | (ious >= competitor)

    def find_detected_boxes(self) -> np.ndarray:
        """Whether each stored box has a prediction of its class, with any score."""
        is_same = self.classes[:, None] == self.predicted_classes
        return (is_same & (compute_ious(self.boxes, self.predicted_boxes) >= 0.5)).any(axis=1)

    def get_predicted_classes(self, indices: np.ndarray) -> np.ndarray:
        """-1 for the index -1."""
        return np.pad(self.predicted_classes, (0, 1), constant_values=-1)[indices]

    def find_best_predictions(self, boxes: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """The index of the prediction that most likely is each box's object, or -1."""
        ious, is_available = self.compare_boxes(boxes, excluded)
        return _find_maxima(self.scores * np.sqrt(ious) * is_available * (ious > 0.05))


class ClassStatistics:
    """What is normal for each class in this corpus, under this detector."""

    def __init__(self, rows: list[RowEvidence], class_count: int) -> None:
        classes = np.concatenate([row.classes for row in rows])
        shapes = np.vstack([_get_shapes(row.boxes) for row in rows])
        counts = np.bincount(classes, minlength=class_count)[:, None] + 1

        def average(values: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
            totals = np.zeros((class_count, values.shape[1]))
            np.add.at(totals, classes, values)
            return (totals + prior) / counts

        self.shape_mean = average(shapes, shapes.sum(axis=0) / max(1, len(shapes)))
        self.shape_deviation = np.sqrt(average((shapes - self.shape_mean[classes]) ** 2, 0.25))
        # Counts by stored and predicted class. The last column is for no prediction.
        confusion = np.zeros((class_count, class_count + 1), np.float32)
        for row in rows:
            best = row.find_best_predictions(row.boxes, np.arange(len(row.boxes)))
            np.add.at(confusion, (row.classes, row.get_predicted_classes(best)), 1)
        self.log_recall = np.log((confusion.diagonal() + 0.5) / counts[:, 0])
        self.log_frequency = np.log(counts[:, 0] / counts.sum())
        confusion += 0.5
        self.log_posterior = np.log(confusion / confusion.sum(axis=0))


def describe_boxes(
    row: RowEvidence,
    boxes: np.ndarray,
    classes: np.ndarray,
    excluded: np.ndarray,
    statistics: ClassStatistics,
) -> np.ndarray:
    """Features of `boxes`, each of which replaces the stored box at its index in `excluded`."""
    ious, is_available = row.compare_boxes(boxes, excluded)
    is_same = classes[:, None] == row.predicted_classes
    best = _find_maxima(row.scores * np.sqrt(ious) * is_available * (ious > 0.05))
    masks = [
        is_same & (ious >= 0.75),
        is_same & (ious >= 0.5),
        is_same & (ious >= 0.1) & is_available,
        ~is_same & (ious >= 0.5),
        ious >= 0.65,
        (ious >= 0.1) & (ious < 0.5) & is_available,
        ious > 0,
    ]
    shapes = _get_shapes(boxes)
    deviations = (shapes - statistics.shape_mean[classes]) / statistics.shape_deviation[classes]
    # Nearby boxes tend to have the same class and size.
    distances = np.linalg.norm(_get_centres(boxes)[:, None] - _get_centres(row.boxes), axis=2)
    weights = (excluded[:, None] != np.arange(len(row.boxes))) / (
        distances / max(row.size) + 0.02
    ) ** 2
    peers = weights * (classes[:, None] == row.classes)
    peer_size = (peers @ _get_shapes(row.boxes)[:, 0] + shapes[:, 0]) / (peers.sum(axis=1) + 1)
    return np.column_stack(
        [
            *(_get_logit((row.scores * mask).max(axis=1, initial=0)) for mask in masks),
            np.pad(ious, ((0, 0), (0, 1)))[np.arange(len(boxes)), best],
            statistics.log_posterior[classes, row.get_predicted_classes(best)],
            statistics.log_recall[classes],
            statistics.log_frequency[classes],
            shapes[:, 0],
            np.abs(deviations).clip(max=4),
            np.log((peers.sum(axis=1) + 0.5) / (weights.sum(axis=1) + 1)).clip(min=-6),
            np.abs(shapes[:, 0] - peer_size),
            np.log(
                distances.min(axis=1, initial=max(row.size), where=weights > 0) / max(row.size)
                + 0.01
            ),
        ]
    )


def describe_predictions(
    row: RowEvidence, indices: np.ndarray, excluded: np.ndarray, statistics: ClassStatistics
) -> np.ndarray:
    """Features of the predictions at `indices`, as if the stored box at `excluded` were absent."""
    boxes, classes = row.predicted_boxes[indices], row.predicted_classes[indices]
    is_present = excluded[:, None] != np.arange(len(row.boxes))
    overlaps = [
        compute_ious(boxes, row.boxes),
        compute_containment(boxes, row.boxes),
        compute_containment(row.boxes, boxes).T,
    ]
    x0, y0, x1, y1 = boxes.T
    return np.column_stack(
        [
            _get_logit(row.scores[indices]),
            *((overlap * is_present).max(axis=1, initial=0) for overlap in overlaps),
            describe_boxes(row, boxes, classes, excluded, statistics)[:, -8:],
            np.min([x0, y0, row.size[0] - x1, row.size[1] - y1], axis=0) < 2,
        ]
    )


def _find_maxima(values: np.ndarray) -> np.ndarray:
    """Each line's argmax, or -1 if it has no positive value."""
    return np.pad(values, ((0, 0), (1, 0))).argmax(axis=1) - 1


def _get_logit(scores: np.ndarray) -> np.ndarray:
    clipped = scores.clip(MIN_SCORE / 2, 0.99)
    return np.log(clipped / (1 - clipped))


def _get_shapes(boxes: np.ndarray) -> np.ndarray:
    """The logarithms of size and aspect ratio."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).clip(min=0.5).T
    return np.log(np.column_stack([np.sqrt(compute_areas(boxes).clip(min=0.25)), width / height]))


def _get_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2
