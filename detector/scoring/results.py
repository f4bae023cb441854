"""Runs a detector over labelled samples, and pairs its detections with the ground truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detector.inference.detections import Detections
from detector.inference.predictor import Detector
from detector.inference.runtimes import Runtime
from detector.scoring.matching import ALL_CLASSES, GroundTruth
from detector.scoring.protocols import Scores, ScoringProtocol, score_detections
from detector.scoring.samples import EvaluationSample, EvaluationSubset
from labelengine.core.boxes import to_box_array
from labelengine.core.records import Instance

MIN_SCORE = 0.001


class ImageResult(NamedTuple):
    ground_truth: GroundTruth
    detections: Detections  # every label over MIN_SCORE, as AP is defined
    is_complete: bool  # whether every object of the scored classes is declared to have a box
    model_labelled_count: int


def predict_subsets(
    runtime: Runtime,
    subsets: Sequence[EvaluationSubset],
    prompts: Mapping[str, str],
    protocol: ScoringProtocol,
    *,
    size: int | None = None,
    tile: int | None = 0,
    on_sample: Callable[[EvaluationSample], None] = lambda _: None,
) -> list[ImageResult]:
    """`prompts` maps the classes to score, in index order, to their prompts."""
    indices: dict[str | None, int] = {name: index for index, name in enumerate(prompts)}
    indices[None] = ALL_CLASSES
    results = []
    for subset in subsets:
        if not (classes := [name for name in prompts if name in subset.classes]):
            continue
        detector = Detector(runtime, [prompts[n] for n in classes], size=size, multi_label=True)
        class_indices = np.array([indices[name] for name in classes])
        pairs = ((sample, sample.image) for sample in subset.samples)
        for sample, detections in detector.detect_many(pairs, threshold=MIN_SCORE, tile=tile):
            global_classes = class_indices[detections.classes]
            detections = replace(detections, classes=global_classes, prompts=tuple(prompts))
            objects = [o for o in sample.objects if o.label in indices and _is_scored(o, protocol)]
            ground_truth = GroundTruth(
                to_box_array([item.bbox for item in objects]),
                np.array([indices[item.label] for item in objects], np.int64),
                np.array([item.ignore or item.label is None for item in objects], bool),
            )
            is_complete = set(classes) <= set(sample.complete_for)
            model_labelled_count = sum(map(_is_model_labelled, objects))
            results.append(ImageResult(ground_truth, detections, is_complete, model_labelled_count))
            on_sample(sample)
    return results


def score_results(
    results: Sequence[ImageResult], names: Sequence[str], protocol: ScoringProtocol
) -> Scores | None:
    ground_truths = [result.ground_truth for result in results]
    return score_detections(ground_truths, [item.detections for item in results], names, protocol)


def _is_scored(item: Instance, protocol: ScoringProtocol) -> bool:
    """In VisDrone's toolkit a detection on category 11 ("others") is a false positive."""
    return protocol.regions != "remove" or (item.label, item.source_label) != (None, "others")


def _is_model_labelled(item: Instance) -> bool:
    return not item.ignore and (item.box_score, item.label_score) != (None, None)
