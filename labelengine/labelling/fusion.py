"""Merges detections of one object, and combines the evidence of detectors, SAM and the classifier.

Evidence is added in logit space. The weights were tuned with facebook/detr-resnet-50;
docs/labelling.md has the method.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelengine.core.boxes import compute_area, compute_ious, to_box_array
from labelengine.core.records import Box
from labelengine.labelling.predictions import (
    ClassPrediction,
    get_root_class,
    propagate_to_hypernyms,
)
from labelengine.labelling.proposals import Proposal
from labelengine.labelling.proposers import Proposer
from labelengine.vocabulary import Vocabulary

MATCH_IOU = 0.5
_MIN_CONFIDENCE = 0.05
_DETECTOR_AGREEMENT_WEIGHT = 1.5  # times the confidence of each further detector
_SAM_WEIGHT, _SAM_NEUTRAL_IOU, _SAM_IOU_RANGE = 6.0, 0.7, (0.4, 0.85)
_CLASSIFIER_WEIGHT = 0.55
# The classifier misses tiny objects, so its disagreement counts more on a larger box.
_DISAGREEMENT_WEIGHT, _DISAGREEMENT_MIN_AREA = 1.55, 24**2


@dataclass(frozen=True)
class Detection:
    box: Box
    crop_box: Box  # the top detector's own box, which the classifier sees
    model_id: str
    score: float  # the top detector's own
    raw_label: str
    root: str  # the broadest class
    probabilities: Mapping[str, float]  # of the classes under `root`, given that it is correct
    logit: float
    needs_verification: bool  # only general-purpose detectors found it
    sam_index: int | None = None  # of the class-agnostic proposal on the same object

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-self.logit))


def fuse_detections(
    outputs: Sequence[tuple[Proposer, Sequence[Proposal]]],
    sam_proposals: Sequence[Proposal],
    vocabulary: Vocabulary,
) -> list[Detection]:
    """One detection per object, by descending confidence."""
    by_root = defaultdict(list)
    for proposer, proposals in outputs:
        for detection in _map_classes(proposer, proposals, vocabulary):
            by_root[detection.root].append(detection)
    detections = [_merge_cluster(c) for group in by_root.values() for c in _cluster_boxes(group)]
    if sam_proposals:
        sam_boxes = to_box_array([proposal.box for proposal in sam_proposals])
        sam_weights = np.array([proposal.score for proposal in sam_proposals]) ** 0.3
        for index, detection in enumerate(detections):
            ious = compute_ious(detection.box, sam_boxes)[0]
            best = int((ious * sam_weights).argmax())
            detections[index] = _add_sam_evidence(detection, best, sam_proposals[best], ious[best])
    return sorted(
        (d for d in detections if d.confidence >= _MIN_CONFIDENCE), key=lambda d: -d.logit
    )


def add_classifier_evidence(detection: Detection, prediction: ClassPrediction) -> Detection:
    """A subclass keeps the lower of the two models' probabilities, so both must agree on it."""
    root_probability = prediction.probabilities.get(detection.root, 0.0)
    probabilities = {
        name: min(probability, prediction.probabilities.get(name, 0) / max(root_probability, 1e-6))
        for name, probability in detection.probabilities.items()
    }
    evidence = _compute_logit(root_probability, 0.01)
    disagrees = evidence < 0 and compute_area(detection.box) >= _DISAGREEMENT_MIN_AREA
    logit = detection.logit + evidence * (_DISAGREEMENT_WEIGHT if disagrees else _CLASSIFIER_WEIGHT)
    return replace(detection, probabilities=probabilities | {detection.root: 1.0}, logit=logit)


def _map_classes(
    proposer: Proposer, proposals: Sequence[Proposal], vocabulary: Vocabulary
) -> Iterator[Detection]:
    """Drops a general-purpose detector's classes outside the vocabulary, such as `toaster`."""
    is_general = getattr(proposer, "is_general_purpose", False)
    slope, intercept = getattr(proposer, "logit_transform", (1.0, 0.0))
    raw_names = {name for proposal in proposals for name in proposal.class_scores}
    names = {raw: vocabulary.lookup(raw) or (None if is_general else raw) for raw in raw_names}
    roots = {raw: get_root_class(name, vocabulary) for raw, name in names.items() if name}
    for proposal in proposals:
        scores = {raw: score for raw, score in proposal.class_scores.items() if raw in roots}
        if not scores or max(scores.values()) <= 0:
            continue
        raw_label = max(scores, key=scores.__getitem__)
        root = roots[raw_label]
        total = sum(score for raw, score in scores.items() if roots[raw] == root)
        conditional: dict[str, float] = defaultdict(float)
        for raw in (raw for raw in scores if roots[raw] == root):
            conditional[names[raw] or raw] += scores[raw] / total
        yield Detection(
            box=proposal.box,
            crop_box=proposal.box,
            model_id=proposer.model_id,
            score=scores[raw_label],
            raw_label=raw_label,
            root=root,
            probabilities=propagate_to_hypernyms(conditional, vocabulary),
            logit=slope * _compute_logit(min(1.0, total), 0.001) + intercept,
            needs_verification=is_general,
        )


def _cluster_boxes(detections: list[Detection]) -> Iterator[list[Detection]]:
    """Greedy clustering by IoU. Each cluster starts with its most confident member."""
    detections = sorted(detections, key=lambda detection: -detection.logit)
    boxes, remaining = to_box_array([d.box for d in detections]), np.arange(len(detections))
    while len(remaining):
        is_member = compute_ious(boxes[remaining[0]], boxes[remaining])[0] > MATCH_IOU
        is_member[0] = True
        yield [detections[index] for index in remaining[is_member]]
        remaining = remaining[~is_member]


def _merge_cluster(members: list[Detection]) -> Detection:
    top, weights = members[0], np.array([member.score for member in members])
    weights /= weights.sum()
    probabilities: dict[str, float] = defaultdict(float)
    for member, weight in zip(members, weights.tolist(), strict=True):
        for name, probability in member.probabilities.items():
            probabilities[name] += weight * probability
    others = {m.model_id: m.confidence for m in reversed(members) if m.model_id != top.model_id}
    return replace(
        top,
        box=tuple((weights @ to_box_array([member.box for member in members])).round(1).tolist()),
        probabilities=probabilities,
        logit=top.logit + _DETECTOR_AGREEMENT_WEIGHT * sum(others.values()),
        needs_verification=all(member.needs_verification for member in members),
    )


def _add_sam_evidence(detection: Detection, index: int, sam: Proposal, iou: float) -> Detection:
    logit = detection.logit + _SAM_WEIGHT * (
        float(np.clip(iou, *_SAM_IOU_RANGE)) - _SAM_NEUTRAL_IOU
    )
    if iou <= MATCH_IOU:
        return replace(detection, logit=logit)
    box = tuple(np.mean([detection.box, sam.box], axis=0).round(1).tolist())
    return replace(detection, box=box, logit=logit, sam_index=index)


def _compute_logit(probability: float, epsilon: float) -> float:
    return math.log((probability + epsilon) / (1 - probability + epsilon))
