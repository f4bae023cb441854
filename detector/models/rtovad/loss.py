"""Hungarian matching, and the varifocal, L1 and GIoU losses."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_area, box_convert, generalized_box_iou, generalized_box_iou_loss

from detector.data.batch import POSITIVE, RELATED, Batch
from detector.models.rtovad.denoising import DenoisingQueries

_WEIGHTS = {"class": 1.0, "l1": 5.0, "giou": 2.0}
_CLASS_COST = 2.0


class Prediction(NamedTuple):
    boxes: Tensor  # (batch, queries, 4): centre and size, from 0 to 1
    logits: Tensor  # (batch, queries, prompts)

    def select_queries(self, queries: slice) -> "Prediction":
        return Prediction(self.boxes[:, queries], self.logits[:, queries])


class _MatchedPairs(NamedTuple):
    image: Tensor
    query: Tensor
    box_index: Tensor


def compute_detr_losses(
    proposals: Prediction,
    layers: Sequence[Prediction],
    denoising: DenoisingQueries | None,
    batch: Batch,
    gt_boxes: Tensor,
) -> dict[str, Tensor]:
    """Sums over the proposals and all decoder layers. `target_boxes` are corners, 0 to 1."""
    queries = proposals.boxes.shape[1]
    counts = batch.box_mask.sum(dim=1)
    matching = [proposals, *(layer.select_queries(slice(-queries, None)) for layer in layers)]
    terms = sum(
        _compute_loss_terms(prediction, pairs, batch, gt_boxes)
        for prediction, pairs in zip(
            matching, _match_queries(matching, batch, gt_boxes, counts.tolist()), strict=True
        )
    ) / _average_over_processes(counts.clamp(max=queries).sum().float()).clamp(min=1)
    if denoising is not None:
        image, query = (denoising.is_valid & denoising.is_positive).nonzero(as_tuple=True)
        pairs = _MatchedPairs(image, query, denoising.box_indices[image, query])
        for layer in layers:
            prediction = layer.select_queries(slice(-queries))
            layer_terms = _compute_loss_terms(
                prediction, pairs, batch, gt_boxes, denoising.is_valid
            )
            terms = terms + layer_terms / max(1, len(image))
    return {name: weight * terms[index] for index, (name, weight) in enumerate(_WEIGHTS.items())}


def _compute_loss_terms(
    prediction: Prediction,
    pairs: _MatchedPairs,
    batch: Batch,
    gt_boxes: Tensor,
    is_valid: Tensor | None = None,
) -> Tensor:
    image, query, box_index = pairs
    boxes, matched_boxes = prediction.boxes[image, query], gt_boxes[image, box_index]
    corners = box_convert(boxes, "cxcywh", "xyxy")
    distance = F.l1_loss(boxes, box_convert(matched_boxes, "xyxy", "cxcywh"), reduction="sum")
    overlap = generalized_box_iou_loss(corners, matched_boxes, reduction="sum", eps=1e-10)

    with torch.no_grad():
        roles = batch.roles[image, box_index]
        targets = torch.zeros_like(prediction.logits)
        ious = _compute_paired_iou(corners, matched_boxes)
        targets[image, query] = (roles == POSITIVE) * ious[:, None]
        weights = batch.get_background_weights(prediction.boxes[..., :2] * batch.images.shape[1])
        if is_valid is not None:
            weights *= is_valid[..., None]
        weights[image, query] = (roles != RELATED).float()
        weights *= torch.where(targets > 0, targets, 0.75 * prediction.logits.sigmoid() ** 2)
    class_loss = F.binary_cross_entropy_with_logits(
        prediction.logits, targets, weights, reduction="sum"
    )
    return torch.stack([class_loss, distance, overlap])


@torch.no_grad()
def _match_queries(
    predictions: Sequence[Prediction], batch: Batch, gt_boxes: Tensor, counts: Sequence[int]
) -> list[_MatchedPairs]:
    """The minimum-cost assignment for each prediction, with one transfer to the CPU per image."""
    boxes, logits = (torch.stack(part, dim=1) for part in zip(*predictions, strict=True))
    matches: list[list[Tensor]] = [[] for _ in predictions]
    for image, count in enumerate(counts):
        predicted_boxes, matched_boxes = boxes[image].flatten(0, 1), gt_boxes[image, :count]
        positive = (batch.roles[image, :count] == POSITIVE).float()
        logit = logits[image].flatten(0, 1)
        score = logit.sigmoid()
        focal = 0.25 * (1 - score) ** 2 * F.softplus(-logit) - 0.75 * score**2 * F.softplus(logit)
        cost = (
            _CLASS_COST * focal @ F.normalize(positive, p=1).T
            + _WEIGHTS["l1"]
            * torch.cdist(predicted_boxes, box_convert(matched_boxes, "xyxy", "cxcywh"), p=1)
            - _WEIGHTS["giou"]
            * generalized_box_iou(box_convert(predicted_boxes, "cxcywh", "xyxy"), matched_boxes)
        )
        # A diverged network must reach the trainer's check of the loss, which names the batch.
        cost_matrices = cost.nan_to_num(0, 0, 0).cpu().chunk(len(predictions))
        for pairs, cost_matrix in zip(matches, cost_matrices, strict=True):
            query, box_index = map(torch.from_numpy, linear_sum_assignment(cost_matrix.numpy()))
            pairs.append(torch.stack([torch.full_like(query, image), query, box_index]))
    return [_MatchedPairs(*torch.cat(pairs, dim=1).to(gt_boxes.device)) for pairs in matches]


def _compute_paired_iou(first: Tensor, second: Tensor) -> Tensor:
    sizes = first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])
    intersection = sizes.clamp(min=0).prod(dim=1)
    area_sum = box_area(first) + box_area(second)
    return intersection / (area_sum - intersection)


def _average_over_processes(count: Tensor) -> Tensor:
    if dist.is_available() and dist.is_initialized():
        dist.all_reduce(count)
        return count / dist.get_world_size()
    return count
