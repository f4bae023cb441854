"""Links the boxes of consecutive frames, to tell new objects from known ones that moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from labelengine.core.records import Instance

_MAX_STEP = 0.75  # between consecutive frames, in box lengths
_MAX_SIZE_RATIO = 1.5
_MIN_LENGTH_FRACTION = 0.025  # of the frame's width; a smaller box moves as if it had this length


@dataclass(frozen=True)
class Tracks:
    """The objects of one frame. Points are complex numbers: x + iy."""

    ids: NDArray[np.int64]
    labels: NDArray[np.str_]
    centres: NDArray[np.complex128]
    lengths: NDArray[np.float64]
    scene_positions: NDArray[np.complex128]  # the sum of all steps, without the camera's motion
    width: int

    @classmethod
    def from_objects(
        cls, objects: Sequence[Instance], width: int, new_ids: Iterator[int]
    ) -> "Tracks":
        """Starts a track for each object that is not ignored."""
        objects = [item for item in objects if not item.ignore]
        x0, y0, x1, y1 = np.reshape([item.bbox for item in objects], (-1, 4)).T
        return cls(
            np.fromiter(new_ids, np.int64, len(objects)),
            np.array([item.label or "" for item in objects], np.str_),
            (x0 + x1) / 2 + 1j * (y0 + y1) / 2,
            np.maximum(np.maximum(x1 - x0, y1 - y0), _MIN_LENGTH_FRACTION * width / 2),
            np.zeros(len(objects), np.complex128),
            width,
        )

    def link_tracks(self, previous: "Tracks", camera_motion: NDArray[np.float64]) -> bool:
        """Continues the tracks of `previous` in place. Returns whether every object has one."""
        x, y = camera_motion @ [self.centres.real, self.centres.imag, np.ones(len(self.ids))]
        scene_steps = (x + 1j * y)[:, None] - previous.centres
        # An object is also still in the frame, while the scene moves, if the camera follows it.
        steps = np.minimum(abs(scene_steps), abs(self.centres[:, None] - previous.centres))
        costs = steps / np.maximum(self.lengths[:, None], previous.lengths)
        is_possible = (costs <= _MAX_STEP) & (self.labels[:, None] == previous.labels)
        is_possible &= _have_similar_sizes(self.lengths[:, None], previous.lengths)
        rows, columns = linear_sum_assignment(np.where(is_possible, costs, 2 * _MAX_STEP))
        is_linked = is_possible[rows, columns]
        rows, columns = rows[is_linked], columns[is_linked]
        self.ids[rows] = previous.ids[columns]
        self.scene_positions[rows] = previous.scene_positions[columns] + scene_steps[rows, columns]
        return len(rows) == len(self.ids)

    def is_covered_by(self, kept: "Tracks", max_displacement: float) -> bool:
        """Whether `kept` has every object, at a similar size and within that many box lengths."""
        _, rows, columns = np.intersect1d(self.ids, kept.ids, return_indices=True)
        displacements = np.minimum(
            abs(self.scene_positions[rows] - kept.scene_positions[columns]),
            abs(self.centres[rows] - kept.centres[columns]),
        )
        lengths = np.maximum(self.lengths[rows], _MIN_LENGTH_FRACTION * self.width)
        return bool(
            len(rows) == len(self.ids)
            and (displacements <= max_displacement * lengths).all()
            and _have_similar_sizes(self.lengths[rows], kept.lengths[columns]).all()
        )


def _have_similar_sizes(
    first: NDArray[np.float64], second: NDArray[np.float64]
) -> NDArray[np.bool_]:
    return np.maximum(first, second) <= _MAX_SIZE_RATIO * np.minimum(first, second)
