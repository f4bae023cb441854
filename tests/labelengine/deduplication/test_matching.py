import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from labelengine.deduplication.features import extract_features
from labelengine.deduplication.matching import FeatureIndex, measure_overlap
from labelengine.imaging.perceptual_hash import compute_perceptual_hash, find_nearest_hashes
from tests.support.copies import make_texture, recompress_image


@pytest.fixture(scope="module")
def textures():
    return [make_texture(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def index(textures):
    return FeatureIndex([extract_features(image) for image in textures])


@settings(max_examples=20)
@given(
    st.integers(0, 5),
    st.integers(0, 240),
    st.integers(0, 120),
    st.floats(0.8, 2),
    st.sampled_from(Image.Transpose),
)
def test_a_resized_and_reoriented_tile_is_found(textures, index, original, x, y, zoom, transpose):
    tile = textures[original].crop((x, y, x + 240, y + 200))
    tile = tile.resize((round(240 * zoom), round(200 * zoom))).transpose(transpose)
    assert index.find_copy(extract_features(recompress_image(tile))) == original


def test_an_image_that_contains_a_reference_is_found(textures, index):
    image = make_texture(10, (1400, 1000))
    image.paste(textures[3], (700, 200))
    assert index.find_copy(extract_features(image)) == 3


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (640, 480)])
def test_a_flat_image_has_no_keypoints_and_matches_nothing(index, size):
    features = extract_features(Image.new("RGB", size, "grey"))
    assert len(features.keypoints) == 0
    assert index.find_copy(features) is None
    assert FeatureIndex([features]).find_copy(index.references[0]) is None


def test_a_common_overlay_and_padding_are_not_a_copy(data):
    def add_overlay(path):
        image = ImageOps.pad(Image.open(path), (960, 640))
        draw = ImageDraw.Draw(image)
        for position in (20, 60), (640, 60), (20, 540), (640, 540):
            draw.text(
                position,
                "ALT 120m REC 4K",
                "white",
                font_size=36,
                stroke_width=2,
                stroke_fill="black",
            )
        image.paste(make_texture(0, (140, 140)), (410, 250))
        return extract_features(image)

    paths = sorted((data / "visdrone-det").glob("*-train/images/*"))
    paths += [next((data / name).rglob("*.jpg")) for name in ("uav123-10fps", "hit-uav")]
    first, *others = map(add_overlay, paths)
    overlaps = [measure_overlap(other, first) for other in others]
    assert all(overlap.coverage > 0 for overlap in overlaps)  # the overlay itself does match
    assert not any(overlap.is_copy for overlap in overlaps)


def test_noisy_thermal_frames_of_one_scene_are_near_duplicates(data):
    first, second, other = (
        extract_features(Image.open(data / f"hit-uav/rotate_xml/JPEGImages/{name}.jpg"))
        for name in ("1_80_70_0_08733", "1_80_70_0_08731", "1_80_90_0_01340")
    )
    assert measure_overlap(first, second).is_near_duplicate
    assert not measure_overlap(first, other).is_near_duplicate


@pytest.mark.parametrize("transpose", Image.Transpose)
def test_a_stored_hash_matches_in_any_orientation(textures, transpose):
    references = [b"", *map(compute_perceptual_hash, textures)]
    hashes = [b"", compute_perceptual_hash(textures[2].transpose(transpose))]
    assert not list(find_nearest_hashes(hashes, references, 32))
    matches = list(find_nearest_hashes(hashes, references, 32, any_orientation=True))
    assert np.array(matches)[:, :2].tolist() == [[1, 3]]
