import hashlib
import subprocess
import sys

import numpy as np
import pytest
import torch

from detector.data.image_hashes import ImageIdentity, TrainingImages
from detector.models.artifact import ModelArtifact
from detector.proposer import RunProposer
from labelengine.imaging.perceptual_hash import compute_perceptual_hash
from labelengine.models.hub import locate_model
from labelengine.models.runtime import release_models
from labelengine.settings import Settings
from tests.detector.runtimes import TwoLabelRuntime, draw_rectangles, make_card
from tests.support.builds import make_image

SHA256 = hashlib.sha256(b"file").hexdigest()


def write_run(directory, weight=0.0):
    identity = ImageIdentity([SHA256], [compute_perceptual_hash(make_image(0))])
    images, card = TrainingImages.from_identities([identity]), make_card({"model": "cage-s"})
    ModelArtifact(card, {"weight": torch.tensor([weight])}, images).save(
        directory / "model.safetensors"
    )
    return RunProposer(locate_model(str(directory)), Settings())


def test_each_object_is_one_proposal_with_its_class_scores(tmp_path, monkeypatch):
    monkeypatch.setattr("detector.inference.runtimes.TorchRuntime", lambda _: TwoLabelRuntime())
    images = [draw_rectangles((256, 128), objects) for objects in ([("car", (8, 8, 40, 40))], [])]
    [proposal], empty = write_run(tmp_path).propose_boxes(images, [])
    release_models()
    np.testing.assert_allclose(proposal.box, (8, 8, 40, 40))
    assert proposal.class_scores == pytest.approx({"car": 0.9, "person": 0.45}, abs=1e-4)
    assert empty == []


def test_the_cache_key_follows_weights_and_prompts_only(tmp_path):
    key = write_run(tmp_path).get_cache_key([])
    (tmp_path / "model.onnx").write_text("an export")
    proposer = RunProposer(locate_model(str(tmp_path)), Settings())
    assert (
        proposer.get_cache_key(["car", "person", "boat"]) == key != proposer.get_cache_key(["car"])
    )
    assert write_run(tmp_path, weight=1.0).get_cache_key([]) != key


def test_training_images_are_recognised_by_bytes_or_appearance(tmp_path):
    proposer = write_run(tmp_path)
    assert proposer.is_training_image(SHA256, b"")
    assert proposer.is_training_image("0", compute_perceptual_hash(make_image(0).resize((99, 77))))
    assert not proposer.is_training_image("0", compute_perceptual_hash(make_image(1)))


def test_only_runs_are_supported_and_planning_does_not_import_torch(tmp_path, small_encoder):
    write_run(tmp_path)
    assert not RunProposer.supports_model(locate_model(small_encoder))
    code = (
        "import sys; from detector.proposer import RunProposer, Settings, locate_model;"
        "files = locate_model(sys.argv[1]); assert RunProposer.supports_model(files);"
        "RunProposer(files, Settings()).get_cache_key([]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
