"""The weights of the prompt rules, as each family's loss applies them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_convert

from detector.data.batch import NEGATIVE, POSITIVE, RELATED, TrainingSample, collate_samples
from detector.models.base import get_cell_centres
from detector.models.rtovad.denoising import sample_denoising_queries
from detector.models.rtovad.loss import Prediction, compute_detr_losses
from detector.models.yolo.head import BINS
from detector.models.yolo.loss import STRIDES, CellPredictions, assign_targets, compute_yolo_losses

IMAGE_SIZE = 64
BOX, IGNORED = (8, 8, 24, 24), (40, 40, 64, 64)
ON_BOX, ON_IGNORED, ON_BACKGROUND = (12, 12), (52, 52), (52, 12)


def make_sample(boxes, prompts=4):
    """Prompts: the boxes' own, a related one, an unrelated complete one, an incomplete one."""
    roles = np.tile([POSITIVE, RELATED, NEGATIVE, NEGATIVE], (len(boxes), 1)).astype(np.int8)
    regions = np.array([(0, 0, IMAGE_SIZE, IMAGE_SIZE), IGNORED], np.float32)
    weights = np.array([[1, 1, 1, 0.25], [0, 0, 0, 0]], np.float32)
    pixels, boxes = (
        np.zeros((IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8),
        np.array(boxes, np.float32).reshape(-1, 4),
    )
    columns = slice(prompts)
    return TrainingSample(
        [], pixels, np.arange(prompts), boxes, roles[:, columns], regions, weights[:, columns]
    )


def make_cell_predictions(box, images=1):
    grids = [
        get_cell_centres(torch.empty(1, 1, IMAGE_SIZE // s, IMAGE_SIZE // s)) * s for s in STRIDES
    ]
    strides = torch.cat([torch.full((len(g), 1), s) for g, s in zip(grids, STRIDES, strict=True)])
    shape = images, len(strides)
    boxes = torch.tensor(box, dtype=torch.float).expand(*shape, 4)
    logits = torch.zeros(*shape, 4, requires_grad=True)
    return CellPredictions(boxes, logits, torch.zeros(*shape, 4, BINS), torch.cat(grids), strides)


def compute_yolo_gradients(batch):
    cells = make_cell_predictions(BOX, len(batch.images))
    compute_yolo_losses(cells, batch)["class"].backward()
    points = ON_BOX, ON_IGNORED, ON_BACKGROUND
    return cells.logits.grad[:, [cells.centres.tolist().index([*point]) for point in points]]


def compute_detr_gradients(batch):
    corners = torch.tensor([BOX, (48, 48, 56, 56), (48, 8, 56, 16)]) / IMAGE_SIZE
    boxes = box_convert(corners, "xyxy", "cxcywh").expand(len(batch.images), -1, -1)
    logits = torch.zeros(len(batch.images), 3, 4, requires_grad=True)
    compute_detr_losses(Prediction(boxes, logits), [], None, batch, batch.boxes / IMAGE_SIZE)[
        "class"
    ].backward()
    return logits.grad


@pytest.mark.parametrize("gradients", [compute_yolo_gradients, compute_detr_gradients])
def test_each_region_and_prompt_gets_its_weight(gradients):
    (on_box, on_ignored, on_background), padded = gradients(
        collate_samples([make_sample([BOX]), make_sample([], prompts=3)])
    )
    full = on_background[0].item()
    assert full > 0
    assert on_background.tolist() == pytest.approx([full, full, full, full / 4])
    assert on_box[0] < 0
    assert on_box[1:].tolist() == pytest.approx([0, full, full])
    assert not on_ignored.any()
    assert padded[0].tolist() == pytest.approx([full, full, full, 0])


@given(x=st.floats(0, 61), y=st.floats(0, 61), width=st.floats(2, 64), height=st.floats(2, 64))
def test_every_box_gets_cells_near_it_however_small(x, y, width, height):
    box = x, y, min(x + width, IMAGE_SIZE), min(y + height, IMAGE_SIZE)
    cells = make_cell_predictions(box)
    assignment = assign_targets(cells, collate_samples([make_sample([box])]))
    assert 1 <= len(assignment.cell) <= 10
    corners = torch.tensor(box).view(2, 2)
    half_sizes = (corners[1] - corners[0]).clamp(min=16) / 2
    assert ((cells.centres[assignment.cell] - corners.mean(dim=0)).abs() <= half_sizes + 1e-4).all()


def test_a_shared_cell_is_assigned_to_the_box_with_most_iou():
    assignment = assign_targets(
        make_cell_predictions(BOX), collate_samples([make_sample([(0, 0, 32, 32), BOX])])
    )
    assert len(assignment.cell.unique()) == len(assignment.cell)
    assert (assignment.box_index == 1).sum() == 5  # four at stride 8, one at 32
    assert assignment.quality[assignment.box_index == 1].tolist() == pytest.approx([1] * 5)


def test_denoising_queries_stay_hidden_from_other_groups_and_from_matching_queries():
    torch.manual_seed(0)
    batch = collate_samples([make_sample([BOX, (30, 4, 40, 20)]), make_sample([BOX])])
    denoising = sample_denoising_queries(batch, batch.boxes / IMAGE_SIZE, query_count=6)
    assert denoising.is_valid.sum(dim=1).tolist() == [12, 6]
    visible = denoising.get_attention_mask(matching_count=5)[:, 0]
    assert not visible[:, 12:, :12].any()
    assert visible[:, :, 12:].all()
    assert torch.equal(visible[0, :12, :12], torch.block_diag(*[torch.ones(4, 4)] * 3).bool())
    assert not visible[1, :, :12][:, ~denoising.is_valid[1]].any()
