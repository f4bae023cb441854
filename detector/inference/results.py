"""Writes detections as JSON, and as COCO or YOLO for other tools."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Literal, TextIO

from detector.inference.detections import Detections
from detector.inference.media import RESULTS_FILE, Frame, get_unused_path

type ResultFormat = Literal["json", "coco", "yolo"]
type Record = dict[str, Any]

COCO_FILE = "coco.json"


def to_record(name: Path, frame: Frame, detections: Detections) -> Record:
    return {
        "path": name.as_posix().encode(errors="replace").decode(),
        "frame": frame.number,
        "width": frame.image.width,
        "height": frame.image.height,
        "detections": detections.records(),
    }


def write_results(
    records: Iterable[Record], directory: Path, prompts: Sequence[str], result_format: ResultFormat
) -> tuple[int, Counter[str]]:
    """Returns the image count and the label counts. An interruption leaves valid files."""
    image_count, label_counts = 0, Counter[str]()
    class_ids = {label: index for index, label in enumerate(prompts)}
    if result_format == "yolo":
        names = "".join(" ".join(label.split()) + "\n" for label in prompts)
        (directory / "classes.txt").write_text(names, encoding="utf-8")
    try:
        with (directory / RESULTS_FILE).open("w") as file, _write_array(file) as append:
            for record in records:
                append(record)
                image_count += 1
                label_counts.update(item["label"] for item in record["detections"])
                if result_format == "yolo":
                    _write_yolo_labels(record, directory / "labels", class_ids)
    finally:
        if result_format == "coco":
            _write_coco(directory, prompts)
    return image_count, label_counts


@contextmanager
def _write_array(file: TextIO) -> Iterator[Callable[[object], None]]:
    """Streams a JSON array with one item per line."""
    separators = chain(["\n"], repeat(",\n"))

    def append(item: object) -> None:
        file.write(next(separators) + json.dumps(item))

    file.write("[")
    try:
        yield append
    finally:
        file.write("\n]\n")


def _write_yolo_labels(record: Record, directory: Path, class_ids: dict[str, int]) -> None:
    """Rows of class, centre, size and confidence. A frame's file is `VIDEO_000012.txt`."""
    path = directory / record["path"]
    stem = path.stem if record["frame"] is None else f"{path.stem}_{record['frame']:06}"
    label_path = path.with_name(f"{stem}.txt")
    if label_path.exists():  # as for `a.jpg` and `a.png`
        label_path = path.with_name(stem + path.suffix)
    width, height, lines = record["width"], record["height"], []
    for item in record["detections"]:
        x0, y0, x1, y1 = item["bbox"]
        box = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
        values = " ".join(f"{value:.6f}" for value in box)
        lines.append(f"{class_ids[item['label']]} {values} {item['score']}\n")
    get_unused_path(label_path, (".txt",)).write_text("".join(lines))


def _write_coco(directory: Path, prompts: Sequence[str]) -> None:
    """Converts the JSON results line by line, so that memory does not grow with their size."""

    def read_records() -> Iterator[tuple[int, Record]]:
        with (directory / RESULTS_FILE).open() as file:
            lines = (line.rstrip(",\n") for line in file if line.startswith("{"))
            yield from enumerate(map(json.loads, lines), start=1)

    category_ids = {label: index for index, label in enumerate(prompts, start=1)}
    categories = [{"id": index, "name": label} for label, index in category_ids.items()]
    with (directory / COCO_FILE).open("w") as file:
        file.write(f'{{"info": {{}}, "categories": {json.dumps(categories)},\n"images": ')
        with _write_array(file) as append:
            for image_id, record in read_records():
                image = {"id": image_id, "file_name": record["path"]}
                image |= {key: record[key] for key in ("width", "height")}
                append(image if record["frame"] is None else image | {"frame": record["frame"]})
        file.write(', "annotations": ')
        with _write_array(file) as append:
            items = ((i, item) for i, record in read_records() for item in record["detections"])
            for annotation_id, (image_id, item) in enumerate(items, start=1):
                x0, y0, x1, y1 = item["bbox"]
                width, height = round(x1 - x0, 2), round(y1 - y0, 2)
                append(
                    {
                        "id": annotation_id,
                        "image_id": image_id,
                        "category_id": category_ids[item["label"]],
                        "bbox": [x0, y0, width, height],
                        "area": round(width * height, 2),
                        "iscrowd": 0,
                        "score": item["score"],
                    }
                )
        file.write("}\n")
