"""COCO, in the layout that CVAT imports: images/<split>/ and annotations/instances_<split>.json."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from labelengine import __version__
from labelengine.corpus.reader import Corpus
from labelengine.corrections.file_names import DECIMALS
from labelengine.export.images import ExportedImage, ImageWriter


def write_coco(corpus: Corpus, images: ImageWriter, classes: list[str], directory: Path) -> None:
    category_ids = {name: index for index, name in enumerate(classes, 1)}
    sources = [entry for entry in corpus.index.sources if entry.name in corpus.sources]
    license_ids = {entry.name: index for index, entry in enumerate(sources, 1)}
    header = {
        "info": {"description": corpus.path.name, "version": f"labelengine {__version__}"},
        "licenses": [
            {
                "id": license_ids[entry.name],
                "name": f"{entry.name}: {entry.license or 'not stated'}",
                "url": entry.homepage or "",
            }
            for entry in sources
        ],
        "categories": [
            {"id": category_id, "name": name, "supercategory": ""}
            for name, category_id in category_ids.items()
        ],
    }
    (directory / "annotations").mkdir()
    image_ids, box_ids = itertools.count(1), itertools.count(1)
    for split in corpus.splits:
        path = directory / "annotations" / f"instances_{split}.json"
        # Both JSON lists are streamed, so the annotations are buffered in a temporary file.
        with path.open("w") as file, tempfile.TemporaryFile("w+", dir=directory) as boxes:
            file.write(json.dumps(header).removesuffix("}") + ',\n"images": [')
            image_comma = box_comma = "\n"
            for image in images.write(corpus, split):
                image_id = next(image_ids)
                file.write(
                    image_comma + json.dumps(_make_image_entry(image, image_id, license_ids))
                )
                image_comma = ",\n"
                if image.boxes:
                    lines = list(_make_annotations(image, image_id, box_ids, category_ids))
                    boxes.write(box_comma + json.dumps(lines)[1:-1])
                    box_comma = ",\n"
            file.write('\n],\n"annotations": [')
            boxes.seek(0)
            shutil.copyfileobj(boxes, file)
            file.write("\n]}\n")


def _make_image_entry(
    image: ExportedImage, image_id: int, license_ids: dict[str, int]
) -> dict[str, Any]:
    row = image.row
    return {
        "id": image_id,
        "file_name": image.file_name,
        "width": row.width,
        "height": row.height,
        "license": license_ids[row.source],
        "source": row.source,
        "corpus_id": row.image_id,
        "complete_for": row.complete_for,
    }


def _make_annotations(
    image: ExportedImage, image_id: int, box_ids: Iterable[int], category_ids: dict[str, int]
) -> Iterator[dict[str, Any]]:
    for item, box, box_id in zip(image.row.objects, image.boxes, box_ids, strict=False):
        x0, y0, x1, y1 = box.bbox
        width, height = round(x1 - x0, DECIMALS), round(y1 - y0, DECIMALS)
        yield {
            "id": box_id,
            "image_id": image_id,
            "category_id": category_ids[box.category],
            "bbox": (x0, y0, width, height),
            "area": round(width * height, DECIMALS),
            "iscrowd": int(item.ignore),
            "segmentation": (),
            "object_id": item.id,
            "box_by": item.box_by,
            "label_by": item.label_by,
            "label_score": item.label_score and round(item.label_score, 4),
        }
