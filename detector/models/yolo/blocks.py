"""Convolutional building blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def create_batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


class ConvBlock(nn.Module):
    """Convolution, batch norm and SiLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel, stride, kernel // 2, 1, groups, bias=False
        )
        self.norm: nn.Module = create_batch_norm(out_channels)
        self.activate = activate

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        # An in-place activation would make autograd copy its input.
        return F.silu(x, inplace=not self.training) if self.activate else x

    def fuse(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class CrossStage(nn.Module):
    """C2f: half of the channels pass through a chain of bottlenecks, and all outputs are joined."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        depth: int,
        *,
        residual: bool,
        extra_branches: int = 0,
    ) -> None:
        super().__init__()
        width = out_channels // 2
        self.split = ConvBlock(in_channels, 2 * width)
        self.chain = nn.ModuleList(
            nn.Sequential(ConvBlock(width, width, 3), ConvBlock(width, width, 3))
            for _ in range(depth)
        )
        self.join = ConvBlock((2 + depth + extra_branches) * width, out_channels)
        self.residual = residual

    def compute_branches(self, x: Tensor) -> list[Tensor]:
        projected = self.split(x)
        x = projected[:, projected.shape[1] // 2 :].contiguous(memory_format=torch.channels_last)
        branches = [projected]
        for bottleneck in self.chain:
            x = x + bottleneck(x) if self.residual else bottleneck(x)
            branches.append(x)
        return branches

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat(self.compute_branches(x), dim=1))


class PyramidPooling(nn.Module):
    """SPPF."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = ConvBlock(channels, channels // 2)
        self.join = ConvBlock(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.reduce(x)]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, stride=1, padding=2))
        return self.join(torch.cat(maps, dim=1))
