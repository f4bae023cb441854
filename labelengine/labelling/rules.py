"""Rules that reject candidates, and that limit the renaming of a class."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from labelengine.core import drop_reasons
from labelengine.core.boxes import (
    clip_box,
    compute_area,
    compute_areas,
    compute_containment,
    compute_ious,
    to_box_array,
)
from labelengine.core.records import Box, Sample
from labelengine.labelling.candidates import Candidate
from labelengine.labelling.classifiers import Classifier
from labelengine.labelling.predictions import get_root_class
from labelengine.vocabulary import Vocabulary

_DUPLICATE_IOU, _DETECTED_DUPLICATE_IOU = 0.4, 0.7
_MIN_CONTAINMENT = 0.75  # of a part in its object
_NEIGHBOUR_CONTAINMENT = 0.05
_MIN_RECHECK_PROBABILITY = 0.4


def get_rejection_reasons(
    candidates: Sequence[Candidate],
    sample: Sample,
    classifier: Classifier,
    max_rechecks: int,
    choices: Sequence[str] | None,
) -> list[str | None]:
    """Each candidate's drop reason, or None if it is kept."""
    vocabulary = classifier.vocabulary
    boxes = to_box_array([candidate.box for candidate in candidates])
    roots = np.array([get_root_class(candidate.name, vocabulary) for candidate in candidates])
    reasons = [_get_source_conflict(candidate, sample, vocabulary) for candidate in candidates]
    confidences = np.array([candidate.confidence for candidate in candidates])
    is_uncertain = [not candidate.is_confident for candidate in candidates]
    containment, same_root = compute_containment(boxes, boxes), roots[:, None] == roots[None]
    is_detected = np.array([candidate.is_detected for candidate in candidates], bool)
    # A detector separates a rider from the motorcycle, whose boxes overlap.
    max_ious = np.where(
        np.outer(is_detected, is_detected) & ~same_root, _DETECTED_DUPLICATE_IOU, _DUPLICATE_IOU
    )
    conflicts = compute_ious(boxes, boxes) > max_ious
    conflicts |= same_root & (np.maximum(containment, containment.T) > _MIN_CONTAINMENT)
    is_neighbour = ~is_detected[:, None] & same_root & (containment > _NEIGHBOUR_CONTAINMENT)
    kept: list[int] = []
    remainders: dict[int, Box] = {}
    # At nearly equal confidence the larger box wins, since the smaller is often a part of it.
    for index in np.lexsort((-confidences * compute_areas(boxes) ** 0.05, is_uncertain)).tolist():
        if reasons[index] is None and conflicts[index, kept].any():
            reasons[index] = drop_reasons.OVERLAPS_BETTER_BOX
        if reasons[index] is None:
            if neighbours := [candidates[k].box for k in kept if is_neighbour[index, k]]:
                remainders[index] = reduce(_subtract_box, neighbours, candidates[index].box)
            kept.append(index)
    # The box of a car's shadow contains a strip of the car, and must keep its class without it.
    rechecked = sorted(remainders, key=lambda i: (is_uncertain[i], confidences[i]))[:max_rechecks]
    predictions = classifier.classify_boxes([remainders[index] for index in rechecked], choices)
    for index, prediction in zip(rechecked, predictions, strict=True):
        if prediction.probabilities.get(roots[index], 0) < _MIN_RECHECK_PROBABILITY:
            reasons[index] = drop_reasons.NAMED_AFTER_NEIGHBOUR
    return reasons


def _subtract_box(box: Box, other: Box) -> Box:
    """The largest strip of `box` outside `other`, or `box` if there is none."""
    x0, y0, x1, y1 = box
    strips = [
        clip_box(box, (x0, y0, other[0], y1)),
        clip_box(box, (other[2], y0, x1, y1)),
        clip_box(box, (x0, y0, x1, other[1])),
        clip_box(box, (x0, other[3], x1, y1)),
    ]
    return max(filter(None, strips), key=compute_area, default=box)


def _get_source_conflict(
    candidate: Candidate, sample: Sample, vocabulary: Vocabulary
) -> str | None:
    if any(vocabulary.are_related(label, candidate.name) for label in sample.complete_for):
        return drop_reasons.CLASS_LABELLED_BY_SOURCE
    if not sample.objects:
        return None
    box, source_boxes = candidate.box, [item.bbox for item in sample.objects]
    source_roots = [get_root_class(item.label or "", vocabulary) for item in sample.objects]
    same_root = np.array(source_roots) == get_root_class(candidate.name, vocabulary)
    conflicts = compute_ious(box, source_boxes)[0] > _DUPLICATE_IOU
    conflicts |= compute_containment(box, source_boxes)[0] > _MIN_CONTAINMENT
    conflicts |= same_root & (compute_containment(source_boxes, box)[:, 0] > _MIN_CONTAINMENT)
    return drop_reasons.BOXED_BY_SOURCE if conflicts.any() else None


def get_allowed_names(vague_label: str, sample: Sample, vocabulary: Vocabulary) -> list[str]:
    """The classes that `vague_label` may be renamed to.

    A label outside the vocabulary, such as `others`, may become any class. The classes in
    `sample.complete_for` are excluded: where every `car` is labelled, no `vehicle` is a car.
    """
    parent = vocabulary.lookup(vague_label) or next(iter(vocabulary.broader(vague_label)), None)
    names = vocabulary.narrower(parent) if parent else vocabulary.names
    excluded = [
        label
        for label in sample.complete_for
        if label != vague_label and not vocabulary.subsumes(label, parent or vague_label)
    ]
    return [name for name in names if not any(vocabulary.are_related(e, name) for e in excluded)]
