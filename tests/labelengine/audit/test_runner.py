"""The small models on a corner of a real photo."""

import json

import pytest
from PIL import Image

from flows.cli.app import app
from labelengine.core.boxes import shift_box
from labelengine.errors import LabelEngineError
from tests.support.builds import make_source, write_yaml

PHOTO = "visdrone-det/VisDrone2019-DET-train/{}/0000300_00601_d_0000141.{}"
WINDOW = (360, 470, 780, 765)  # two cars on an open road


@pytest.fixture
def corner(data, tmp_path):
    Image.open(data / PHOTO.format("images", "jpg")).crop(WINDOW).save(tmp_path / "corner.png")
    rows = ["image,xmin,ymin,xmax,ymax,label"]
    for line in (data / PHOTO.format("annotations", "txt")).read_text().split():
        x, y, width, height, _, category = map(int, line.split(",")[:6])
        box = shift_box((x, y, x + width, y + height), -WINDOW[0], -WINDOW[1])
        if category == 4 and min(box) >= 0 and x + width <= WINDOW[2]:
            rows.append(",".join(map(str, ["corner.png", *box, "car"])))
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    labels = {"format": "csv", "path": "boxes.csv"}
    manifest = {"name": "corner", "root": ".", "images": "*.png", "labels": labels}
    return write_yaml(tmp_path / "corner.yaml", manifest | {"classes": {"car": "car"}})


def test_the_audit_finds_the_cars_and_repeats_no_inference(corner, tmp_path, capsys, monkeypatch):
    command = ["audit", str(corner), "--out", str(tmp_path / "overlays")]
    command += ["--work-dir", str(tmp_path / "work"), "--set", "naming.max_crops=20"]
    command += ["--set", "labelling.detector_megapixels=0.3", "--set", "proposals.megapixels=0.2"]
    app([*command, "--json"])
    first = json.loads(capsys.readouterr().out)
    assert (first["images"], first["objects"], first["scored_classes"]) == (1, 2, ["car"])
    assert first["proposal_recall"] == first["naming_accuracy"] == first["recall"] == 1
    assert first["precision"] >= 0.6
    assert first["seconds_per_image"] > 0
    assert first["proposer"] == "facebook/sam2.1-hiera-tiny, facebook/detr-resnet-50"
    assert len(list((tmp_path / "overlays").glob("corner-*.jpg"))) == 1

    monkeypatch.setattr("labelengine.models.sam.load_segmenter", None)
    monkeypatch.setattr("labelengine.models.siglip.load_siglip", None)
    monkeypatch.setattr("labelengine.models.detector.load_detector", None)
    app([*command, "--set", "naming.min_confidence=0.65"])
    table = capsys.readouterr().out
    assert "outputs were cached" in table
    assert "0.65 (set)" in table


def test_the_audit_rejects_a_source_without_a_complete_class(tmp_path):
    source = make_source(tmp_path, "partial", complete=False)
    with pytest.raises(LabelEngineError, match=r"partial: .* `complete: true`"):
        app(["audit", str(source), "--out", str(tmp_path / "overlays")])
    assert not (tmp_path / "overlays").exists()
