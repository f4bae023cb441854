"""Geometric and colour augmentation. All randomness comes from the `rng` argument."""

from collections.abc import Mapping, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from detector.data.corpus import Example
from detector.data.placement import Pixels, Placement, get_resized_size
from detector.settings.training import AugmentSettings
from labelengine.core.boxes import compute_ious
from labelengine.core.records import Window

_OBJECT_WINDOW_PROBABILITY = 0.7
_CROP_IOUS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, None)  # SSD's choices; None is no crop
_CROP_TRIALS = 40


def sample_placements(
    examples: Sequence[Example],
    image_size: int,
    stretch: bool,
    settings: AugmentSettings,
    label_counts: Mapping[str, int],
    rng: Generator,
) -> list[Placement]:
    """Places one image, or four as a mosaic, on a square of `settings.window` or `image_size`."""
    canvas_size = settings.window or image_size
    zoom = rng.uniform(1 - settings.scale, 1 + settings.scale)
    sizes = [
        np.multiply(get_resized_size(example.size, image_size, stretch), zoom)
        for example in examples
    ]
    shift = canvas_size * rng.uniform(-settings.translate, settings.translate, 2)
    sample_window = partial(_sample_object_window, label_counts, settings.balance)
    if len(examples) == 1:
        full_window = (0, 0, canvas_size, canvas_size)
        if settings.window:
            return [sample_window(examples[0], sizes[0], full_window, rng)]
        # Without augmentation the image is at the top left, as in inference.
        x, y = shift + (sizes[0] / zoom - sizes[0]) / 2
        width, height = sizes[0]
        placement = Placement(x, y, width, height, full_window)
        return [_apply_zoom_and_crop(placement, examples[0], settings, rng)]

    max_offset = canvas_size * (0.15 if settings.window else zoom / 2)
    junction = np.round(canvas_size / 2 + shift + rng.uniform(-max_offset, max_offset, 2))
    x, y = (int(value) for value in junction.clip(0, canvas_size))
    end = canvas_size
    quadrants = [(0, 0, x, y), (x, 0, end, y), (0, y, x, end), (x, y, end, end)]
    anchors = [(1, 1), (0, 1), (1, 0), (0, 0)]  # the image corner at the junction
    return [
        sample_window(example, size, quadrant, rng)
        if settings.window
        else Placement(*(junction - size * anchor), *size, quadrant)  # type: ignore[call-arg]
        for example, size, quadrant, anchor in zip(examples, sizes, quadrants, anchors, strict=True)
    ]


def _sample_object_window(
    label_counts: Mapping[str, int],
    balance: float,
    example: Example,
    size: NDArray[np.float64],
    window: Window,
    rng: Generator,
) -> Placement:
    """Usually moves a random object into `window`; otherwise a random point of the image."""
    start, end = np.array(window[:2]), np.array(window[2:])
    boxes = example.boxes[~example.ignore]
    focus = rng.random(2)
    if len(boxes) and rng.random() < _OBJECT_WINDOW_PROBABILITY:
        if balance:
            counts = [label_counts.get(label, np.inf) for label in example.labels[~example.ignore]]
            weights = np.power(counts, -balance) + 1e-12
            box = boxes[rng.choice(len(boxes), p=weights / weights.sum())]
        else:
            box = boxes[rng.integers(len(boxes))]
        focus = (box[:2] + box[2:]) / 2 / example.size
    corner = start + rng.uniform(0.2, 0.8, 2) * (end - start) - focus * size
    x, y = corner.clip(np.minimum(start, end - size), np.maximum(start, end - size))
    return Placement(x, y, size[0], size[1], window)


def _apply_zoom_and_crop(
    placement: Placement, example: Example, settings: AugmentSettings, rng: Generator
) -> Placement:
    """SSD's zoom-out and crop, each as a new view that is stretched over the canvas."""
    image_size = placement.window[2]
    if rng.random() < settings.zoom_out:
        view_size = image_size * rng.uniform(1, 2)
        x, y = rng.uniform(image_size - view_size, 0, 2)
        placement = _crop_placement(placement, x, y, x + view_size, y + view_size)
    boxes = placement.transform_boxes(example.boxes[~example.ignore], example.size)
    if len(boxes) and rng.random() < settings.iou_crop:
        crop = _sample_iou_crop(boxes / image_size, rng) * image_size
        placement = _crop_placement(placement, *crop)
    return placement


def _crop_placement(placement: Placement, x0: float, y0: float, x1: float, y1: float) -> Placement:
    x, y, width, height, window = placement
    zoom_x, zoom_y = window[2] / (x1 - x0), window[3] / (y1 - y0)
    return Placement((x - x0) * zoom_x, (y - y0) * zoom_y, width * zoom_x, height * zoom_y, window)


def _sample_iou_crop(boxes: NDArray[np.floating], rng: Generator) -> NDArray[np.float64]:
    """A crop of the unit square that contains a box's centre and has a minimum IoU with it."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    while (min_iou := _CROP_IOUS[rng.integers(len(_CROP_IOUS))]) is not None:
        sizes = rng.uniform(0.3, 1, (_CROP_TRIALS, 2))
        starts = rng.random((_CROP_TRIALS, 2)) * (1 - sizes)
        crops = np.hstack([starts, starts + sizes])
        contains = ((centres > crops[:, None, :2]) & (centres < crops[:, None, 2:])).all(axis=2)
        is_valid = (contains & (compute_ious(crops, boxes) >= min_iou)).any(axis=1)
        is_valid &= sizes.max(axis=1) <= 2 * sizes.min(axis=1)
        if is_valid.any():
            return crops[is_valid.argmax()]
    return np.array([0.0, 0.0, 1.0, 1.0])


def jitter_colours(pixels: Pixels, settings: AugmentSettings, rng: Generator) -> Pixels:
    if rng.random() >= settings.colour:
        return pixels
    limits = (settings.hue, settings.saturation, settings.brightness, settings.contrast)
    hue, saturation, brightness, contrast = rng.uniform(-1, 1, 4) * limits
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    levels, mean = np.arange(256.0), hsv[::8, ::8, 2].mean()
    table = np.stack(
        [
            np.round(levels + hue * 180) % 180,
            levels * (1 + saturation),
            (levels + (levels - mean) * contrast) * (1 + brightness),
        ],
        axis=1,
    )
    hsv = cv2.LUT(hsv, table.clip(0, 255).round().astype(np.uint8)[None])
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def flip_and_rotate(
    pixels: Pixels, boxes: Sequence[NDArray[np.float32]], settings: AugmentSettings, rng: Generator
) -> Pixels:
    """Flips and rotates a square canvas. Each array of `boxes` is changed in place."""
    image_size = len(pixels)
    rotation_count = rng.integers(4) if rng.random() < settings.turn else 0
    if rotation_count:  # OpenCV counts clockwise from 0
        pixels = np.asarray(cv2.rotate(pixels, int(rotation_count) - 1))
    is_flipped = rng.random() < settings.flip
    if is_flipped:
        pixels = np.asarray(cv2.flip(pixels, 1))
    for array in boxes:
        for _ in range(rotation_count):
            array[:] = array[:, [3, 0, 1, 2]] * (-1, 1, -1, 1) + (image_size, 0, image_size, 0)
        if is_flipped:
            array[:, [0, 2]] = image_size - array[:, [2, 0]]
    return pixels
