"""Writes the image files, which are the same in every format."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
from PIL import Image

from labelengine.core.records import Box
from labelengine.corpus.columns import read_batches
from labelengine.corpus.reader import Corpus
from labelengine.corpus.rows import Row
from labelengine.corrections.file_names import DECIMALS, build_export_stem
from labelengine.corrections.reviews import IGNORE_CATEGORY, ORIGIN, STAGE, ReviewedBox
from labelengine.imaging.decoding import encode_jpeg, load_image
from labelengine.imaging.location import remove_location

_FILL_COLOR = (114, 114, 114)  # the padding colour of YOLO trainers


class ExportedImage(NamedTuple):
    row: Row
    file_name: str
    boxes: list[ReviewedBox]  # the row's objects, rounded


class ImageWriter:
    def __init__(self, corpus: Corpus, directory: Path, cover_ignored: bool) -> None:
        self._directory = directory / "images"
        self._cover_ignored = cover_ignored
        self._keep_location = corpus.index.settings.get("metadata", {}).get("keep_location", False)
        self._ids_with_deletions = _find_images_with_deletions(corpus)

    def write(self, rows: Corpus, split: str) -> Iterator[ExportedImage]:
        directory = self._directory / split
        directory.mkdir(parents=True, exist_ok=True)
        for row in rows.filter(split=split):
            boxes = [
                ReviewedBox(_round_box(item.bbox), item.label or IGNORE_CATEGORY, item.ignore)
                for item in row.objects
            ]
            is_corrected = row.parent_id in self._ids_with_deletions or any(
                ORIGIN in (item.box_by, item.label_by) for item in row.objects
            )
            content = self._encode_image(row)
            suffix = ".png" if content.startswith(b"\x89PNG") else ".jpg"
            file_name = build_export_stem(row, boxes, is_corrected) + suffix
            (directory / file_name).write_bytes(content)
            yield ExportedImage(row, file_name, boxes)

    def _encode_image(self, row: Row) -> bytes:
        if self._cover_ignored and any(item.ignore for item in row.objects):
            return _cover_ignored_boxes(row)
        # A corpus of format 1 has location tags in its shards.
        return row.image.bytes if self._keep_location else remove_location(row.image.bytes)


def _find_images_with_deletions(corpus: Corpus) -> set[str]:
    image_ids: set[str] = set()
    for shard in corpus.index.shards:
        if shard.dataset == "dropped":
            for batch in read_batches(corpus.path, shard, ["image_id", "stage"]):
                is_deletion = pc.equal(batch["stage"], STAGE)
                image_ids.update(batch["image_id"].filter(is_deletion).to_pylist())
    return image_ids


def _round_box(box: Box) -> Box:
    x0, y0, x1, y1 = box
    return round(x0, DECIMALS), round(y0, DECIMALS), round(x1, DECIMALS), round(y1, DECIMALS)


def _cover_ignored_boxes(row: Row) -> bytes:
    """The image with its ignored boxes filled, except where they overlap another box."""
    image = load_image(row.image.bytes, use_exif=False)
    mask = Image.new("1", image.size)
    for item in sorted(row.objects, key=lambda item: not item.ignore):
        x0, y0, x1, y1 = item.bbox
        mask.paste(int(item.ignore), (int(x0), int(y0), math.ceil(x1), math.ceil(y1)))
    image.paste(_FILL_COLOR, mask=mask)
    return encode_jpeg(image)
