"""Large photos with their boxes to tiles of 1,024 px."""

import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path

from PIL import Image

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import (
    iterate_visdrone_boxes,
    make_distinct_copy,
    remove_directory,
    time_build,
    write_manifest,
)

PHOTO_COUNT = 150

# SAHI has no setting for the JPEG quality, and takes Pillow's 75.
SAHI_SETTINGS = ("--set", "shards.jpeg_quality=75", "--set", "tiles.empty_share=1")
SAHI = """
import sys
from sahi.slicing import slice_coco

directory, output_directory = sys.argv[1:]
slice_coco(
    f"{directory}/coco.json", f"{directory}/images", "tiles", output_directory,
    slice_height=1024, slice_width=1024, out_ext=".jpg",
)
"""


def prepare_inputs(directory: Path) -> None:
    (directory / "images").mkdir()
    photos = sorted(
        [*DATA_DIRECTORY.glob("nitrdrone/imgs/*"), *DATA_DIRECTORY.glob("unlabelled/dji-photos/*")]
    )
    images, annotations = [], []
    for index, photo, boxes in zip(range(PHOTO_COUNT), cycle(photos), iterate_visdrone_boxes()):
        name, (width, height) = f"{index}.jpg", Image.open(photo).size
        (directory / "images" / name).write_bytes(make_distinct_copy(photo.read_bytes(), index))
        images.append({"id": index, "file_name": name, "width": width, "height": height})
        for _, x, y, w, h in boxes:
            box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
            annotations.append({"image_id": index, "category_id": 1, "bbox": [*map(round, box)]})
    annotations = [{"id": index, **item} for index, item in enumerate(annotations)]
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "car"}]}
    (directory / "coco.json").write_text(json.dumps(coco))
    write_manifest(directory, images="images/*", labels={"format": "coco", "path": "coco.json"})


def time_labelengine(directory: Path, timer: Timer) -> Metrics:
    counts = time_build(directory, timer, *SAHI_SETTINGS)
    return {"tiles": counts["rows"], "boxes": counts["objects"] + counts["ignored"]}


def time_sahi(directory: Path, timer: Timer) -> Metrics:
    output_directory = remove_directory(directory / "peer")
    with timer:
        subprocess.run(
            [sys.executable, "-c", SAHI, directory, output_directory],
            check=True,
            capture_output=True,
        )
    coco = json.loads(next(output_directory.glob("*.json")).read_text())
    remove_directory(output_directory)
    return {"tiles": len(coco["images"]), "boxes": len(coco["annotations"])}


def check_counts(metrics: dict[str, Metrics]) -> str:
    actual, reference = metrics["labelengine"], metrics["sahi"]
    assert actual["tiles"] == reference["tiles"], metrics
    # Evenly spaced tiles put more objects in two tiles, and SAHI drops small parts.
    assert actual["boxes"] >= reference["boxes"], metrics
    return f"{actual['tiles']:,} tiles each; {actual['boxes']:,} and {reference['boxes']:,} boxes."


ROW = Benchmark(
    "tiles",
    f"{PHOTO_COUNT} photos of 9 to 12 megapixels to tiles and boxes, whole command",
    {
        "labelengine": Candidate("labelengine build", time_labelengine),
        "sahi": Candidate("SAHI slice_coco", time_sahi, 2),
    },
    check_counts,
    prepare_inputs,
    needs_data=True,
)
