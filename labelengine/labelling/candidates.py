"""Turns an image's proposals into classified candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from labelengine.core.boxes import compute_area
from labelengine.core.records import Box, Sample
from labelengine.labelling.classifiers import Classifier
from labelengine.labelling.fusion import Detection, add_classifier_evidence
from labelengine.labelling.predictions import ClassPrediction
from labelengine.labelling.proposals import Proposal
from labelengine.settings.labelling import NamingSettings
from labelengine.vocabulary import Vocabulary

_MIN_AREA = 8**2
_MAX_AREA_FRACTION = 0.5  # a larger box gets the class of any object inside it
_MIN_SUBCLASS_PROBABILITY = 0.6
_MIN_SAM_CROP_FRACTION = 0.2  # of the crops, which detections cannot use up
_UNDETECTED_FACTOR = 0.75  # on the confidence of a box that no detector confirms


@dataclass(frozen=True)
class Candidate:
    """A box that is classified as an object."""

    rank: int  # unique within the image
    box: Box
    box_by: str
    box_score: float
    name: str  # the narrowest likely class
    raw_label: str | None
    label_by: str
    label_score: float  # of the broadest class
    confidence: float
    is_confident: bool  # by the default threshold
    # The labels that it can get, narrowest first, each with its confidence.
    class_scores: dict[str, float]
    is_detected: bool


@dataclass(frozen=True)
class CandidateFactory:
    sample: Sample
    classifier: Classifier
    settings: NamingSettings
    target_classes: Sequence[str]
    sam_id: str
    has_detector: bool

    def create_candidates(
        self, sam_proposals: Sequence[Proposal], detections: Sequence[Detection], max_crops: int
    ) -> tuple[list[Candidate], int]:
        """Returns the candidates, and the number of crops that were classified."""
        detections = [
            d for d in detections if self._fits_image(d.box, 0) or not d.needs_verification
        ]
        claimed = {detection.sam_index for detection in detections}
        min_score = min(self.settings.min_confidence, self.settings.ignore_confidence)
        sam_ranks = [
            rank
            for rank, proposal in enumerate(sam_proposals)
            if rank not in claimed
            and proposal.score >= min_score
            and self._fits_image(proposal.box, _MIN_AREA)
        ]
        reserved_count = min(len(sam_ranks), int(_MIN_SAM_CROP_FRACTION * max_crops))
        unverified = (index for index, d in enumerate(detections) if d.needs_verification)
        verified = list(islice(unverified, max_crops - reserved_count))
        sam_ranks = sam_ranks[: max_crops - len(verified)]
        boxes = [detections[i].crop_box for i in verified] + [
            sam_proposals[r].box for r in sam_ranks
        ]
        predictions = self.classifier.classify_boxes(boxes, self.target_classes or None)

        by_detection = dict(zip(verified, predictions, strict=False))
        candidates = [
            self._create_from_sam(rank, sam_proposals[rank], prediction)
            for rank, prediction in zip(sam_ranks, predictions[len(verified) :], strict=True)
        ]
        for index, detection in enumerate(detections):
            rank, prediction = len(sam_proposals) + index, by_detection.get(index)
            fused = add_classifier_evidence(detection, prediction) if prediction else detection
            options: list[Candidate | None] = [self._create_from_detection(rank, fused)]
            if prediction and detection.sam_index is not None:  # the detector's class may be wrong
                sam_proposal = sam_proposals[detection.sam_index]
                options.append(self._create_from_sam(rank, sam_proposal, prediction))
            candidates.append(max(options, key=lambda c: c.confidence if c else 0))
        return [candidate for candidate in candidates if candidate], len(boxes)

    def _fits_image(self, box: Box, min_area: float) -> bool:
        max_area = _MAX_AREA_FRACTION * self.sample.width * self.sample.height
        return min_area <= compute_area(box) <= max_area

    def _create_from_sam(
        self, rank: int, proposal: Proposal, prediction: ClassPrediction
    ) -> Candidate | None:
        """A label is correct only if its box is, so the confidence multiplies both scores."""
        settings = self.settings
        confidence = prediction.confidence * proposal.score
        confidence *= _UNDETECTED_FACTOR if self.has_detector else 1
        if confidence < min(settings.min_confidence, settings.ignore_confidence):
            return None
        min_probability = max(settings.min_confidence, _MIN_SUBCLASS_PROBABILITY)
        name = prediction.get_narrowest_class(
            min(prediction.confidence, min_probability), self._vocabulary
        )
        if name is None:
            return None
        return Candidate(
            rank=rank,
            box=proposal.box,
            box_by=self.sam_id,
            box_score=proposal.score,
            name=name,
            raw_label=prediction.raw_label,
            label_by=self.classifier.model_id,
            label_score=prediction.confidence,
            confidence=confidence,
            is_confident=confidence >= settings.min_confidence,
            class_scores=self._score_classes(name, prediction, confidence),
            is_detected=False,
        )

    def _create_from_detection(self, rank: int, detection: Detection) -> Candidate:
        prediction, confidence = ClassPrediction(detection.probabilities), detection.confidence
        name = (
            prediction.get_narrowest_class(_MIN_SUBCLASS_PROBABILITY, self._vocabulary)
            or detection.root
        )
        return Candidate(
            rank=rank,
            box=detection.box,
            box_by=detection.model_id,
            box_score=detection.score,
            name=name,
            raw_label=detection.raw_label,
            label_by=detection.model_id,
            label_score=confidence,
            confidence=confidence,
            is_confident=confidence >= self.settings.min_confidence,
            class_scores=self._score_classes(name, prediction, confidence),
            is_detected=True,
        )

    def _score_classes(
        self, name: str, prediction: ClassPrediction, confidence: float
    ) -> dict[str, float]:
        """`name` and its broader classes; with `target_classes`, only those, spelled as given."""
        vocabulary = self._vocabulary
        targets = {vocabulary.lookup(target) or target: target for target in self.target_classes}
        return {
            targets.get(option, option): confidence
            * prediction.probabilities[option]
            / prediction.confidence
            for option in (name, *vocabulary.broader(name))
            if option in targets or not targets
        }

    @property
    def _vocabulary(self) -> Vocabulary:
        return self.classifier.vocabulary
