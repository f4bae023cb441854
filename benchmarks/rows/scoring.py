"""The real labels of VisDrone's 548 validation images, against 300 made-up detections in each.

Detections are the objects, moved and sometimes misnamed, among boxes at random positions. Each
candidate starts from its own form of them in memory.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from detector.inference.detections import Detections
from detector.scoring.matching import ALL_CLASSES, GroundTruth
from detector.scoring.protocols import PROTOCOLS, score_detections
from tests.detector.scoring.reference import flatten_scores, score_with_pycocotools, to_coco_records

LABELS = DATA_DIRECTORY / "visdrone-det-labels/VisDrone2019-DET-val"
NAMES = tuple(map(str, range(10)))
DETECTIONS = 300


def make_inputs() -> tuple[list[GroundTruth], list[Detections]]:
    random = np.random.default_rng(0)
    ground_truths, detections = [], []
    for file in sorted(LABELS.rglob("*.txt")):
        rows = np.loadtxt(file, delimiter=",", usecols=range(6), ndmin=2)
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        classes = np.where(rows[:, 4] == 0, ALL_CLASSES, rows[:, 5] - 1).astype(np.int64)
        ground_truths.append(GroundTruth(boxes, classes, classes == ALL_CLASSES))

        object_indices = random.integers(len(rows), size=DETECTIONS)
        error = random.choice([0.05, 0.15, 5], (DETECTIONS, 1), p=[0.15, 0.25, 0.6])
        offsets = (
            random.normal(size=(DETECTIONS, 4)) * error * np.tile(rows[object_indices, 2:4], 2)
        )
        corners = boxes[object_indices, :2] + offsets[:, :2]
        sizes = rows[object_indices, 2:4] * np.exp(
            random.normal(size=(DETECTIONS, 2)) * error.clip(max=0.3)
        )
        is_correct_class = (random.random(DETECTIONS) < 0.7) & (classes[object_indices] >= 0)
        predicted_classes = np.where(
            is_correct_class, classes[object_indices], random.integers(10, size=DETECTIONS)
        )
        scores = (random.random(DETECTIONS) ** (1 + error[:, 0])).astype(np.float32)
        predicted_boxes = np.hstack([corners, corners + sizes]).astype(np.float32)
        detections.append(Detections(predicted_boxes, scores, predicted_classes, NAMES))
    return ground_truths, detections


def run_product(_: Path, timer: Timer) -> Metrics:
    ground_truths, detections = make_inputs()
    for _round in range(5):
        with timer:
            scores = score_detections(ground_truths, detections, NAMES, PROTOCOLS["coco"])
    return flatten_scores(scores)


def run_pycocotools(_: Path, timer: Timer) -> Metrics:
    records = to_coco_records(*make_inputs(), len(NAMES))
    with timer:
        return score_with_pycocotools(*records, DETECTIONS)


def check_results(metrics: dict[str, Metrics]) -> str:
    actual, expected = metrics["ours"], metrics["pycocotools"]
    assert actual.keys() == expected.keys()
    difference = max(abs(actual[key] - expected[key]) for key in actual)
    assert difference < 1e-9, f"a figure differs by {difference}"
    return f"All {len(actual)} figures agree to {difference:.0e}; mAP is {actual['map']:.4f}."


ROW = Benchmark(
    "scoring",
    "Scoring 548 dense images",
    {
        "ours": Candidate("Ours, NumPy", run_product),
        "pycocotools": Candidate("pycocotools", run_pycocotools, target=10),
    },
    check_results,
    rounds=1,
    needs_data=True,
)
