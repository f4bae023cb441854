"""Task-aligned assignment and YOLO's three losses.

Only the cells inside each box are candidates, so cost scales with box area, not boxes x cells.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import complete_box_iou_loss

from detector.data.batch import POSITIVE, RELATED, Batch
from detector.models.yolo.head import BINS

STRIDES = (8, 16, 32)
_CELLS_PER_BOX = 10
_MIN_SEARCH_SIZE = 16  # a smaller box is expanded to this, or it might contain no cell centre


class CellPredictions(NamedTuple):
    """The predictions of every cell of the three levels."""

    boxes: Tensor  # (batch, cells, 4), pixels
    logits: Tensor  # (batch, cells, prompts)
    distance_logits: Tensor  # (batch, cells, 4, BINS)
    centres: Tensor  # (cells, 2), pixels
    strides: Tensor  # (cells, 1)


class Assignment(NamedTuple):
    """One entry per positive cell."""

    image: Tensor
    cell: Tensor
    box_index: Tensor  # within its image
    quality: Tensor  # the target score


def compute_yolo_losses(cells: CellPredictions, batch: Batch) -> dict[str, Tensor]:
    image, cell, box, quality = assign_targets(cells, batch)
    total = quality.sum().clamp(min=1)
    roles, gt_boxes = batch.roles[image, box], batch.boxes[image, box]

    targets = torch.zeros_like(cells.logits)
    targets[image, cell] = (roles == POSITIVE) * quality[:, None]
    weights = batch.get_background_weights(cells.centres[None])
    weights[image, cell] = (roles != RELATED).float()
    class_loss = F.binary_cross_entropy_with_logits(cells.logits, targets, weights, reduction="sum")

    box_loss = complete_box_iou_loss(cells.boxes[image, cell], gt_boxes)

    centres = cells.centres[cell]
    offsets = torch.cat([centres - gt_boxes[:, :2], gt_boxes[:, 2:] - centres], dim=1)
    distances = offsets / cells.strides[cell]
    bins = torch.arange(BINS, device=distances.device)
    bin_weights = (1 - (distances.clamp(0, BINS - 1.01)[..., None] - bins).abs()).clamp(min=0)
    log_probabilities = cells.distance_logits[image, cell].log_softmax(dim=2)
    focal_loss = -(bin_weights * log_probabilities).sum(dim=2).mean(dim=1)
    return {
        "class": 0.5 * class_loss / total,
        "box": 7.5 * (box_loss * quality).sum() / total,
        "dfl": 1.5 * (focal_loss * quality).sum() / total,
    }


@torch.no_grad()
def assign_targets(cells: CellPredictions, batch: Batch) -> Assignment:
    images, box_indices = batch.box_mask.nonzero(as_tuple=True)
    gt_boxes = batch.boxes[images, box_indices]
    box, cell = _find_cells_inside(gt_boxes, *batch.images.shape[1:3])
    image = images[box]
    positive = batch.roles[image, box_indices[box]] == POSITIVE
    score = (cells.logits[image, cell].sigmoid() * positive).amax(dim=1).clamp(min=1e-12)
    overlap = (1 - complete_box_iou_loss(cells.boxes[image, cell], gt_boxes[box])).clamp(min=1e-3)
    alignment = score.sqrt() * overlap**6

    kept = _select_top_per_group(box, alignment, _CELLS_PER_BOX)
    flat_index = image * len(cells.centres) + cell
    kept = kept[_select_top_per_group(flat_index[kept], overlap[kept], 1)]  # one box per cell
    box, cell, alignment, overlap = box[kept], cell[kept], alignment[kept], overlap[kept]

    def get_box_maximum(values: Tensor) -> Tensor:
        return values.new_zeros(len(gt_boxes)).scatter_reduce(0, box, values, "amax")[box]

    quality = alignment / get_box_maximum(alignment) * get_box_maximum(overlap)
    return Assignment(images[box], cell, box_indices[box], quality)


def _find_cells_inside(boxes: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Every pair of a box and a cell whose centre lies strictly inside it."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    half_sizes = (boxes[:, 2:] - boxes[:, :2]).clamp(min=_MIN_SEARCH_SIZE) / 2
    box_indices, cells, level_start = [], [], 0
    for stride in STRIDES:
        columns, rows = width // stride, height // stride
        first = ((centres - half_sizes) / stride + 0.5).floor().clamp(min=0).long()
        end = ((centres + half_sizes) / stride - 0.5).ceil().long()
        widths = (end[:, 0].clamp(max=columns) - first[:, 0]).clamp(min=0)
        counts = widths * (end[:, 1].clamp(max=rows) - first[:, 1]).clamp(min=0)
        box = torch.repeat_interleave(counts)
        rank = torch.arange(len(box), device=boxes.device) - (counts.cumsum(0) - counts)[box]
        x, y = (first[box, 0] + rank % widths[box], first[box, 1] + rank // widths[box])
        box_indices.append(box)
        cells.append(level_start + y * columns + x)
        level_start += columns * rows
    return torch.cat(box_indices), torch.cat(cells)


def _select_top_per_group(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """Indices of the `count` largest values of each group."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return order[rank < count]
