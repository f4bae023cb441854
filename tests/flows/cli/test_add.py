import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from labelengine.discovery import infer_manifest
from labelengine.manifest import load_manifest
from labelengine.recipes.check import check_target
from labelengine.sources.listing import list_source
from tests.support.builds import make_image, read_corpus_rows, write_yaml
from tests.support.exports import (
    DATA_YAML,
    UNIQUE_IMAGE,
    YOLO,
    expand_files,
    make_mask,
    make_voc,
    read_samples,
    write_files,
    write_video,
)

FILES = expand_files(["train", "valid"], {"{}/images/a.jpg": UNIQUE_IMAGE, "{}/labels/a.txt": YOLO})
FILES["data.yaml"] = DATA_YAML


def test_add_then_build(cli, build, tmp_path):
    write_files(tmp_path / "my flights", FILES)
    assert "labelengine build my-flights.yaml" in cli("add", "my flights", cwd=tmp_path).stdout
    assert Image.open(tmp_path / "my-flights.preview.jpg").width > 1000
    build(tmp_path / "my-flights.yaml", tmp_path / "corpus")
    rows = read_corpus_rows(tmp_path / "corpus")
    assert {row["split"]: [o["label"] for o in row["objects"]] for row in rows} == {
        "train": ["car", "person"],
        "val": ["car", "person"],
    }
    assert not build(tmp_path / "my flights", tmp_path / "corpus").worked


def test_split_directory_uses_class_names_of_its_parent(tmp_path):
    assert infer_manifest(write_files(tmp_path, FILES) / "valid").class_names == ["car", "person"]


def test_add_inside_the_source_keeps_edits_and_excludes_contact_sheet(cli, tmp_path):
    root = write_files(tmp_path / "set", {"a.jpg": UNIQUE_IMAGE})
    cli("add", ".", cwd=root)
    file = root / "set.yaml"
    for manifest in (load_manifest(file), infer_manifest(root)):
        assert [entry.path for entry in list_source(manifest).entries] == ["a.jpg"]
    cli("add", ".", cwd=root)
    file.write_text(edited := file.read_text().replace("unknown", "CC0-1.0"))
    assert "--force" in cli("add", ".", cwd=root, status=1).stderr
    assert file.read_text() == edited


def test_add_prompts_for_thing_classes_in_a_terminal(tmp_path):
    files = {
        "a.jpg": UNIQUE_IMAGE,
        "masks/a.png": make_mask(),
        "classes.txt": "background\ncar\nperson\n",
    }
    command = [
        Path(sys.executable).with_name("labelengine"),
        "add",
        write_files(tmp_path / "set", files),
    ]
    controller, terminal = pty.openpty()
    os.write(controller, b"7\n2\n")
    subprocess.run(command, stdin=terminal, stdout=terminal, cwd=tmp_path, check=True, timeout=120)
    os.close(terminal)
    os.close(controller)
    assert load_manifest(tmp_path / "set.yaml").class_names == ["person"]


def test_add_prints_no_control_characters_and_writes_target_classes(cli, tmp_path):
    name = "car\x1b]0;title\x07\x9b2J"
    files = {f"{name}/a.jpg": UNIQUE_IMAGE, f"{name}/a.txt": YOLO, "classes.txt": f"{name}\nbus"}
    write_files(tmp_path / "set", files)
    result = cli("add", "set", "--classes", "cow, pickup truck,", cwd=tmp_path)
    assert "title" in result.stdout
    assert not {"\x1b", "\x07", "\x9b"} & {*result.stdout, *(tmp_path / "set.yaml").read_text()}
    assert load_manifest(tmp_path / "set.yaml").target_classes == ("cow", "pickup truck")


@pytest.fixture
def flights(tmp_path):
    """A memory card, and frames from it of which one is labelled."""
    frames = [make_image(number) for number in range(3)]
    files = {
        "frames/f1.jpg": frames[1],
        "frames/f1.xml": make_voc(),
        "frames/other.jpg": UNIQUE_IMAGE,
    }
    files |= {"DCIM/DJI_001/DJI_0001.SRT": "1\n", "MISC/THM/100/DJI_0001.jpg": UNIQUE_IMAGE}
    root = write_files(tmp_path / "flights", files)
    for suffix in (".MP4", ".LRF", "_Proxy.mp4"):
        write_video(root / f"DCIM/DJI_001/DJI_0001{suffix}", frames)
    return root


def test_videos_with_labelled_frames(flights):
    manifest, samples = infer_manifest(flights), read_samples(flights)
    assert (manifest.kind, manifest.deduplicates, manifest.sequence) == ("fop", True, None)
    assert {path: (s.find_objects, s.complete_for) for path, s in samples.items()} == {
        "frames/f1.jpg": (False, ["car", "person"]),
        "frames/other.jpg": (True, []),
        **{f"DCIM/DJI_001/DJI_0001.MP4#{frame}": (True, []) for frame in range(3)},
    }


def test_check_reports_each_kind_of_problem(tmp_path):
    files = expand_files("abcd", {"{}.jpg": UNIQUE_IMAGE}) | {
        "a.txt": "0 .5 .5 0 .1\n0 1.5 .5 .1 .1\n7 .5 .5 .1 .1\n",
        "b.txt": "0 .5 .5\n",
        "c.jpg": b"not an image",
        "c.txt": YOLO,
        "gone.txt": YOLO,
    }
    write_files(tmp_path / "set", files)
    values = {"name": "set", "labels": {"format": "yolo", "path": "{stem}.txt"}}
    file = write_yaml(tmp_path / "set.yaml", values | {"classes": ["car", "person"]})
    (check,) = check_target(str(file), None)
    assert (check.images, check.labels) == (4, {"car": 4, "person": 2})
    assert {problem.partition(",")[0].partition(":")[0] for problem in check.problems} == {
        *("unknown class (1)", "bad label file (1)", "image does not decode (1)", "empty box (1)"),
        *("outside the image (1)", "labels without image (1)", "no labels (1)"),
    }


def test_check_of_a_recipe_sums_its_sources(cli, tmp_path):
    write_files(tmp_path / "one", FILES)
    sources = ["one", {"source": "one", "name": "two", "only_splits": ["valid"]}, "carpk"]
    recipe = write_yaml(tmp_path / "recipe.yaml", {"sources": sources})
    check = json.loads(cli("check", recipe, "--json", "--data-root", tmp_path).stdout)
    assert [check["objects"], *(each["objects"] for each in check["sources"])] == [6, 4, 2, 0]
    assert check["problems"][0].startswith("carpk")
