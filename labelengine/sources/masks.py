"""Converts masks to boxes: one per connected component of a countable class."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from labelengine.core.drop_reasons import BAD_LABEL_FILE, SPECK, UNKNOWN_CLASS, UNKNOWN_CLASS_SPECK
from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation, MaskFormat, Shape, bad_labels
from labelengine.formats.masks import INDEX_MASK, RGB_MASK
from labelengine.imaging.decoding import open_image
from labelengine.imaging.run_length import (
    IntArray,
    Runs,
    label_components,
    measure_components,
    merge_components,
)
from labelengine.manifest import ClassSpec, LabelSpec
from labelengine.storage import Location

MAX_RUNS = 20_000_000
MAX_COMPONENTS = 100_000
MAX_UNKNOWN_VALUES = 256
_STRIP_PIXELS = 2**21
_OUTLINE_GAP = 2  # pixels between the outlines of two touching objects
_SMALL_COMPONENT_FRACTION = 0.1


def read_mask(
    file: Location, mask_format: MaskFormat, spec: LabelSpec, classes: Mapping[str, ClassSpec]
) -> Annotation:
    with open_image(file, raw=True) as image:
        try:
            if image.format in ("JPEG", "MPO"):
                raise ValueError("it is a JPEG, whose compression changes class values")
            runs, is_color = _find_class_runs(image, mask_format, classes)
            shapes = extract_shapes(runs, is_color, spec.min_px, classes)
        except ValueError as error:
            raise bad_labels(file, str(error), "Export the mask again, as a PNG") from error
        return Annotation(shapes, image.size, scaled=True)


def _find_class_runs(
    image: Image.Image, mask_format: MaskFormat, classes: Mapping[str, ClassSpec]
) -> tuple[Runs, bool]:
    """An index mask whose classes have colours may be stored in those colours instead."""
    colors = map_values_to_class_keys(classes, is_color=True)
    if mask_format is INDEX_MASK and colors and image.mode in ("RGB", "RGBA", "P"):
        runs = find_runs(image, RGB_MASK)
        is_class_color = np.isin(runs.value, list(colors))
        is_grey = runs.value == runs.value % 256 * 0x010101
        # A palette may have any colours, and grey RGB pixels may be indices.
        if is_class_color.all() or not (image.mode == "P" or is_grey.all()):
            return runs, True
    return find_runs(image, mask_format), mask_format.coloured


def count_mask_values(file: Location, mask_format: MaskFormat) -> dict[int, tuple[int, int]]:
    """For each value in a mask: its pixel count, and its components of ten pixels or more."""
    with open_image(file, raw=True) as image:
        runs = find_runs(image, mask_format)
    values = np.unique(runs.value).tolist()
    if len(values) > MAX_UNKNOWN_VALUES:
        raise BadFileError(BAD_LABEL_FILE, f"{file} has {len(values):,} values, so is not a mask.")
    counts = {}
    for value in values:
        value_runs = runs.select(runs.value == value)
        areas = measure_components(value_runs, label_components(value_runs))[2]
        counts[value] = int(areas.sum()), int((areas >= 10).sum())
    return counts


def find_runs(image: Image.Image, mask_format: MaskFormat) -> Runs:
    """Converts one strip of rows at a time, so that the mask is in memory only once."""
    width, height = image.size
    step = max(1, _STRIP_PIXELS // width)
    offsets, values, run_count = [], [], 0
    for top in range(0, height, step):
        strip = image if step >= height else image.crop((0, top, width, min(top + step, height)))
        pixels = mask_format.values(strip).ravel()
        is_run_start = np.empty(pixels.size, bool)
        np.not_equal(pixels[1:], pixels[:-1], out=is_run_start[1:])
        is_run_start[::width] = True
        starts = np.flatnonzero(is_run_start)
        offsets.append(starts + top * width)
        values.append(pixels[starts])
        if (run_count := run_count + len(starts)) > MAX_RUNS:
            raise ValueError(f"it changes value over {MAX_RUNS:,} times, so is not a class mask")
    offset = np.concatenate(offsets)
    row, start = np.divmod(offset, width)
    end = start + np.diff(offset, append=width * height)
    return Runs(row, start, end, np.concatenate(values).astype(np.int64))


def extract_shapes(
    runs: Runs, is_color: bool, min_px: int, classes: Mapping[str, ClassSpec]
) -> list[Shape]:
    keys = map_values_to_class_keys(classes, is_color)
    values = np.unique(runs.value).tolist()
    if sum(value not in keys for value in values) > MAX_UNKNOWN_VALUES:
        raise ValueError(f"it has {len(values):,} values, as if resized with interpolation")
    shapes: list[Shape] = []
    for value in values:
        key = keys.get(value)
        if key is None:
            value_runs = runs.select(runs.value == value)
            shapes.append(_make_unknown_shape(value_runs, value, is_color, min_px))
        elif (spec := classes[key]).role != "stuff":
            occluders = [v for v in values if v in keys and classes[keys[v]].name in spec.cut_by]
            components = _label_class_components(runs, value, occluders, spec)
            shapes += _make_shapes(*components, key, min_px if spec.min_px is None else spec.min_px)
    return shapes


def map_values_to_class_keys(classes: Mapping[str, ClassSpec], is_color: bool) -> dict[int, str]:
    if is_color:
        colors = ((key, spec.colour) for key, spec in classes.items() if spec.colour)
        return {int.from_bytes(bytes(color), "little"): key for key, color in colors}
    return {int(key): key for key in classes if key.removeprefix("-").isdecimal()}


def _make_unknown_shape(runs: Runs, value: int, is_color: bool, min_px: int) -> Shape:
    """One shape around all pixels of a `value` that no class has."""
    label = f"colour {tuple(value.to_bytes(3, 'little'))}" if is_color else str(value)
    x0, y0, x1, y1 = map(float, (runs.start.min(), runs.row[0], runs.end.max(), runs.row[-1] + 1))
    reason = UNKNOWN_CLASS_SPECK if (runs.end - runs.start).sum() < min_px else UNKNOWN_CLASS
    return Shape(label, (x0, y0, x1, y1), box_by="mask", drop_reason=reason)


def _label_class_components(
    runs: Runs, value: int, occluders: list[int], spec: ClassSpec
) -> tuple[Runs, IntArray]:
    """The runs of `value`, and the root of each run's component."""
    class_runs, roots = runs.select(runs.value == value), None
    if occluders:
        combined = runs.select(np.isin(runs.value, [value, *occluders]))
        combined_roots = label_components(combined, _OUTLINE_GAP)[combined.value == value]
        _, indices, inverse = np.unique(combined_roots, return_index=True, return_inverse=True)
        roots = indices[inverse]
    roots = label_components(class_runs, spec.join_px, roots)
    if np.count_nonzero(roots == np.arange(len(roots))) > MAX_COMPONENTS:
        raise ValueError(f"{spec.name} has over {MAX_COMPONENTS:,} components")
    return class_runs, _merge_small_components(class_runs, roots) if spec.join_small else roots


def _merge_small_components(runs: Runs, roots: IntArray) -> IntArray:
    """Merges a fragment, such as a hand, into a much larger component whose box it is near."""
    component_roots, boxes, areas = measure_components(runs, roots)
    parents = np.arange(len(component_roots))
    large = np.flatnonzero(areas * _SMALL_COMPONENT_FRACTION > areas.min())
    # Components are sorted by their top edge, so those in a range of rows are a slice.
    tops, bottoms = boxes[:, 1].astype(float), np.maximum.accumulate(boxes[:, 3]).astype(float)
    for index in large[np.argsort(areas[large], kind="stable")]:
        margin = _SMALL_COMPONENT_FRACTION * (boxes[index, 2:] - boxes[index, :2]).max()
        low, high = boxes[index, :2] - margin, boxes[index, 2:] + margin
        rows = slice(bottoms.searchsorted(low[1]), tops.searchsorted(high[1], "right"))
        is_near = ((boxes[rows, 2:] >= low) & (boxes[rows, :2] <= high)).all(axis=1)
        parents[rows][is_near & (areas[rows] < areas[index] * _SMALL_COMPONENT_FRACTION)] = index
    return merge_components(roots, component_roots, component_roots[parents])


def _make_shapes(runs: Runs, roots: IntArray, key: str, min_px: int) -> Iterator[Shape]:
    _, boxes, areas = measure_components(runs, roots)
    for box, area in zip(boxes.astype(float).tolist(), areas.tolist(), strict=True):
        yield Shape(key, tuple(box), box_by="mask", drop_reason=SPECK if area < min_px else None)
