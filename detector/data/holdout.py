"""Chooses validation rows from the `train` split of a corpus that has no `val` split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from detector.data.corpus import RowMetadata
from detector.data.image_hashes import TrainingImages
from labelengine.deduplication.splits import SplitCandidate, find_components
from labelengine.storage import hash_to_unit_interval

_MIN_TRAINING_FRACTION = 0.6  # of each class's objects
_MAX_OVERSHOOT = 1.5  # of the target row count


class Holdout(NamedTuple):
    """Row indices. Near-duplicates of a training row are held out, but not scored."""

    training: list[int]
    validation: list[int]


def choose_holdout(rows: Sequence[RowMetadata], fraction: float, max_rows: int) -> Holdout:
    """Holds out whole sequences, with all copies of an original, and covers most classes.

    Only if no sequence is small enough does it hold out the last frames of each.
    """
    target_count = min(max(1, round(fraction * len(rows))), max_rows)
    images = defaultdict(list)
    for index, row in enumerate(rows):
        images[row.parent_id].append(index)
    candidates = {
        row.parent_id: SplitCandidate(row.parent_id, row.source, row.group, fraction)
        for row in rows
    }
    components = find_components(list(candidates.values()), links=())
    components.sort(key=lambda component: hash_to_unit_interval("holdout", component[0].id))
    groups = [
        [index for image in component for index in images[image.id]] for component in components
    ]
    held_out = _select_groups(rows, groups, target_count)
    if len(held_out) < target_count / 2:
        tails = []
        for group in groups:
            frames = sorted({(rows[index].frame or 0, rows[index].parent_id) for index in group})
            tail = frames[-max(1, round(target_count * len(frames) / len(rows))) :]
            if len(frames) > 1 and len({rows[index].group for index in group}) == 1:  # one sequence
                tails.append([index for _, parent_id in tail for index in images[parent_id]])
        held_out = max(held_out, _select_groups(rows, tails, target_count), key=len)
    training = sorted(set(range(len(rows))).difference(held_out))
    training_images = TrainingImages.from_identities([rows[index].identity for index in training])
    is_copy = training_images.contains([rows[index].identity for index in held_out])
    validation = [index for index, flag in zip(held_out, is_copy, strict=True) if not flag]
    if not any(rows[index].label_counts for index in validation):
        return Holdout(list(range(len(rows))), [])
    return Holdout(training, validation)


def _select_groups(
    rows: Sequence[RowMetadata], groups: Sequence[list[int]], target_count: int
) -> list[int]:
    def count_labels(indices: Sequence[int]) -> Counter[str]:
        counts = Counter[str]()
        for index in indices:
            counts.update(rows[index].label_counts)
        return counts

    totals = count_labels(range(len(rows)))
    candidates = {
        position: count_labels(group)
        for position, group in enumerate(groups)
        if all(rows[index].is_human_labelled for index in group)
    }
    selected: list[int] = []
    selected_counts = Counter[str]()

    def add_group(position: int) -> bool:
        counts = candidates[position]
        if len(selected) + len(groups[position]) > _MAX_OVERSHOOT * target_count or any(
            selected_counts[label] + count > (1 - _MIN_TRAINING_FRACTION) * totals[label]
            for label, count in counts.items()
        ):
            return False
        selected.extend(groups[position])
        selected_counts.update(candidates.pop(position))
        return True

    for label, _ in reversed(totals.most_common()):
        if len(selected) < target_count and not selected_counts[label]:
            any(add_group(key) for key, counts in list(candidates.items()) if counts[label])
    for position in list(candidates):
        if len(selected) < target_count:
            add_group(position)
    return sorted(selected)
