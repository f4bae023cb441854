import copy
import json
import sys

import numpy as np
import onnx
import pytest

from detector import Detector
from detector.inference import export
from detector.models.artifact import InferenceDefaults, ModelArtifact
from labelengine.core.boxes import compute_ious
from labelengine.errors import LabelEngineError
from tests.detector.corpora import TINY_RT_OVAD
from tests.detector.runtimes import write_random_run
from tests.support.builds import make_image, make_source

FAMILIES = {"cage-s": {"model": "cage-s"}, "rt-ovad": TINY_RT_OVAD}
TRACE_NETWORK = export._trace_network


@pytest.fixture(scope="module", params=FAMILIES)
def run(request, tmp_path_factory):
    """Its exports share one trace of the network, which is nearly all of their time."""
    pytest.importorskip("onnxruntime")  # which has no build for Python 3.15
    directory = tmp_path_factory.mktemp("export") / "run"
    write_random_run(directory, FAMILIES[request.param] | {"image_size": 128})
    traces = []

    def trace_once(*arguments):
        traces[:] = traces or [TRACE_NETWORK(*arguments)]
        return copy.deepcopy(traces[0])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "_trace_network", trace_once)
        export.export_onnx(directory, directory / "fixed.onnx", prompts="boat,car,tree")
        yield directory


def detect_scene(run, prompts, size=(300, 170)):
    return Detector(run, prompts).detect(make_image(0, size), threshold=0.01)


def assert_same_detections(detections, expected):
    """Of the best 20; nearly equal scores may come in either order."""
    assert len(expected) >= 20 and detections.prompts == expected.prompts
    best = expected[:20]
    distances = np.abs(best.boxes[:, None] - detections.boxes).max(axis=2)
    nearest = np.where(best.classes[:, None] == detections.classes, distances, np.inf).argmin(
        axis=1
    )
    np.testing.assert_allclose(detections.boxes[nearest], best.boxes, atol=0.05)
    np.testing.assert_allclose(detections.scores[nearest], best.scores, atol=1e-4)


def test_prompts_as_an_input_give_pytorchs_detections(run, run_command):
    run_command("export-model", run)
    exported = run / "model.onnx"
    assert [item.name for item in onnx.load(exported).graph.input] == ["image", "text"]
    assert b"site-packages" not in exported.read_bytes()
    for prompts, size in [("car", (128, 128)), ("tree,car,person,boat", (90, 400))]:
        assert_same_detections(
            detect_scene(exported, prompts, size), detect_scene(run, prompts, size)
        )
    assert "exists" in run_command("export-model", run, status=1).err


def test_fixed_prompts_give_pytorchs_detections(run):
    exported = run / "fixed.onnx"
    onnx.checker.check_model(exported, full_check=True)
    assert [item.name for item in onnx.load(exported).graph.input] == ["image"]
    assert_same_detections(detect_scene(exported, None), detect_scene(run, "boat,car,tree"))
    assert_same_detections(
        detect_scene(exported, "tree,boat,car"), detect_scene(run, "tree,boat,car")
    )
    assert set(detect_scene(exported, "car").labels) == {"car"}
    with pytest.raises(LabelEngineError, match="fixed prompts boat, car, tree"):
        Detector(exported, "person")


def test_an_export_is_scored_like_its_run(run, run_command, tmp_path):
    source = make_source(tmp_path, "lake", count=2)
    output = run_command("eval", run / "fixed.onnx", "--on", source, status=1)
    assert "this score needs car, person" in output.err
    run_command("export-model", run, "--out", "new/a.onnx", "--prompts", "person,car")
    actual, exported = (
        json.loads(run_command("eval", model, "--on", source, "--json").out)
        for model in (run, "new/a.onnx")
    )
    assert exported["trained_on"] == actual["trained_on"] and not exported["zero_shot"]
    assert exported["recall50"] == actual["recall50"]
    assert exported["map"] == pytest.approx(actual["map"], abs=1e-3)


def test_int8_is_smaller_and_finds_nearly_the_same_boxes(run, run_command, tmp_path):
    for seed in range(2):
        make_image(seed).save(tmp_path / f"{seed}.jpg")
    run_command("export-model", run, "--out", "a.onnx", "--prompts", "boat,car,tree", "--int8", ".")
    assert (tmp_path / "a.onnx").stat().st_size < 0.9 * (run / "fixed.onnx").stat().st_size
    detections, expected = detect_scene("a.onnx", None), detect_scene(run, "boat,car,tree")[:20]
    assert np.median(compute_ious(expected.boxes, detections.boxes).max(axis=1)) > 0.9


def test_the_default_model_exports_with_its_thresholds(run_command, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(export, "_trace_network", TRACE_NETWORK)
    run = write_random_run(
        tmp_path / "run", {"backbone_architecture": "test_resnet", "image_size": 128}
    )
    artifact = ModelArtifact.load(run)
    artifact.card.inference = InferenceDefaults(thresholds={"car": 0.5}, multi_label=False)
    artifact.save(run / "model.safetensors")
    run_command("export-model", run)
    assert Detector(run / "model.onnx").card == artifact.card
    assert_same_detections(detect_scene(run / "model.onnx", None), detect_scene(run, None))


@pytest.mark.parametrize("module", ["onnx", "onnxscript", "onnxruntime"])
def test_a_missing_extra_is_named_with_its_install_command(run_command, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    hint = "pip install 'uav-label-engine[onnx] @ "
    assert hint in run_command("export-model", "run", status=1).err
    if module == "onnxruntime":
        assert hint in run_command("eval", "a.onnx", "--on", "visdrone", status=1).err
