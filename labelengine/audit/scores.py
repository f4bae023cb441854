"""The audit's metrics, accumulated over images."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec import Struct

from labelengine.core.boxes import compute_area, compute_ious
from labelengine.core.records import Box, Instance
from labelengine.labelling.matching import (
    MIN_IOU,
    GroundTruth,
    Level,
    is_same_class,
    match_predictions,
)
from labelengine.vocabulary import Vocabulary

_SIZES = {"under 16 px": 0, "16 to 32 px": 16, "32 to 96 px": 32, "96 px and over": 96}
_LEVELS: tuple[Level, ...] = ("broad", "exact")


@dataclass(frozen=True)
class ImagePredictions:
    truth: GroundTruth
    proposals: list[Box]
    classifications: list[tuple[Instance, str | None]]  # true objects and their predicted classes
    objects: list[Instance]


class Scores(Struct, kw_only=True):
    """A ratio is null if its denominator is 0. Classes match broadly, except in `*_exact`."""

    objects: int
    labels: int  # the denominator of `precision`
    unscored_labels: int
    proposal_recall: float | None
    naming_accuracy: float | None
    naming_accuracy_exact: float | None
    precision: float | None
    recall: float | None
    precision_exact: float | None
    recall_exact: float | None


class AuditStatistics:
    """Counts each event overall, by object size and by class."""

    def __init__(self, images: Iterable[ImagePredictions], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._totals: Counter[str] = Counter()
        self._sizes: dict[str, Counter[str]] = {size: Counter() for size in _SIZES}
        self._classes: dict[str, Counter[str]] = defaultdict(Counter)
        for image in images:
            ious = compute_ious([item.bbox for item in image.truth.objects], image.proposals)
            for item, is_proposed in zip(
                image.truth.objects, (ious >= MIN_IOU).any(1), strict=True
            ):
                self._count_events(item, {"objects": True, "proposed": is_proposed})
            for level in _LEVELS:
                self._count_classifications(image, level)
                self._count_labels(image, level)

    @property
    def overall(self) -> Scores:
        return _compute_scores(self._totals)

    @property
    def by_size(self) -> dict[str, Scores]:
        return {size: _compute_scores(counts) for size, counts in self._sizes.items()}

    @property
    def by_class(self) -> dict[str, Scores]:
        """A true positive counts for the true class, a false positive for the predicted class."""
        scores = {name: _compute_scores(self._classes[name]) for name in sorted(self._classes)}
        return dict(sorted(scores.items(), key=lambda pair: -pair[1].objects))

    def _count_classifications(self, image: ImagePredictions, level: Level) -> None:
        for item, name in image.classifications:
            is_correct = name and is_same_class(name, item.label or "", level, self._vocabulary)
            self._count_events(item, {f"{level} crops": True, f"{level} correct crops": is_correct})

    def _count_labels(self, image: ImagePredictions, level: Level) -> None:
        for result in match_predictions(image.objects, image.truth, level, self._vocabulary):
            events = {
                f"{level} matched": result.match,
                f"{level} labels": result.is_scored,
                f"{level} correct labels": result.match and result.is_scored,
                f"{level} unscored": not result.is_scored,
            }
            self._count_events(result.match or result.prediction, events)

    def _count_events(self, item: Instance, events: Mapping[str, object]) -> None:
        index = bisect_right(list(_SIZES.values()), math.sqrt(compute_area(item.bbox))) - 1
        size = list(_SIZES)[index]
        for counts in (self._totals, self._sizes[size], self._classes[item.label or ""]):
            counts.update(event for event, has_occurred in events.items() if has_occurred)


def _compute_scores(counts: Counter[str]) -> Scores:
    def divide(numerator: str, denominator: str) -> float | None:
        return round(counts[numerator] / counts[denominator], 4) if counts[denominator] else None

    return Scores(
        objects=counts["objects"],
        labels=counts["broad labels"],
        unscored_labels=counts["broad unscored"],
        proposal_recall=divide("proposed", "objects"),
        naming_accuracy=divide("broad correct crops", "broad crops"),
        naming_accuracy_exact=divide("exact correct crops", "exact crops"),
        precision=divide("broad correct labels", "broad labels"),
        recall=divide("broad matched", "objects"),
        precision_exact=divide("exact correct labels", "exact labels"),
        recall_exact=divide("exact matched", "objects"),
    )
