"""Hides a source's labels, labels its images with the models, and scores the result."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from labelengine.audit.overlays import draw_matches
from labelengine.audit.scores import AuditStatistics, ImagePredictions, Scores
from labelengine.core.records import Instance, Sample
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import list_gpus
from labelengine.labelling.classifiers import create_classifier, get_classifier_identity
from labelengine.labelling.labeller import label_sample, load_vocabulary, propose_sample
from labelengine.labelling.matching import GroundTruth, match_predictions, remove_labels
from labelengine.labelling.predictions import load_seed_vocabulary
from labelengine.labelling.proposers import create_proposers, has_proposals
from labelengine.recipes.targets import SourceSelection
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.samples import read_entry
from labelengine.storage import hash_file, hash_to_unit_interval
from labelengine.vocabulary import Vocabulary

_CONFIDENCES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class CurvePoint(Struct):
    min_confidence: float
    labels: int
    precision: float | None
    recall: float | None


class AuditReport(Scores, kw_only=True):
    sources: list[str]
    images: int
    scored_classes: list[str]
    unknown_classes: list[str]  # scored classes that the vocabulary lacks
    proposer: str  # and the detectors, separated by commas
    namer: str
    min_confidence: float
    proposals_per_image: float
    seconds_per_image: float | None  # of the images whose proposals were not cached
    by_size: dict[str, Scores]
    by_class: dict[str, Scores]
    by_confidence: list[CurvePoint]


@dataclass(frozen=True)
class AuditSample:
    sample: Sample  # without its labels
    truth: GroundTruth
    context: StageContext
    target_classes: Sequence[str] = ()


def select_samples(
    sources: Sequence[SourceSelection],
    settings: Settings,
    work_dir: Path,
    count: int,
    known_classes: bool = False,
) -> list[AuditSample]:
    """A deterministic sample of up to `count` images of each source.

    With `known_classes`, the scored classes are the labeller's target classes.
    """
    samples = [
        item
        for source in sources
        for item in islice(_read_samples(source, settings, work_dir, known_classes), count)
    ]
    if not any(item.truth.objects for item in samples):
        names = ", ".join(source.manifest.name for source in sources)
        raise LabelEngineError(
            f"{names}: no object belongs to a completely labelled class, so there is no ground "
            "truth. Audit a labelled source whose manifest has `complete: true` or "
            "`complete: [CLASS, ...]`; if it does, raise --images."
        )
    return samples


def _read_samples(
    source: SourceSelection, settings: Settings, work_dir: Path, known_classes: bool
) -> Iterator[AuditSample]:
    manifest = source.manifest
    context = StageContext(manifest.root, work_dir, settings)
    entries = [e for e in source.list_entries().entries if e.labelled] if manifest.complete else []
    for entry in sorted(entries, key=lambda entry: hash_to_unit_interval("audit", entry.path)):
        samples, _ = read_entry(manifest, entry, hash_file(manifest.root / entry.path), context)
        for sample in samples:
            truth = GroundTruth.from_sample(sample, manifest.vague_labels)
            if truth.classes:
                targets = truth.classes if known_classes else manifest.target_classes
                yield AuditSample(remove_labels(sample), truth, context, tuple(targets))


def run_audit(
    samples: Sequence[AuditSample], overlay_directory: Path, on_step: Callable[[], None]
) -> AuditReport:
    """Calls `on_step` twice per image. All images are proposed first, so each model loads once."""
    settings = samples[0].context.settings
    vocabulary = load_seed_vocabulary(settings.vocabulary.seed)
    models = settings.models
    if models.set == "paper" and not (models.namer or settings.endpoint.url or list_gpus()):
        raise LabelEngineError(
            "The `paper` models need a GPU, and this machine has none. Use --models small, or "
            "--endpoint URL."
        )
    # These download the models, which must not be timed.
    proposers, classifier_id = create_proposers(settings), get_classifier_identity(settings)[0]
    overlay_directory.mkdir(parents=True, exist_ok=True)
    seconds = {}
    for index, item in enumerate(samples):
        if not all(
            has_proposals(p, item.sample.image, item.context, item.target_classes)
            for p in proposers
        ):
            start = time.perf_counter()
            propose_sample(item.sample, item.context, item.target_classes)
            seconds[index] = time.perf_counter() - start
        on_step()
    images = []
    for index, item in enumerate(samples):
        start = time.perf_counter()
        objects = _label_at_threshold(item, settings.naming.min_confidence)
        if index in seconds:
            seconds[index] += time.perf_counter() - start
        outputs = propose_sample(item.sample, item.context, item.target_classes)
        boxes = [proposal.box for _, proposals in outputs for proposal in proposals]
        classifications = _classify_ground_truth(item)
        images.append(ImagePredictions(item.truth, boxes, classifications, objects))
        results = match_predictions(objects, item.truth, "broad", vocabulary)
        overlay = draw_matches(item.context.load_image(item.sample.image), item.truth, results)
        overlay.save(overlay_directory / _get_overlay_name(item.sample), quality=92)
        on_step()
    statistics = AuditStatistics(images, vocabulary)
    thresholds = sorted({*_CONFIDENCES, settings.naming.min_confidence})
    classes = sorted({name for item in samples for name in item.truth.classes})
    return AuditReport(
        **msgspec.structs.asdict(statistics.overall),
        sources=sorted({item.sample.source for item in samples}),
        images=len(samples),
        scored_classes=classes,
        unknown_classes=[c for c in classes if not (vocabulary.lookup(c) or vocabulary.broader(c))],
        proposer=", ".join(proposer.model_id for proposer in proposers),
        namer=classifier_id,
        min_confidence=settings.naming.min_confidence,
        proposals_per_image=round(sum(len(image.proposals) for image in images) / len(images), 1),
        seconds_per_image=round(sum(seconds.values()) / len(seconds), 2) if seconds else None,
        by_size=statistics.by_size,
        by_class=statistics.by_class,
        by_confidence=[_score_threshold(samples, value, vocabulary) for value in thresholds],
    )


def _score_threshold(
    samples: Sequence[AuditSample], threshold: float, vocabulary: Vocabulary
) -> CurvePoint:
    images = (ImagePredictions(s.truth, [], [], _label_at_threshold(s, threshold)) for s in samples)
    scores = AuditStatistics(images, vocabulary).overall
    return CurvePoint(threshold, scores.labels, scores.precision, scores.recall)


def _label_at_threshold(item: AuditSample, min_confidence: float) -> list[Instance]:
    settings = item.context.settings
    naming = settings.naming.model_copy(update={"min_confidence": min_confidence})
    context = replace(item.context, settings=settings.model_copy(update={"naming": naming}))
    return label_sample(item.sample, context, (), item.target_classes)[0].objects


def _classify_ground_truth(item: AuditSample) -> list[tuple[Instance, str | None]]:
    settings = item.context.settings
    vocabulary = load_vocabulary(settings, item.target_classes)
    objects = sorted(
        item.truth.objects, key=lambda o: hash_to_unit_interval(item.sample.path, o.id)
    )
    objects = objects[: settings.naming.get_max_crops(has_detector=False)]
    classifier = create_classifier(item.sample.image, item.context, vocabulary)
    predictions = classifier.classify_boxes(
        [true_object.bbox for true_object in objects], item.target_classes or None
    )
    return list(zip(objects, (p.get_top_class(vocabulary) for p in predictions), strict=True))


def _get_overlay_name(sample: Sample) -> str:
    """Images in different directories may share a name, so a hash prefix is appended."""
    stem = re.sub(r"[^\w-]+", "_", f"{sample.source}-{Path(sample.path).stem}")[:50]
    return f"{stem}-{sample.image.sha256[:6]}.jpg"
