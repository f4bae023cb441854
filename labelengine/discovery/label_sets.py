"""Groups label files into sets, and distinguishes copies of a set from alternatives to it."""

from collections import Counter
from contextlib import suppress

import numpy as np

from labelengine.core.boxes import FloatArray, compute_ious, to_box_array
from labelengine.discovery.directory import sample_evenly, score_proximity
from labelengine.discovery.format_detection import DetectedFormat
from labelengine.discovery.label_groups import MISSING_PREFIX, LabelFileGroup
from labelengine.discovery.splits import get_split
from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation, ImageFormat, MaskFormat
from labelengine.imaging.decoding import get_oriented_size, open_image
from labelengine.manifest.classes import normalize_class_name
from labelengine.sources.masks import count_mask_values
from labelengine.storage import Location

_MAX_SAMPLED_MASKS = 24
_BOX_TOLERANCE_PX = 2.5  # converters round, and some count pixels from 1


class LabelSet:
    """Label file groups that cover different images."""

    def __init__(self, first_group: LabelFileGroup) -> None:
        self.groups: list[LabelFileGroup] = []
        self.groups_by_image: dict[str, LabelFileGroup] = {}
        self.copies: list[LabelSet] = []
        self.add_group(first_group)

    def add_group(self, group: LabelFileGroup) -> None:
        self.groups.append(group)
        for key in group.labels_by_image:
            self.groups_by_image.setdefault(key, group)

    def conflicts_with(self, group: LabelFileGroup) -> bool:
        first = self.groups[0]
        if (group.is_mask or first.is_mask) and group.format != first.format:
            return True  # their classes cannot share one table
        shared_counts: Counter[LabelFileGroup] = Counter()
        keys = group.images or group.labels_by_image
        for key in keys:
            other = self.groups_by_image.get(key)
            if other and not (key[0] == MISSING_PREFIX and _are_separate_sequences(group, other)):
                shared_counts[other] += 1
        return shared_counts.total() * 2 > len(keys) or any(
            count * 2 > len(other.images or other.labels_by_image)
            for other, count in shared_counts.items()
        )

    @property
    def image_count(self) -> int:
        return sum(key[0] != MISSING_PREFIX for key in self.groups_by_image)

    def describe_groups(self) -> str:
        formats = " and ".join(dict.fromkeys(group.format.name for group in self.groups))
        paths = list(dict.fromkeys(group.path or "the root directory" for group in self.groups))
        remainder = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
        return f"{formats} in {', '.join(paths[:3])}{remainder}"


def _are_separate_sequences(first: LabelFileGroup, second: LabelFileGroup) -> bool:
    """Without images, equal names in two directories or splits of one format are two images."""
    splits = {get_split(first.path), get_split(second.path)}
    is_split = len(splits) == 2 and not splits & {None, "trainval"}
    return first.format == second.format and (is_split or not first.is_table)


def build_label_sets(root: Location, groups: list[LabelFileGroup]) -> list[LabelSet]:
    """Returns the sets that differ from each other, the most useful first."""
    label_sets: list[LabelSet] = []
    image_counts: Counter[DetectedFormat] = Counter()
    for group in groups:
        image_counts[group.format] += len(group.images)
    for group in sorted(groups, key=lambda group: -image_counts[group.format]):
        if compatible := [each for each in label_sets if not each.conflicts_with(group)]:
            best = max(compatible, key=lambda each: _score_similarity(each.groups[-1], group))
            best.add_group(group)
        else:
            label_sets.append(LabelSet(group))
    distinct: list[LabelSet] = []
    for label_set in sorted(label_sets, key=lambda each: _rank_label_set(root, each), reverse=True):
        original = next((each for each in distinct if _are_equivalent(root, each, label_set)), None)
        (distinct if original is None else original.copies).append(label_set)
    # An alternative may cover only some of the images; the other groups belong to both sets.
    for label_set in distinct:
        members = set(label_set.groups)
        for group in groups:
            if group not in members and not label_set.conflicts_with(group):
                label_set.add_group(group)
    return distinct


def _score_similarity(first: LabelFileGroup, second: LabelFileGroup) -> tuple[object, ...]:
    return first.format == second.format, score_proximity(first.path, second.path)[0]


def _rank_label_set(root: Location, label_set: LabelSet) -> tuple[int, ...]:
    first = label_set.groups[0]
    annotations = []
    for key in sample_evenly(list(first.labels_by_image), 20):
        with suppress(BadFileError, ValueError):
            annotations.append(_load_annotation(root, first, key))
    return (
        label_set.image_count or len(label_set.groups_by_image),
        not first.format.reader.numbered,
        len({get_split(group.path) for group in label_set.groups} - {None, "trainval"}),
        first.format.name != "rgb-mask",
        any(shape.polygon for annotation in annotations for shape in annotation.shapes),
    )


def _are_equivalent(root: Location, first: LabelSet, second: LabelSet) -> bool:
    shared = [key for key in second.groups_by_image if key in first.groups_by_image]
    mask_flags = [{each.groups_by_image[key].is_mask for key in shared} for each in (first, second)]
    if mask_flags[0] != mask_flags[1] or not shared:
        return False
    name_pairs: set[tuple[str, str]] = set()
    is_compared = False
    # A corrected copy may differ in a single box. Comparing all masks would be too slow.
    for key in sample_evenly(shared, _MAX_SAMPLED_MASKS) if True in mask_flags[0] else shared:
        a, b = first.groups_by_image[key], second.groups_by_image[key]
        with suppress(BadFileError, ValueError):
            if a.is_mask and b.is_mask:
                is_equal = _get_mask_areas(root, a, key) == _get_mask_areas(root, b, key)
            else:
                is_equal = _have_same_boxes(root, key, a, b, name_pairs)
            if not is_equal:
                return False
            is_compared = True
    is_bijection = len(name_pairs) == len(dict(name_pairs)) == len({b for _, b in name_pairs})
    is_renamed = any(a != b and a.isdigit() == b.isdigit() for a, b in name_pairs)
    return is_compared and is_bijection and not is_renamed


def _get_mask_areas(root: Location, group: LabelFileGroup, key: str) -> list[int]:
    reader = group.format.reader
    assert isinstance(reader, MaskFormat)
    counts = count_mask_values(root / str(group.labels_by_image[key]), reader)
    return sorted(area for area, _ in counts.values())


def _have_same_boxes(
    root: Location,
    key: str,
    first_group: LabelFileGroup,
    second_group: LabelFileGroup,
    name_pairs: set[tuple[str, str]],
) -> bool:
    """Adds the two class names of each shared box to `name_pairs`."""
    first, second = (_load_annotation(root, each, key) for each in (first_group, second_group))
    if len(first.shapes) != len(second.shapes) or not first.shapes:
        return len(first.shapes) == len(second.shapes)
    size = next((each.size for each in (first, second) if each.size and not each.scaled), None)
    if key[0] != MISSING_PREFIX:
        with open_image(root / key) as image:
            size = get_oriented_size(image)
    a, b = _get_pixel_boxes(first, size), _get_pixel_boxes(second, size)
    order = np.arange(len(a))
    if np.abs(a - b).max() > _BOX_TOLERANCE_PX:
        order = compute_ious(a, b).argmax(axis=1) if len(a) <= 2000 else order
        if np.abs(a - b[order]).max() > _BOX_TOLERANCE_PX:
            return False
    for shape, index in zip(first.shapes, order, strict=True):
        first_name, second_name = shape.label or "", second.shapes[index].label or ""
        name_pairs.add((normalize_class_name(first_name), normalize_class_name(second_name)))
    return True


def _get_pixel_boxes(annotation: Annotation, size: tuple[float, float] | None) -> FloatArray:
    boxes = to_box_array([shape.box for shape in annotation.shapes])
    if size is None:
        return boxes
    limits = np.tile(size, 2)
    return (boxes * limits if annotation.scaled else boxes).clip(0, limits)


def _load_annotation(root: Location, group: LabelFileGroup, key: str) -> Annotation:
    labels, reader = group.labels_by_image[key], group.format.reader
    if isinstance(labels, Annotation):
        return labels
    if not isinstance(reader, ImageFormat):
        raise ValueError("a mask has no boxes to compare")
    return reader.read(root / labels, group.format.to_spec())
