"""Edits from the web app: their files in `CORPUS/edits`, and their effect on an image's boxes.

Each save is a new, immutable file, so no writer can overwrite another. A build copies the edits
into its record, publishes the corpus and then deletes their files.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from labelengine.core.records import Instance
from labelengine.corrections.matching import BoxMatcher, is_same_box
from labelengine.corrections.reviews import HUMAN_ORIGINS, BoxChange, Edit
from labelengine.errors import LabelEngineError
from labelengine.storage import Location, write_atomically

EDITS_DIRECTORY = "edits"
_SAME_OBJECT_IOU = 0.5


def save_edits(corpus: Location, edits: Sequence[Edit]) -> None:
    """Durably writes `edits`, which share one id, as one file."""
    path = corpus / EDITS_DIRECTORY / f"{edits[0].id}.json"
    write_atomically(path, msgspec.json.encode(edits), sync=True)


def list_edit_ids(corpus: Location) -> list[str]:
    """Oldest first."""
    try:
        paths: list[Any] = list((corpus / EDITS_DIRECTORY).iterdir())
    except FileNotFoundError:
        return []
    return sorted(p.stem for p in paths if p.suffix == ".json" and not p.name.startswith("."))


def read_edits(corpus: Location, edit_id: str) -> list[Edit]:
    """Returns no edits if a build has deleted the file in the meantime."""
    path = corpus / EDITS_DIRECTORY / f"{edit_id}.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Edit])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise LabelEngineError(
            f"{path} is not a valid edit file ({error}). Restore it, or delete it to discard the "
            "edit."
        ) from error


def read_pending_edits(corpus: Location) -> list[Edit]:
    return [edit for edit_id in list_edit_ids(corpus) for edit in read_edits(corpus, edit_id)]


def delete_applied_edits(corpus: Location, applied: Sequence[Edit]) -> None:
    """Deletes each file whose edits are all in `applied`."""
    keys = {(edit.id, edit.parent_id) for edit in applied}
    for edit_id in sorted({edit.id for edit in applied}):
        if all((edit.id, edit.parent_id) in keys for edit in read_edits(corpus, edit_id)):
            (corpus / EDITS_DIRECTORY / f"{edit_id}.json").unlink(missing_ok=True)


def apply_edit(objects: list[Instance], edit: Edit, new_ids: Iterator[int]) -> list[Instance]:
    """`objects` may differ from those that the user saw, as after a change of models."""
    # A neighbour takes part in matching, and has no change.
    changes: list[BoxChange | None] = [None] * len(edit.neighbours) + [*edit.changes]
    anchors = edit.neighbours + [box for c in edit.changes if (box := c.before or c.after)]

    def get_cost(anchor_index: int, object_index: int, iou: float) -> tuple[float, ...] | None:
        anchor, item = anchors[anchor_index], objects[object_index]
        is_exact = is_same_box(anchor.bbox, item.bbox)
        is_replaceable = item.box_by not in HUMAN_ORIGINS or (
            (item.id, item.box_by) == (anchor.id, anchor.box_by)
        )
        if is_exact or (is_replaceable and iou >= _SAME_OBJECT_IOU):
            return not is_exact, item.label != anchor.label, -iou
        return None

    matcher = BoxMatcher([anchor.bbox for anchor in anchors], [item.bbox for item in objects])
    matcher.match_keys(
        lambda index: [(anchors[index].id, anchors[index].bbox)],
        lambda index: (objects[index].id, objects[index].bbox),
    )
    matcher.match_nearest(get_cost)
    matches = {object_index: changes[index] for index, object_index in matcher.pairs.items()}

    results: list[Instance | None] = []
    for index, item in enumerate(objects):
        if change := matches.get(index):
            results.append(_apply_change(item, change))
        elif edit.complete_for is None or item.box_by in HUMAN_ORIGINS:
            results.append(item)
    for index, change in enumerate(changes):
        if change and change.after and index not in matcher.pairs:
            results.append(replace(change.after, id=next(new_ids)))
    return [item for item in results if item]


def _apply_change(item: Instance, change: BoxChange) -> Instance | None:
    before, after = change.before, change.after
    if after is None:
        return None
    if before and before.bbox == after.bbox and item.box_by in HUMAN_ORIGINS:
        # The edit has this box's geometry only as float32, clipped to the stored tiles.
        after = replace(after, bbox=item.bbox, polygon=item.polygon, visible=item.visible)
    return replace(after, id=item.id)
