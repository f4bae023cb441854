"""Labels one sample: adds the objects that have no box, and renames vague classes."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from labelengine.core.boxes import compute_ious
from labelengine.core.records import Drop, Instance, Sample
from labelengine.labelling.calibration import Calibration, ScoredImage, score_candidates
from labelengine.labelling.candidates import Candidate, CandidateFactory
from labelengine.labelling.classifiers import Classifier, create_classifier, get_classifier_identity
from labelengine.labelling.fusion import (
    MATCH_IOU,
    Detection,
    add_classifier_evidence,
    fuse_detections,
)
from labelengine.labelling.matching import GroundTruth, remove_labels
from labelengine.labelling.predictions import ClassPrediction, get_root_class, load_seed_vocabulary
from labelengine.labelling.proposals import Proposal
from labelengine.labelling.proposers import Proposer, create_proposers, get_proposals
from labelengine.labelling.rules import get_allowed_names, get_rejection_reasons
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.storage import compute_digest
from labelengine.vocabulary import Vocabulary, extend_vocabulary

VERSION = 4
_CROPS_PER_RECHECK = 10  # one crop in 10 is reserved for `get_rejection_reasons`
_MIN_RENAME_CONFIDENCE = 0.3  # of a detection on a source's box


def get_proposer_key(settings: Settings, target_classes: Sequence[str], find_objects: bool) -> str:
    proposers = create_proposers(settings, detectors_only=not find_objects)
    return "".join(proposer.get_cache_key(target_classes) for proposer in proposers)


def get_labeller_key(settings: Settings, target_classes: Sequence[str], find_objects: bool) -> str:
    return compute_digest(
        "label",
        VERSION,
        get_proposer_key(settings, target_classes, find_objects),
        get_classifier_identity(settings),
        load_seed_vocabulary(settings.vocabulary.seed).contents,
        target_classes,
        settings.relabel,
        (settings.proposals.count, settings.naming) if find_objects else None,
    )


def load_vocabulary(settings: Settings, target_classes: Sequence[str]) -> Vocabulary:
    """The seed vocabulary, with the `target_classes` that it lacks."""
    seed = load_seed_vocabulary(settings.vocabulary.seed)
    new_names = [name for name in target_classes if not seed.lookup(name)]
    return extend_vocabulary(seed, None, new_names, {})[0] if new_names else seed


def propose_sample(
    sample: Sample, context: StageContext, target_classes: Sequence[str] = ()
) -> list[tuple[Proposer, list[Proposal]]]:
    """Each proposer's output. Without `sample.find_objects`, only the detectors run."""
    outputs = []
    for proposer in create_proposers(context.settings, detectors_only=not sample.find_objects):
        proposals = get_proposals(proposer, sample.image, context, target_classes)
        is_class_agnostic = not any(proposal.class_scores for proposal in proposals)
        count = context.settings.proposals.count if is_class_agnostic else None
        outputs.append((proposer, proposals[:count]))
    return outputs


def label_sample(
    sample: Sample,
    context: StageContext,
    vague_labels: Collection[str],
    target_classes: Sequence[str] = (),
    calibration: Calibration | None = None,
) -> tuple[Sample, list[Drop]]:
    """Returns the labelled sample, and the candidates that a rule rejected.

    The source's boxes and `complete_for` are unchanged.
    """
    labeller = SampleLabeller(sample, context, target_classes)
    for vague_label in sorted(vague_labels) if context.settings.relabel.enabled else ():
        labeller.rename_class(vague_label)
    sample, drops = labeller.sample, []
    objects, first_id = list(sample.objects), max((o.id for o in sample.objects), default=-1) + 1
    for candidate, reason in labeller.find_candidates() if sample.find_objects else ():
        label = (calibration or Calibration()).choose_label(candidate, labeller.vocabulary)
        if not label and candidate.confidence < context.settings.naming.ignore_confidence:
            continue
        object_id = first_id + candidate.rank
        if reason:
            drops.append(Drop(sample.source, sample.id, object_id, "label", reason, candidate.name))
        else:
            objects.append(_create_instance(object_id, candidate, label))
    return replace(sample, objects=objects), drops


def score_sample(
    sample: Sample,
    context: StageContext,
    vague_labels: Collection[str],
    target_classes: Sequence[str],
) -> ScoredImage:
    """Labels a human-labelled sample as if it had no labels, and matches the result to them."""
    labeller = SampleLabeller(remove_labels(sample), context, target_classes)
    candidates = [candidate for candidate, reason in labeller.find_candidates() if not reason]
    truth = GroundTruth.from_sample(sample, vague_labels)
    scored = score_candidates(candidates, truth, labeller.vocabulary)
    if not target_classes:
        return scored
    is_related = labeller.vocabulary.are_related
    classes = [c for c in scored.classes if any(is_related(c, target) for target in target_classes)]
    return replace(scored, classes=classes)


class SampleLabeller:
    def __init__(
        self, sample: Sample, context: StageContext, target_classes: Sequence[str]
    ) -> None:
        self.sample, self._settings, self._target_classes = sample, context.settings, target_classes
        self.vocabulary = load_vocabulary(context.settings, target_classes)
        self._classifier: Classifier = create_classifier(sample.image, context, self.vocabulary)
        outputs = propose_sample(sample, context, target_classes)
        self._sam_id, self._sam_proposals = next(
            ((p.model_id, boxes) for p, boxes in outputs if boxes and not boxes[0].class_scores),
            ("", []),
        )
        self._detections = fuse_detections(outputs, self._sam_proposals, self.vocabulary)

    def find_candidates(self) -> list[tuple[Candidate, str | None]]:
        """Every candidate that may be of a target class, with its drop reason or None."""
        settings, vocabulary = self._settings, self.vocabulary
        has_detector = bool(settings.models.get_detector_names())
        factory = CandidateFactory(
            self.sample,
            self._classifier,
            settings.naming,
            self._target_classes,
            self._sam_id,
            has_detector,
        )
        max_crops = settings.naming.get_max_crops(has_detector)
        candidates, crop_count = factory.create_candidates(
            self._sam_proposals, self._detections, max_crops - max_crops // _CROPS_PER_RECHECK
        )
        if target_roots := {get_root_class(name, vocabulary) for name in self._target_classes}:
            candidates = [
                c for c in candidates if get_root_class(c.name, vocabulary) in target_roots
            ]
        reasons = get_rejection_reasons(
            candidates,
            self.sample,
            self._classifier,
            max_crops - crop_count,
            self._target_classes or None,
        )
        return list(zip(candidates, reasons, strict=True))

    def rename_class(self, label: str) -> None:
        """Gives the source's boxes of the vague class `label` a narrower, likely class."""
        objects, vocabulary = self.sample.objects, self.vocabulary
        items = [o for o in objects if o.label == label and o.label_by == "source" and not o.ignore]
        choices = get_allowed_names(label, self.sample, vocabulary) if items else []
        targets = {vocabulary.lookup(name) or name: name for name in self._target_classes}
        if not (choices := [name for name in choices if name in targets or not targets]):
            return
        renamed = {}
        predictions = self._classifier.classify_boxes([item.bbox for item in items], choices)
        for item, prediction in zip(items, predictions, strict=True):
            options = [(prediction, self._classifier.model_id)]
            if detection := self._match_detection(item, prediction):
                fused = ClassPrediction(detection.probabilities, detection.raw_label)
                options.insert(0, (fused, detection.model_id))
            for option, model_id in options:
                allowed = {name: p for name, p in option.probabilities.items() if name in choices}
                min_confidence = self._settings.relabel.min_confidence
                if name := ClassPrediction(allowed).get_narrowest_class(min_confidence, vocabulary):
                    renamed[item.id] = replace(
                        item,
                        label=targets.get(name, name),
                        source_label=item.source_label or label,
                        raw_label=option.raw_label,
                        label_by=model_id,
                        label_score=round(allowed[name], 4),
                    )
                    break
        self.sample = replace(self.sample, objects=[renamed.get(o.id, o) for o in objects])

    def _match_detection(self, item: Instance, prediction: ClassPrediction) -> Detection | None:
        ious = compute_ious(item.bbox, [detection.box for detection in self._detections])[0]
        for detection, iou in zip(self._detections, ious, strict=True):
            if iou > MATCH_IOU:
                if detection.needs_verification:
                    detection = add_classifier_evidence(detection, prediction)
                return detection if detection.confidence >= _MIN_RENAME_CONFIDENCE else None
        return None


def _create_instance(object_id: int, candidate: Candidate, label: str | None) -> Instance:
    scores = candidate.class_scores
    class_score = scores[label] if label else next(iter(scores.values()), candidate.confidence)
    return Instance(
        object_id,
        candidate.box,
        label=label,
        raw_label=candidate.raw_label,
        box_by=candidate.box_by,
        label_by=candidate.label_by,
        box_score=candidate.box_score,
        label_score=round(candidate.label_score * class_score / candidate.confidence, 4),
        ignore=label is None,
    )
