"""Connected components of a run-length encoded mask.

A mask has hundreds of times fewer runs than pixels, so memory use stays low at any image size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type IntArray = NDArray[np.int64]


class Runs(NamedTuple):
    """Horizontal runs of equal pixels, in row-major order. `end` is exclusive."""

    row: IntArray
    start: IntArray
    end: IntArray
    value: IntArray

    def select(self, selection: NDArray[np.bool_] | IntArray) -> "Runs":
        return Runs(*(column[selection] for column in self))


def label_components(runs: Runs, gap: int = 0, roots: IntArray | None = None) -> IntArray:
    """For each run, the lowest run index ("root") of its component, bridging `gap` pixels.

    `roots` is an earlier result, whose components stay connected.
    """
    roots = np.arange(len(runs.row)) if roots is None else roots.copy()
    for row_offset in range(gap + 2) if gap else (1,):
        if not roots.any():
            break
        roots = merge_components(roots, *_find_adjacent_runs(runs, row_offset, gap))
    return roots


def measure_components(runs: Runs, roots: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """The root, box and pixel count of each component, from top to bottom."""
    order = np.argsort(roots, kind="stable")
    offsets = np.flatnonzero(np.diff(roots[order], prepend=-1))
    row, start, end = runs.row[order], runs.start[order], runs.end[order]
    boxes = (
        np.minimum.reduceat(start, offsets),
        row[offsets],
        np.maximum.reduceat(end, offsets),
        np.maximum.reduceat(row, offsets) + 1,
    )
    return order[offsets], np.stack(boxes, axis=1), np.add.reduceat(end - start, offsets)


def _find_adjacent_runs(runs: Runs, row_offset: int, gap: int) -> tuple[IntArray, IntArray]:
    """Index pairs of runs that are `row_offset` rows and at most `gap` columns apart."""
    stride = int(runs.end.max()) + gap + 1
    starts, ends = runs.row * stride + runs.start, runs.row * stride + runs.end
    low = np.searchsorted(ends, starts + (row_offset * stride - gap))
    counts = np.searchsorted(starts, ends + (row_offset * stride + gap), side="right") - low
    upper = np.repeat(np.arange(len(low)), counts)
    return upper, np.arange(len(upper)) - np.repeat(np.cumsum(counts) - counts - low, counts)


def merge_components(roots: IntArray, first: IntArray, second: IntArray) -> IntArray:
    """Vectorised union-find over the index pairs in `first` and `second`. Modifies `roots`."""
    while True:
        first, second = roots[first], roots[second]
        is_disjoint = first != second
        if not is_disjoint.any():
            return roots
        first, second = first[is_disjoint], second[is_disjoint]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(compressed := roots[roots], roots):
            roots = compressed
