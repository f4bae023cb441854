"""`Detector`: preprocessing, batched inference and NMS for arbitrary prompts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import batched_nms, nms

from detector.data.placement import Pixels, get_resized_size, render_input
from detector.inference.detections import Detections
from detector.inference.media import Frame, list_media_files, read_frames
from detector.inference.runtimes import OnnxRuntime, Runtime, open_runtime
from detector.inference.tiles import TILE_OVERLAP, get_tile_size, merge_tiles, validate_tile_size
from detector.settings.training import DEFAULT_MODEL, parse_prompts, validate_image_size
from detector.text import embed
from labelengine.core.records import Window
from labelengine.core.windows import get_covering_windows
from labelengine.errors import BadFileError, LabelEngineError
from labelengine.imaging.decoding import decode_image, get_oriented_size, open_image

type ImageInput = str | Path | bytes | Image.Image | Pixels

_MAX_CANDIDATES = 10_000
_MAX_BATCH_SIZE = 16
_BATCH_PIXELS = 2**23 if torch.cuda.is_available() else 2**20


@dataclass
class _PendingImage[Key]:
    """An image whose windows, the full image first, are being searched."""

    key: Key
    windows: list[Window]
    tile_size: int
    detections: list[Detections] = field(default_factory=list)


class _View(NamedTuple):
    """One network input."""

    image: _PendingImage
    window: Window
    canvas: Pixels
    zoom: tuple[float, float]


class Detector:
    """A trained model with its prompts.

    `run` is a run directory, its `model.safetensors` or an exported `.onnx` file. `prompts` are any
    texts, as a list or separated by commas; by default, the labels that it was trained on. `size`
    is the longer side that images are scaled to, and `iou` the NMS threshold. With `multi_label`,
    an object is reported for every prompt that fits it. These three default to the run's values.
    """

    def __init__(
        self,
        run: str | Path | Runtime,
        prompts: str | Sequence[str] | None = None,
        *,
        size: int | None = None,
        iou: float | None = None,
        multi_label: bool | None = None,
    ) -> None:
        if isinstance(run, str | Path):
            run = open_runtime(run)
        self._runtime, self.card = run, run.card
        self._settings, defaults = run.card.train_settings, run.card.inference
        self._stretch, default_size = self._settings.stretches_images, self._settings.image_size
        self.size = default_size if size is None else validate_image_size(size)
        if isinstance(run, OnnxRuntime) and self._stretch and self.size != default_size:
            raise LabelEngineError(
                f"This export takes images of {default_size} px. Export again with --size {size}."
            )
        self.iou = defaults.iou if iou is None else iou
        if not 0 <= self.iou <= 1:
            raise LabelEngineError(f"iou={iou} is outside the range 0 to 1.")
        self.multi_label = defaults.multi_label if multi_label is None else multi_label
        # RT-OVAD is trained to need no NMS within a class.
        self._uses_nms = self._settings.model != "rt-ovad" or iou is not None
        fixed = run.fixed_prompts
        self.prompts = parse_prompts(fixed or self.card.labels if prompts is None else prompts)
        if fixed and not set(self.prompts) <= set(fixed):
            raise LabelEngineError(
                f"This export has the fixed prompts {', '.join(fixed)}. Export again with the "
                "new prompts, or with none."
            )
        if not fixed:
            self.card.check_text_encoder()
        self._text = None if fixed else embed(self.card.text_encoder, self.prompts)
        self._columns = [fixed.index(text) for text in self.prompts] if fixed else slice(None)
        self.thresholds = {text: defaults.get_threshold(text) for text in self.prompts}

    def detect(
        self,
        image: ImageInput,
        *,
        threshold: float | None = None,
        tile: int | None = None,
        limit: int = 1000,
    ) -> Detections:
        """Finds the prompts in an image file, a PIL image or an RGB array.

        `threshold` overrides `self.thresholds`. Overlapping windows of `tile` pixels are searched
        in addition to the full image: by default where a build would tile, and never with 0.
        `limit` is the maximum number of detections per window.
        """
        [(_, detections)] = self.detect_many(
            [(0, image)], threshold=threshold, tile=tile, limit=limit
        )
        return detections

    def detect_many[Key](
        self,
        images: Iterable[tuple[Key, ImageInput]],
        *,
        threshold: float | None = None,
        tile: int | None = None,
        limit: int = 1000,
    ) -> Iterator[tuple[Key, Detections]]:
        """`detect` on pairs of any key and an image, in order. Inputs of one shape are batched."""
        validate_tile_size(tile)
        values = self.thresholds.values() if threshold is None else [threshold] * len(self.prompts)
        thresholds = np.array(list(values), np.float32)
        views = (view for key, image in images for view in self._render_views(key, image, tile))
        for (height, width, _), group in groupby(views, lambda view: view.canvas.shape):
            batch_size = max(1, min(_MAX_BATCH_SIZE, _BATCH_PIXELS // (height * width)))
            while batch := list(islice(group, batch_size)):
                self._detect_batch(batch, float(thresholds.min()), limit)
                for image in (
                    view.image for view in batch if view.window is view.image.windows[-1]
                ):
                    detections, *tiles = image.detections
                    if tiles:
                        options = image.windows[1:], image.tile_size, self.multi_label
                        detections = merge_tiles(detections, tiles, *options)
                    yield image.key, detections[detections.scores > thresholds[detections.classes]]

    def scan(
        self,
        path: str | Path,
        *,
        threshold: float | None = None,
        tile: int | None = None,
        fps: float | None = None,
    ) -> Iterator[tuple[Frame, Detections]]:
        """`detect` on an image, on a video's frames, or on all of those in a directory.

        `fps` is how many frames are taken per second of video; by default, all.
        """
        errors: list[BadFileError] = []

        def read_until_error() -> Iterator[tuple[Frame, Image.Image]]:
            try:
                for file in list_media_files(Path(path)):
                    yield from ((frame, frame.image) for frame in read_frames(file, fps))
            except BadFileError as error:  # raised after the frames that are already in a batch
                errors.append(error)

        yield from self.detect_many(read_until_error(), threshold=threshold, tile=tile)
        if errors:
            raise errors[0]

    def _get_tile_size(self, image_size: tuple[int, int], tile: int | None = None) -> int:

        return get_tile_size(image_size, self.size, tile, self.card.inference)

    def _render_views(self, key: object, image: ImageInput, tile: int | None) -> Iterator[_View]:
        pixels, size = self._decode_input(image, tile)
        windows = [(0, 0, *size)]
        if tile_size := self._get_tile_size(size, tile):
            windows += get_covering_windows(*size, tile_size, TILE_OVERLAP)
        pending = _PendingImage(key, windows, tile_size)
        # Its training crops seldom contain padding, whose edge it then detects as objects.
        avoid_padding = self._settings.model == DEFAULT_MODEL
        for window in windows:
            rendered = render_input(
                pixels, size, window, self.size, self._stretch, avoid_padding=avoid_padding
            )
            yield _View(pending, window, *rendered)

    def _decode_input(
        self, image: ImageInput, tile: int | None
    ) -> tuple[Image.Image, tuple[int, int]]:
        """RGB pixels, which may be at a reduced scale, and the full size."""
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,), (4,)):
                raise LabelEngineError(
                    f"The array is {image.dtype} of shape {image.shape}. Pass uint8 RGB pixels "
                    "of shape (height, width, 3)."
                )
            image = Image.fromarray(image)
        if isinstance(image, Image.Image):
            return decode_image(image, use_exif=False), image.size
        with open_image(image if isinstance(image, bytes) else Path(image)) as file:
            size = get_oriented_size(file)
            if self._get_tile_size(size, tile):
                return decode_image(file), size
            width, height = get_resized_size(size, self.size, self._stretch)
            min_side = min(size) * max(width / size[0], height / size[1])
            return decode_image(file, min_side=math.ceil(min_side)), size

    def _detect_batch(self, views: Sequence[_View], threshold: float, limit: int) -> None:
        """Appends each view's detections, in image pixels, to its image."""
        canvases = torch.from_numpy(np.stack([view.canvas for view in views]))
        for view, boxes, scores in zip(views, *self._runtime(canvases, self._text), strict=True):
            detections = self._select_detections(boxes, scores[:, self._columns], threshold, limit)
            x0, y0, x1, y1 = view.window
            image_boxes = detections.boxes / np.tile(view.zoom, 2) + (x0, y0, x0, y0)
            detections.boxes[:] = image_boxes.clip((x0, y0, x0, y0), (x1, y1, x1, y1))
            sizes = detections.boxes[:, 2:] - detections.boxes[:, :2]
            view.image.detections.append(detections[sizes.min(axis=1) > 0])

    def _select_detections(
        self, boxes: Tensor, scores: Tensor, threshold: float, limit: int
    ) -> Detections:
        """The best pairs of box and prompt, after NMS."""
        best_scores = scores.amax(dim=1, keepdim=True)
        rows = (best_scores[:, 0] > threshold).nonzero()[:, 0]
        flat = scores[rows] if self.multi_label else (scores * (scores == best_scores))[rows]
        is_detr = self._settings.model == "rt-ovad"
        max_pairs = self._settings.rt_ovad.queries if is_detr else _MAX_CANDIDATES
        scores, pairs = flat.flatten().topk(min(max_pairs, int((flat > threshold).sum())))
        boxes, classes = boxes[rows[pairs // len(self.prompts)]], pairs % len(self.prompts)
        kept: Tensor | slice = slice(limit)
        if not self.multi_label:
            kept = nms(boxes, scores, self.iou)[:limit]
        elif self._uses_nms:
            kept = batched_nms(boxes, scores, classes, self.iou)[:limit]
        arrays = [values[kept].cpu().numpy() for values in (boxes, scores, classes)]
        return Detections(arrays[0], arrays[1], arrays[2], self.prompts)
