"""One-to-one box matching by position, in O(n log n). Ids survive neither review tools nor a
change of models."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from labelengine.core.boxes import compute_area, to_box_array
from labelengine.core.records import Box

ROUNDING_TOLERANCE = 0.51  # pixels by which a tool with integer coordinates changes a box
_NEIGHBOUR_COUNT = 8

# Takes the two indices and their IoU. Returns a sort key, lowest first, or None for no match.
type PairCost = Callable[[int, int, float], tuple[float, ...] | None]


class BoxMatcher:
    """Each `match_` method adds to `pairs`, using only the boxes that are still unmatched."""

    def __init__(self, first: Sequence[Box], second: Sequence[Box]) -> None:
        self.pairs: dict[int, int] = {}
        self._first, self._second = first, second

    def get_unmatched(self) -> tuple[list[int], list[int]]:
        matched = set(self.pairs.values())
        return (
            [index for index in range(len(self._first)) if index not in self.pairs],
            [index for index in range(len(self._second)) if index not in matched],
        )

    def match_keys(
        self,
        first_keys: Callable[[int], Sequence[Hashable]],
        second_key: Callable[[int], Hashable],
        accept: Callable[[int, int], bool] = lambda first, second: True,
    ) -> None:
        """Pairs boxes in index order where `second_key` is among `first_keys`."""
        first_indices, second_indices = self.get_unmatched()
        buckets: dict[Hashable, deque[int]] = defaultdict(deque)
        for second in second_indices:
            buckets[second_key(second)].append(second)
        for first in first_indices if buckets else ():
            candidates = [
                (second, key)
                for key in first_keys(first)
                for second in itertools.islice(buckets.get(key, ()), _NEIGHBOUR_COUNT)
                if accept(first, second)
            ]
            if candidates:
                self.pairs[first], key = min(candidates, key=lambda candidate: candidate[0])
                buckets[key].remove(self.pairs[first])

    def match_nearest(self, get_cost: PairCost) -> None:
        """Greedily pairs overlapping boxes, among each box's nearest neighbours by corners."""
        first_indices, second_indices = self.get_unmatched()
        if not (first_indices and second_indices):
            return
        from scipy.spatial import KDTree  # slow to import, and only edited boxes get here

        tree = KDTree(to_box_array([self._second[index] for index in second_indices]))
        ranks = np.arange(min(_NEIGHBOUR_COUNT, len(second_indices))) + 1
        _, neighbours = tree.query(to_box_array([self._first[i] for i in first_indices]), ranks)
        candidates = []
        for first, positions in zip(first_indices, neighbours.tolist(), strict=True):
            for second in (second_indices[position] for position in positions):
                iou = _compute_iou(self._first[first], self._second[second])
                if (iou or is_same_box(self._first[first], self._second[second])) and (
                    cost := get_cost(first, second, iou)
                ):
                    candidates.append((cost, first, second))
        matched = set()
        for _, first, second in sorted(candidates):
            if first not in self.pairs and second not in matched:
                self.pairs[first] = second
                matched.add(second)


def get_size(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def is_same_size(first: Box, second: Box) -> bool:
    return _is_close(get_size(first), get_size(second))


def is_same_box(first: Box, second: Box) -> bool:
    return _is_close(first, second[:2]) and is_same_size(first, second)


def _is_close(first: Sequence[float], second: Sequence[float]) -> bool:
    return max(abs(first[0] - second[0]), abs(first[1] - second[1])) <= ROUNDING_TOLERANCE


def _compute_iou(first: Box, second: Box) -> float:
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    return width * height / (compute_area(first) + compute_area(second) - width * height)
