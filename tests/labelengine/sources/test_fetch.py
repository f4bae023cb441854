import hashlib
import io
import json
import zipfile
from contextlib import nullcontext

import pytest

from flows.cli.fetching import fetch_sources
from labelengine.errors import LabelEngineError
from labelengine.manifest import load_manifest
from labelengine.recipes.source_status import get_source_status
from labelengine.sources.fetch import fetch_source
from tests.support.builds import write_yaml

LABEL = b"0 0.5 0.5 0.2 0.2\n"


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_null_progress_bar(title):
    return nullcontext(lambda done, total: None)


@pytest.fixture
def write_manifest(server, tmp_path):
    """Writes the manifest of a source with an archive of images and a loose label file."""
    server.files = {"images.zip": make_zip({"images/a.jpg": b"a" * 999}), "a.txt": LABEL}

    def run(name="set", label_file=None, **more):
        checksum = hashlib.sha256(server.files["images.zip"]).hexdigest()
        files = [
            {"url": server.url("images.zip"), "sha256": checksum},
            {"url": server.url("a.txt"), "into": "labels"} | (label_file or {}),
        ]
        values = {
            "name": name,
            "images": "images/*",
            "labels": {"format": "yolo", "path": "labels/{stem}.txt"},
            "classes": ["car"],
            "download": {"files": files},
        }
        return write_yaml(tmp_path / f"{name}.yaml", values | more)

    return run


def test_fetch_changes_the_status_to_present(cli, server, write_manifest, tmp_path):
    file, options = write_manifest(), ("--data-root", tmp_path / "data")
    assert "labelengine fetch" in cli("sources", file, *options).stdout
    assert "Present: 1 of 1" in cli("fetch", file, *options).stdout
    assert (tmp_path / "data/set/labels/a.txt").read_bytes() == LABEL
    assert not list(tmp_path.rglob("*.zip"))
    (status,) = json.loads(cli("sources", file, "--json", *options).stdout)
    assert (status["state"], status["images"]) == ("present", 1)


def test_only_missing_files_are_fetched_again(server, write_manifest):
    manifest = load_manifest(write_manifest())
    del server.files["a.txt"]
    assert "404" in fetch_sources([manifest])[0]
    assert get_source_status(manifest).state == "partial"
    server.files["a.txt"] = LABEL
    assert fetch_sources([manifest]) == fetch_sources([manifest]) == []
    assert len(server.start_offsets) == 2
    (manifest.root / "images/a.jpg").unlink()
    fetch_sources([manifest])
    assert (len(server.start_offsets), get_source_status(manifest).state) == (3, "present")


def test_an_interrupted_transfer_resumes_in_the_next_call(server, write_manifest):
    manifest = load_manifest(write_manifest())
    server.disconnect_offsets = [500, 0, 0]
    assert fetch_sources([manifest])
    assert get_source_status(manifest).state == "missing"
    assert not fetch_sources([manifest])
    assert server.start_offsets[-2:] == [500, 0]


def test_one_failure_does_not_stop_the_others(write_manifest):
    bad, good = (
        load_manifest(write_manifest("bad", {"md5": "0" * 32})),
        load_manifest(write_manifest("good")),
    )
    (failure,) = fetch_sources([bad, good])
    assert failure.startswith("bad:")
    assert "md5 checksum" in failure
    assert get_source_status(good).state == "present"


def test_existing_files_are_used_and_not_replaced(server, write_manifest):
    manifest = load_manifest(write_manifest())
    (manifest.root / "images").mkdir(parents=True)
    (manifest.root / "images/a.jpg").write_bytes(b"mine")
    (manifest.root / "images.zip").write_bytes(server.files.pop("images.zip"))
    assert fetch_source(manifest, make_null_progress_bar) == [manifest.root / "images/a.jpg"]
    assert (manifest.root / "images/a.jpg").read_bytes() == b"mine"
    assert (manifest.root / "images.zip").exists()


@pytest.mark.parametrize(
    "destination", [{"into": "../other"}, {"name": "..\\a.txt"}, {"into": "C:"}]
)
def test_a_file_stays_inside_the_root(server, write_manifest, destination):
    with pytest.raises(LabelEngineError, match="inside `root`"):
        fetch_source(load_manifest(write_manifest(label_file=destination)), make_null_progress_bar)
    assert not server.start_offsets


def test_a_manual_download_prints_instructions(write_manifest, capsys):
    manifest = load_manifest(write_manifest(download={"instructions": "Sign the form."}))
    assert fetch_sources([manifest]) == []
    assert f"Sign the form. Extract into {manifest.root}" in capsys.readouterr().out
    assert not manifest.root.exists()


def test_fewer_images_than_official_and_another_layout_are_flagged(write_manifest):
    manifest = load_manifest(write_manifest(official_images=2))
    fetch_source(manifest, make_null_progress_bar)
    assert "1 of the official 2" in get_source_status(manifest).hint
    for directory in ("images", "labels"):
        (manifest.root / directory).rename(manifest.root / f"{directory}2")
    status = get_source_status(manifest)
    assert status.state == "wrong layout"
    assert "images2/*.jpg" in status.hint


def test_every_builtin_source_has_download_instructions(cli, tmp_path):
    statuses = json.loads(cli("sources", "--json", "--data-root", tmp_path).stdout)
    assert {"carpk", "university-1652", "simd", "xview"} <= {each["name"] for each in statuses}
    assert all(each["state"] == "missing" and each["remedy"] for each in statuses)


def test_all_unavailable_models_are_reported(cli, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    error = cli("fetch", "--models", "paper", env=offline, status=1).stderr
    for name in ("dinov2", "sam-vit-huge", "Qwen2.5-VL", "resnet50_clip", "vit_base_patch32"):
        assert name in error
