import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from labelengine.formats.base import Annotation, Shape
from labelengine.formats.masks import INDEX_MASK
from labelengine.formats.rotation import make_rotated_shape
from labelengine.manifest import ClassSpec
from labelengine.sources.masks import extract_shapes, find_runs
from labelengine.sources.normalization import normalize_annotation
from tests.support.source_trees import (
    BOX,
    SIZE,
    get_boxes,
    make_manifest,
    make_mask,
    read_single_image,
)

GROUND = {"name": "ground", "role": "stuff"}
coordinates = st.floats(-300, 300)
sizes = st.floats(0.5, 200)


def extract_mask_boxes(pixels, **first_class):
    classes = {"0": GROUND, "1": {"name": "a", **first_class}, "2": {"name": "b", "role": "stuff"}}
    specs = {key: ClassSpec(**values) for key, values in classes.items()}
    runs = find_runs(Image.fromarray(pixels.astype(np.uint8)), INDEX_MASK)
    return sorted(shape.box for shape in extract_shapes(runs, False, 0, specs))


def parse_ascii_mask(*rows):
    return np.array([[".ab".index(letter) for letter in row] for row in rows])


@pytest.mark.parametrize("seed", range(20))
def test_components_match_scipy(seed, monkeypatch):
    monkeypatch.setattr("labelengine.sources.masks._STRIP_PIXELS", 200)
    random = np.random.default_rng(seed)
    pixels = random.choice(3, random.integers(1, 60, 2), p=random.dirichlet([2, 2, 2]))
    components = ndimage.find_objects(ndimage.label(pixels == 1, np.ones((3, 3)))[0])
    assert extract_mask_boxes(pixels) == sorted(
        (x.start, y.start, x.stop, y.stop) for y, x in components
    )


@pytest.mark.parametrize("seed", range(20))
def test_components_merge_across_exactly_join_px(seed):
    random = np.random.default_rng(seed)
    pixels, gap = random.random((40, 50)) < 0.02, int(random.integers(1, 6))
    points = np.argwhere(pixels)[:, ::-1]
    count, group = connected_components(cdist(points, points, "chebyshev") <= gap + 1)
    components = (points[group == number] for number in range(count))
    expected = sorted(
        (*component.min(axis=0), *component.max(axis=0) + 1) for component in components
    )
    assert extract_mask_boxes(pixels, join_px=gap) == expected


def test_cut_by_merges_components_under_one_occluder():
    pixels = parse_ascii_mask("aabbbbaa....aa")
    assert len(extract_mask_boxes(pixels)) == 3
    assert extract_mask_boxes(pixels, cut_by="b") == [(0, 0, 8, 1), (12, 0, 14, 1)]


def test_join_small_merges_only_nearby_fragments():
    pixels = np.zeros((60, 90))
    pixels[5:35, 5:35] = pixels[5:35, 37:67] = 1
    pixels[36:39, 10:13] = pixels[50:53, 10:13] = 1
    expected = [(5, 5, 35, 39), (10, 50, 13, 53), (37, 5, 67, 35)]
    assert extract_mask_boxes(pixels, join_small=True) == expected


def test_specks_are_dropped_and_counted(tmp_path):
    pixels = make_mask(1)
    pixels[90, 150:153], pixels[95, 190] = 1, 77
    result = read_single_image(tmp_path, "index-mask", pixels, classes=[GROUND, "car"])
    assert get_boxes(result.sample) == [("car", BOX)]
    assert result.reasons == ["speck", "speck of an unknown class"]
    assert (result.sample.objects[0].box_by, result.sample.complete_for) == ("mask", ["car"])


@pytest.mark.parametrize(
    ("value", "pixels"),
    [
        (1, make_mask(1) > 0),
        (1, make_mask((1, 1, 1))),
        (1, make_mask(1)[::2, ::2]),
        (1000, make_mask(1) * np.uint16(1000)),
    ],
    ids=["one bit", "grey as RGB", "half size", "16 bits"],
)
def test_index_mask_pixel_modes(tmp_path, value, pixels):
    result = read_single_image(tmp_path, "index-mask", pixels, classes={0: GROUND, value: "car"})
    assert get_boxes(result.sample) == [("car", BOX)]


def test_an_unknown_colour_is_reported(tmp_path):
    classes = [GROUND | {"colour": [0, 0, 0]}, {"name": "car", "colour": [9, 143, 150]}]
    result = read_single_image(tmp_path, "rgb-mask", make_mask((150, 143, 9)), classes=classes)
    assert result.drops[0].detail == "colour (150, 143, 9) at 10, 20, 50, 60"


def test_a_mask_with_another_aspect_ratio_is_refused(tmp_path):
    result = read_single_image(tmp_path, "index-mask", make_mask(1).T, classes=[GROUND, "car"])
    assert result.reasons == ["mask does not fit the image"]


@given(coordinates, coordinates, sizes, sizes, st.floats(-math.tau, math.tau))
def test_the_extent_of_a_rotated_box(x, y, width, height, angle):
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dx, dy = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    assert make_rotated_shape("car", box, angle).box == pytest.approx(
        (x - dx, y - dy, x + dx, y + dy), abs=1e-6
    )


@given(
    st.lists(st.tuples(st.sampled_from(["0", "1", "7", None]), st.tuples(*[coordinates] * 4))),
    st.integers(0, 20),
)
def test_every_row_is_kept_inside_the_image_or_dropped(rows, border):
    manifest = make_manifest(".", classes=[GROUND, "car"], border=border)
    annotation = Annotation([Shape(*row) for row in rows])
    objects, _, drops = normalize_annotation(manifest, annotation, "a", SIZE)
    numbers = [item.id for item in objects] + [drop.object_id for drop in drops]
    assert sorted(numbers) == list(range(len(rows)))
    for item in objects:
        x0, y0, x1, y1 = np.float32(item.bbox)  # as a shard holds it
        assert 0 <= x0 < x1 <= SIZE[0] - 2 * border and 0 <= y0 < y1 <= SIZE[1] - 2 * border


@pytest.mark.parametrize("box", [(199.9999999, 10, 250, 20), (-30, 10, 1e-9, 20)])
def test_a_box_with_negligible_overlap_is_dropped(box):
    manifest = make_manifest(".", classes=["car"])
    objects, _, drops = normalize_annotation(manifest, Annotation([Shape("0", box)]), "a", SIZE)
    assert (objects, drops[0].reason) == ([], "outside the image")
