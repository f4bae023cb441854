"""YOLO text: a class, then a centre and size, four corners or a polygon, in image fractions."""

import functools
from collections.abc import Iterator
from contextlib import suppress

from labelengine.errors import LabelEngineError, raise_if_transient
from labelengine.formats.base import (
    Annotation,
    ImageFormat,
    LabelOptions,
    Shape,
    Signature,
    make_polygon_shape,
    mark_predictions,
)
from labelengine.formats.probe import (
    FileProbe,
    Rows,
    is_class,
    make_row_signature,
    parse_or_nan,
)
from labelengine.formats.rows import numbers, parse_label, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.settings.yaml_files import read_yaml
from labelengine.storage import Location

# Corners of objects that a tile cuts lie outside 0..1, but pixel values are far larger.
_MAX_FRACTION = 4
_CONFIG_SEARCH_DEPTH = 4  # from labels/train/flight up to the dataset's root


def read_yolo(file: Location, spec: LabelSpec, is_pose: bool = False) -> Annotation:
    keypoint_ends: dict[int, int | None] = {}  # by the number of values

    def parse_shape(fields: list[str]) -> Shape:
        label, values = parse_label(fields[0]), numbers(fields[1:])
        if len(values) > 5:
            if len(values) not in keypoint_ends:
                keypoint_ends[len(values)] = _find_keypoint_end(file, len(values))
            keypoint_end = keypoint_ends[len(values)]
            if keypoint_end or is_pose or _has_visibility_flags(values):
                del values[4:keypoint_end]
        return _build_shape(label, values, fields[-1].isdecimal())

    annotation = Annotation(parse_rows(file, parse_shape), size=(1, 1), scaled=True)
    mark_predictions([annotation])
    return annotation


def _build_shape(label: str, values: list[float], ends_in_integer: bool) -> Shape:
    field_count, score = len(values) + 1, None
    # A tracker writes its track id after the confidence.
    if len(values) in (6, 10) and ends_in_integer and values[-1] >= 1:
        values.pop()
    if len(values) in (5, 9):
        extra = values.pop()
        if extra < 0 or (extra > 1 and not extra.is_integer()):
            raise ValueError(
                f"{extra:g} is neither a confidence nor a track id. If it is an angle, export "
                "the four corners"
            )
        score = extra if extra <= 1 else None
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{field_count} fields are neither a YOLO box nor a polygon")
    if max(values) > _MAX_FRACTION:
        raise ValueError(f"{max(values):g} is not a fraction of the image's size")
    if len(values) > 4:
        shape = make_polygon_shape(label, values)
    else:
        x, y, width, height = values
        shape = Shape(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    shape.score = score
    return shape


def _has_visibility_flags(values: list[float]) -> bool:
    """Whether the box is followed by x, y and a visibility of 0, 1 or 2 for each keypoint."""
    flags = values[6::3]
    if len(values) % 3 != 1 or not set(flags) <= {0, 1, 2}:
        return False
    return 2 in flags or len(values) % 2 == 1 or not any(values[4:])


def _find_keypoint_end(file: Location, value_count: int) -> int | None:
    """The index after a row's keypoints, if its length matches the dataset's `kpt_shape`.

    Without visibility flags, a pose row cannot be told from a polygon by its values.
    """
    for directory in list(file.absolute().parents)[:_CONFIG_SEARCH_DEPTH]:
        if lengths := _read_keypoint_lengths(directory):
            ends = (4 + length for length in lengths if length)
            return next((end for end in ends if value_count in (end, end + 1)), None)
    return None


@functools.lru_cache(maxsize=256)
def _read_keypoint_lengths(directory: Location) -> list[int]:
    """The keypoint values per row for each dataset YAML in `directory`; 0 without keypoints."""
    lengths = []
    try:
        configs = [file for file in directory.iterdir() if file.suffix.lower() in (".yaml", ".yml")]
    except OSError as error:
        raise_if_transient(error, directory)
        return []
    for config in configs:
        with suppress(LabelEngineError):
            match read_yaml(config):
                case {"kpt_shape": [int(count), int(dimensions)]}:
                    lengths.append(count * dimensions)
                case {"names": _}:
                    lengths.append(0)
    return lengths


def _detect_yolo(rows: Rows) -> Iterator[LabelOptions]:
    in_pixels = all(any(parse_or_nan(field) > _MAX_FRACTION for field in row[1:5]) for row in rows)
    if all(len(row) >= 5 and is_class(row[0]) for row in rows) and not in_pixels:
        yield {}


def _detect_pose(probe: FileProbe) -> Iterator[LabelOptions]:
    widths = [len(row) - 1 for row in probe.rows if len(row) > 6]
    if widths and all(_find_keypoint_end(probe.file, width) for width in widths):
        yield from _detect_yolo(probe.rows)


YOLO = ImageFormat(read_yolo, numbered=True, signature=make_row_signature(_detect_yolo))
YOLO_POSE = ImageFormat(
    functools.partial(read_yolo, is_pose=True),
    numbered=True,
    signature=Signature((".txt",), _detect_pose),
)
