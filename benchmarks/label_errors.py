"""Plants errors in a corpus's `val` labels, and measures how many `find-errors` ranks highly.

    python -m benchmarks.label_errors CORPUS RUN

Each kind of error affects 1% of the boxes. An error is found if one of the first twice-as-many
results has IoU 0.5 with its box. cleanlab, if installed, gets the same labels and predictions.
"""

import copy
import importlib.util
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from detector import Detector
from flows.cli.commands.find_errors import predict_rows
from labelengine import Corpus
from labelengine.audit.label_errors import Predictions, rank_errors
from labelengine.core.boxes import clip_box, compute_ious, shift_box, to_box_array
from labelengine.core.records import Box
from labelengine.corpus.rows import Row

KINDS = ("missing", "wrong_class", "bad_box", "spurious")
ERROR_RATE, SEED_COUNT = 0.01, 5

type Samples = list[tuple[Row, Predictions]]
type Location = tuple[str, Box]


def plant_errors(samples: Samples, labels: list[str], seed: int) -> list[tuple[str, Location]]:
    generator, errors = np.random.default_rng(seed), []
    boxes = [(row, item) for row, _ in samples for item in row.objects if not item.ignore]
    count = len(KINDS) * round(ERROR_RATE * len(boxes))
    for number, index in enumerate(generator.choice(len(boxes), count, replace=False)):
        (row, item), kind = boxes[index], KINDS[number % len(KINDS)]
        x0, y0, x1, y1 = item.bbox
        if kind == "missing":
            row.objects.remove(item)
        elif kind == "wrong_class":
            item.label = str(generator.choice([name for name in labels if name != item.label]))
        elif kind == "bad_box":
            # By 40 to 60% of its size, in any direction.
            angle, distance = generator.uniform((0, 0.4), (2 * np.pi, 0.6))
            dx, dy = distance * np.cos(angle) * (x1 - x0), distance * np.sin(angle) * (y1 - y0)
            window = 0, 0, row.width, row.height
            item.bbox = clip_box(shift_box(item.bbox, float(dx), float(dy)), window) or item.bbox
        else:
            x, y = generator.uniform(0, (row.width - x1 + x0, row.height - y1 + y0)).tolist()
            item = replace(item, id=10**6 + number, bbox=shift_box(item.bbox, x - x0, y - y0))
            row.objects.append(item)
        errors.append((kind, (row.image_id, item.bbox)))
    return errors


def rank_with_cleanlab(
    samples: Samples, labels: list[str], threshold: float | None
) -> list[Location]:
    """Its three box scores, pooled and lowest first. It has none for spurious boxes.

    `threshold` replaces the confidence that it requires of a prediction.
    """
    from cleanlab.object_detection import rank

    counted = [[item for item in row.objects if not item.ignore] for row, _ in samples]
    given = [
        {
            "bboxes": to_box_array([item.bbox for item in items]),
            "labels": np.array([labels.index(item.label or "") for item in items], int),
        }
        for items in counted
    ]
    predicted = [np.empty(len(labels), object) for _ in samples]
    for per_class, (_, (boxes, classes, scores)) in zip(predicted, samples, strict=True):
        for code in range(len(labels)):
            per_class[code] = np.column_stack([boxes, scores])[classes == code]
    inputs = {"labels": given, "predictions": predicted}
    results = [
        rank.compute_overlooked_box_scores(**inputs, high_probability_threshold=threshold),
        rank.compute_badloc_box_scores(**inputs, low_probability_threshold=threshold),
        rank.compute_swap_box_scores(**inputs, high_probability_threshold=threshold),
    ]
    ranked = []
    for index, (row, _) in enumerate(samples):
        overlooked, misplaced, swapped = (result[index] for result in results)
        boxes = np.vstack([np.vstack(predicted[index])[:, :4], given[index]["bboxes"]])
        scores = np.concatenate([overlooked, np.fmin(misplaced, swapped)])
        pairs = zip(scores.tolist(), boxes.tolist(), strict=True)
        ranked += [(score, row.image_id, tuple(box)) for score, box in pairs if score < 1]
    return [(image_id, box) for _, image_id, box in sorted(ranked)]


def count_hits(errors: list[tuple[str, Location]], ranked: list[Location]) -> Counter[str]:
    first = ranked[: 2 * len(errors)]
    return Counter(
        kind
        for kind, (image_id, box) in errors
        if (compute_ious(box, [other for name, other in first if name == image_id]) >= 0.5).any()
    )


def measure_recall(samples: Samples, labels: list[str]) -> None:
    hits: dict[str, Counter[str]] = defaultdict(Counter)
    total = 0
    for seed in range(SEED_COUNT):
        corrupted = copy.deepcopy(samples)
        errors = plant_errors(corrupted, labels, seed)
        total += len(errors)
        for threshold in (None, 0.6, 0.3) if importlib.util.find_spec("cleanlab") else ():
            ranked = rank_with_cleanlab(corrupted, labels, threshold)
            hits[f"cleanlab, threshold {threshold or 'default'}"] += count_hits(errors, ranked)
        ranked = [(item.image_id, item.bbox) for item in rank_errors(corrupted, labels).suspects]
        hits["find-errors"] += count_hits(errors, ranked)
    for name, counts in hits.items():
        by_kind = ", ".join(f"{kind} {len(KINDS) * counts[kind] / total:.0%}" for kind in KINDS)
        print(f"{name}: {counts.total() / total:.0%} of {total} errors ({by_kind})")


if __name__ == "__main__":
    rows, run = Corpus(sys.argv[1]).filter(split="val"), Path(sys.argv[2])
    prompts = sorted(filter(None, rows.label_counts()))
    measure_recall(list(predict_rows(rows, Detector(run, prompts, multi_label=True), run)), prompts)
