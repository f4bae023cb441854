import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from labelengine.core.boxes import compute_ious, to_box_array
from labelengine.labelling.crops import compute_coverage, crop_isolated, crop_square
from labelengine.labelling.proposals import get_inference_scale, suppress_overlaps
from labelengine.labelling.proposers.seeds import find_seeds

BOXES = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height),
    *[st.floats(0, 99)] * 2,
    *[st.floats(0.1, 100)] * 2,
)


@given(BOXES)
def test_any_box_gives_a_square_crop_of_the_requested_size(box):
    """Qwen's processor rejects a size under 28 px, and a ratio over 200."""
    image = Image.new("RGB", (200, 200), "red")
    for crop_box in (crop_square, crop_isolated):
        crop = crop_box(image, box, 80, 1.3)
        assert crop.size == (80, 80)
        assert crop.getpixel((40, 40)) == (255, 0, 0)


def test_an_isolated_crop_hides_the_neighbours():
    crop = crop_isolated(Image.new("RGB", (200, 200), "red"), (90, 50, 110, 150), 80, 1.3)
    assert crop.getpixel((40, 12)) == (255, 0, 0)
    assert crop.getpixel((12, 40)) == (128, 128, 128)
    assert compute_coverage((0, 0, 40, 80), 4, 1).tolist() == [[0, 1, 1, 0]] * 4


@given(st.lists(BOXES, max_size=30))
def test_suppression_leaves_no_overlap_and_covers_every_box(boxes):
    boxes = to_box_array(boxes)
    kept = suppress_overlaps(boxes, np.arange(len(boxes), dtype=float), 0.5, 100)
    assert kept == sorted(kept, reverse=True)
    assert (np.triu(compute_ious(boxes[kept], boxes[kept]), 1) <= 0.5).all()
    assert (compute_ious(boxes, boxes[kept]) > 0.5).any(axis=1).all()


@pytest.mark.parametrize("size", [48, 640, 4000, 30_000])
def test_sam_input_size_is_bounded(size):
    assert (size * get_inference_scale(size, size, 2, max_scale=1.5)) ** 2 <= 16.01e6


def test_seeds_lie_on_blobs_and_not_on_edges():
    image = Image.new("RGB", (256, 256), "grey")
    draw = ImageDraw.Draw(image)
    draw.rectangle((200, 0, 256, 256), fill="white")
    draw.ellipse((46, 46, 54, 54), fill="red")
    draw.ellipse((90, 150, 120, 180), fill="black")
    seeds = find_seeds(np.asarray(image), 50)[:, :2]
    assert all(np.hypot(*(seeds - centre).T).min() < 5 for centre in [(50, 50), (105, 165)])
    assert (seeds[:, 0] < 180).all()
