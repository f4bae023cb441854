"""The default training of a few hundred images, for a fixed time, against YOLOv8s.

Each candidate trains for `MINUTES` on the `train` split and is scored on a split that it never saw,
by the same scorer. The peer starts from random weights: the benchmark downloads no checkpoint of
it. Both take the same time, so the result is the AP50 in the row's check.
"""

import contextlib
import json
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    DATA_DIRECTORY,
    ROOT,
    Benchmark,
    Candidate,
    Metrics,
    Timer,
    run_labelengine,
)
from benchmarks.rows.detection import import_ultralytics_offline

MINUTES = 20
# The source, the split that is scored, and the AP50 that we aim for.
DATASETS = {
    "visdrone": (DATA_DIRECTORY / "visdrone-sample", "val", 0.22),
    "waid": (DATA_DIRECTORY / "waid", "val", 0.75),
    "hit-uav": (ROOT / "examples/training/sources/hit-uav.yaml", "test", 0.45),
}


def prepare_corpora(name: str, directory: Path) -> None:
    """`training` has only the `train` split, so that the scored one picks no weights."""
    from labelengine import Corpus

    source, _, _ = DATASETS[name]
    recipe = {"sources": [{"source": str(source), "only_splits": ["train"]}]}
    (directory / "train.yaml").write_text(json.dumps(recipe))
    options = "--data-root", DATA_DIRECTORY, "--set", "captions.count=0"
    run_labelengine("build", directory / "train.yaml", "--out", directory / "training", *options)
    options += "--set", "tiles.enabled=false"
    run_labelengine("build", source, "--out", directory / "full", *options)

    corpus = Corpus(directory / "training")
    names = sorted(filter(None, corpus.label_counts()))
    for kind in ("images", "labels"):
        (directory / kind).mkdir()
    for index, row in enumerate(corpus):
        (directory / f"images/{index}{Path(row.image.path).suffix}").write_bytes(row.image.bytes)
        lines = []
        for item in (item for item in row.objects if not item.ignore):
            x0, y0, x1, y1 = item.bbox
            centre = (x0 + x1) / 2 / row.width, (y0 + y1) / 2 / row.height
            size = (x1 - x0) / row.width, (y1 - y0) / row.height
            lines.append(" ".join(map(str, (names.index(item.label), *centre, *size))) + "\n")
        (directory / f"labels/{index}.txt").write_text("".join(lines))
    data = {"path": str(directory), "train": "images", "val": "images", "names": names}
    (directory / "data.yaml").write_text(json.dumps(data))


def run_product(name: str, directory: Path, timer: Timer) -> Metrics:
    from detector.scoring.evaluate import evaluate

    run = directory / "run"
    with timer:
        run_labelengine(
            "train", directory / "training", "--out", run, f"--set=max_minutes={MINUTES}"
        )
    return {"ap50": evaluate(run, directory / "full", split=DATASETS[name][1]).ap50}


def run_peer(name: str, directory: Path, timer: Timer) -> Metrics:
    import numpy as np

    from detector.inference.detections import Detections
    from detector.scoring.matching import ALL_CLASSES, GroundTruth
    from detector.scoring.protocols import PROTOCOLS, score_detections
    from labelengine import Corpus

    model = import_ultralytics_offline(directory).YOLO("yolov8s.yaml")
    options = {"pretrained": False, "val": False, "plots": False, "amp": False}
    with contextlib.chdir(directory), timer:
        model.train(data="data.yaml", time=MINUTES / 60, project=str(directory / "peer"), **options)

    names = json.loads((directory / "data.yaml").read_text())["names"]
    indices = {label: index for index, label in enumerate(names)} | {None: ALL_CLASSES}
    rows = Corpus(directory / "full").filter(split=DATASETS[name][1])
    ground_truths, detections = [], []
    for row in rows:
        objects = [item for item in row.objects if item.label in indices]
        boxes = np.array([item.bbox for item in objects], float).reshape(-1, 4)
        classes = np.array([indices[item.label] for item in objects], np.int64)
        ground_truths.append(
            GroundTruth(boxes, classes, np.array([o.ignore for o in objects], bool))
        )
        output = model.predict(rows.image(row), conf=0.001, max_det=1000)[0].boxes.cpu().numpy()
        detections.append(
            Detections(output.xyxy, output.conf, output.cls.astype(np.int64), tuple(names))
        )
    return {"ap50": score_detections(ground_truths, detections, names, PROTOCOLS["coco"]).ap50}


def check_results(name: str, metrics: dict[str, Metrics]) -> str:
    actual, peer, target = metrics["ours"]["ap50"], metrics["peer"]["ap50"], DATASETS[name][2]
    summary = f"AP50 {actual:.3f} (target {target}), against {peer:.3f} from random weights."
    assert actual >= target and actual >= 2 * peer, summary
    return summary


ROWS = [
    Benchmark(
        f"small-training-{name}",
        f"Training on {name} for {MINUTES} minutes",
        {
            "ours": Candidate("`labelengine train`", partial(run_product, name)),
            "peer": Candidate("Ultralytics YOLOv8s, from random weights", partial(run_peer, name)),
        },
        partial(check_results, name),
        partial(prepare_corpora, name),
        rounds=1,
        needs_data=True,
    )
    for name in DATASETS
]
