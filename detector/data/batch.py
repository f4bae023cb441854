"""Training batches: images, prompts, and each prompt's role for each box and region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from detector.data.placement import Pixels

# A prompt's role for a box. Zero is also the padding.
RELATED, POSITIVE, NEGATIVE = 0, 1, -1


class TrainingSample(NamedTuple):
    image_ids: list[str]
    pixels: Pixels
    prompts: NDArray[np.int64]  # rows of the run's text table
    boxes: NDArray[np.float32]
    roles: NDArray[np.int8]  # (boxes, prompts)
    regions: NDArray[np.float32]  # see `Batch.get_background_weights`
    region_weights: NDArray[np.float32]  # (regions, prompts)


class Batch(NamedTuple):
    """`TrainingSample`s, padded with zeros."""

    image_ids: list[list[str]]
    images: Tensor  # uint8, (batch, height, width, 3)
    prompts: Tensor
    prompt_mask: Tensor  # False for padding
    boxes: Tensor
    roles: Tensor
    regions: Tensor
    region_weights: Tensor

    def to(self, device: torch.device) -> "Batch":
        tensors: Sequence[Tensor] = self[1:]
        return Batch(self.image_ids, *(item.to(device, non_blocking=True) for item in tensors))

    @property
    def box_mask(self) -> Tensor:
        return (self.roles == POSITIVE).any(dim=2)

    def get_background_weights(self, points: Tensor) -> Tensor:
        """The weight of each prompt as a negative at points that match no box.

        `points` is (batch or 1, n, 2) in pixels; the result is (batch, n, prompts).
        """
        x, y = points[..., None].unbind(dim=2)
        x0, y0, x1, y1 = self.regions[:, None].unbind(dim=3)
        inside = (x >= x0) & (x < x1) & (y >= y0) & (y < y1)
        # A product over the regions that contain a point, as one matrix product of logarithms.
        weights = (inside.float() @ self.region_weights.log().clamp(min=-1e4)).exp()
        return weights * self.prompt_mask[:, None]


def collate_samples(samples: Sequence[TrainingSample]) -> Batch:
    prompt_count = max(len(sample.prompts) for sample in samples)

    def pad_rows(arrays: list[NDArray]) -> Tensor:
        return pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True)

    def pad_columns(table: NDArray) -> NDArray:
        return np.pad(table, ((0, 0), (0, prompt_count - table.shape[1])))

    return Batch(
        image_ids=[sample.image_ids for sample in samples],
        images=torch.from_numpy(np.stack([sample.pixels for sample in samples])),
        prompts=pad_rows([sample.prompts for sample in samples]),
        prompt_mask=pad_rows([np.ones(len(sample.prompts), bool) for sample in samples]),
        boxes=pad_rows([sample.boxes for sample in samples]),
        roles=pad_rows([pad_columns(sample.roles) for sample in samples]),
        regions=pad_rows([sample.regions for sample in samples]),
        region_weights=pad_rows([pad_columns(sample.region_weights) for sample in samples]),
    )
