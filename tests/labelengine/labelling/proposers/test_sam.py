import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from segment_anything.build_sam import _build_sam

from labelengine.core.boxes import compute_ious
from labelengine.errors import LabelEngineError
from labelengine.labelling.proposers import create_proposers
from labelengine.labelling.proposers.grid import propose_from_grid
from labelengine.labelling.proposers.seeded import propose_from_seeds
from labelengine.models import sam_grid
from labelengine.models.hub import locate_model
from labelengine.models.runtime import release_models
from labelengine.models.sam import _compute_attention, load_segmenter
from labelengine.settings import Settings
from labelengine.settings.labelling import ProposalSettings

TINY, BASE = "facebook/sam2.1-hiera-tiny", "facebook/sam-vit-base"


def draw_scene(size, boxes):
    noise = np.random.default_rng(0).normal((70, 110, 60), 3, (size[1], size[0], 3))
    image = Image.fromarray(noise.astype(np.uint8))
    for box, color in zip(boxes, ["tan", "white", "red", "blue"], strict=False):
        ImageDraw.Draw(image).rectangle(box, fill=color)
    return image


def get_best_ious(boxes, proposals):
    return compute_ious(boxes, [proposal.box for proposal in proposals]).max(axis=1)


def test_seeded_finds_tiny_and_large_objects():
    boxes = [(20, 30, 290, 220), (330, 40, 340, 54), (320, 150, 370, 175)]
    proposals = propose_from_seeds(
        draw_scene((400, 256), boxes), locate_model(TINY), ProposalSettings(), 20
    )
    assert get_best_ious(boxes, proposals).min() > 0.65
    scores = [proposal.score for proposal in proposals]
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] <= scores[0] <= 1


def test_seeded_encodes_a_long_image_in_tiles_and_finds_an_object_on_the_seam():
    boxes = [(705, 30, 735, 50)]
    proposals = propose_from_seeds(
        draw_scene((1450, 96), boxes), locate_model(TINY), ProposalSettings(), 20
    )
    assert get_best_ious(boxes, proposals).min() > 0.7


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (64, 64)])
def test_seeded_finds_nothing_in_a_blank_image(size):
    assert (
        propose_from_seeds(Image.new("RGB", size), locate_model(TINY), ProposalSettings(), 20) == []
    )


def test_patched_attention_equals_the_stock_attention():
    blocks = load_segmenter(locate_model(TINY))._model.vision_encoder.backbone.blocks
    for layer in (blocks[0].attn, blocks[1].attn):  # the second one pools
        weight = layer.qkv.weight
        states = torch.randn(2, 8, 8, layer.dim, generator=torch.manual_seed(0)).to(weight)
        torch.testing.assert_close(
            _compute_attention(layer, states), type(layer).forward(layer, states)
        )


def test_grid_runs_on_the_weights_of_the_hub_and_of_a_checkpoint(tmp_path):
    boxes = [(40, 30, 110, 100), (200, 150, 280, 230)]
    settings = ProposalSettings(grid={"points_per_side": 2})
    proposals = propose_from_grid(draw_scene((320, 256), boxes), locate_model(BASE), settings, 20)
    assert get_best_ious(boxes, proposals).min() > 0.9

    weights = sam_grid.load_sam(locate_model(BASE)).state_dict()
    torch.save(weights, tmp_path / "sam_vit_b.pth")
    loaded = sam_grid.load_sam(locate_model(str(tmp_path / "sam_vit_b.pth"))).state_dict()
    release_models()
    (tmp_path / "sam_vit_b.pth").unlink()
    assert all(torch.equal(weights[name], loaded[name]) for name in weights)


def test_grid_with_crop_layers_survives_an_image_without_masks(monkeypatch):
    small_sam = _build_sam(16, 0, 1, []).eval()
    monkeypatch.setattr(sam_grid, "load_sam", lambda _: small_sam)
    grid = {"points_per_side": 2, "crop_layers": 1, "min_stability": 1, "min_region_area": 10_000}
    assert (
        propose_from_grid(Image.new("RGB", (64, 64)), None, ProposalSettings(grid=grid), 20) == []
    )


def test_grid_tiles_a_huge_image(monkeypatch):
    input_shapes = []

    def generate_two_masks(files, pixels, settings):
        input_shapes.append(pixels.shape[:2])
        boxes = np.array([[50.0, 50, 60, 60], [100, 100, 200, 200]])
        return boxes, np.array([0.99, 0.9]), np.array([100.0, 10_000])

    monkeypatch.setattr(sam_grid, "generate_grid_boxes", generate_two_masks)
    settings = ProposalSettings(grid={"largest": 1})
    [largest] = propose_from_grid(Image.new("RGB", (9000, 1500)), None, settings, 20)
    assert len(input_shapes) > 2
    assert np.max(input_shapes) <= 2048
    assert largest.box[2] == pytest.approx(200 * 9000 / 2048, abs=0.1)


def test_an_unsupported_model_is_rejected_with_a_hint(tmp_path):
    with pytest.raises(LabelEngineError, match=r"`grid` proposer cannot use .*sam-vit-base"):
        create_proposers(Settings(proposals={"method": "grid"}))
    (tmp_path / "sam.pth").write_text("<html>Not found</html>")
    with pytest.raises(LabelEngineError, match=r"sam\.pth does not contain the weights"):
        sam_grid.load_sam(locate_model(str(tmp_path / "sam.pth")))
