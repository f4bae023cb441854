"""The network interface for training and inference, and tensor layout helpers."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from detector.data.batch import Batch

MASKED_LOGIT = -1e4  # negative infinity would make the losses NaN


class Network(nn.Module, ABC):
    """Images are (batch, 3, height, width) from 0 to 1, with sides that are multiples of 32.

    Text is (batch, prompts, width) and not normalised; its mask is False for padding.
    """

    backbone: nn.Module

    @abstractmethod
    def forward(self, images: Tensor, text: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Candidate boxes (batch, n, 4) in pixels, and their scores (batch, n, prompts)."""

    @abstractmethod
    def compute_losses(self, images: Tensor, text: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The weighted terms of the loss, by name."""

    @abstractmethod
    def fuse(self) -> None:
        """Folds batch norms into convolutions. The network can no longer train."""


def to_network_input(pixels: Tensor) -> Tensor:
    """uint8 (batch, height, width, 3) to a network's input, which stays channels-last."""
    return pixels.permute(0, 3, 1, 2) / 255


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """(batch, n, width) to (batch, heads, n, width / heads)."""
    return tokens.reshape(tokens.shape[0], tokens.shape[1], heads, -1).transpose(1, 2)


def get_cell_centres(maps: Tensor) -> Tensor:
    """x and y of each cell of a feature map, in cells, row by row."""
    rows = torch.arange(maps.shape[2], device=maps.device, dtype=torch.float32) + 0.5
    columns = torch.arange(maps.shape[3], device=maps.device, dtype=torch.float32) + 0.5
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y], dim=2).flatten(0, 1)


def disable_autocast(reference: Tensor) -> torch.autocast:
    return torch.autocast(reference.device.type, enabled=False)


def to_tokens(maps: Tensor) -> Tensor:
    """(batch, channels, height, width) to (batch, cells, channels); free for channels-last."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def to_maps(tokens: Tensor, reference: Tensor) -> Tensor:
    shape = (reference.shape[0], reference.shape[2], reference.shape[3], tokens.shape[2])
    return tokens.reshape(shape).permute(0, 3, 1, 2)
