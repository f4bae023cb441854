"""One level of YOLO-World's head."""

import torch
from torch import Tensor, nn

from detector.models.base import disable_autocast, to_tokens
from detector.models.yolo.blocks import ConvBlock, create_batch_norm

BINS = 16  # the distance to a box edge is a distribution over this many strides
_BOX_WIDTH = 64


class Head(nn.Module):
    def __init__(self, in_channels: int, class_width: int, text_width: int) -> None:
        super().__init__()
        distances = nn.Conv2d(_BOX_WIDTH, 4 * BINS, 1)
        # Boxes start three cells wide. Uniform bins give fifteen, which barely overlaps a small
        # object and so gives it almost no weight in the loss.
        distances.bias = nn.Parameter(torch.arange(BINS).repeat(4) * -0.5)
        self.box = nn.Sequential(
            ConvBlock(in_channels, _BOX_WIDTH, 3), ConvBlock(_BOX_WIDTH, _BOX_WIDTH, 3), distances
        )
        self.describe = nn.Sequential(
            ConvBlock(in_channels, class_width, 3), ConvBlock(class_width, class_width, 3)
        )
        self.embed = nn.Linear(class_width, text_width)
        self.norm = create_batch_norm(text_width)
        self.log_scale = nn.Parameter(torch.tensor(-1.0))
        self.bias = nn.Parameter(torch.tensor(-10.0))

    def forward(self, x: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of edge distances (batch, cells, 4 x BINS) and prompts (batch, cells, prompts)."""
        distances, features = to_tokens(self.box(x)), to_tokens(self.describe(x))
        with disable_autocast(x):
            return distances.float(), self.compute_logits(features.float(), text)

    def compute_logits(self, features: Tensor, text: Tensor) -> Tensor:
        """`norm(embed(features)) . text`, without computing an embedding per cell.

        All three steps are linear, so each prompt becomes one filter on the features.
        """
        mean, variance = self._get_batch_statistics(features)
        gain = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        text = text * self.log_scale.exp()
        filters = (text * gain) @ self.embed.weight
        offsets = text @ ((self.embed.bias - mean) * gain + self.norm.bias) + self.bias
        return features @ filters.transpose(1, 2) + offsets[:, None]

    def _get_batch_statistics(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Batch norm's mean and variance of the embedding, from the features' covariance."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        if not self.training:
            return norm.running_mean, norm.running_var
        rows = features.flatten(0, 1)
        feature_mean = rows.mean(dim=0)
        centred = rows - feature_mean
        weight = self.embed.weight
        variance = ((weight @ (centred.T @ centred / len(rows))) * weight).sum(dim=1).clamp(min=0)
        mean = self.embed(feature_mean)
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * len(rows) / (len(rows) - 1), norm.momentum)
        return mean, variance
