import os

import pytest

from labelengine.models.hub import locate_model
from labelengine.models.identity import get_model_identity
from labelengine.settings import Settings


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("labelengine.models.hub.get_cache_directory", lambda: tmp_path / "cache")


def test_a_local_revision_is_the_content_hash(tmp_path):
    weights = tmp_path / "a" / "model" / "model.safetensors"
    weights.parent.mkdir(parents=True)
    weights.write_bytes(bytes(20_000_000))
    original, stat = locate_model(str(weights.parent)), weights.stat()

    (tmp_path / "a").rename(tmp_path / "b")
    weights = tmp_path / "b" / "model" / "model.safetensors"
    assert locate_model(str(weights.parent)).identity == original.identity

    with weights.open("r+b") as file:
        file.seek(10_005_000)
        file.write(b"\x01")
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert locate_model(str(weights.parent)).revision != original.revision


def test_a_new_hub_revision_changes_the_identity_in_the_same_process(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--acme--sam"
    (repository / "refs").mkdir(parents=True)
    settings = Settings(models={"proposer": "acme/sam"})
    for commit in ("a" * 40, "b" * 40):
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "snapshots" / commit / "model.safetensors").touch()
        (repository / "refs" / "main").write_text(commit)
        assert get_model_identity(settings, "proposer") == ("acme/sam", commit)
