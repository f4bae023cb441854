"""Validates the page's requests against the current boxes, and saves them as edits."""

import time
import unicodedata
import uuid
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from labelengine.core import drop_reasons
from labelengine.core.boxes import clip_box, compute_intersections, to_box_array
from labelengine.core.records import Box, Instance, Window
from labelengine.corrections.edits import save_edits
from labelengine.corrections.matching import get_size, is_same_box
from labelengine.corrections.reviews import (
    HUMAN_ORIGINS,
    IGNORE_CATEGORY,
    ORIGIN,
    BoxChange,
    Edit,
)
from labelengine.errors import LabelEngineError
from labelengine.webapp.images import SourceImage
from labelengine.webapp.workspace import Workspace

# A dropped image with one of these reasons returns to the corpus once it is edited.
RESTORABLE_REASONS = (
    drop_reasons.NO_OBJECT,
    drop_reasons.NO_OBJECT_FOUND,
    drop_reasons.REDUNDANT_FRAME,
)
_MAX_SOURCE_PIXELS = 64_000_000  # of a source file that is shown behind its stored tiles

type Label = Annotated[str, Meta(max_length=200)]


class ConflictError(LabelEngineError):
    pass


class ExpectedBox(Struct):
    """A box as the page shows it. The action is refused if it has changed since."""

    id: int
    bbox: Box
    label: str | None
    ignore: bool


class Action(Struct):
    kind: Literal["draw", "update", "accept", "delete"]
    box: ExpectedBox | None = None
    bbox: Box | None = None
    label: Label | None = None
    ignore: bool | None = None


class ImageRequest(Struct):
    id: str
    actions: list[Action] = []
    complete_for: list[Label] | None = None  # marks the image as reviewed
    revision: str | None = None  # must be current if `complete_for` is set


def save_requests(workspace: Workspace, requests: Sequence[ImageRequest]) -> str | None:
    """Saves all requests or none. Returns the edit's id, or None if nothing changes."""
    if len({request.id for request in requests}) < len(requests):
        raise LabelEngineError("The request lists an image twice.")
    catalog = workspace.snapshot.catalog
    spellings = {name.casefold(): name for name in workspace.snapshot.index.counts.labels}
    for pending in workspace.pending_edits.values():
        for label in (c.after.label for edit in pending for c in edit.changes if c.after):
            spellings.setdefault((label or "").casefold(), label or "")
    edit_id, edits = _create_edit_id(workspace), []
    for request in requests:
        image = workspace.load_image(request.id)
        if request.id not in catalog.images and not is_restorable(workspace, request.id):
            raise LabelEngineError(f"{request.id} was dropped as a copy. Edit the kept image.")
        if request.complete_for is None:
            complete_for = None
            objects = {item.id: item for item in image.objects}
            changes = [_create_change(a, objects, image, spellings) for a in request.actions]
            changes = [change for change in changes if change.before != change.after]
        else:
            complete_for = sorted({_normalize_label(n, spellings) for n in request.complete_for})
            changes = _create_review(workspace, image, request.revision, complete_for)
        if changes or complete_for:
            neighbours = _find_neighbours(image.objects, changes)
            edits.append(Edit(edit_id, image.id, image.size, changes, neighbours, complete_for))
    if not edits:
        return None
    save_edits(workspace.corpus, edits)
    return edit_id


def undo_edit(workspace: Workspace, edit_id: str, image_ids: Sequence[str]) -> None:
    """Saves the inverse edit, which restores the previous origins and scores too."""
    undo_id, inverses = _create_edit_id(workspace), []
    for image_id in dict.fromkeys(image_ids):
        history = workspace.get_history(image_id)
        if history and history[-1].id == edit_id:
            changes = [BoxChange(change.after, change.before) for change in history[-1].changes]
            inverses.append(
                replace(history[-1], id=undo_id, changes=changes, complete_for=None, undoes=edit_id)
            )
        elif any(edit.id == edit_id for edit in history):
            raise ConflictError(f"Not undone: {image_id} has a later edit from another tab.")
    if not inverses:
        raise ConflictError("Not undone: the edit is no longer in the corpus.")
    save_edits(workspace.corpus, inverses)


def is_restorable(workspace: Workspace, image_id: str) -> bool:
    drop = workspace.snapshot.find_drop(image_id)
    return drop is not None and drop["reason"] in RESTORABLE_REASONS


def find_hidden_windows(workspace: Workspace, image: SourceImage) -> list[Window]:
    """The parts of `image` that neither a stored tile nor the source file can show."""
    gaps = image.find_gaps()
    is_small = not image.rows or image.size[0] * image.size[1] <= _MAX_SOURCE_PIXELS
    return [] if gaps and is_small and workspace.snapshot.has_source_file(image.id) else gaps


def _create_edit_id(workspace: Workspace) -> str:
    """Sorts after every pending edit, even if the clock was set back."""
    prefixes = (edit_id.partition("-")[0] for edit_id in workspace.get_edit_ids())
    latest = max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=0)
    return f"{max(time.time_ns(), latest + 1):020}-{uuid.uuid4().hex[:8]}"


def _create_change(
    action: Action, objects: dict[int, Instance], image: SourceImage, spellings: dict[str, str]
) -> BoxChange:
    before = None
    if action.kind == "draw":
        if action.bbox is None or action.label is None:
            raise LabelEngineError("A new box needs a bbox and a class.")
        after = Instance(-1, action.bbox)
    else:
        expected = action.box
        before = objects.pop(expected.id, None) if expected else None
        if not (
            expected
            and before
            and (before.label, before.ignore) == (expected.label, expected.ignore)
            and is_same_box(before.bbox, expected.bbox)
        ):
            raise ConflictError(f"Not saved: another tab or a build changed a box of {image.id}.")
        if action.kind == "delete":
            return BoxChange(before, None)
        after = before
    if action.kind == "accept" and before and before.label_by not in HUMAN_ORIGINS:
        after = replace(after, ignore=after.label is None)
    if action.kind == "accept":
        after = _confirm_box(after)
    if action.bbox is not None:
        bbox = clip_box(action.bbox, (0, 0, *image.size))
        if bbox is None or not min(get_size(bbox)) >= 0.5:
            raise LabelEngineError(f"The bbox {list(action.bbox)} has no area inside the image.")
        after = replace(after, bbox=bbox, polygon=None, visible=1, box_by=ORIGIN, box_score=None)
    if action.label is not None or action.ignore is not None:
        label = after.label if action.label is None else _normalize_label(action.label, spellings)
        label = None if label == IGNORE_CATEGORY else label
        if label is None and action.ignore is False:
            raise LabelEngineError("This box has no class. Rename it to make it count.")
        ignore = label is None or bool(action.ignore)
        after = replace(after, label=label, ignore=ignore, label_by=ORIGIN, label_score=None)
    return BoxChange(before, after)


def _create_review(
    workspace: Workspace, image: SourceImage, revision: str | None, complete_for: list[str]
) -> list[BoxChange]:
    """Confirms every box. What the user could not see is ignored, not declared empty."""
    if revision != image.revision:
        raise ConflictError(f"Not saved: another tab or a build changed the boxes of {image.id}.")
    if not complete_for or IGNORE_CATEGORY in complete_for:
        raise LabelEngineError("Name the classes of which every instance now has a box.")
    changes = [BoxChange(item, _confirm_box(item)) for item in image.objects]
    if not set(complete_for) <= set(image.complete_for):
        changes += [
            BoxChange(None, Instance(-1, window, box_by=ORIGIN, label_by=ORIGIN, ignore=True))
            for window in find_hidden_windows(workspace, image)
        ]
    return changes


def _confirm_box(item: Instance) -> Instance:
    if item.box_by not in HUMAN_ORIGINS:
        item = replace(item, box_by=ORIGIN, box_score=None)
    if item.label_by not in (*HUMAN_ORIGINS, None):
        item = replace(item, label_by=ORIGIN, label_score=None)
    return item


def _normalize_label(text: str, spellings: dict[str, str]) -> str:
    """A name that differs from a known one only in case or spacing is that name."""
    label = " ".join(unicodedata.normalize("NFC", text).split())
    if not label:
        raise LabelEngineError("The class name is empty.")
    if label.casefold() == IGNORE_CATEGORY:
        return IGNORE_CATEGORY
    return spellings.setdefault(label.casefold(), label)


def _find_neighbours(objects: list[Instance], changes: list[BoxChange]) -> list[Instance]:
    changed_ids = {change.before.id for change in changes if change.before}
    unchanged = [item for item in objects if item.id not in changed_ids]
    boxes = to_box_array([item.bbox for item in unchanged])
    overlaps = np.zeros(len(unchanged), bool)
    for change in changes if unchanged else ():
        for item in filter(None, (change.before, change.after)):
            overlaps |= compute_intersections(item.bbox, boxes)[0] > 0
    return [unchanged[index] for index in np.flatnonzero(overlaps)]
