"""Large sources made from the real samples, and a timed build of one."""

import json
import shutil
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import yaml

from benchmarks.harness import DATA_DIRECTORY, Metrics, Timer, run_labelengine

VISDRONE_CLASSES = [f"class {index}" for index in range(12)]


def make_distinct_copy(jpeg: bytes, index: int) -> bytes:
    """The same pixels with a comment, so that it is not dropped as an exact copy."""
    return jpeg[:2] + b"\xff\xfe\x00\x0a" + b"%08d" % index + jpeg[2:]


def iterate_visdrone_boxes() -> Iterator[list[tuple[int, float, float, float, float]]]:
    """VisDrone's boxes in an endless cycle, one image at a time, as YOLO rows."""
    images = []
    for file in sorted((DATA_DIRECTORY / "visdrone-det-labels").glob("*-val/annotations/*.txt")):
        rows = [[int(cell) for cell in line.split(",")[:6]] for line in file.read_text().split()]
        images.append(
            [
                (label, (x + w / 2) / 1920, (y + h / 2) / 1080, w / 1920, h / 1080)
                for x, y, w, h, _, label in rows
            ]
        )
    return cycle(images)


def write_yolo_source(directory: Path, images: list[bytes], count: int, max_boxes: int) -> None:
    (directory / "images").mkdir(parents=True)
    (directory / "labels").mkdir()
    for index, image, boxes in zip(range(count), cycle(images), iterate_visdrone_boxes()):
        (directory / f"images/{index:06}.jpg").write_bytes(make_distinct_copy(image, index))
        lines = ("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*box) for box in boxes[:max_boxes])
        (directory / f"labels/{index:06}.txt").write_text("".join(lines))
    labels = {"format": "yolo", "path": "labels/{stem}.txt"}
    write_manifest(directory, images="images/*", labels=labels, classes=VISDRONE_CLASSES)


def write_manifest(directory: Path, **keys: object) -> None:
    (directory / "source.yaml").write_text(yaml.safe_dump({"name": "source", "root": ".", **keys}))


def time_build(directory: Path, timer: Timer, *options: str) -> Metrics:
    """The whole command into a new directory, report included. Returns the corpus's counts."""
    corpus = remove_directory(directory / "corpus")
    with timer:
        run_labelengine(
            "build",
            directory / "source.yaml",
            "--out",
            corpus,
            "--set",
            "captions.count=0",
            *options,
        )
    counts = json.loads((corpus / "corpus.json").read_text())["counts"]
    remove_directory(corpus)
    return counts


def remove_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    return directory
