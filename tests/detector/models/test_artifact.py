"""Models of format version 1 must load, and give the same outputs, while we read that version.

`format_1/` contains two complete models. Their weights repeat a short random pattern, so they
compress to almost nothing. The first release wrote them: never write them again.
"""

import json
import lzma
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import save_file

from detector.inference.runtimes import load_fused_network
from detector.models.artifact import ModelArtifact
from detector.models.base import to_network_input
from labelengine.errors import LabelEngineError
from tests.detector.corpora import TINY_RT_OVAD

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
# With every token as a query, rounding cannot change which are chosen.
MODELS = {"cage-s": {"model": "cage-s"}, "rt-ovad": TINY_RT_OVAD | {"rt_ovad.queries": 500}}


def make_inputs():
    waves = torch.arange(64 * 96 * 3.0, dtype=torch.double).square().mul(1e-3).sin().float()
    pixels = ((waves + 1) * 127).to(torch.uint8).view(1, 64, 96, 3)
    return (
        to_network_input(pixels),
        waves[-1024:].view(1, 2, 512),
        torch.ones(1, 2, dtype=torch.bool),
    )


def compute_mean_outputs(artifact):
    """Means over all candidates, which no tie between two of them can change."""
    boxes, scores = load_fused_network(artifact)(*make_inputs())
    return [*boxes[0].mean(dim=0).tolist(), *scores[0].logit().mean(dim=0).tolist()]


def decompress_model(model, directory):
    packed = (FIXTURE_DIRECTORY / f"{model}.safetensors.xz").read_bytes()
    (directory / "model.safetensors").write_bytes(lzma.decompress(packed))
    return directory / "model.safetensors"


@pytest.mark.parametrize("model", MODELS)
def test_format_1_loads_and_gives_the_same_outputs(model, tmp_path):
    artifact = ModelArtifact.load(decompress_model(model, tmp_path))
    assert (artifact.card.format_version, artifact.card.train_settings.model) == (1, model)
    assert (artifact.card.labels, artifact.training_images.identifiers.tolist()) == (
        ["boat", "car"],
        [1, 2],
    )
    expected = json.loads((FIXTURE_DIRECTORY / "answers.json").read_text())[model]
    assert compute_mean_outputs(artifact) == pytest.approx(expected, abs=2e-3)


def test_a_newer_format_is_refused_by_name(tmp_path):
    artifact = ModelArtifact.load(decompress_model("rt-ovad", tmp_path))
    ModelArtifact(replace(artifact.card, format_version=3), {}).save(tmp_path / "newer")
    with pytest.raises(LabelEngineError, match=r"newer has format version 3.*Upgrade"):
        ModelArtifact.load(tmp_path / "newer")


def test_missing_truncated_and_foreign_files_are_named(tmp_path):
    with pytest.raises(LabelEngineError, match=r"model.safetensors does not exist"):
        ModelArtifact.load(tmp_path)
    (tmp_path / "cut").write_bytes(decompress_model("rt-ovad", tmp_path).read_bytes()[:-100])
    save_file({"weight": torch.ones(1)}, tmp_path / "foreign")
    for name in ("cut", "foreign"):
        with pytest.raises(LabelEngineError, match=f"{name} is damaged, or was not written by"):
            ModelArtifact.load(tmp_path / name)
