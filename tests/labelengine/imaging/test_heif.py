"""The fixtures are `make_quadrants()` as libheif 1.23 encodes it, with an EXIF orientation."""

import random
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from labelengine.errors import BadFileError
from labelengine.imaging.decoding import get_oriented_size, load_image, open_image
from tests.support.source_trees import get_boxes, read_source, write_tree

FIXTURES = Path(__file__).parents[2] / "fixtures" / "heic"


def make_quadrants():
    pixels = np.full((75, 101, 3), 128, np.uint8)
    pixels[:40, :70], pixels[:40, 70:], pixels[40:, :70] = (
        (220, 60, 50),
        (60, 200, 230),
        (40, 160, 60),
    )
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("name", "orientation"),
    [("single", 1), ("cropped-mirrored", 2), ("grid-rotated", 6), ("grid-transposed", 5)],
)
def test_tiles_and_transformations_are_applied_once(name, orientation):
    expected = make_quadrants()
    expected.getexif()[0x0112] = orientation
    expected = ImageOps.exif_transpose(expected)
    with open_image(FIXTURES / f"{name}.heic") as image:
        assert get_oriented_size(image) == expected.size
    actual = load_image(FIXTURES / f"{name}.heic")
    assert np.abs(np.asarray(actual, float) - np.asarray(expected)).mean() < 3


def test_a_heic_photo_is_read_with_its_labels_and_capture_time(tmp_path):
    content = (FIXTURES / "grid-rotated.heic").read_bytes()
    write_tree(tmp_path, {"IMG_1.HEIC": content, "IMG_1.txt": "0 0.5 0.5 1 1"})
    labels = {"format": "yolo", "path": "{stem}.txt"}
    sample = read_source(tmp_path, labels=labels, classes=["car"]).sample
    assert get_boxes(sample) == [("car", (0, 0, 75, 101))]
    assert not sample.image.is_copyable
    assert sample.flight.captured_at == datetime(2024, 5, 6, 7, 8, 9)


def test_a_truncated_file_is_a_bad_file():
    content = (FIXTURES / "grid-rotated.heic").read_bytes()
    for size in range(12, len(content) - 200, 37):
        with pytest.raises(BadFileError, match="does not decode"):
            load_image(content[:size])


def test_fuzzed_files_decode_or_raise_bad_file_error():
    rng, clean = random.Random(0), (FIXTURES / "single.heic").read_bytes()
    error_count = 0
    for _ in range(150):
        content = bytearray(clean)
        content[rng.randrange(12, 500)] = rng.randrange(256)
        try:
            assert load_image(bytes(content)).mode == "RGB"
        except BadFileError:
            error_count += 1
    assert 0 < error_count < 150
