"""Files that release 0.1.0 wrote. `fixtures/released/README.md` describes them."""

import json
import lzma
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from labelengine import Corpus
from tests.support.builds import make_source

FIXTURES = Path(__file__).parent / "fixtures/released"
MODELS = Path(__file__).parent / "detector/models/format_1"
STATE_DICT_SHAPES = json.loads(
    lzma.decompress((FIXTURES / "state_dict_shapes.json.xz").read_bytes())
)


def read_rows(corpus, dataset="uavde"):
    """The columns of format 1, read without the product's code."""
    columns = pq.read_schema(next((FIXTURES / "corpus" / dataset).glob("*/*"))).names
    shards = json.loads((corpus / "corpus.json").read_text())["shards"]
    tables = (
        pq.read_table(corpus / shard["path"], columns=columns)
        for shard in shards
        if shard["dataset"] == dataset
    )
    return [row for table in tables for row in table.to_pylist()]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "project")


@pytest.fixture
def forbid_models(monkeypatch):
    def forbid(*class_names):
        import transformers

        for name in class_names:
            monkeypatch.setattr(
                getattr(transformers, name),
                "from_pretrained",
                lambda *_, name=name, **__: pytest.fail(f"{name} was loaded"),
            )

    return forbid


def test_the_corpus_opens_with_every_row(project, cli):
    corpus = Corpus(project / "corpus")
    expected = read_rows(project / "corpus")
    assert len(corpus) == len(expected) == 7
    for row, stored in zip(corpus, expected, strict=True):
        assert (row.image_id, row.image.bytes) == (stored["image_id"], stored["image"]["bytes"])
        assert [list(item.bbox) for item in row.objects] == [o["bbox"] for o in stored["objects"]]
    assert len(Corpus(project / "corpus", "uavcap")) == 1
    assert len(corpus.dropped()) == 7
    cli("verify", project / "corpus")


@pytest.mark.parametrize("keeps_work_directory", [True, False])
def test_adding_a_source_repeats_no_inference(project, build, forbid_models, keeps_work_directory):
    if not keeps_work_directory:
        shutil.rmtree(project / "corpus/.work")
    forbid_models("PreTrainedModel")
    build(make_source(project, "new", 2), project / "corpus", {"captions.count": 1})
    rows = read_rows(project / "corpus")
    assert rows[:7] == read_rows(FIXTURES / "corpus")
    assert [row["source"] for row in rows[7:]] == ["new", "new"]
    assert len(read_rows(project / "corpus", "uavcap")) == 1


def test_rebuilding_the_recipe_reuses_proposals_and_applies_corrections(
    project, build, forbid_models
):
    forbid_models("Sam2Model")
    shutil.rmtree(project / "corpus/.work/results")
    build(project / "recipe.yaml", project / "corpus")

    def get_objects(corpus):
        return [row["objects"] for row in read_rows(corpus) if row["source"] == "stills"]

    objects = get_objects(project / "corpus")
    assert objects == get_objects(FIXTURES / "corpus")
    assert [len(row) for row in objects] == [2, 1, 2]
    assert objects[0][0]["box_by"] == "correction"


@pytest.mark.parametrize("model", STATE_DICT_SHAPES)
def test_state_dict_keys_and_shapes_are_unchanged(model):
    import torch

    from detector.models import build_network
    from detector.settings.training import resolve_train_settings

    with torch.device("meta"):
        network = build_network(resolve_train_settings({"model": model}), 512, pretrained=False)
    shapes = {key: list(tensor.shape) for key, tensor in network.state_dict().items()}
    assert shapes == STATE_DICT_SHAPES[model]


@pytest.mark.parametrize("model", ["cage-s", "rt-ovad"])
def test_a_released_run_gives_the_same_detections(model, tmp_path):
    from detector import Detector

    weights = lzma.decompress((MODELS / f"{model}.safetensors.xz").read_bytes())
    (tmp_path / "model.safetensors").write_bytes(weights)
    detector = Detector(tmp_path, ["boat", "car"])
    actual = detector.detect(FIXTURES / "unlabelled/road.png", threshold=0.0)
    expected = json.loads((FIXTURES / "detections.json").read_text())[model]
    assert list(actual.labels[:5]) == expected["labels"]
    assert actual.scores[:5] == pytest.approx(expected["scores"], abs=2e-5)
    assert actual.boxes[0] == pytest.approx(expected["boxes"][0], abs=0.05)
