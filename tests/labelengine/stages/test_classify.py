"""Builds in which models label a source."""

import json

import pytest
from PIL import Image

from labelengine.labelling.proposals import Proposal
from labelengine.labelling.proposers import registry
from tests.support.builds import (
    make_image,
    make_source,
    read_corpus_rows,
    read_index_json,
    write_yaml,
)

CAR = (64, 48, 96, 72)  # as in `make_source`


class StubDetector:
    """Finds every car with a low score, and confidently puts a person in the wrong place."""

    def __init__(self, files, settings):
        self.model_id = files.id
        self.training_hashes = json.loads(files.path.read_text())

    def get_cache_key(self, prompts):
        return "stub"

    def propose_boxes(self, images, prompts):
        boxes = [
            Proposal((120, 80, 140, 110), 0.9, {"person": 0.9}),
            Proposal(CAR, 0.4, {"car": 0.4}),
        ]
        return [boxes for _ in images]

    def is_training_image(self, sha256, phash):
        return sha256 in self.training_hashes


@pytest.fixture
def build_with_stub(build, tmp_path, monkeypatch):
    def create_detector(name, settings):
        return StubDetector(registry.locate_model(name), settings)

    def run(sources, training_hashes=(), **settings):
        (tmp_path / "run").write_text(json.dumps(list(training_hashes)))
        models = {"models.proposer": "none", "models.detector": [str(tmp_path / "run")]}
        build(sources, tmp_path / "corpus", models | settings)
        entries = {
            entry["name"]: entry for entry in read_index_json(tmp_path / "corpus")["sources"]
        }
        rows = read_corpus_rows(tmp_path / "corpus", source="raw")
        labels = {tuple(item["label"] for item in row["objects"]) for row in rows}
        return labels, {item["label"]: item for item in entries["raw"].get("label_quality", [])}

    monkeypatch.setattr(registry, "_create_detector", create_detector)
    return run


def make_unlabelled_source(directory, images, **manifest):
    (directory / "raw").mkdir()
    for index, image in enumerate(images):
        image.save(directory / "raw" / f"{index}.png")
    values = {"name": "raw", "kind": "cod", "images": "*.png"}
    return write_yaml(directory / "raw.yaml", values | manifest)


def test_the_default_models_label_an_unlabelled_source(build, data, tmp_path):
    photo = data / "visdrone-det/VisDrone2019-DET-train/images/0000300_00601_d_0000141.jpg"
    source = make_unlabelled_source(tmp_path, [Image.open(photo).crop((360, 470, 780, 765))])
    build(source, tmp_path / "corpus")
    [row] = read_corpus_rows(tmp_path / "corpus")
    labelled = [item for item in row["objects"] if not item["ignore"]]
    assert 2 <= len(labelled) <= 4
    assert ("car", "facebook/detr-resnet-50") in {(i["label"], i["box_by"]) for i in labelled}
    assert read_index_json(tmp_path / "corpus")["models"].keys() >= {
        "proposer",
        "detector",
        "namer",
    }
    assert "precision not measured: car" in (tmp_path / "corpus" / "README.md").read_text()


def test_thresholds_are_fitted_on_human_labels_that_the_detector_has_not_seen(
    build_with_stub, tmp_path
):
    human = make_source(tmp_path, "human", 24)
    raw = make_unlabelled_source(tmp_path, [make_image(seed) for seed in range(2)])
    labels, quality = build_with_stub([human, raw])
    assert labels == {("person", None)}
    assert not quality["person"]["is_calibrated"]

    seen = [row["sha256"] for row in read_corpus_rows(tmp_path / "corpus", source="human")[:3]]
    labels, quality = build_with_stub([human, raw], seen, **{"labelling.calibration_images": 50})
    assert labels == {(None, "car")}
    assert (
        quality["car"]["precision"],
        quality["car"]["recall"],
        quality["car"]["image_count"],
    ) == (1, 1, 21)
    assert quality["person"]["is_calibrated"] and quality["person"]["threshold"] is None


def test_target_classes_limit_the_labels_and_keep_their_spelling(build_with_stub, tmp_path):
    raw = make_unlabelled_source(tmp_path, [make_image(0)], target_classes=["human"])
    assert build_with_stub([raw])[0] == {("human",)}
