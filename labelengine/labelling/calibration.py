"""Fits a confidence threshold per class on human-labelled images."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import Struct

from labelengine.core.records import Instance
from labelengine.corpus.label_quality import LabelQuality
from labelengine.labelling.candidates import Candidate
from labelengine.labelling.matching import GroundTruth, match_predictions
from labelengine.vocabulary import Vocabulary

_MIN_OBJECT_COUNT = 20  # of a class, true or confidently predicted, to calibrate it
_FOLD_COUNT = 5


class ScoredCandidate(Struct, array_like=True, frozen=True):
    class_scores: dict[str, float]  # as in `Candidate`
    is_confident: bool
    true_label: str | None  # of the matched object


class ScoredImage(Struct, array_like=True, frozen=True):
    classes: list[str]  # that the image labels completely
    object_counts: dict[str, int]
    candidates: list[ScoredCandidate]


class Calibration(Struct, frozen=True):
    classes: list[str] = []  # the human-labelled classes that have enough objects
    thresholds: dict[str, float] = {}  # of those, or their broader classes, that reach the target

    def choose_label(
        self, candidate: Candidate | ScoredCandidate, vocabulary: Vocabulary
    ) -> str | None:
        """The narrowest class that passes its threshold; the default rule for other classes."""
        scores = candidate.class_scores
        narrowest = next(iter(scores), None)
        if narrowest and any(vocabulary.are_related(narrowest, name) for name in self.classes):
            return next((n for n in scores if scores[n] >= self.thresholds.get(n, np.inf)), None)
        return narrowest if candidate.is_confident else None


def score_candidates(
    candidates: Sequence[Candidate], truth: GroundTruth, vocabulary: Vocabulary
) -> ScoredImage:
    """Leaves out the candidates that `truth` cannot score."""
    predictions = [
        Instance(index, c.box, label=next(iter(c.class_scores)), label_score=c.confidence)
        for index, c in enumerate(candidates)
        if c.class_scores
    ]
    scored = []
    for result in match_predictions(predictions, truth, "broad", vocabulary):
        if result.is_scored:
            candidate = candidates[result.prediction.id]
            label = result.match.label if result.match else None
            scored.append(ScoredCandidate(candidate.class_scores, candidate.is_confident, label))
    return ScoredImage(truth.classes, Counter(item.label or "" for item in truth.objects), scored)


def fit_calibration(
    images: Sequence[ScoredImage], target_precision: float, vocabulary: Vocabulary
) -> Calibration:
    return _fit_thresholds(
        images, _select_classes(images, vocabulary), target_precision, vocabulary
    )


def measure_quality(
    images: Sequence[ScoredImage], target_precision: float, vocabulary: Vocabulary
) -> list[LabelQuality]:
    """Cross-validation: each image is labelled with thresholds that were fitted on other images."""
    calibration = fit_calibration(images, target_precision, vocabulary)
    label_counts: Counter[str] = Counter()
    correct_counts: Counter[str] = Counter()
    for fold in range(_FOLD_COUNT):
        others = [image for index, image in enumerate(images) if index % _FOLD_COUNT != fold]
        fitted = _fit_thresholds(others, calibration.classes, target_precision, vocabulary)
        for candidate in _select_candidates(images[fold::_FOLD_COUNT], fitted.classes, vocabulary):
            if label := fitted.choose_label(candidate, vocabulary):
                label_counts[label] += 1
                correct_counts[label] += _is_correct(label, candidate, vocabulary)
    # Of two synonyms, the one that the labels use is listed.
    names = {vocabulary.lookup(n) or n: n for n in [*calibration.classes, *calibration.thresholds]}
    qualities = []
    for name in sorted(names.values()):
        threshold = calibration.thresholds.get(name)
        label_count = label_counts[name] if threshold is not None else 0
        object_count = _count_objects(images, name, vocabulary)
        quality = LabelQuality(
            name,
            is_calibrated=True,
            threshold=threshold,
            precision=round(correct_counts[name] / label_count, 4) if label_count else None,
            recall=round(correct_counts[name] / object_count, 4)
            if label_count and object_count
            else None,
            label_count=label_count,
            object_count=object_count,
            image_count=sum(any(vocabulary.subsumes(name, c) for c in i.classes) for i in images),
        )
        qualities.append(quality)
    return qualities


def _select_classes(images: Sequence[ScoredImage], vocabulary: Vocabulary) -> list[str]:
    predicted = Counter(
        next(iter(c.class_scores)) for image in images for c in image.candidates if c.is_confident
    )

    def count_evidence(name: str) -> int:
        prediction_count = sum(
            n for label, n in predicted.items() if vocabulary.subsumes(name, label)
        )
        return max(prediction_count, _count_objects(images, name, vocabulary))

    names = sorted({name for image in images for name in image.classes})
    return [name for name in names if count_evidence(name) >= _MIN_OBJECT_COUNT]


def _fit_thresholds(
    images: Sequence[ScoredImage],
    classes: list[str],
    target_precision: float,
    vocabulary: Vocabulary,
) -> Calibration:
    """Narrow classes come first; a broader one is fitted on the candidates that they reject."""
    remaining = _select_candidates(images, classes, vocabulary)
    names = {name for candidate in remaining for name in candidate.class_scores}
    thresholds = {}
    for name in sorted(names, key=lambda name: (-len(vocabulary.broader(name)), name)):
        if not any(vocabulary.subsumes(name, human_class) for human_class in classes):
            continue  # human labels cannot confirm a narrower class
        outcomes = [
            (candidate.class_scores[name], _is_correct(name, candidate, vocabulary))
            for candidate in remaining
            if name in candidate.class_scores
        ]
        if (threshold := find_threshold(outcomes, target_precision)) is not None:
            thresholds[name] = threshold
            remaining = [c for c in remaining if c.class_scores.get(name, -1) < threshold]
    return Calibration(classes, thresholds)


def find_threshold(
    outcomes: Collection[tuple[float, bool]], target_precision: float
) -> float | None:
    """The score of the weakest correct outcome down to which precision reaches the target.

    One false positive is added, so that a few correct outcomes are not enough.
    """
    scores, is_correct = np.array(sorted(outcomes, reverse=True), float).reshape(-1, 2).T
    counts = np.searchsorted(-scores, -scores, side="right")  # ties pass or fail together
    precisions = is_correct.cumsum()[counts - 1] / (counts + 1)
    passing = scores[(precisions >= target_precision) & (is_correct > 0)]
    return float(passing[-1]) if len(passing) else None


def _select_candidates(
    images: Iterable[ScoredImage], classes: list[str], vocabulary: Vocabulary
) -> list[ScoredCandidate]:
    return [
        candidate
        for image in images
        for candidate in image.candidates
        if any(vocabulary.are_related(next(iter(candidate.class_scores)), c) for c in classes)
    ]


def _is_correct(label: str, candidate: ScoredCandidate, vocabulary: Vocabulary) -> bool:
    return candidate.true_label is not None and vocabulary.subsumes(label, candidate.true_label)


def _count_objects(images: Iterable[ScoredImage], name: str, vocabulary: Vocabulary) -> int:
    counts = (pair for image in images for pair in image.object_counts.items())
    return sum(count for label, count in counts if vocabulary.subsumes(name, label))
