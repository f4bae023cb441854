"""Draws an image's true positives, false positives and misses."""

from collections.abc import Sequence

from PIL import Image

from labelengine.imaging.drawing import IGNORE_COLOR, draw_boxes
from labelengine.labelling.matching import GroundTruth, MatchResult

LEGEND = "green: correct, red: wrong, yellow: missed, blue: not scored, grey: ignore region"
_CORRECT, _WRONG, _MISSED, _UNSCORED = (0, 255, 0), (255, 40, 40), (255, 220, 0), (60, 170, 255)
_MAX_SIZE = 2560


def draw_matches(
    image: Image.Image, truth: GroundTruth, results: Sequence[MatchResult]
) -> Image.Image:
    matched_ids = {result.match.id for result in results if result.match}
    boxes = [(region.bbox, "", IGNORE_COLOR) for region in truth.ignored]
    boxes += [(item.bbox, "", _MISSED) for item in truth.objects if item.id not in matched_ids]
    for result in results:
        color = _CORRECT if result.match else _WRONG if result.is_scored else _UNSCORED
        boxes.append((result.prediction.bbox, result.prediction.label or "", color))
    return draw_boxes(image, boxes, _MAX_SIZE)
