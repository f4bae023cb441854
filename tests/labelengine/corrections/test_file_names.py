import pytest

from labelengine.core.records import Instance
from labelengine.corrections.file_names import build_export_stem, is_edited, parse_export_name
from labelengine.corrections.reviews import ReviewedBox
from tests.support.corpora import TILED, UNTILED, make_rows, make_sample


@pytest.mark.parametrize(
    ("tiles", "released_stem"),
    [
        (UNTILED, "farm_a_zdhxd5fje4kj3gz7nn2jxdn2j_320x200"),
        (TILED, "farm_a_zdhxd5fje4kj3gz7cn2jxdn2j_320x200-0-0-200-200"),
    ],
)
def test_names_equal_those_of_the_first_release(tiles, released_stem):
    bbox = (10.5, 20, 150, 60)
    row = make_rows(make_sample("day 1/a.jpg", [Instance(0, bbox, label="car")]), tiles)[0]
    boxes = [ReviewedBox(bbox, "Car", True)]
    assert build_export_stem(row, boxes, tiles is TILED) == released_stem
    assert not is_edited(parse_export_name(f"upload/3-{released_stem}.jpg"), boxes)
