"""Contrastive denoising: extra training queries initialised from noised target boxes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_convert

from detector.data.batch import POSITIVE, Batch

_LABEL_NOISE_PROBABILITY = 0.25
_MAX_BOXES = 300  # per image: self-attention grows with the square of the queries


class DenoisingQueries(NamedTuple):
    """Each group holds one positive and one negative copy of every box, in that order."""

    boxes: Tensor  # (batch, queries, 4): centre and size, from 0 to 1
    prompts: Tensor  # (batch, queries): each query's prompt, with label noise
    box_indices: Tensor  # (batch, queries): each query's target box
    is_valid: Tensor  # (batch, queries): False for padding
    is_positive: Tensor  # (queries,)
    groups: Tensor  # (queries,)

    def get_attention_mask(self, matching_count: int) -> Tensor:
        """True where a query may attend: to its group, and to the matching queries at the end."""
        groups = torch.cat([self.groups, self.groups.new_full((matching_count,), -1)])
        is_valid = F.pad(self.is_valid, (0, matching_count), value=True)
        return (((groups[:, None] == groups) | (groups < 0)) & is_valid[:, None])[:, None]


def sample_denoising_queries(
    batch: Batch, target_boxes: Tensor, query_count: int
) -> DenoisingQueries | None:
    """`target_boxes` is the batch's boxes as corners from 0 to 1."""
    count = min(target_boxes.shape[1], _MAX_BOXES)
    if not count or not query_count:
        return None
    group_count = max(1, query_count // count)
    present = batch.box_mask
    selected = (torch.rand_like(target_boxes[..., 0]) + present).topk(count, dim=1).indices
    box_indices = selected.repeat(1, 2 * group_count)
    images = torch.arange(len(target_boxes), device=target_boxes.device)[:, None]
    position = torch.arange(box_indices.shape[1], device=target_boxes.device) // count
    is_positive = position % 2 == 0

    boxes = target_boxes[images, box_indices]
    half_sizes = (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2) / 2
    signs = torch.randint_like(boxes, 2) * 2 - 1
    noise = signs * (torch.rand_like(boxes) + ~is_positive[:, None])
    boxes = (boxes + noise * half_sizes).clamp(0, 1)
    centred = box_convert(boxes, "xyxy", "cxcywh")

    is_correct = batch.roles[images, box_indices] == POSITIVE
    is_flipped = torch.rand_like(boxes[..., :1]) < _LABEL_NOISE_PROBABILITY
    allowed = torch.where(is_flipped, batch.prompt_mask[:, None], is_correct)
    prompts = (torch.rand(allowed.shape, device=target_boxes.device) + allowed).argmax(dim=2)
    is_valid, groups = present[images, box_indices], position // 2
    return DenoisingQueries(centred.abs(), prompts, box_indices, is_valid, is_positive, groups)
