"""Error analysis at IoU 0.5, with one label per object and the thresholds that `detect` uses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from detector.inference.detections import Detections
from detector.scoring.matching import ALL_CLASSES, GroundTruth
from detector.scoring.results import ImageResult
from detector.scoring.thresholds import PrecisionRecallCurve, compute_curves, keep_best_labels
from labelengine.core.boxes import compute_areas, compute_intersections, compute_ious, to_box_array

MAX_EXAMPLES = 24
_MATCH_IOU = 0.5
_SIZE_EDGES = (0, 8, 16, 32, 96)  # the square root of a box's area, in image pixels
_RECALLS = np.linspace(0, 1, 101)


class ClassAnalysis(Struct):
    threshold: float | None  # in use; None for all classes together
    precision: float | None  # at that threshold; None without detections
    recall: float
    best_threshold: float | None  # maximises F1; None if no detection is correct
    best_f1: float
    curve: list[float]  # the best precision at recall 0, 0.01, ..., 1


class SizeRecall(Struct):
    size: str
    objects: int
    recall: float


class Confusion(Struct):
    """One non-zero cell of the confusion matrix. None is the background."""

    label: str | None
    predicted: str | None
    count: int


class ErrorExample(Struct):
    image: str
    image_index: int
    bbox: list[float]
    label: str | None  # of the object there
    predicted: str | None
    score: float  # for a miss, the best score of its class on that object


class ErrorAnalysis(Struct):
    overall: ClassAnalysis
    classes: dict[str, ClassAnalysis]
    confusion: list[Confusion]
    recall_by_size: list[SizeRecall]
    false_positives: list[ErrorExample]
    misses: list[ErrorExample]


class _Outcome(NamedTuple):
    """An object, a detection, or a matched pair of them."""

    image_index: int
    box: list[float]
    label: str | None
    predicted: str | None
    score: float

    @property
    def size(self) -> float:
        return ((self.box[2] - self.box[0]) * (self.box[3] - self.box[1])) ** 0.5


def analyze_errors(
    results: Sequence[ImageResult],
    image_names: Sequence[str],
    thresholds: Mapping[str, float],
    nms_iou: float,
) -> ErrorAnalysis:
    """`thresholds` has every scored class, in index order."""
    names, minimum_scores = list(thresholds), np.array(list(thresholds.values()), np.float32)
    outcomes: list[_Outcome] = []
    for index, result in enumerate(results):
        detections = keep_best_labels(result.detections, nms_iou)
        detections = detections[detections.scores > minimum_scores[detections.classes]]
        outcomes += _match_image(index, result, detections, names)
    cells = Counter((item.label, item.predicted) for item in outcomes)
    curves, overall_curve = compute_curves(results, names, nms_iou)

    def analyze_class(name: str | None, curve: PrecisionRecallCurve) -> ClassAnalysis:
        predicted = {pair: n for pair, n in cells.items() if pair[1] and name in (None, pair[1])}
        correct_count = sum(n for pair, n in predicted.items() if pair[0] == pair[1])
        envelope = np.append(np.maximum.accumulate(curve.precision[::-1])[::-1], 0)
        best = curve.find_best_point()
        return ClassAnalysis(
            threshold=thresholds[name] if name else None,
            precision=correct_count / sum(predicted.values()) if predicted else None,
            recall=correct_count / curve.object_count,
            best_threshold=best.threshold if best else None,
            best_f1=best.f1 if best else 0.0,
            curve=envelope[np.searchsorted(curve.recall, _RECALLS)].round(4).tolist(),
        )

    errors = [item for item in outcomes if item.label != item.predicted]
    false_positives = sorted((e for e in errors if e.predicted), key=lambda item: -item.score)
    # A miss is worse the lower its score and, among very low scores, the larger its object.
    misses = sorted(
        (e for e in errors if not e.predicted), key=lambda e: (round(e.score, 1), -e.size)
    )
    return ErrorAnalysis(
        overall=analyze_class(None, overall_curve),
        classes={name: analyze_class(name, curve) for name, curve in curves.items()},
        confusion=[Confusion(*pair, count) for pair, count in cells.most_common()],
        recall_by_size=list(_compute_recall_by_size([item for item in outcomes if item.label])),
        false_positives=_select_examples(false_positives, image_names),
        misses=_select_examples(misses, image_names),
    )


def _match_image(
    image_index: int, result: ImageResult, detections: Detections, names: Sequence[str]
) -> Iterator[_Outcome]:
    """Greedy by score: first within each class, then the remainder across classes."""
    objects = result.ground_truth.select(~result.ground_truth.ignore)
    ious = compute_ious(to_box_array(detections.boxes), objects.boxes)
    is_ignored = _is_in_ignore_region(detections, result.ground_truth)
    matches: dict[int, int] = {}  # detection index to object index
    is_free = np.ones(len(objects.boxes), bool)
    is_same_class = detections.classes[:, None] == objects.classes
    for candidates in (ious * is_same_class, ious * ~is_same_class * ~is_ignored[:, None]):
        for index in np.flatnonzero((candidates >= _MATCH_IOU).any(axis=1)).tolist():
            best = int((candidates[index] * is_free).argmax())
            if index not in matches and is_free[best] and candidates[index, best] >= _MATCH_IOU:
                matches[index], is_free[best] = best, False
    for index, (predicted, score) in enumerate(
        zip(detections.labels, detections.scores.tolist(), strict=True)
    ):
        if (match := matches.get(index)) is not None:
            label = names[objects.classes[match]]
            yield _Outcome(image_index, objects.boxes[match].tolist(), label, predicted, score)
        elif not is_ignored[index]:
            yield _Outcome(image_index, detections.boxes[index].tolist(), None, predicted, score)
    missed, candidates = objects.select(is_free), result.detections
    is_near = compute_ious(missed.boxes, to_box_array(candidates.boxes)) >= _MATCH_IOU
    is_near &= missed.classes[:, None] == candidates.classes
    scores = (is_near * candidates.scores).max(axis=1, initial=0).tolist()
    for box, class_index, score in zip(missed.boxes.tolist(), missed.classes, scores, strict=True):
        yield _Outcome(image_index, box, names[class_index], None, score)


def _is_in_ignore_region(detections: Detections, ground_truth: GroundTruth) -> np.ndarray:
    regions, boxes = ground_truth.select(ground_truth.ignore), to_box_array(detections.boxes)
    applies = (detections.classes[:, None] == regions.classes) | (regions.classes == ALL_CLASSES)
    is_inside = compute_intersections(boxes, regions.boxes) >= compute_areas(boxes)[:, None] / 2
    return (applies & is_inside).any(axis=1)


def _compute_recall_by_size(objects: Sequence[_Outcome]) -> Iterator[SizeRecall]:
    bins = np.digitize([item.size for item in objects], _SIZE_EDGES) - 1
    is_found = np.array([item.label == item.predicted for item in objects])
    for index in np.unique(bins):
        low, *high = _SIZE_EDGES[index : index + 2]
        name = f"{low} to {high[0]} px" if high else f"{low} px and over"
        yield SizeRecall(name, int((bins == index).sum()), float(is_found[bins == index].mean()))


def _select_examples(errors: Sequence[_Outcome], image_names: Sequence[str]) -> list[ErrorExample]:
    """The first of `errors`, but at most three per image while other images have errors."""
    counts, ranks = Counter[int](), []
    for item in errors:
        ranks.append(counts[item.image_index] // 3)
        counts[item.image_index] += 1
    selected = [errors[i] for i in np.sort(np.argsort(ranks, kind="stable")[:MAX_EXAMPLES])]
    return [
        ErrorExample(
            image_names[index], index, np.round(box, 2).tolist(), label, predicted, round(score, 4)
        )
        for index, box, label, predicted, score in selected
    ]
