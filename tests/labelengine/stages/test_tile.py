import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.core.windows import get_covering_windows
from labelengine.settings.data import TileSettings
from labelengine.stages.tile import split_into_tiles
from tests.support.builds import make_source, read_corpus_rows

SMALL_TILES = TileSettings(size=64, above=64)


def make_sample(width, height, boxes, complete_for=("car",)):
    objects = [Instance(index, box, label="car") for index, box in enumerate(boxes)]
    image = ImageReference("a.jpg", "0")
    return Sample(
        "s/a.jpg", "s", "a.jpg", image, width, height, objects=objects, complete_for=complete_for
    )


@st.composite
def draw_sample(draw):
    width, height = draw(st.integers(65, 400)), draw(st.integers(8, 400))

    def draw_span(length):
        start = draw(st.floats(0, length - 1))
        return start, draw(st.floats(start + 0.5, length))

    spans = [(draw_span(width), draw_span(height)) for _ in range(draw(st.integers(1, 8)))]
    return make_sample(width, height, [(x[0], y[0], x[1], y[1]) for x, y in spans])


@given(st.integers(1, 700), st.integers(1, 700), st.integers(16, 300), st.floats(0, 0.9))
def test_windows_cover_the_image_and_overlap(width, height, size, overlap):
    windows = get_covering_windows(width, height, size, overlap)
    covered = np.zeros((height, width), bool)
    for x0, y0, x1, y1 in windows:
        assert (x1 - x0, y1 - y0) == (min(size, width), min(size, height))
        covered[y0:y1, x0:x1] = True
    assert covered.all()
    steps = np.diff(sorted({window[0] for window in windows}))
    assert (size - steps >= size * overlap - 1e-9).all()


@given(draw_sample())
def test_every_object_counts_in_some_tile_and_is_never_background(sample):
    tiles, _ = split_into_tiles(sample, SMALL_TILES)
    counted = {item.id for _, objects in tiles for item in objects if not item.ignore}
    assert counted == {item.id for item in sample.objects}
    for (left, top, right, bottom), objects in tiles:
        parts = {item.id: item for item in objects}
        for item in sample.objects:
            x0, y0, x1, y1 = item.bbox
            clipped = max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)
            if min(clipped[2] - clipped[0], clipped[3] - clipped[1]) > 0.01:
                part = parts[item.id]
                assert np.add(part.bbox, (left, top) * 2) == pytest.approx(clipped)
                fraction = (
                    (clipped[2] - clipped[0]) * (clipped[3] - clipped[1]) / ((x1 - x0) * (y1 - y0))
                )
                assert part.visible == pytest.approx(fraction)


def test_an_object_cut_too_small_is_ignored_in_that_tile():
    tiles, _ = split_into_tiles(make_sample(110, 64, [(60, 10, 80, 20), (1, 1, 5, 5)]), SMALL_TILES)
    assert [[item.ignore for item in objects] for _, objects in tiles] == [[True, False], [False]]


@pytest.mark.parametrize(
    ("complete_for", "min_count", "max_count"), [(["car"], 100, 220), ([], 0, 0)]
)
def test_empty_tiles_are_kept_only_where_they_are_known_to_be_empty(
    complete_for, min_count, max_count
):
    tiles, drops = split_into_tiles(
        make_sample(2000, 2000, [(1, 1, 5, 5)], complete_for), SMALL_TILES
    )
    assert len(tiles) + len(drops) == len(get_covering_windows(2000, 2000, 64, 0.2))
    assert min_count <= sum(not objects for _, objects in tiles) <= max_count


def test_boxes_lie_on_their_pixels_in_tiles_of_a_rotated_photo(tmp_path, build):
    manifest = make_source(tmp_path, "wide", count=1)
    upright = Image.new("RGB", (300, 500))
    upright.paste("white", (120, 200, 180, 300))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "wide/images/000.jpg", exif=exif, quality=95)
    (tmp_path / "wide/labels/000.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    tiles = {"size": 128, "empty_share": 0, "min_visible": 0.1}
    build(manifest, tmp_path / "corpus", {"tiles": tiles})
    rows = read_corpus_rows(tmp_path / "corpus")
    assert len(rows) > 1
    for row in rows:
        white = Image.open(io.BytesIO(row["image"]["bytes"])).convert("L").point(lambda v: v > 127)
        assert white.size == (row["width"], row["height"]) == (128, 128)
        assert white.getbbox() == pytest.approx(row["objects"][0]["bbox"], abs=1)
