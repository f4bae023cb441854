"""Ranks suspected label errors, given a detector's predictions.

A fixed formula cannot know which classes a detector confuses, or which sizes it misses. So errors
of each kind are simulated in the corpus's own labels, and a small classifier learns to tell them
from the stored labels. Its probabilities make the four kinds comparable.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from labelengine.audit.error_features import (
    ClassStatistics,
    RowEvidence,
    describe_boxes,
    describe_predictions,
)
from labelengine.core.boxes import compute_containment, compute_ious, shift_box, to_box_array
from labelengine.corpus.rows import Row
from labelengine.corrections.suspects import ErrorKind, Suspect

type Predictions = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes, class indices, scores

_BOX_KINDS: tuple[ErrorKind, ...] = ("wrong_class", "bad_box", "spurious")
_ERROR_RATE = 0.02  # the assumed prior of each kind
_MIN_REPORTED_SCORE = 0.02
_TRAINING_BOX_COUNT = 10_000
_EMPTIED_ROW_FRACTION = 0.15
_HIDDEN_UNITS = 24
_WEIGHT_DECAY = 2.0
_INCOMPLETE_WEIGHT = 0.25  # of a missing box whose class is not in the row's `complete_for`


class ErrorRanking(NamedTuple):
    suspects: list[Suspect]  # most suspect first
    box_count: int
    recall: float  # of the detector on those boxes


def rank_errors(
    predictions: Iterable[tuple[Row, Predictions]], labels: Sequence[str]
) -> ErrorRanking:
    """`labels` are the detector's prompts; other classes are not checked."""
    codes = {label: code for code, label in enumerate(labels)}
    rows, evidence = [], []
    for row, (boxes, classes, scores) in predictions:
        others = [item.bbox for item in row.objects if item.ignore or item.label not in codes]
        row.objects = [item for item in row.objects if not item.ignore and item.label in codes]
        row.image.bytes = b""
        rows.append(row)
        evidence.append(
            RowEvidence(
                (row.width, row.height),
                to_box_array([item.bbox for item in row.objects]),
                np.array([codes[item.label or ""] for item in row.objects], int),
                *(to_box_array(others), boxes, classes, scores),
            )
        )
    if not any(len(item.boxes) for item in evidence):
        return ErrorRanking([], 0, 0)
    statistics = ClassStatistics(evidence, len(labels))
    classify_boxes, classify_predictions = _train_classifiers(evidence, statistics)
    suspects: list[Suspect] = []
    for row, item in zip(rows, evidence, strict=True):
        indices, candidates = np.arange(len(item.boxes)), _find_unmatched_predictions(item)
        errors = classify_boxes(describe_boxes(item, item.boxes, item.classes, indices, statistics))
        features = describe_predictions(item, candidates, np.full(len(candidates), -1), statistics)
        missing = classify_predictions(features)[:, 0]
        suspects += _create_suspects(
            row, item, labels, errors, dict(zip(candidates, missing, strict=True))
        )
    is_detected = np.concatenate([item.find_detected_boxes() for item in evidence])
    return ErrorRanking(_drop_tile_duplicates(suspects), len(is_detected), is_detected.mean())


def _find_unmatched_predictions(row: RowEvidence) -> np.ndarray:
    """The best prediction of each object that has no stored box."""
    is_unmatched = compute_ious(row.predicted_boxes, row.boxes).max(axis=1, initial=0) < 0.5
    is_ignored = (
        compute_containment(row.predicted_boxes, row.other_boxes).max(axis=1, initial=0) > 0.5
    )
    indices = np.flatnonzero(is_unmatched & ~is_ignored)
    return indices[_is_local_maximum(row, indices)]


def _is_local_maximum(row: RowEvidence, indices: np.ndarray) -> np.ndarray:
    overlaps = compute_ious(row.predicted_boxes[indices], row.predicted_boxes) > 0.5
    ranks = np.argsort(np.argsort(-row.scores, kind="stable"))
    return ~(overlaps & (ranks < ranks[indices, None])).any(axis=1)


def _train_classifiers(
    rows: list[RowEvidence], statistics: ClassStatistics
) -> tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]]:
    generator = np.random.default_rng(0)
    present_classes = np.unique(np.concatenate([row.classes for row in rows]))
    box_examples: list[list[np.ndarray]] = [[] for _ in range(1 + len(_BOX_KINDS))]
    prediction_examples: list[list[np.ndarray]] = [[], []]
    box_count = 0
    for row in (rows[index] for index in generator.permutation(len(rows))):
        if box_count >= _TRAINING_BOX_COUNT:
            break
        box_count += len(row.boxes)
        variants = _simulate_errors(row, present_classes, generator)
        for examples, variant in zip(box_examples, variants, strict=True):
            examples.append(describe_boxes(row, *variant, statistics))
        # A deleted box would leave its best prediction unmatched.
        peaks = np.flatnonzero(_is_local_maximum(row, np.arange(len(row.scores))))
        ious = compute_ious(row.boxes, row.predicted_boxes[peaks])
        is_pair = (ious >= 0.5) & ((ious >= 0.5).sum(axis=0) == 1)
        deleted, matched = np.nonzero(is_pair)
        unmatched = _find_unmatched_predictions(row)
        # Some rows lose all their boxes, as when an image was never labelled.
        is_emptied = generator.random() < _EMPTIED_ROW_FRACTION
        context = replace(row, boxes=row.boxes[:0], classes=row.classes[:0]) if is_emptied else row
        for examples, indices, excluded in (
            (prediction_examples[0], unmatched, np.full(len(unmatched), -1)),
            (prediction_examples[1], peaks[matched], deleted),
        ):
            examples.append(describe_predictions(context, indices, excluded, statistics))
    return _train_classifier(box_examples), _train_classifier(prediction_examples)


def _simulate_errors(
    row: RowEvidence, present_classes: np.ndarray, generator: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The stored boxes, then an erroneous variant of them for each of `_BOX_KINDS`."""
    boxes, classes, indices = row.boxes, row.classes, np.arange(len(row.boxes))
    yield boxes, classes, indices
    renamed = generator.choice(present_classes, len(boxes))
    yield boxes[renamed != classes], renamed[renamed != classes], indices[renamed != classes]

    sizes, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2
    # A third is shifted, a third is resized, and a third is both.
    modes = generator.integers(3, size=(len(boxes), 1))
    centres = centres + sizes * generator.normal(0, 0.35, sizes.shape) * (modes != 0)
    factors = generator.normal(0, 0.45, modes.shape) + generator.normal(0, 0.2, sizes.shape)
    radii = sizes * np.exp(factors * (modes != 1)) / 2
    moved = np.hstack([centres - radii, centres + radii]).clip(0, row.size * 2)
    ious = compute_ious(moved, boxes).diagonal()
    is_bad = (ious > 0.1) & (ious < 0.6)
    yield moved[is_bad], classes[is_bad], indices[is_bad]

    corners = generator.random(sizes.shape) * (row.size - sizes)
    spurious = np.hstack([corners, corners + sizes])
    is_empty = compute_ious(spurious, boxes).max(axis=1, initial=0) < 0.1
    yield spurious[is_empty], classes[is_empty], indices[is_empty]


def _train_classifier(examples: list[list[np.ndarray]]) -> Callable[[np.ndarray], np.ndarray]:
    """Fits a network with one hidden layer. `examples[0]` are correct, and the others are errors.

    The result maps features to the probability of each kind of error.
    """
    groups = [np.vstack(group) for group in examples]
    inputs, counts = np.vstack(groups), np.array([len(group) for group in groups])
    if not len(inputs):
        return lambda features: np.zeros((len(features), len(groups) - 1))
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    targets = np.repeat(np.eye(len(groups), dtype=np.float32), counts, axis=0)

    def standardize(features: np.ndarray) -> np.ndarray:
        return np.column_stack([(features - mean) / deviation, np.ones(len(features))])

    inputs = standardize(inputs).astype(np.float32)
    input_count = inputs.shape[1]

    def run_network(weights: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
        first, second = np.split(weights.astype(np.float32), [input_count * _HIDDEN_UNITS])
        hidden = np.tanh(features @ first.reshape(input_count, -1))
        second = second.reshape(-1, len(groups))
        return np.hstack([hidden, features]) @ second, hidden, second[:_HIDDEN_UNITS]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, hidden, output_weights = run_network(weights, inputs)
        log_probabilities = log_softmax(logits, axis=1)
        residuals = np.exp(log_probabilities) - targets
        hidden_residuals = (residuals @ output_weights.T) * (1 - hidden**2)
        parts = inputs.T @ hidden_residuals, hidden.T @ residuals, inputs.T @ residuals
        loss = (
            -(log_probabilities * targets).sum(dtype=float) + _WEIGHT_DECAY * weights @ weights / 2
        )
        return loss, np.concatenate([part.ravel() for part in parts]) + _WEIGHT_DECAY * weights

    size = input_count * _HIDDEN_UNITS + (_HIDDEN_UNITS + input_count) * len(groups)
    initial = np.random.default_rng(0).normal(0, 0.2, size)
    fitted = minimize(
        compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": 150}
    ).x
    # The groups of errors are about as large as if every box had that error.
    log_prior = np.log(np.where(counts > 0, [1] + [_ERROR_RATE] * (len(groups) - 1), 1e-30))
    return lambda x: softmax(run_network(fitted, standardize(x))[0] + log_prior, axis=1)[:, 1:]


def _create_suspects(
    row: Row,
    evidence: RowEvidence,
    labels: Sequence[str],
    errors: np.ndarray,
    missing: dict[int, float],
) -> Iterator[Suspect]:
    def create_suspect(
        kind: ErrorKind, score: float, index: int | None, prediction: int
    ) -> Suspect:
        item = None if index is None else row.objects[index]
        predicted = (
            tuple(evidence.predicted_boxes[prediction].tolist()) if prediction >= 0 else None
        )
        bbox = item.bbox if item else predicted
        assert bbox is not None
        offset = row.offset_x, row.offset_y
        suspect = Suspect(
            image_id=row.image_id,
            kind=kind,
            bbox=bbox,
            score=float(score),
            label=item.label if item else None,
            object_id=item.id if item else None,
            parent_id=row.parent_id,
            parent_bbox=shift_box(bbox, *offset),
        )
        if predicted and kind != "spurious":
            suspect.suggested_label = labels[evidence.predicted_classes[prediction]]
            suspect.suggested_bbox = shift_box(predicted, *offset)
        return suspect

    best = evidence.find_best_predictions(evidence.boxes, np.arange(len(evidence.boxes)))
    scores = errors.sum(axis=1)
    for index in np.flatnonzero(scores >= _MIN_REPORTED_SCORE).tolist():
        yield create_suspect(_BOX_KINDS[errors[index].argmax()], scores[index], index, best[index])
    for prediction, score in missing.items():
        # A badly placed box leaves its object's prediction unmatched too.
        score *= np.prod(1 - errors[best == prediction, _BOX_KINDS.index("bad_box")])
        is_complete = labels[evidence.predicted_classes[prediction]] in row.complete_for
        if (score := score * (1 if is_complete else _INCOMPLETE_WEIGHT)) >= _MIN_REPORTED_SCORE:
            yield create_suspect("missing", score, None, prediction)


def _drop_tile_duplicates(suspects: list[Suspect]) -> list[Suspect]:
    """Sorts by score, and keeps one of the suspects that overlapping tiles have in common."""
    ranked: list[Suspect] = []
    by_object: dict[tuple[str, int | None], list[Suspect]] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.score):
        earlier = by_object.setdefault((suspect.parent_id, suspect.object_id), [])
        boxes = [other.parent_bbox for other in earlier if other.image_id != suspect.image_id]
        if not (compute_containment(suspect.parent_bbox, boxes) > 0.5).any():
            suspect.rank = len(ranked)
            earlier.append(suspect)
            ranked.append(suspect)
    return ranked
