"""Class masks to one box per connected component, from the PNG file on."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer

COUNT = 4
SIZE = (6000, 4000)  # as the dataset is published; the samples are smaller copies
THINGS = (7, 11, 12, 14, 15, 16, 17, 18, 21, 22)

Boxes = Iterator[list[int]]  # the mask value, and x0, y0, x1, y1 with the far edge exclusive


def prepare_inputs(directory: Path) -> None:
    masks = sorted((DATA_DIRECTORY / "icg-semantic-drone" / "label_images_semantic").iterdir())
    for file in masks[:: len(masks) // COUNT]:
        Image.open(file).resize(SIZE, Image.Resampling.NEAREST).save(directory / file.name)


def create_labelengine_reader() -> Callable[[Path], Boxes]:
    from labelengine.formats.masks import INDEX_MASK
    from labelengine.manifest import ClassSpec, LabelSpec
    from labelengine.sources.masks import read_mask

    spec = LabelSpec(format="index-mask", path="*", min_px=0)
    classes = {
        str(value): ClassSpec(name=f"class {value}", role="thing" if value in THINGS else "stuff")
        for value in range(24)
    }

    def read_boxes(file: Path) -> Boxes:
        for shape in read_mask(file, INDEX_MASK, spec, classes).shapes:
            yield [int(shape.label or 0), *map(int, shape.box)]

    return read_boxes


def create_supervision_reader() -> Callable[[Path], Boxes]:
    import cv2
    import supervision as sv

    only_things = np.array([value * (value in THINGS) for value in range(256)], np.uint8)

    def read_boxes(file: Path) -> Boxes:
        mask = cv2.LUT(np.asarray(Image.open(file)), only_things)
        detections = sv.Detections.from_semantic_segmentation(
            mask, split_components=True, compact_masks=True
        )
        for value, (x0, y0, x1, y1) in zip(detections.class_id, detections.xyxy, strict=True):
            yield [int(value), int(x0), int(y0), int(x1) + 1, int(y1) + 1]

    return read_boxes


def create_opencv_reader() -> Callable[[Path], Boxes]:
    import cv2

    def read_boxes(file: Path) -> Boxes:
        mask = np.asarray(Image.open(file))
        for value in THINGS:
            contours, hierarchy = cv2.findContours(
                (mask == value).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
            )
            for index, contour in enumerate(contours):
                if hierarchy[0, index, 3] < 0:  # not a hole
                    x, y, width, height = cv2.boundingRect(contour)
                    yield [value, x, y, x + width, y + height]

    return read_boxes


def time_reader(
    reader: Callable[[], Callable[[Path], Boxes]], directory: Path, timer: Timer
) -> Metrics:
    boxes = reader()
    with timer:
        box_lists = [list(boxes(file)) for file in sorted(directory.glob("*.png"))]
    return {"boxes": list(map(sorted, box_lists))}


def check_boxes(metrics: dict[str, Metrics]) -> str:
    boxes = metrics["labelengine"]["boxes"]
    assert all(candidate["boxes"] == boxes for candidate in metrics.values()), "the boxes differ"
    return f"the same {sum(map(len, boxes)):,} boxes"


ROW = Benchmark(
    name="masks",
    title=f"Boxes from {COUNT} real class masks, enlarged to {SIZE[0]}x{SIZE[1]}",
    candidates={
        "labelengine": Candidate("labelengine", partial(time_reader, create_labelengine_reader)),
        "supervision": Candidate(
            "supervision, compact masks", partial(time_reader, create_supervision_reader), target=2
        ),
        "opencv": Candidate(
            "OpenCV contours, class by class", partial(time_reader, create_opencv_reader)
        ),
    },
    check=check_boxes,
    prepare=prepare_inputs,
    needs_data=True,
)
