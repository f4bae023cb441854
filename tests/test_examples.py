"""Runs the examples, and applies corrections in real builds."""

import io
import json
import runpy
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import yaml
from PIL import Image

from labelengine import Corpus
from labelengine.export import export
from tests.support.builds import make_image

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name, *arguments):
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as output:
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return output.getvalue()


def write_recipe(directory, manifest=(), **recipe_keys):
    source = {
        "name": "farm",
        "kind": "fod",
        "root": "farm",
        "images": "*.png",
        "labels": {"format": "yolo", "path": "{stem}.txt"},
        "classes": {0: "cow"},
        **dict(manifest),
    }
    (directory / "recipe.yaml").write_text(yaml.safe_dump({"sources": [source], **recipe_keys}))
    return directory / "recipe.yaml"


@pytest.fixture(scope="module")
def project(tmp_path_factory, build):
    """A directory with `corpus` and its export `review`: two images with three cows each."""
    directory = tmp_path_factory.mktemp("built")
    (directory / "farm").mkdir()
    for name, sigma in (("a", 30), ("b", 60)):
        Image.effect_noise((400, 200), sigma).save(directory / "farm" / f"{name}.png")
        cows = [f"0 {x} 0.5 0.1 0.2\n" for x in (0.1, 0.5, 0.9)]
        (directory / "farm" / f"{name}.txt").write_text("".join(cows))
    run_example(
        "build_and_export.py", write_recipe(directory), directory / "corpus", directory / "review"
    )
    return directory


def test_explore_corpus(project, tmp_path):
    output = run_example("explore_corpus.py", project / "corpus", tmp_path / "sheet.jpg")
    assert "farm/a.png 400x200 3 boxes" in output
    assert Image.open(tmp_path / "sheet.jpg").width > 1280


def test_torch_dataset(project):
    assert "farm/b.png (3, 200, 400) 3 boxes" in run_example("torch_dataset.py", project / "corpus")


def test_train_and_detect(project, tmp_path):
    output = run_example("train_and_detect.py", project / "corpus", tmp_path / "run", 1)
    assert output.count("'label': 'cow'") == 3


def test_the_report_command(project, cli):
    report = project / "corpus/report.html"
    expected = report.read_bytes()
    report.unlink()
    cli("report", project / "corpus")
    assert report.read_bytes() == expected


def test_corrections_reach_a_corpus_with_other_tiles(project, build):
    coco = json.loads((project / "review/annotations/instances_train.json").read_text())
    coco["categories"].append({"id": 2, "name": "highland calf"})
    coco["annotations"][0]["category_id"] = 2
    coco["annotations"][1] = {"image_id": 1, "category_id": 1, "bbox": [300, 10, 20, 30]}
    (project / "fixed.json").write_text(json.dumps(coco))
    settings = {"tiles.size": 256, "tiles.above": 256}
    recipe = write_recipe(project, corrections=["fixed.json"], settings=settings)
    build(recipe, project / "corrected")

    corpus = Corpus(project / "corrected")
    boxes = corpus.to_pandas().query("parent_id == 'farm/a.png'")
    assert boxes[["x0", "label", "box_by", "label_by"]].values.tolist() == [
        [20, "highland calf", "source", "correction"],
        [340 - 144, "cow", "source", "source"],
        [300 - 144, "cow", "correction", "correction"],
    ]
    assert corpus.filter(label_by="correction").to_pandas().parent_id.nunique() == 1
    assert corpus.dropped().reason.tolist() == ["deleted by a correction"]
    assert corpus.vocabulary.lookup("highland calf") == "highland calf"


def test_a_corrected_image_is_kept_instead_of_its_copy(project, build, tmp_path):
    shutil.copytree(project / "farm", tmp_path / "farm")
    for suffix in (".png", ".txt"):  # these sort first, and so would be the ones kept
        shutil.copy(tmp_path / f"farm/a{suffix}", tmp_path / f"farm/0{suffix}")
        shutil.copy(tmp_path / f"farm/b{suffix}", tmp_path / f"farm/1{suffix}")
    coco = json.loads((project / "review/annotations/instances_train.json").read_text())
    del coco["annotations"][0]
    (tmp_path / "fixed.json").write_text(json.dumps(coco))
    build(write_recipe(tmp_path, corrections="fixed.json"), tmp_path / "corpus")
    boxes = {row.image_id: len(row.objects) for row in Corpus(tmp_path / "corpus")}
    assert boxes == {"farm/1.png": 3, "farm/a.png": 2}


def test_a_corrected_frame_is_never_redundant(build, tmp_path):
    (tmp_path / "farm").mkdir()
    for index in range(3):
        make_image("hover").save(tmp_path / f"farm/{index}.png", compress_level=index)
        (tmp_path / f"farm/{index}.txt").write_text("0 0.5 0.5 0.1 0.2")
    manifest = {"kind": "fop", "sequence": r"(?P<frame>\d+)"}
    build(write_recipe(tmp_path, manifest), tmp_path / "corpus", {"dedup.enabled": False})
    export(Corpus(tmp_path / "corpus"), "coco", tmp_path / "review")
    coco = json.loads((tmp_path / "review/annotations/instances_train.json").read_text())
    coco["annotations"][2]["bbox"][0] += 5
    (tmp_path / "fixed.json").write_text(json.dumps(coco))
    recipe = write_recipe(tmp_path, manifest, corrections="fixed.json")
    build(recipe, tmp_path / "corpus", {"dedup.enabled": True})
    assert [row.frame for row in Corpus(tmp_path / "corpus")] == [0, 2]
