"""Which samples each process trains on at each step.

Shuffled epochs follow each other as one stream, and a step takes the next `batch_size` of it. So
every process makes the same number of steps, and a run resumes from nothing but its step number.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.settings.training import MAX_STRIDE, TrainSettings

# Mosaics draw their partners from blocks of this many samples of the stream, so that an image is
# decoded once for the four mosaics that use it.
MOSAIC_BLOCK_SIZE = 32


class SampleKey(NamedTuple):
    epoch: int
    row: int
    image_size: int  # constant within a step


def get_mosaic_block(seed: int, key: SampleKey, row_count: int) -> NDArray[np.int64]:
    """The block of the shuffled stream that contains `key.row`."""
    order, ranks = _shuffle_epoch(seed, key.epoch, row_count)
    rank_in_epoch = int(ranks[key.row])
    start = rank_in_epoch - (key.epoch * row_count + rank_in_epoch) % MOSAIC_BLOCK_SIZE
    start = max(0, min(start, row_count - MOSAIC_BLOCK_SIZE))
    return order[start : start + MOSAIC_BLOCK_SIZE]


@dataclass(frozen=True)
class StepBatchSampler:
    """Yields this process's samples of each step in `micro_batches`, for gradient accumulation."""

    settings: TrainSettings
    row_count: int
    steps: range
    rank: int = 0
    world_size: int = 1
    micro_batches: int = 1

    def __iter__(self) -> Iterator[list[SampleKey]]:
        size = self.settings.batch_size // self.world_size
        for step in self.steps:
            image_size = self._sample_image_size(step)
            first = (step * self.world_size + self.rank) * size
            keys = []
            for position in range(first, first + size):
                epoch, rank_in_epoch = divmod(position, self.row_count)
                order, _ = _shuffle_epoch(self.settings.seed, epoch, self.row_count)
                keys.append(SampleKey(epoch, int(order[rank_in_epoch]), image_size))
            bounds = (index * size // self.micro_batches for index in range(self.micro_batches + 1))
            yield from (keys[start:end] for start, end in pairwise(bounds))

    def _sample_image_size(self, step: int) -> int:
        default_size = self.settings.image_size
        max_change = int(default_size * self.settings.augment.multi_scale / MAX_STRIDE)
        changes = [0, 0, *range(-max_change, max_change + 1)]  # 0 is three times as likely
        rng = np.random.default_rng([self.settings.seed, step, 0, 1])
        return default_size + MAX_STRIDE * int(rng.choice(changes))


@functools.lru_cache(maxsize=2)
def _shuffle_epoch(
    seed: int, epoch: int, row_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """An epoch's rows in order, and each row's index in that order."""
    order = np.random.default_rng([seed, epoch, 0, 2]).permutation(row_count)
    return order, order.argsort()
