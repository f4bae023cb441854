"""Reads all of a source's labels once, and counts them by their raw class id or name."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from labelengine.core.drop_reasons import (
    AMBIGUOUS_LABELS,
    EMPTY_BOX,
    LOW_SCORE,
    OUTSIDE_IMAGE,
    SPECK,
)
from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation
from labelengine.imaging.decoding import get_oriented_size, open_image
from labelengine.manifest import Manifest
from labelengine.sources.entries import Entry, Listing, expand_members
from labelengine.sources.labels import read_labels
from labelengine.sources.normalization import describe_shape

_UNCOUNTED = (SPECK, AMBIGUOUS_LABELS)

type Size = tuple[float, float]


@dataclass
class LabelStatistics:
    """The label None is an ignore region. `dropped_boxes` and `bad_files` are keyed by reason."""

    listing: Listing
    label_counts: Counter[str | None] = field(default_factory=Counter)
    examples: dict[str | None, Entry] = field(default_factory=dict)  # one image per label
    dropped_boxes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    bad_files: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    rotated: bool = False
    empty_image_count: int = 0  # labelled as having no objects

    @property
    def labels(self) -> list[str]:
        return [label for label in self.label_counts if label is not None]

    @property
    def images(self) -> list[Entry]:
        return [entry for entry in expand_members(self.listing.entries) if not entry.is_video]

    @property
    def videos(self) -> list[Entry]:
        return [entry for entry in self.listing.entries if entry.is_video]


def collect_label_statistics(manifest: Manifest, listing: Listing) -> LabelStatistics:
    """Reads each image's header for its size. Decodes only masks."""
    statistics = LabelStatistics(listing)
    for drop in listing.drops:
        statistics.bad_files[drop.reason].append(f"{drop.image_id}: {drop.detail}")
    for entries, has_image in ((statistics.images, True), (listing.orphans, False)):
        for entry in entries:
            try:
                annotation = read_labels(manifest, entry)
                if annotation is not None:
                    min_score = manifest.labels[entry.label_set].min_score
                    _count_labels(statistics, entry, annotation, has_image)
                    _record_low_scores(statistics, entry, annotation, min_score)
                is_file = has_image and not entry.container
                sizes = _read_image_sizes(manifest, entry) if is_file else ()
                if annotation is not None:
                    _record_dropped_boxes(statistics, entry, annotation, sizes)
            except BadFileError as error:
                statistics.bad_files[error.reason].append(error.detail)
    return statistics


def _count_labels(
    statistics: LabelStatistics, entry: Entry, annotation: Annotation, has_image: bool
) -> None:
    labels = [shape.label for shape in annotation.shapes if shape.drop_reason not in _UNCOUNTED]
    statistics.label_counts.update(labels)
    statistics.rotated = statistics.rotated or any(shape.polygon for shape in annotation.shapes)
    if has_image:
        statistics.empty_image_count += not annotation.shapes
        for label in labels:
            statistics.examples.setdefault(label, entry)


def _record_low_scores(
    statistics: LabelStatistics, entry: Entry, annotation: Annotation, min_score: float
) -> None:
    for shape in annotation.shapes if annotation.predicted else ():
        if shape.score is not None and shape.score < min_score and not shape.label_by:
            detail = f"{entry.path}: {describe_shape(shape)} (`labels.min_score` is {min_score})"
            statistics.dropped_boxes[LOW_SCORE].append(detail)


def _read_image_sizes(manifest: Manifest, entry: Entry) -> tuple[Size, ...]:
    """The size after and before the EXIF rotation."""
    with open_image(manifest.root / entry.path) as image:
        return get_oriented_size(image, manifest.use_exif is not False), image.size


def _record_dropped_boxes(
    statistics: LabelStatistics, entry: Entry, annotation: Annotation, sizes: tuple[Size, ...]
) -> None:
    if annotation.size and (annotation.scaled or annotation.size in sizes):
        sizes = (annotation.size,)
    width, height = sizes[0] if sizes else (math.inf, math.inf)
    file = entry.label_files[0] if entry.label_files else entry.path
    for shape in annotation.shapes:
        x0, y0, x1, y1 = shape.box
        if shape.drop_reason == AMBIGUOUS_LABELS:
            detail = f"{file}: {describe_shape(shape)} is in only one of its label files"
            statistics.dropped_boxes[AMBIGUOUS_LABELS].append(f"{detail}. Narrow `labels.path`.")
        elif x1 <= x0 or y1 <= y0:
            statistics.dropped_boxes[EMPTY_BOX].append(f"{file}: {describe_shape(shape)}")
        elif x0 >= width or y0 >= height or x1 <= 0 or y1 <= 0:
            statistics.dropped_boxes[OUTSIDE_IMAGE].append(f"{file}: {describe_shape(shape)}")
