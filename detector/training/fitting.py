"""Fits the default model's settings to a corpus's objects and to the hardware."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from detector.data.corpus import CorpusDataset, RowMetadata
from detector.models.artifact import InferenceDefaults
from detector.settings.training import MAX_STRIDE, TrainSettings
from labelengine.errors import LabelEngineError
from labelengine.settings.data import TileSettings

_MIN_IMAGES, _MIN_OBJECTS = 5, 10
_OBJECT_SIZE = 32  # the median object in the network's input, as the square root of its area
_MAX_UPSCALING = 2.5
_MIN_IMAGE_SIZE, _MAX_IMAGE_SIZE = 256, 2048
_CPU_WINDOW, _GPU_WINDOW = 256, 384
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 8, 16  # per process
_LR = 0.002  # at _CPU_BATCH_SIZE
_MAX_PASSES = 100  # over every pixel; the time budget usually ends a run on a CPU first
_NMS_IOU = 0.6


def fit_settings(
    dataset: CorpusDataset, settings: TrainSettings, overrides: Mapping[str, Any], processes: int
) -> dict[str, Any]:
    """Returns values by dotted key. `overrides`, the user's settings, take precedence later."""
    from detector.models.yolo.timm_cage import locate_backbone

    sizes = dataset.read_box_sizes()
    if len(dataset) < _MIN_IMAGES or len(sizes) < _MIN_OBJECTS:
        raise LabelEngineError(
            f"{dataset.directory} is too small to train on: its `train` split has {len(dataset)} "
            f"images with {len(sizes)} boxes, and the minimum is {_MIN_IMAGES} and {_MIN_OBJECTS}. "
            "Label more images; a useful detector needs about a hundred boxes of each class."
        )
    width, height = np.median(dataset.read_image_sizes(), axis=0)
    longer_side = max(width, height)
    image_size = _OBJECT_SIZE / np.median(np.sqrt(sizes.prod(axis=1)))
    image_size = min(image_size, _MAX_UPSCALING * longer_side, _MAX_IMAGE_SIZE)
    image_size = _round_to_stride(max(image_size, _MIN_IMAGE_SIZE))
    image_size = settings.image_size if "image_size" in overrides else image_size

    has_gpu = torch.cuda.is_available()
    large_object_size = np.quantile(sizes.max(axis=1), 0.9) * image_size
    window = max(_GPU_WINDOW if has_gpu else _CPU_WINDOW, _round_to_stride(1.5 * large_object_size))
    window = settings.augment.window or min(window, image_size)
    batch_size = processes * (_GPU_BATCH_SIZE if has_gpu else _CPU_BATCH_SIZE)
    batch_size = settings.batch_size if "batch_size" in overrides else batch_size
    windows_per_image = (image_size / window) ** 2 * min(width, height) / longer_side
    assert settings.backbone
    values = {
        "backbone_architecture": settings.backbone_architecture
        or locate_backbone(settings.backbone)[1]["architecture"],
        "image_size": image_size,
        "augment.window": window,
        "batch_size": batch_size,
        "optimiser.lr": round(_LR * min(2, math.sqrt(batch_size / _CPU_BATCH_SIZE)), 6),
        "epochs": math.ceil(_MAX_PASSES * max(3, windows_per_image)),
        # One annotation scheme's classes exclude each other, even `van` and `car`.
        "prompts.exclusive": _has_one_label_set(dataset),
    }
    if not {"steps", "epochs"} & overrides.keys():
        values["max_minutes"] = float(np.clip(round(len(dataset) / 15), 5, 240))
    return values


def fit_tiling(rows: Sequence[RowMetadata]) -> InferenceDefaults:
    """Inference tiles an image as the corpus did, so that objects have their training scale."""
    tiles = [row for row in rows if row.size != row.parent_size]
    if tiles:
        tile_size = int(np.median([max(row.size) for row in tiles]))
        tile_above = min(2 * tile_size, min(max(row.parent_size) for row in tiles) - 1)
    else:
        tile_size = max(TileSettings().size, int(np.median([max(row.size) for row in rows])))
        tile_above = 2 * tile_size
    return InferenceDefaults(
        iou=_NMS_IOU, multi_label=False, tile_size=tile_size, tile_above=tile_above
    )


def _has_one_label_set(dataset: CorpusDataset) -> bool:
    """Whether one source has every label of the others."""
    sources = {shard.source for shard in dataset.shards}
    label_sets = [set(e.counts.labels) for e in dataset.index.sources if e.name in sources]
    return set().union(*label_sets) in label_sets


def _round_to_stride(size: float) -> int:
    return MAX_STRIDE * round(size / MAX_STRIDE)
