"""Distinguishes consecutive frames from still images, which a camera also numbers."""

import re
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from labelengine.discovery.directory import sample_evenly
from labelengine.errors import BadFileError
from labelengine.imaging.decoding import decode_thumbnail, open_image
from labelengine.storage import Location

# The directory is part of a sequence's name. Roboflow appends `_jpg.rf.HASH` to the number.
_FRAME_PATTERN = r"^(?P<sequence>.*?)[-_ /]?(?P<frame>\d+)[^\d/]*$"
_ROBOFLOW_FRAME_PATTERN = r"^(?P<sequence>.*?)[-_ /]?(?P<frame>\d+)[^\d/]*\.rf\.\w+$"
_MAX_SAMPLED_PAIRS = 18
_MIN_CORRELATION = 0.9  # of two thumbnails; overlapping survey photos stay far below it
_THUMBNAIL_SIZE = 32


def infer_sequence_pattern(root: Location, photos: list[str]) -> str | None:
    """None unless most photos are numbered at a constant step, and many resemble the next one."""
    is_roboflow = sum(".rf." in photo for photo in photos) * 2 > len(photos)
    pattern = _ROBOFLOW_FRAME_PATTERN if is_roboflow else _FRAME_PATTERN
    sequences: dict[str, dict[int, str]] = defaultdict(dict)
    for photo in photos:
        match = re.search(pattern, photo.rpartition(".")[0])
        if match and len(match["frame"]) < 19:
            sequences[match["sequence"]][int(match["frame"])] = photo
    pairs = []
    for frames in sequences.values():
        steps = [(after - before, before) for before, after in pairwise(sorted(frames))]
        if len(steps) > 1:
            common_step = Counter(step for step, _ in steps).most_common(1)[0][0]
            pairs += [(frames[n], frames[n + step]) for step, n in steps if step == common_step]
    if len(pairs) * 3 <= len(photos):
        return None
    correlations = [
        _compute_thumbnail_vector(root / first) @ _compute_thumbnail_vector(root / second)
        for first, second in sample_evenly(pairs, _MAX_SAMPLED_PAIRS)
    ]
    similar_count = sum(correlation >= _MIN_CORRELATION for correlation in correlations)
    return pattern if similar_count * 3 >= len(correlations) else None


def _compute_thumbnail_vector(file: Location) -> NDArray[np.float64]:
    """A unit vector; zero for a uniform or corrupt image."""
    try:
        with open_image(file) as image:
            grey = np.asarray(decode_thumbnail(image, _THUMBNAIL_SIZE).convert("L"), float).ravel()
    except BadFileError:
        return np.zeros(_THUMBNAIL_SIZE**2)
    grey -= grey.mean()
    return grey / (np.linalg.norm(grey) or 1)
