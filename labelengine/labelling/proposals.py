"""Boxes that may contain an object, and non-maximum suppression."""

import math

import numpy as np
from msgspec import Struct

from labelengine.core.boxes import FloatArray, compute_ious
from labelengine.core.records import Box

_MAX_COST_FACTOR = 8


class Proposal(Struct, array_like=True, frozen=True, gc=False):
    """Stored in the inference cache, so fields may only be appended."""

    box: Box
    score: float
    class_scores: dict[str, float] = {}  # empty for a class-agnostic proposer


def get_inference_scale(width: int, height: int, megapixels: float, max_scale: float) -> float:
    """The scale that resizes an image to `megapixels`.

    A much larger image, such as an orthophoto, is at most halved, up to 8 times `megapixels`.
    """
    scale = math.sqrt(megapixels * 1e6 / (width * height))
    return min(max_scale, max(scale, min(0.5, scale * math.sqrt(_MAX_COST_FACTOR))))


def suppress_overlaps(
    boxes: FloatArray, scores: FloatArray, max_iou: float, max_count: int
) -> list[int]:
    """Greedy non-maximum suppression. Returns indices by descending score."""
    remaining = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(remaining) and len(kept) < max_count:
        best, remaining = remaining[0], remaining[1:]
        kept.append(int(best))
        remaining = remaining[compute_ious(boxes[best], boxes[remaining])[0] <= max_iou]
    return kept


def to_proposals(boxes: FloatArray, scores: FloatArray) -> list[Proposal]:
    rounded = boxes.astype(float).round(1).tolist(), scores.astype(float).round(4).tolist()
    return [Proposal(tuple(box), score) for box, score in zip(*rounded, strict=True)]
