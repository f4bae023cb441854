"""Builds each export in `../shared/cases` without a manifest, and checks the result."""

import io
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.builds import read_corpus_rows

CASES = sorted((Path(__file__).parents[2] / "shared/cases").glob("*/expected.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_an_export_builds_as_expected(path, tmp_path, build):
    expected = json.loads(path.read_text())
    build(path.with_name("input"), tmp_path / "corpus", expected.get("settings"))
    rows = read_corpus_rows(tmp_path / "corpus")
    assert len({row["parent_id"] for row in rows}) == expected["images"]

    objects = [(row, item) for row in rows for item in row["objects"]]
    assert len(objects) == len(expected["objects"])
    assert not any(item["ignore"] for _, item in objects)
    for reference in expected["objects"]:
        row = next(
            row
            for row, item in objects
            if item["label"] == reference["label"]
            and item["bbox"] == pytest.approx(reference["bbox"], abs=0.6)
            and reference.get("image", "") in row["parent_id"]
        )
        pixels = np.array(Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB"), float)
        x0, y0, x1, y1 = map(round, reference["bbox"])
        colour = np.median(pixels[y0:y1, x0:x1], axis=(0, 1))
        contrast = np.abs(colour - np.median(pixels, axis=(0, 1))).max()
        assert contrast >= expected.get("min_object_background_difference", 0)
        if "object_rgb" in expected:
            assert colour == pytest.approx(expected["object_rgb"][reference["label"]], abs=8)

    splits_by_original = defaultdict(set)
    for row in rows:
        splits_by_original[row["parent_id"].partition(".rf.")[0]].add(row["split"])
    assert all(len(splits) == 1 for splits in splits_by_original.values())
