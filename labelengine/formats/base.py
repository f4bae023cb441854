"""The kinds of label format, and the records that their readers return."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from labelengine.core.drop_reasons import BAD_LABEL_FILE
from labelengine.core.records import Box
from labelengine.errors import BadFileError
from labelengine.storage import Location

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL import Image

    from labelengine.formats.probe import FileProbe
    from labelengine.manifest.labels import LabelSpec

NO_BOX: Box = (0.0, 0.0, 0.0, 0.0)
DEFAULT_CLASS_ID = "0"  # for boxes whose label file has no class
MAX_NUMBER = 1e15
Number = Annotated[float, Meta(gt=-MAX_NUMBER, lt=MAX_NUMBER)]  # a coordinate in JSON

type LabelOptions = dict[str, Any]  # keys of a manifest's label set, such as `columns`


class Shape(Struct, array_like=True, gc=False):
    """One object of a label file, before clipping and class lookup."""

    label: str | None  # the file's class id or name; None marks an ignore region
    box: Box
    ignore: bool = False  # difficult, a crowd, or score 0
    box_by: str = "source"
    polygon: tuple[float, ...] | None = None  # a rotated box's corners
    drop_reason: str | None = None
    score: float | None = None  # the confidence of a model's label; None for a human label
    label_by: str | None = None  # the model's id, where the file states it


class Annotation(Struct, gc=False):
    """The labels of one image."""

    shapes: list[Shape] = []
    size: tuple[float, float] | None = None  # of the image, as the label file states it
    scaled: bool = False  # coordinates are in units of `size`, not in the image's pixels
    declared: tuple[str, ...] = ()  # the classes that its table uses, in any image
    predicted: bool = False  # its label file is a model's output
    complete_for: tuple[str, ...] | None = None  # where the label file states it per image


class Clip(Struct, frozen=True, gc=False):
    """What a track file states about the video or image sequence that it annotates."""

    first_frame: int = 0
    step: int = 1
    frame_count: int | None = None
    is_image_list: bool = False  # frames are indices into the images, sorted by name
    subset: str = ""  # the name of the directory that holds its images
    video_name: str = ""
    video_offset: int = 0  # the frame number that the video's first frame has in the file

    def get_frames(self, count: int) -> range:
        return range(self.first_frame, self.first_frame + self.step * count, self.step)


class TableRow(Struct, gc=False):
    """An image that a table labels: by `image` name, or else by `frame`."""

    annotation: Annotation
    image: str | None = None
    frame: int | None = None
    sequence: str | None = None
    clip: Clip | None = None
    original_name: str | None = None  # tried if no image has the name `image`
    embedded_index: int | None = None  # the argument of `read_image`, if the table holds the image


@dataclass(frozen=True)
class Signature:
    """How discovery recognises a format.

    `detect` is called for files with one of `suffixes`. It yields the label options of each
    plausible interpretation, the likeliest first; the reader then confirms or rejects it.
    """

    suffixes: tuple[str, ...]
    detect: Callable[[FileProbe], Iterable[LabelOptions]]


@dataclass(frozen=True)
class ImageFormat:
    """One label file per image."""

    read: Callable[[Location, LabelSpec], Annotation]
    numbered: bool = False  # classes are ids, so the manifest must name them
    signature: Signature | None = None


@dataclass(frozen=True)
class TableFormat:
    """One label file for many images."""

    read: Callable[[Location, LabelSpec], Iterable[TableRow]]
    numbered: bool = False
    counts_frames: bool = False  # `frame` is an index from 0, not the number in a file's name
    signature: Signature | None = None
    read_image: Callable[[Location, int], bytes] | None = None


@dataclass(frozen=True)
class MaskFormat:
    """One image of class values per image."""

    values: Callable[[Image.Image], NDArray[np.integer]]  # called for each strip of rows
    coloured: bool  # values are 0xBBGGRR, and classes are looked up by `colour`
    numbered: bool = True


Format = ImageFormat | TableFormat | MaskFormat


def bad_labels(file: Location, cause: str, remedy: str, line: int | None = None) -> BadFileError:
    location = f"{file}, line {line}" if line else file
    return BadFileError(BAD_LABEL_FILE, f"{location}: {cause[:300]}. {remedy}.")


def mark_normalized_boxes(annotations: Sequence[Annotation]) -> None:
    """If all boxes of a file lie inside the first pixel, they are fractions of the image size."""

    def iterate_coordinates() -> Iterator[float]:
        boxes = (shape.box for each in annotations if not each.scaled for shape in each.shapes)
        return chain.from_iterable(boxes)

    is_small = all(value < 1.5 for value in iterate_coordinates())
    if is_small and any(value % 1 for value in iterate_coordinates()):
        for annotation in annotations:
            annotation.size, annotation.scaled = (1, 1), True


def mark_predictions(annotations: Sequence[Annotation]) -> None:
    """Flags a file with confidence scores as model output, and scales the scores to 0..1."""
    scored = [shape for each in annotations for shape in each.shapes if shape.score is not None]
    scores = {shape.score or 0 for shape in scored}
    # Human labels get a constant score from converters, or use the column for a flag.
    if scores == {100} or all(score <= 10 and score % 1 == 0 for score in scores):
        for shape in scored:
            shape.score = None
        return
    scale = 100 if max(scores) > 10 else 1  # percentages
    for shape in scored:
        shape.score = min(max((shape.score or 0) / scale, 0), 1)
    for annotation in annotations:
        annotation.predicted = True


def convert_xywh(x: float, y: float, width: float, height: float, origin: int = 0) -> Box:
    return x - origin, y - origin, x - origin + width, y - origin + height


def convert_cxcywh(x: float, y: float, width: float, height: float, origin: int = 0) -> Box:
    return convert_xywh(x - width / 2, y - height / 2, width, height, origin)


def convert_corners(x0: float, y0: float, x1: float, y1: float, origin: int = 0) -> Box:
    """Accepts either corner order: tools store corners in the order of the mouse drag."""
    if x1 < x0:
        x0, x1 = x1, x0
    if y1 < y0:
        y0, y1 = y1, y0
    return x0 - origin, y0 - origin, x1, y1


def convert_ellipse(x: float, y: float, radius_x: float, radius_y: float, radians: float) -> Box:
    cos, sin = math.cos(radians), math.sin(radians)
    dx, dy = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - dx, y - dy, x + dx, y + dy


def make_polygon_shape(
    label: str, points: Sequence[float], ignore: bool = False, origin: int = 0
) -> Shape:
    """Four points are a rotated box, which keeps its corners; any other polygon is a mask."""
    if not points:
        return Shape(label, NO_BOX, ignore)
    if origin:
        points = [value - origin for value in points]
    xs, ys = points[0::2], points[1::2]
    box = min(xs), min(ys), max(xs), max(ys)
    if len(points) == 8:
        return Shape(label, box, ignore, "rotated", tuple(points))
    return Shape(label, box, ignore, "mask")
