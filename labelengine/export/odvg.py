"""ODVG, the JSON lines of MM-Grounding-DINO and Open-GroundingDINO."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from labelengine.corpus.reader import Corpus
from labelengine.export.images import ExportedImage, ImageWriter


def write_detections(
    corpus: Corpus, images: ImageWriter, classes: list[str], directory: Path
) -> None:
    class_ids = {name: index for index, name in enumerate(classes)}
    (directory / "label_map.json").write_text(json.dumps(dict(enumerate(classes)), indent=1))
    for split in corpus.splits:
        lines = (_make_detection_line(image, class_ids) for image in images.write(corpus, split))
        _write_lines(directory / f"detection_{split}.jsonl", lines)


def write_grounding(captions: Corpus, images: ImageWriter, directory: Path) -> int:
    """The number of captions written. Readers fail on a caption without regions."""
    return sum(
        _write_lines(
            directory / f"grounding_{split}.jsonl",
            filter(None, map(_make_grounding_line, images.write(captions, split))),
        )
        for split in captions.splits
    )


def _write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> int:
    count = 0
    with path.open("w") as file:
        for line in lines:
            file.write(json.dumps(line) + "\n")
            count += 1
    return count


def _make_image_entry(image: ExportedImage) -> dict[str, Any]:
    return {"filename": image.file_name, "height": image.row.height, "width": image.row.width}


def _make_detection_line(image: ExportedImage, class_ids: dict[str, int]) -> dict[str, Any]:
    instances = [
        {"bbox": box.bbox, "label": class_ids[box.category], "category": box.category}
        for box in image.boxes
        if not box.crowd
    ]
    return _make_image_entry(image) | {"detection": {"instances": instances}}


def _make_grounding_line(image: ExportedImage) -> dict[str, Any] | None:
    row, _, boxes = image
    caption = row.caption or ""
    boxes_by_id = {
        item.id: box for item, box in zip(row.objects, boxes, strict=True) if not box.crowd
    }
    # One box per region: Open-GroundingDINO does not accept a list.
    regions = [
        {
            "bbox": boxes_by_id[object_id].bbox,
            "phrase": caption[phrase.start : phrase.end],
            "tokens_positive": [(phrase.start, phrase.end)],
        }
        for phrase in row.phrases
        for object_id in phrase.objects
        if object_id in boxes_by_id
    ]
    if not regions:
        return None
    return _make_image_entry(image) | {"grounding": {"caption": caption, "regions": regions}}
