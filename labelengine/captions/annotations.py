"""The labelled objects of a row, and which class counts are known."""

from dataclasses import dataclass
from typing import NamedTuple

from labelengine.captions.regions import Point
from labelengine.core.records import Instance
from labelengine.corpus.rows import Row
from labelengine.vocabulary import Vocabulary

_NADIR_TOLERANCE_DEG = 10


class LabelledObject(NamedTuple):
    id: int
    label: str
    centre: Point


@dataclass(frozen=True)
class ClassGroup:
    """The boxes of one class."""

    label: str
    objects: list[LabelledObject]
    is_count_known: bool  # the image has no further instance


class AnnotationSummary:
    def __init__(self, row: Row, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.objects = [
            LabelledObject(item.id, item.label, _get_relative_centre(item, row))
            for item in row.objects
            if item.label and not item.ignore
        ]
        self.complete_for = row.complete_for
        pitch = row.gimbal_pitch_deg
        self.is_nadir = pitch is not None and abs(pitch + 90) <= _NADIR_TOLERANCE_DEG
        self._ignored_labels = {item.label for item in row.objects if item.ignore}
        objects_by_class: dict[str, list[LabelledObject]] = {}
        for item in self.objects:
            objects_by_class.setdefault(vocabulary.lookup(item.label) or item.label, []).append(
                item
            )
        self.groups = sorted(
            (self._create_group(objects) for objects in objects_by_class.values()),
            key=lambda group: (-len(group.objects), group.label),
        )

    def _create_group(self, objects: list[LabelledObject]) -> ClassGroup:
        label = objects[0].label
        has_subclasses = len(self.get_instances(label)) > len(objects)
        return ClassGroup(label, objects, self.is_countable(label) and not has_subclasses)

    def is_same_class(self, first: str, second: str) -> bool:
        return self.vocabulary.subsumes(first, second) and self.vocabulary.subsumes(second, first)

    def get_instances(self, name: str) -> list[LabelledObject]:
        """The objects labelled `name` or one of its subclasses."""
        return [item for item in self.objects if self.vocabulary.subsumes(name, item.label)]

    def get_candidates(self, name: str) -> list[LabelledObject]:
        """The objects that may be a `name`: any `car` may be a `taxi`."""
        return [item for item in self.objects if self.vocabulary.are_related(name, item.label)]

    def is_fully_labelled(self, name: str) -> bool:
        """Whether every `name` in the image has a box, and no ignore box can hide one."""
        if any(
            label is None or self.vocabulary.are_related(name, label)
            for label in self._ignored_labels
        ):
            return False
        return any(self.vocabulary.subsumes(label, name) for label in self.complete_for)

    def is_countable(self, name: str) -> bool:
        return self.is_fully_labelled(name) and any(
            self.is_same_class(label, name) for label in self.complete_for
        )


def _get_relative_centre(item: Instance, row: Row) -> Point:
    x0, y0, x1, y1 = item.bbox
    x, y = (x0 + x1) / 2 / row.width, (y0 + y1) / 2 / row.height
    return min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0)
