"""The neck's two image-text fusion blocks. Text embeddings are L2-normalised."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detector.models.base import MASKED_LOGIT, split_heads, to_maps, to_tokens
from detector.models.yolo.blocks import ConvBlock, CrossStage, create_batch_norm


class TextCrossStage(nn.Module):
    """YOLO-World's T-CSPLayer: one more branch, gated by the best-matching prompt."""

    HEAD_WIDTH = 32

    def __init__(self, in_channels: int, out_channels: int, depth: int, text_width: int) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.stage = CrossStage(in_channels, out_channels, depth, residual=False, extra_branches=1)
        self.guide = nn.Linear(text_width, hidden_channels)
        self.heads = hidden_channels // self.HEAD_WIDTH
        self.gate_bias = nn.Parameter(torch.zeros(self.heads))
        self.value = ConvBlock(hidden_channels, hidden_channels, 3, activate=False)

    def forward(self, x: Tensor, text: Tensor, mask: Tensor) -> Tensor:
        branches = self.stage.compute_branches(x)
        last = branches[-1]
        guide = split_heads(self.guide(text), self.heads) / math.sqrt(self.HEAD_WIDTH)
        similarity = split_heads(to_tokens(last), self.heads) @ guide.transpose(2, 3)
        similarity = similarity.masked_fill(~mask[:, None, None], MASKED_LOGIT)
        gate = torch.sigmoid(similarity.amax(dim=3).transpose(1, 2) + self.gate_bias).to(last.dtype)
        values = to_tokens(self.value(last)).unflatten(2, (self.heads, self.HEAD_WIDTH))
        branches.append(to_maps((values * gate[..., None]).flatten(2), last))
        return self.stage.join(torch.cat(branches, dim=1))


class Cage(nn.Module):
    """Cross-attention gated enhancement. The paper gives no widths: see docs/detectors.md."""

    WIDTH = 64
    HEADS = 2

    def __init__(self, in_channels: int, out_channels: int, text_width: int) -> None:
        super().__init__()
        width = self.WIDTH
        self.reduce = ConvBlock(in_channels, out_channels)
        self.query = nn.Linear(out_channels, width)
        self.key = nn.Linear(text_width, width)
        self.value = nn.Linear(text_width, width)
        self.context = nn.Linear(width, width)
        self.refine = nn.Sequential(
            ConvBlock(width, width, 3, groups=width), ConvBlock(width, width)
        )
        self.gate = nn.Sequential(
            ConvBlock(out_channels, out_channels // 4, 3), nn.Conv2d(out_channels // 4, 1, 1)
        )
        self.merge = ConvBlock(out_channels + width, out_channels)
        modulation = nn.Linear(width, 2 * out_channels)
        nn.init.zeros_(modulation.weight)
        nn.init.zeros_(modulation.bias)
        self.film = nn.Sequential(nn.Linear(text_width, width), nn.SiLU(), modulation)
        self.norm = create_batch_norm(out_channels)

    def forward(self, x: Tensor, text: Tensor, mask: Tensor) -> Tensor:
        x = self.reduce(x)
        attended = F.scaled_dot_product_attention(
            split_heads(self.query(to_tokens(x)), self.HEADS),
            split_heads(self.key(text), self.HEADS),
            split_heads(self.value(text), self.HEADS),
            attn_mask=mask[:, None, None],
        )
        context = self.refine(to_maps(self.context(attended.transpose(1, 2).flatten(2)), x))
        merged = self.merge(torch.cat([x, context * torch.sigmoid(self.gate(x))], dim=1))
        prompt_weights = mask[..., None].to(text.dtype)
        mean_text = (text * prompt_weights).sum(1) / prompt_weights.sum(1)
        scale, shift = self.film(mean_text)[..., None, None].chunk(2, 1)
        return self.norm(torch.addcmul(x, merged, 1 + scale) + shift)
