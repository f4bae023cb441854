"""Scoring protocols. docs/scoring.md compares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from detector.inference.detections import Detections
from detector.scoring import matching
from detector.scoring.matching import ALL_CLASSES, IOU_THRESHOLDS, SIZE_RANGES, GroundTruth
from labelengine.core.boxes import FloatArray, compute_areas, to_box_array

ProtocolName = Literal["coco", "visdrone", "cage", "zsd", "gzsd"]

_RECALLS = np.linspace(0, 1, 101)


def _integrate_sampled(recall: FloatArray, precision: FloatArray, _: float) -> float:
    """COCO's: the mean of 101 samples."""
    return float(np.append(precision, 0)[np.searchsorted(recall, _RECALLS)].mean())


def _integrate_exact(recall: FloatArray, precision: FloatArray, _: float) -> float:
    return float(np.diff(recall, prepend=0) @ precision)


def _integrate_trapezoid(recall: FloatArray, precision: FloatArray, last_precision: float) -> float:
    """Trapezoids, with a straight line from the curve's end to no precision at full recall."""
    if not len(recall):
        return 0.0
    steps = np.repeat(np.append(0, recall), 2)[1:]  # the envelope's corners
    heights = np.append(np.repeat(precision, 2), last_precision)
    curve = np.interp(_RECALLS, np.append(steps, 1), np.append(heights, 0))
    return float(np.trapezoid(curve, _RECALLS))


@dataclass(frozen=True)
class ScoringProtocol:
    per_image: int | None  # maximum detections
    per_class: int | None  # in one image
    regions: Literal["forgive", "remove", "background"]
    integrate: Callable[[FloatArray, FloatArray, float], float]
    weights_by_image_count: bool = False


PROTOCOLS: dict[ProtocolName, ScoringProtocol] = {
    "coco": ScoringProtocol(None, None, "forgive", _integrate_sampled),
    "visdrone": ScoringProtocol(500, None, "remove", _integrate_exact, weights_by_image_count=True),
    "cage": ScoringProtocol(300, None, "background", _integrate_trapezoid),
    "zsd": ScoringProtocol(None, 100, "forgive", _integrate_sampled),
    "gzsd": ScoringProtocol(None, 100, "forgive", _integrate_sampled),
}


class ClassScore(Struct):
    objects: int
    map: float
    ap50: float
    recall50: float


class Scores(Struct, kw_only=True):
    """From 0 to 1. A class or size without objects is omitted, also from the means."""

    map: float
    ap50: float
    ap75: float
    recall50: float
    sizes: dict[str, float]  # mAP
    classes: dict[str, ClassScore]


def score_detections(
    ground_truths: Sequence[GroundTruth],
    detections: Sequence[Detections],
    names: Sequence[str],
    protocol: ScoringProtocol,
) -> Scores | None:
    """None if there is no scored object. Class numbers are indices into `names`."""
    pairs = [
        _apply_protocol(*pair, protocol) for pair in zip(ground_truths, detections, strict=True)
    ]
    ground_truths, detections = ([gt for gt, _ in pairs], [item for _, item in pairs])
    present = [gt.classes[~gt.ignore] for gt in ground_truths]
    if not any(map(len, present)):
        return None
    size_masks = matching.get_size_masks(np.vstack([gt.boxes[~gt.ignore] for gt in ground_truths]))
    objects = np.stack(
        [np.bincount(np.concatenate(present), row, len(names)) for row in size_masks]
    )
    precision, recall = _compute_average_precision(ground_truths, detections, objects, protocol)

    weights = (objects > 0).astype(float)
    if protocol.weights_by_image_count:
        weights *= np.bincount(np.concatenate([*map(np.unique, present)]), minlength=len(names))
    means = {
        size: np.average(precision[index], axis=1, weights=weights[index])
        for index, size in enumerate(SIZE_RANGES)
        if weights[index].any()
    }
    overall = means.pop("all")
    return Scores(
        map=float(overall.mean()),
        ap50=float(overall[0]),
        ap75=float(overall[5]),
        recall50=float(np.average(recall, weights=weights[0])),
        sizes={size: float(values.mean()) for size, values in means.items()},
        classes={
            names[class_index]: ClassScore(
                int(objects[0, class_index]),
                float(precision[0, :, class_index].mean()),
                float(precision[0, 0, class_index]),
                float(recall[class_index]),
            )
            for class_index in np.flatnonzero(objects[0]).tolist()
        },
    )


def _compute_average_precision(
    ground_truths: Sequence[GroundTruth],
    detections: Sequence[Detections],
    objects: NDArray,
    protocol: ScoringProtocol,
) -> tuple[FloatArray, FloatArray]:
    """AP by size, threshold and class; and each class's recall at IoU 0.5."""
    candidates, is_true_positive, matched = matching.match_detections(ground_truths, detections)
    classes = np.concatenate([item.classes for item in detections])
    size_masks = matching.get_size_masks(
        to_box_array(np.vstack([item.boxes for item in detections]))
    )
    order = np.lexsort((-np.concatenate([item.scores for item in detections]), classes))
    bounds = np.searchsorted(classes[order], np.arange(objects.shape[1] + 1))
    column = np.full(len(classes), -1)
    column[candidates] = np.arange(len(candidates))
    average = np.zeros((len(SIZE_RANGES), len(IOU_THRESHOLDS), objects.shape[1]))
    recall = np.zeros(objects.shape[1])
    for size, class_index in zip(*np.nonzero(objects), strict=True):
        ranked = order[bounds[class_index] : bounds[class_index + 1]]
        candidate_ranks = np.flatnonzero(column[ranked] >= 0)
        columns, in_range = column[ranked[candidate_ranks]], size_masks[size, ranked]
        hit, is_matched = is_true_positive[size][:, columns], matched[size][:, columns]
        # An unmatched detection counts if its size is in range, a matched one if it is a hit.
        correction = np.where(is_matched, hit.astype(np.int64) - in_range[candidate_ranks], 0)
        counted = np.cumsum(in_range)[candidate_ranks] + np.cumsum(correction, axis=1)
        totals = in_range.sum() + correction.sum(axis=1)
        for threshold, is_hit in enumerate(hit):
            # Precision only falls between true positives, so they alone define the envelope.
            hits = np.arange(1, is_hit.sum() + 1)
            envelope = np.maximum.accumulate((hits / counted[threshold, is_hit])[::-1])[::-1]
            average[size, threshold, class_index] = protocol.integrate(
                hits / objects[size, class_index], envelope, len(hits) / max(1, totals[threshold])
            )
        if size == 0:
            recall[class_index] = hit[0].sum() / objects[0, class_index]
    return average, recall


def _apply_protocol(
    gt: GroundTruth, detections: Detections, protocol: ScoringProtocol
) -> tuple[GroundTruth, Detections]:
    detections = detections[np.argsort(-detections.scores, kind="stable")]
    if protocol.regions == "remove":
        regions = _to_toolkit_regions(gt.boxes[gt.classes == ALL_CLASSES])
        gt = gt.select((gt.classes != ALL_CLASSES) & ~_is_half_covered(gt.boxes, regions))
        detections = detections[~_is_half_covered(to_box_array(detections.boxes), regions)]
    elif protocol.regions == "background":
        gt = gt.select(~gt.ignore)
    if protocol.per_class and len(detections) > protocol.per_class:
        detections = detections[matching.rank_in_group(detections.classes) < protocol.per_class]
    return gt, detections[: protocol.per_image]


def _round_like_toolkit(boxes: FloatArray) -> FloatArray:
    """VisDrone's toolkit rounds left, top, width and height half up, and to at least 1."""
    starts = np.floor(boxes[:, :2] + 0.5).clip(min=1)
    return np.hstack([starts, starts + np.floor(boxes[:, 2:] - boxes[:, :2] + 0.5).clip(min=1)])


def _to_toolkit_regions(regions: FloatArray) -> FloatArray:
    """The toolkit fills 1-based pixels from left to left + width inclusive: one more each way."""
    return _round_like_toolkit(regions) - (1, 1, 0, 0)


def _is_half_covered(boxes: FloatArray, regions: FloatArray) -> NDArray[np.bool_]:
    """Whether half of each box lies in the regions' union, on the grid that their edges make."""
    boxes, spans, lengths = _round_like_toolkit(boxes), [], []
    for axis in (0, 1):
        edges = np.unique(regions[:, [axis, axis + 2]])
        low, high = edges[:-1], edges[1:]
        spans.append((regions[:, axis, None] <= low) & (regions[:, axis + 2, None] >= high))
        lengths.append(np.diff(edges.clip(boxes[:, axis, None], boxes[:, axis + 2, None]), axis=1))
    covered = spans[0].T @ spans[1]
    inside = ((lengths[0] @ covered) * lengths[1]).sum(axis=1)
    return (inside > 0) & (inside >= 0.5 * compute_areas(boxes))
