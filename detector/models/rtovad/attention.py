"""TG-FE, TG-QE, VG-TR and the contrastive head.

As published, each projects every image token to the text's width: about 100 GFLOPs at 800 px.
The projection and the layers after it are linear except for one norm per token, which is a
quadratic form in the narrow token. The wide layers are therefore applied to the few prompts
instead, with the same parameters and the same result.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detector.models.base import MASKED_LOGIT, disable_autocast, split_heads

HEADS = 8
_TOKEN_CHUNK_SIZE = 2048  # the logits of one chunk fit the CPU cache


def _compute_squared_norm(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The squared norm of `weight @ token + bias` per token; keeps the last dimension."""
    with disable_autocast(tokens):
        tokens = tokens.float()
        form = F.linear(tokens, weight.T @ weight, 2 * bias @ weight)
        return ((form * tokens).sum(dim=-1, keepdim=True) + bias @ bias).clamp(min=0)


class _Projection(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, width)


class _FoldedProjection(NamedTuple):
    """Two projections as `(weight @ token + bias) / std(token) + shift`."""

    weight: Tensor  # (heads, head width, token width)
    bias: Tensor  # (heads, head width, 1)
    shift: Tensor  # (heads, head width, 1)


class _UpProjection(nn.Linear):
    """The layer from an image token's width to the text's."""

    def get_centred_parameters(self) -> tuple[Tensor, Tensor]:
        return self.weight - self.weight.mean(dim=0), self.bias - self.bias.mean()

    def compute_inverse_std(self, tokens: Tensor) -> Tensor:
        """LayerNorm's scale factor for each projected token."""
        squared_norms = _compute_squared_norm(tokens, *self.get_centred_parameters())
        return torch.rsqrt(squared_norms / self.out_features + 1e-5)

    def fold_projection(self, projection: _Projection) -> _FoldedProjection:
        weight, bias = self.get_centred_parameters()
        outer = projection.linear.weight * projection.norm.weight
        parts = (
            outer @ weight,
            outer @ bias[:, None],
            projection.linear(projection.norm.bias[None]).T,
        )
        return _FoldedProjection(*(chunk.reshape(HEADS, -1, chunk.shape[1]) for chunk in parts))


class GuidanceWeights(NamedTuple):
    """The prompt-dependent weights of text guidance. `slots` is heads x (prompts + 1)."""

    filters: Tensor  # (batch, token width, slots)
    bias: Tensor  # (batch, 1, slots)
    shift: Tensor  # (batch, 1, slots)
    values: Tensor  # (batch, slots, token width)


class TextGuidance(nn.Module):
    """TG-FE and TG-QE: image tokens attend to the prompts, and a gate suppresses background."""

    def __init__(self, width: int, text_width: int, *, gated: bool) -> None:
        super().__init__()
        self.lift = _UpProjection(width, text_width)
        self.query, self.key, self.value = (_Projection(text_width) for _ in range(3))
        self.out = nn.Linear(text_width, width)
        self.gated = gated

    def compute_weights(self, text: Tensor, mask: Tensor) -> GuidanceWeights:
        """The last slot of `text` is the empty prompt."""
        keys = split_heads(self.key(text), HEADS) / math.sqrt(text.shape[2] / HEADS)
        filters, bias, shift = (keys @ chunk for chunk in self.lift.fold_projection(self.query))
        shift = shift.masked_fill(~mask[:, None, :, None], MASKED_LOGIT)
        out = self.out.weight.T.reshape(HEADS, -1, self.out.out_features)
        values = (split_heads(self.value(text), HEADS) @ out).flatten(1, 2)
        filters, bias, shift = (x.flatten(1, 2).transpose(1, 2) for x in (filters, bias, shift))
        return GuidanceWeights(filters, bias, shift, values)

    def forward(self, tokens: Tensor, guide: GuidanceWeights) -> Tensor:
        if self.training or not tokens.is_cpu or torch.compiler.is_exporting():
            return self._apply_guidance(tokens, guide)
        chunks = tokens.split(_TOKEN_CHUNK_SIZE, 1)
        return torch.cat([self._apply_guidance(chunk, guide) for chunk in chunks], 1)

    def _apply_guidance(self, tokens: Tensor, guide: GuidanceWeights) -> Tensor:
        raw = (tokens @ guide.filters).add_(guide.bias)
        logits = torch.addcmul(guide.shift, raw, self.lift.compute_inverse_std(tokens))
        logits = logits.reshape(*tokens.shape[:2], HEADS, -1)
        update = (logits.softmax(dim=3).flatten(2) @ guide.values).add_(self.out.bias)
        if self.gated:
            gate = logits[..., :-1].amax(dim=3, keepdim=True).sigmoid()
            update = (update.reshape(*tokens.shape[:2], HEADS, -1) * gate).flatten(2)
        return tokens + update


class TextRefinement(nn.Module):
    """VG-TR: each prompt attends to all image tokens."""

    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.lift = _UpProjection(width, text_width)
        self.query, self.key, self.value = (_Projection(text_width) for _ in range(3))
        self.out = nn.Linear(text_width, text_width)

    def forward(self, text: Tensor, tokens: Tensor) -> Tensor:
        keys, values = self.lift.fold_projection(self.key), self.lift.fold_projection(self.value)
        queries = split_heads(self.query(text), HEADS) / math.sqrt(text.shape[2] / HEADS)
        inverse_std = self.lift.compute_inverse_std(tokens)
        scaled = torch.cat([tokens * inverse_std, inverse_std], dim=2)
        # The keys' shift is the same for every token, so the softmax would remove it.
        filters = (queries @ torch.cat([keys.weight, keys.bias], dim=2)).flatten(1, 2)
        pooled = (filters @ scaled.transpose(1, 2)).softmax(dim=2) @ scaled
        pooled = pooled.reshape(text.shape[0], HEADS, -1, scaled.shape[2])
        attended = pooled @ torch.cat([values.weight, values.bias], dim=2).transpose(1, 2)
        return text + self.out((attended + values.shift.transpose(1, 2)).transpose(1, 2).flatten(2))


class ContrastiveHead(nn.Module):
    """The scaled cosine between a projected token and each prompt."""

    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.lift = nn.Linear(width, text_width)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.bias = nn.Parameter(torch.tensor(-math.log(99)))

    def forward(self, tokens: Tensor, text: Tensor, mask: Tensor) -> Tensor:
        with disable_autocast(tokens):
            text = F.normalize(text.float(), dim=2) * self.log_scale.exp()
            weight, bias = self.lift.weight, self.lift.bias
            dots = tokens.float() @ (text @ weight).transpose(1, 2) + (text @ bias)[:, None]
            cosines = dots * torch.rsqrt(_compute_squared_norm(tokens, weight, bias) + 1e-12)
            return (cosines + self.bias).masked_fill(~mask[:, None], MASKED_LOGIT)
