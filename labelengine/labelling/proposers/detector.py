"""A transformers detector as a proposer, run on overlapping tiles and on the full image."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from labelengine.core.records import Window
from labelengine.labelling.predictions import load_seed_vocabulary
from labelengine.labelling.proposals import Proposal, get_inference_scale
from labelengine.models.architecture import get_detector_type, get_model_type, read_config
from labelengine.models.hub import ModelFiles
from labelengine.settings import Settings
from labelengine.storage import compute_digest

VERSION = 1
_MAX_SCALE = 2.5
_TILE_STRIDE, _TILE_OVERLAP = (560, 480), 96  # in scaled pixels
_FULL_IMAGE_SIZE = 800
_EDGE_MARGIN = 0.01  # fraction of a tile within which a box is truncated by its inner edge
_MIN_SCORE, _MIN_CLASS_SCORE = 0.05, 0.005
_MAX_BOXES_PER_VIEW, _MAX_CLASSES_PER_BOX = 300, 5
_GENERAL_PURPOSE_CLASS_COUNT = 80  # COCO's
# Slope and intercept. A softmax head scores its false positives near 1; a sigmoid head does not.
_LOGIT_TRANSFORMS = dict.fromkeys(("detr", "yolos"), (0.64, -1.1))


class DetectorProposer:
    """Returns the boxes of all views unmerged, since their agreement is evidence for fusion."""

    def __init__(self, files: ModelFiles, settings: Settings) -> None:
        self.model_id, self._files, self._settings = files.id, files, settings
        class_count = len(read_config(files).get("id2label") or ())
        is_zero_shot = get_detector_type(files) == "zero-shot"
        self.is_general_purpose = is_zero_shot or class_count >= _GENERAL_PURPOSE_CLASS_COUNT
        self.logit_transform = _LOGIT_TRANSFORMS.get(get_model_type(files), (1.0, 0.0))

    @staticmethod
    def supports_model(files: ModelFiles) -> bool:
        return get_detector_type(files) is not None

    def get_cache_key(self, prompts: Sequence[str]) -> str:
        megapixels, prompts = (
            self._settings.labelling.detector_megapixels,
            self._resolve_prompts(prompts),
        )
        return compute_digest("detect", VERSION, self._files.identity, megapixels, prompts)

    def propose_boxes(
        self, images: Sequence[Image.Image], prompts: Sequence[str]
    ) -> list[list[Proposal]]:
        return [
            sorted(
                self._detect_in_views(image, self._resolve_prompts(prompts)), key=lambda p: -p.score
            )
            for image in images
        ]

    def _resolve_prompts(self, prompts: Sequence[str]) -> list[str]:
        """A zero-shot detector without `prompts` gets every class of the vocabulary."""
        if get_detector_type(self._files) != "zero-shot":
            return []
        return sorted(prompts or load_seed_vocabulary(self._settings.vocabulary.seed).names)

    def _detect_in_views(self, image: Image.Image, prompts: list[str]) -> Iterator[Proposal]:
        from labelengine.models.detector import load_detector

        detector, megapixels = (
            load_detector(self._files),
            self._settings.labelling.detector_megapixels,
        )
        for window, scale in get_views(*image.size, megapixels).items():
            window_size = np.subtract(window[2:], window[:2])
            width, height = (max(32, round(length * scale / 32) * 32) for length in window_size)
            pixels = image.resize((width, height), Image.Resampling.BICUBIC, window)
            boxes, scores, names = detector.detect_objects(pixels, prompts)
            is_inner_edge = np.not_equal(window, (0, 0, *image.size))
            is_truncated = ((abs(boxes - (0, 0, 1, 1)) < _EDGE_MARGIN) & is_inner_edge).any(axis=1)
            boxes = (boxes * np.tile(window_size, 2) + np.tile(window[:2], 2)).round(1)
            top_scores = scores.max(axis=1) * ~is_truncated * (boxes[:, 2:] > boxes[:, :2]).all(1)
            for index in np.argsort(-top_scores, kind="stable")[:_MAX_BOXES_PER_VIEW]:
                if top_scores[index] < _MIN_SCORE:
                    break
                row = scores[index].round(4)
                top_classes = np.argsort(-row, kind="stable")[:_MAX_CLASSES_PER_BOX]
                class_scores = {
                    names[c]: float(row[c]) for c in top_classes if row[c] >= _MIN_CLASS_SCORE
                }
                yield Proposal(tuple(boxes[index].tolist()), float(row.max()), class_scores)


def get_views(width: int, height: int, megapixels: float) -> dict[Window, float]:
    """Windows and their scales: the full image, then tiles of the image at about `megapixels`."""
    scale = get_inference_scale(width, height, megapixels, _MAX_SCALE)
    columns = _split_axis(width, scale, _TILE_STRIDE[0])
    rows = _split_axis(height, scale, _TILE_STRIDE[1])
    tiles = {(x0, y0, x1, y1): scale for y0, y1 in rows for x0, x1 in columns}
    return {(0, 0, width, height): _FULL_IMAGE_SIZE / max(width, height)} | tiles


def _split_axis(length: int, scale: float, stride: int) -> list[tuple[int, int]]:
    count, overlap = max(1, round(length * scale / stride)), _TILE_OVERLAP / scale
    step = (length - overlap) / count
    return [(round(i * step), round((i + 1) * step + overlap)) for i in range(count)]
