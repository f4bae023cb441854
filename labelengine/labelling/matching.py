"""Matches one image's predicted objects to its ground truth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from msgspec.structs import replace

from labelengine.core.boxes import compute_containment, compute_ious
from labelengine.core.records import Instance, Sample
from labelengine.labelling.predictions import get_root_class
from labelengine.vocabulary import Vocabulary

Level = Literal["broad", "exact"]
MIN_IOU = 0.5
_MIN_IGNORED_CONTAINMENT = 0.5


@dataclass(frozen=True)
class GroundTruth:
    objects: list[Instance]  # of `classes`
    classes: list[str]  # labelled completely, and not vague
    ignored: list[Instance]
    others: list[Instance]  # objects of the remaining classes

    @classmethod
    def from_sample(cls, sample: Sample, vague_labels: Collection[str]) -> Self:
        classes = [name for name in sample.complete_for if name not in vague_labels]
        objects = [item for item in sample.objects if not item.ignore]
        return cls(
            [item for item in objects if item.label in classes],
            classes,
            [item for item in sample.objects if item.ignore],
            [item for item in objects if item.label not in classes],
        )


@dataclass(frozen=True)
class MatchResult:
    prediction: Instance
    match: Instance | None
    is_scored: bool  # counts towards precision


def remove_labels(sample: Sample) -> Sample:
    """The sample as an unlabelled source would yield it."""
    return replace(sample, objects=[], complete_for=[], labelled=False, find_objects=True)


def is_same_class(name: str, true_name: str, level: Level, vocabulary: Vocabulary) -> bool:
    """For a true `car`, `exact` accepts `sedan`; `broad` also accepts `van` and `vehicle`."""
    if level == "exact":
        return vocabulary.subsumes(true_name, name)
    return get_root_class(name, vocabulary) == get_root_class(true_name, vocabulary)


def match_predictions(
    predictions: Sequence[Instance], truth: GroundTruth, level: Level, vocabulary: Vocabulary
) -> list[MatchResult]:
    """Greedy matching by descending `label_score`; each true object is matched at most once.

    A prediction outside `truth.classes` is scored only on a true object of another class.
    """
    labelled = sorted(
        (item for item in predictions if not item.ignore), key=lambda item: -(item.label_score or 0)
    )
    ious = compute_ious([item.bbox for item in labelled], [item.bbox for item in truth.objects])
    is_matched = np.zeros(len(truth.objects), bool)
    results = []
    for item, row in zip(labelled, ious, strict=True):
        name = item.label or ""
        overlapping = np.flatnonzero(row >= MIN_IOU).tolist()
        matches = [
            index
            for index in overlapping
            if not is_matched[index]
            and is_same_class(name, truth.objects[index].label or "", level, vocabulary)
        ]
        is_annotated = any(vocabulary.are_related(name, label) for label in truth.classes)
        if matches:
            best = max(matches, key=row.__getitem__)
            is_matched[best] = True
            results.append(MatchResult(item, truth.objects[best], is_annotated))
        else:
            if overlapping:
                true_names = (truth.objects[index].label or "" for index in overlapping)
                is_scored = not any(_may_subsume(name, n, truth, vocabulary) for n in true_names)
            else:
                is_scored = is_annotated and not _is_unscored(item, truth, vocabulary)
            results.append(MatchResult(item, None, is_scored))
    return results


def _may_subsume(name: str, true_name: str, truth: GroundTruth, vocabulary: Vocabulary) -> bool:
    """`animal` may be correct for a class outside the vocabulary, in a source that has `sheep`."""
    is_unknown = not (vocabulary.lookup(true_name) or vocabulary.broader(true_name))
    return is_unknown and any(name in vocabulary.broader(other) for other in truth.classes)


def _is_unscored(item: Instance, truth: GroundTruth, vocabulary: Vocabulary) -> bool:
    """Whether `item` lies in an ignore region or on one of `truth.others`."""
    regions = [
        region.bbox
        for region in truth.ignored
        if not region.label or is_same_class(item.label or "", region.label, "broad", vocabulary)
    ]
    return bool(
        (compute_containment(item.bbox, regions) >= _MIN_IGNORED_CONTAINMENT).any()
        or (compute_ious(item.bbox, [other.bbox for other in truth.others]) >= MIN_IOU).any()
    )
