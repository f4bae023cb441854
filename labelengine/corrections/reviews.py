"""The stored form of corrections. Field names are part of the corpus format."""

from msgspec import Struct

from labelengine.core.records import Box, Instance, Window

ORIGIN = "correction"  # in `box_by` and `label_by`
STAGE = "correct"  # in `dropped/`
IGNORE_CATEGORY = "ignore"  # stands for a null label, which COCO lacks
HUMAN_ORIGINS = ("source", "rotated", "mask", ORIGIN)  # all other values are model ids


class ReviewedBox(Struct, frozen=True, gc=False, omit_defaults=True):
    bbox: Box
    category: str
    crowd: bool | None  # None if the tool did not preserve `iscrowd`
    object_id: int | None = None  # as exported, if the tool preserved it


class Review(Struct, frozen=True, omit_defaults=True):
    """All boxes of one exported image or tile, in the coordinates of the source image."""

    window: Window
    boxes: list[ReviewedBox]
    file: str | None = None  # the COCO file's name in the recipe; None in format 1
    checksum: str | None = None  # of the boxes as exported
    is_edited: bool = True  # False if it only repeats the corrections that it was exported with


class BoxChange(Struct, frozen=True):
    before: Instance | None  # None for a new box
    after: Instance | None  # None for a deletion


class Edit(Struct, frozen=True, omit_defaults=True):
    """One action in the web app on one source image. Unlike a `Review`, it leaves the boxes that
    it does not list to the models."""

    id: str  # sorts by time; shared by all images of a bulk action
    parent_id: str
    size: tuple[int, int]
    changes: list[BoxChange]
    # Unchanged boxes that overlap a changed one, so that no change is matched to them later.
    neighbours: list[Instance] = []
    complete_for: list[str] | None = None  # set if the image was marked as reviewed
    undoes: str | None = None  # the id of the edit that this one cancels


type Round = list[Review] | Edit


class Correction(Struct):
    """The history of one source image, oldest first. The tiles of a round are merged together."""

    name: str  # of the image, for messages
    size: tuple[int, int]
    rounds: list[Round]

    @property
    def edits(self) -> list[Edit]:
        return [entry for entry in self.rounds if isinstance(entry, Edit)]

    @property
    def labels(self) -> list[str]:
        labels: set[str | None] = set()
        for entry in self.rounds:
            if isinstance(entry, Edit):
                labels.update(change.after.label for change in entry.changes if change.after)
                labels.update(entry.complete_for or ())
            else:
                labels.update(box.category for review in entry for box in review.boxes)
        return sorted(label for label in labels if label and label != IGNORE_CATEGORY)


def is_human_labelled(item: Instance) -> bool:
    return item.box_by in HUMAN_ORIGINS and item.label_by in (*HUMAN_ORIGINS, None)
