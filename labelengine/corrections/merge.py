"""Applies a correction to a sample. Boxes that it does not change keep their origin and scores."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from labelengine.core.boxes import (
    clip_box,
    compute_area,
    compute_intersections,
    to_box_array,
)
from labelengine.core.drop_reasons import DELETED_BY_CORRECTION
from labelengine.core.records import Box, Drop, Instance, Sample, Window
from labelengine.corrections.edits import apply_edit
from labelengine.corrections.matching import (
    ROUNDING_TOLERANCE,
    BoxMatcher,
    get_size,
    is_same_box,
    is_same_size,
)
from labelengine.corrections.reviews import (
    IGNORE_CATEGORY,
    ORIGIN,
    STAGE,
    Correction,
    Edit,
    Review,
    ReviewedBox,
)
from labelengine.errors import LabelEngineError

_FIRST_NEW_ID = 1_000_000  # above the ids of boxes that earlier stages have dropped
_MOVED_IOU = 0.3
_SAME_OBJECT_IOU = 0.5
_MIN_VISIBLE_FRACTION = 0.5  # a window that shows less of an object cannot delete it


class _ObjectReview(NamedTuple):
    window: Window
    exported: Box  # the part of the object inside `window`
    returned: ReviewedBox | None  # None if it was deleted


class _NewBox(NamedTuple):
    window: Box  # encloses the windows in which it was drawn
    box: ReviewedBox


def apply_correction(sample: Sample, correction: Correction) -> tuple[Sample, list[Drop]]:
    if correction.size != (sample.width, sample.height):
        raise LabelEngineError(
            f"{sample.id} is {sample.width}x{sample.height} pixels, but its correction "
            f"'{correction.name}' was made at {correction.size[0]}x{correction.size[1]}. Restore "
            f"the image, or discard its corrections with `--replace {sample.source}`."
        )
    objects, complete_for = sample.objects, sample.complete_for
    new_ids = generate_object_ids(objects)
    for entry in correction.rounds:
        if isinstance(entry, Edit):
            objects = apply_edit(objects, entry, new_ids)
            complete_for = list(dict.fromkeys([*complete_for, *(entry.complete_for or ())]))
        else:
            objects = _apply_reviews(objects, entry, new_ids)
    kept_ids = {item.id for item in objects}
    drops = [
        Drop(sample.source, sample.id, item.id, STAGE, DELETED_BY_CORRECTION, item.label or "")
        for item in sample.objects
        if item.id not in kept_ids
    ]
    return replace(sample, objects=objects, complete_for=complete_for), drops


def generate_object_ids(objects: list[Instance]) -> Iterator[int]:
    return itertools.count(max([_FIRST_NEW_ID, *(item.id + 1 for item in objects)]))


def _apply_reviews(
    objects: list[Instance], reviews: list[Review], new_ids: Iterator[int]
) -> list[Instance]:
    object_reviews: dict[int, list[_ObjectReview]] = defaultdict(list)
    new_boxes: list[_NewBox] = []
    object_boxes = to_box_array([item.bbox for item in objects])
    for review in reviews:
        window = review.window
        returned = [
            replace(box, bbox=part) for box in review.boxes if (part := clip_box(box.bbox, window))
        ]
        visible = np.flatnonzero(compute_intersections(window, object_boxes)[0]).tolist()
        exported = [
            (objects[i], part) for i in visible if (part := clip_box(objects[i].bbox, window))
        ]
        matcher = _match_boxes(exported, returned, window)
        for index, (item, part) in enumerate(exported):
            match = returned[matcher.pairs[index]] if index in matcher.pairs else None
            object_reviews[item.id].append(_ObjectReview(window, part, match))
        flagged = {item.id: item for item, part in exported if item.ignore or part != item.bbox}
        drawn = [_clear_stale_flag(returned[i], flagged) for i in matcher.get_unmatched()[1]]
        _merge_new_boxes(new_boxes, drawn, window)

    revised = (_revise_object(item, object_reviews[item.id]) for item in objects)
    return [item for item in revised if item] + [
        Instance(
            next(new_ids),
            box.bbox,
            label=_get_label(box),
            box_by=ORIGIN,
            label_by=ORIGIN,
            ignore=bool(box.crowd) or _get_label(box) is None,
        )
        for _, box in new_boxes
    ]


def _match_boxes(
    exported: list[tuple[Instance, Box]], returned: list[ReviewedBox], window: Window
) -> BoxMatcher:
    """Matches unchanged boxes first, then overlapping ones, then those moved further."""
    items, parts = [item for item, _ in exported], [part for _, part in exported]
    labels = [_normalize_label(item) for item in items]
    categories = [box.category.casefold() for box in returned]
    boxes = [box.bbox for box in returned]

    def may_match(old: int, new: int) -> bool:
        # A fragment at the window's edge cannot be the box that no longer touches that edge.
        return not _is_fragment(items[old], parts[old]) or _touches_edge(boxes[new], window)

    def get_unmoved_cost(old: int, new: int, iou: float) -> tuple[float, ...] | None:
        return (
            (labels[old] != categories[new], -iou) if is_same_box(parts[old], boxes[new]) else None
        )

    def get_moved_cost(old: int, new: int, iou: float) -> tuple[float, ...] | None:
        is_likely = iou >= _MOVED_IOU or is_same_size(parts[old], boxes[new])
        is_match = labels[old] == categories[new] and is_likely and may_match(old, new)
        return (-iou,) if is_match else None

    def get_renamed_cost(old: int, new: int, iou: float) -> tuple[float, ...] | None:
        return (-iou,) if iou >= _MOVED_IOU and may_match(old, new) else None

    def match_by_size(old_groups: list[object], new_groups: list[object]) -> None:
        matcher.match_keys(
            lambda old: [
                (old_groups[old], int(width) + dx, int(height) + dy)
                for width, height in [get_size(parts[old])]
                for dx, dy in itertools.product((-1, 0, 1), repeat=2)
            ],
            lambda new: (new_groups[new], *map(int, get_size(boxes[new]))),
            lambda old, new: is_same_size(parts[old], boxes[new]) and may_match(old, new),
        )

    matcher = BoxMatcher(parts, boxes)
    matcher.match_keys(
        lambda old: [(labels[old], *(round(value, 2) for value in parts[old]))],
        lambda new: (categories[new], *(round(value, 2) for value in boxes[new])),
    )
    matcher.match_nearest(get_unmoved_cost)
    matcher.match_nearest(get_moved_cost)
    match_by_size([*labels], [*categories])
    matcher.match_nearest(get_renamed_cost)
    # An ignored box that was both renamed and moved is recognised by its id, or by flag and size.
    matcher.match_keys(
        lambda old: [items[old].id] if items[old].ignore else [],
        lambda new: returned[new].object_id,
        may_match,
    )
    match_by_size([item.ignore or "counted" for item in items], [box.crowd for box in returned])
    return matcher


def _clear_stale_flag(box: ReviewedBox, flagged: dict[int, Instance]) -> ReviewedBox:
    """A renamed copy of a box that was exported with `iscrowd` is meant to count."""
    original = None if box.object_id is None else flagged.get(box.object_id)
    return replace(box, crowd=False) if original and not _is_same_label(original, box) else box


def _revise_object(item: Instance, reviews: list[_ObjectReview]) -> Instance | None:
    """An edit in one tile overrides no edit in another. Of two edits, the larger part wins."""
    result = item
    for window, part, box in sorted(reviews, key=lambda review: compute_area(review.exported)):
        if box is None or (_get_label(box) is None and _is_fragment(item, part)):
            continue
        if not is_same_box(part, box.bbox):
            bbox = _extend_past_window(box.bbox, window, item.bbox)
            result = replace(result, bbox=bbox, polygon=None, box_by=ORIGIN, box_score=None)
        is_renamed = not _is_same_label(item, box)
        ignore = _is_ignored(item, part, box, is_renamed)
        if is_renamed or ignore != item.ignore:
            label = _get_label(box) if is_renamed else result.label
            result = replace(result, label=label, ignore=ignore, label_by=ORIGIN, label_score=None)
    deleted = [review.exported for review in reviews if review.returned is None]
    min_area = _MIN_VISIBLE_FRACTION * compute_area(item.bbox)
    if result is item and deleted and _compute_union_area(deleted) >= min_area:
        return None
    return result


def _is_ignored(item: Instance, part: Box, box: ReviewedBox, is_renamed: bool) -> bool:
    if is_renamed:
        # A renamed ignore box is meant to count, even if its exported flag is still set.
        return _get_label(box) is None or (
            bool(box.crowd) and not item.ignore and part == item.bbox
        )
    if box.crowd is None or item.label is None:
        return item.ignore
    # Tiling flags the objects that it clips, so there the flag is not an edit.
    return item.ignore if box.crowd and part != item.bbox else box.crowd


def _merge_new_boxes(new_boxes: list[_NewBox], drawn: list[ReviewedBox], window: Window) -> None:
    """Appends `drawn` to `new_boxes`, merging boxes that were also drawn in an earlier window."""
    overlaps = [
        (index, part, overlap)
        for index, entry in enumerate(new_boxes if drawn else ())
        if (part := clip_box(entry.box.bbox, window))
        and (overlap := clip_box(entry.window, window))
    ]
    duplicates: dict[int, int] = {}
    # Two drawings are compared within the area that both windows show.
    for overlap in dict.fromkeys(entry[2] for entry in overlaps):
        earlier = [(index, part) for index, part, other in overlaps if other == overlap]
        current = [
            (index, part)
            for index, box in enumerate(drawn)
            if index not in duplicates and (part := clip_box(box.bbox, overlap))
        ]
        matcher = BoxMatcher([part for _, part in current], [part for _, part in earlier])
        matcher.match_nearest(lambda _, __, iou: (-iou,) if iou >= _SAME_OBJECT_IOU else None)
        duplicates |= {current[new][0]: earlier[old][0] for new, old in matcher.pairs.items()}
    for index, box in enumerate(drawn):
        if index not in duplicates:
            new_boxes.append(_NewBox(window, box))
            continue
        larger, smaller = sorted(
            [new_boxes[duplicates[index]], _NewBox(window, box)],
            key=lambda entry: -compute_area(entry.box.bbox),
        )
        bbox = _extend_past_window(larger.box.bbox, larger.window, smaller.box.bbox)
        crowd = False if larger.box.crowd and smaller.box.crowd is False else larger.box.crowd
        new_boxes[duplicates[index]] = _NewBox(
            _extend_past_window(larger.window, larger.window, smaller.window),
            replace(larger.box, bbox=bbox, crowd=crowd),
        )


def _extend_past_window(box: Box, window: Box, extent: Box) -> Box:
    """Extends each edge of `box` that lies on an edge of `window` as far as `extent` reaches."""
    x0, y0, x1, y1 = (
        outermost(box[edge], extent[edge])
        if abs(box[edge] - window[edge]) <= 2 * ROUNDING_TOLERANCE
        and outermost(window[edge], extent[edge]) != window[edge]
        else box[edge]
        for edge, outermost in enumerate((min, min, max, max))
    )
    return x0, y0, x1, y1


def _compute_union_area(boxes: list[Box]) -> float:
    if len(boxes) == 1:
        return compute_area(boxes[0])
    array = to_box_array(boxes)
    xs, ys = np.unique(array[:, 0::2]), np.unique(array[:, 1::2])
    covered = np.zeros((len(xs) - 1, len(ys) - 1), bool)
    for x0, y0, x1, y1 in boxes:
        covered |= np.outer((xs[:-1] >= x0) & (xs[1:] <= x1), (ys[:-1] >= y0) & (ys[1:] <= y1))
    return float(np.diff(xs) @ covered @ np.diff(ys))


def _normalize_label(item: Instance) -> str:
    return (item.label or IGNORE_CATEGORY).strip().casefold()


def _is_same_label(item: Instance, box: ReviewedBox) -> bool:
    return _normalize_label(item) == box.category.casefold()


def _is_fragment(item: Instance, part: Box) -> bool:
    return compute_area(part) < _MIN_VISIBLE_FRACTION * compute_area(item.bbox)


def _touches_edge(box: Box, window: Window) -> bool:
    return any(abs(a - b) <= 2 * ROUNDING_TOLERANCE for a, b in zip(box, window, strict=True))


def _get_label(box: ReviewedBox) -> str | None:
    return None if box.category == IGNORE_CATEGORY else box.category
