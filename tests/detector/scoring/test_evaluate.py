import json

import pytest
from msgspec.structs import replace

from detector.data.image_hashes import ImageIdentity, TrainingImages
from detector.scoring.novelty import NOVEL_CLASSES, find_training_overlap, resolve_novel_classes
from detector.settings.training import resolve_train_settings
from detector.training.data import TrainingData
from labelengine.recipes.targets import resolve_targets
from labelengine.storage import hash_file
from tests.detector.runtimes import draw_rectangles, make_card
from tests.support.builds import make_image, write_yaml

CAR, PERSON, BOAT = (20, 20, 80, 60), (120, 40, 140, 80), (160, 100, 240, 140)
PROTOCOLS = ("coco", "visdrone", "cage")


def write_image(root, split, name, drawn_objects, labelled):
    for kind in ("images", "labels"):
        (root / kind / split).mkdir(parents=True, exist_ok=True)
    draw_rectangles((256, 160), drawn_objects).save(root / "images" / split / f"{name}.png")
    tags = ("xmin", "ymin", "xmax", "ymax")
    objects = (
        f"<object><name>{label}</name><bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
        + "</bndbox></object>"
        for label, box in labelled
    )
    text = f"<annotation>{''.join(objects)}</annotation>"
    (root / "labels" / split / f"{name}.xml").write_text(text)


@pytest.fixture
def manifest_path(tmp_path, blob_runtime):
    """In `val`, the car and one of two boats can be found; in `train`, everything."""
    car, boat, undetectable_boat = ("car", CAR), ("boat", BOAT), ("boat", PERSON)
    all_objects = [car, boat, ("person", PERSON)]
    write_image(tmp_path / "farm", "train", "a", all_objects, all_objects)
    write_image(tmp_path / "farm", "val", "b", [car, boat], [car, boat])
    write_image(tmp_path / "farm", "val", "c", [], [undetectable_boat])
    manifest = {"name": "farm", "root": "farm", "images": "images/{split}/*", "complete": True}
    manifest["labels"] = {"format": "voc", "path": "labels/{split}/{stem}.xml"}
    write_yaml(tmp_path / "no-classes.yaml", manifest)
    classes = {"car": "car", "person": "person", "boat": "boat"}
    return write_yaml(tmp_path / "farm.yaml", manifest | {"classes": classes})


@pytest.fixture
def run_eval(run_command):
    return lambda *options: json.loads(run_command("eval", "run", "--json", "--on", *options).out)


def test_every_kind_of_target_gives_the_same_score(manifest_path, run_eval, build, tmp_path):
    write_yaml(tmp_path / "recipe.yaml", {"sources": ["farm.yaml"]})
    build([manifest_path], tmp_path / "corpus")
    for target in (manifest_path, "no-classes.yaml", "recipe.yaml", "farm", "corpus"):
        result = run_eval(target)
        assert (result["split"], result["images"], result["size"]) == ("val", 2, 256)
        assert result["map"] == result["ap50"] == pytest.approx((1 + 51 / 101) / 2)
        assert run_eval(target, "--split", "Train")["map"] == 1
        assert run_eval(target, "--split", "all")["split"] == "train + val"


def test_a_recipes_split_map_selects_the_validation_split(manifest_path, run_eval, tmp_path):
    split_map = {"train": "val", "val": "train"}
    write_yaml(tmp_path / "recipe.yaml", {"sources": ["farm.yaml"], "split_map": split_map})
    assert run_eval("recipe.yaml")["images"] == 1


def test_a_built_in_source_by_each_protocol(blob_runtime, run_eval, build, tmp_path):
    """Three false cars lie on what is ignored, and outscore the true one."""
    root = tmp_path / "visdrone" / "VisDrone2019-DET-test-dev"
    for kind in ("images", "annotations"):
        (root / kind).mkdir(parents=True)
    cars = [("car", (10, y, 50, y + 20)) for y in (0, 30, 60, 90)]
    draw_rectangles((256, 160), cars).save(root / "images" / "1_1_d.png")
    rows = ["0,0,60,55,0,0,0,0", "10,60,40,20,0,11,0,0", "10,90,40,20,1,4,0,0"]
    (root / "annotations" / "1_1_d.txt").write_text("\n".join(rows))
    build(["visdrone"], tmp_path / "corpus", data_root=tmp_path)
    for target in (("visdrone", "--data-root", tmp_path), ("corpus",)):
        results = [run_eval(*target, "--split", "test", "--protocol", name) for name in PROTOCOLS]
        assert [result["ap50"] for result in results] == pytest.approx([1, 0.5, 0.995 / 4])
        assert results[0]["images"] == 1


def test_zsd_and_gzsd(manifest_path, run_eval):
    zsd = run_eval(manifest_path, "--protocol", "zsd", "--novel", "Boat")
    assert (zsd["prompts"], zsd["recall50"], zsd["groups"]) == ({"boat": "boat"}, 0.5, {})
    groups = run_eval(manifest_path, "--protocol", "gzsd", "--novel", "boat")["groups"]
    assert groups["base"] == {"ap50": 1, "recall50": 1}
    assert groups["novel"] == pytest.approx({"ap50": 51 / 101, "recall50": 0.5})
    assert groups["harmonic_mean"] == pytest.approx({"ap50": 102 / 152, "recall50": 2 / 3})


@pytest.mark.parametrize("source", NOVEL_CLASSES)
def test_the_papers_splits_fit_the_manifests(source, tmp_path):
    classes = resolve_targets([source], tmp_path).sources[0].manifest.class_names
    novel = resolve_novel_classes([source], classes, {}, None)
    sizes = {"xview": (48, 12), "dota-1.0": (11, 4), "dota-1.5": (12, 4)}
    assert (len(classes) - len(novel), len(novel)) == sizes.get(source, (16, 4))


def test_zero_shot_flag_follows_the_training_data(manifest_path, blob_runtime, run_eval, tmp_path):
    def get_zero_shot_flags():
        by_class = run_eval(manifest_path, "--protocol", "gzsd", "--novel", "boat")
        return run_eval(manifest_path)["zero_shot"], by_class["zero_shot"]

    assert get_zero_shot_flags() == (True, False)
    blob_runtime.card = replace(blob_runtime.card, labels=["car"], sources={"farm-train": 1})
    assert get_zero_shot_flags() == (False, True)
    blob_runtime.card = replace(blob_runtime.card, aliases=["Boats"])
    assert get_zero_shot_flags() == (False, False)
    blob_runtime.card = replace(blob_runtime.card, aliases=[], sources={"renamed": 1})
    assert get_zero_shot_flags() == (True, True)
    identity = ImageIdentity([hash_file(tmp_path / "farm/images/val/b.png")])
    blob_runtime.training_images = TrainingImages.from_identities([identity])
    assert get_zero_shot_flags() == (False, False)


@pytest.mark.parametrize(
    ("trained_source", "scored", "is_same_dataset"),
    [
        ("visdrone", "VisDrone2019-DET-val", True),
        ("train", "test", True),
        ("dota-1.0", "dota-2.0", True),
        ("lae-1m-images", "dior", True),
        ("uavdt-sot", "uavdt", True),
        ("dior", "dota-1.0", False),
        ("uav123", "uavdt", False),
        ("train", "simd", False),
    ],
)
def test_splits_of_one_dataset_are_matched_by_name(trained_source, scored, is_same_dataset):
    card = replace(make_card({"model": "cage-s"}), sources={trained_source: 1})
    assert (
        bool(find_training_overlap(card, TrainingImages(), [scored], [], []).sources)
        == is_same_dataset
    )


def test_a_prompt_file_chooses_classes_and_their_texts(manifest_path, run_eval, tmp_path):
    (tmp_path / "some.txt").write_text("car\n")
    assert run_eval(manifest_path, "--prompts", "some.txt")["classes"].keys() == {"car"}
    (tmp_path / "swapped.txt").write_text("car: boat\nboat: car\n")
    assert run_eval(manifest_path, "--prompts", "swapped.txt")["map"] == 0


def test_tiles_find_what_a_small_input_loses(manifest_path, run_eval):
    options = manifest_path, "--split", "train", "--size", 64
    write_image(manifest_path.parent / "farm", "train", "a", *[[("car", (100, 50, 110, 60))]] * 2)
    assert (run_eval(*options)["ap50"], run_eval(*options, "--tile", 64)["ap50"]) == (0, 1)


def test_text_output_lists_scored_and_skipped_images(manifest_path, run_command, tmp_path):
    (tmp_path / "farm/images/val/c.png").write_text("no image")
    lines = run_command("eval", "run", "--on", manifest_path).out.splitlines()
    assert lines[0] == "cage-s on farm, split val: 1 image, no tiles, at 256 px, protocol coco"
    assert lines[1] == "Prompts: boat, car, person"
    assert lines[2].startswith("Zero-shot on this dataset.")
    assert lines[3].startswith("Skipped: image does not decode (1).")
    assert lines[-1].startswith("mAP 1.000 (medium 1.000), AP50 1.000")


def test_invalid_options_are_refused(manifest_path, run_command, tmp_path):
    (tmp_path / "person.txt").write_text("person")
    for options, message in [
        (("farm/images/val/b.png",), "has no labelled image"),
        ((manifest_path, "--split", "test"), "Choose from: all, train, val"),
        ((manifest_path, "--protocol", "zsd"), "Name the novel classes"),
        ((manifest_path, "--protocol", "zsd", "--novel", "cow"), "'cow' is not among"),
        ((manifest_path, "--novel", "car"), "needs --protocol"),
        ((manifest_path, "--prompts", "car,boat"), "is not a file"),
        ((manifest_path, "--prompts", "person.txt"), "no labelled object to score"),
    ]:
        assert message in run_command("eval", "run", "--on", *options, status=1).err


def test_a_recipe_is_scored_with_the_corrections_and_splits_of_its_corpus(
    blob_runtime, run_eval, run_command, build, tmp_path
):
    """Every image has a boat that is labelled as a car until the corrections rename it."""
    for index in range(12):
        box = (10 + 12 * index, 10 + 7 * index, 60 + 14 * index, 50 + 8 * index)
        write_image(tmp_path / "lake", "train", f"{index}", [("boat", box)], [("car", box)])
    source = {"name": "lake", "root": "lake", "images": "images/{split}/*", "complete": True}
    source["labels"] = {"format": "voc", "path": "labels/{split}/{stem}.xml"}
    recipe = {"sources": [source], "settings": {"split.val_share": 0.4}}
    build([write_yaml(tmp_path / "recipe.yaml", recipe)], tmp_path / "corpus")
    run_command("export", "corpus", "--format", "coco", "--out", "review")
    [file] = (tmp_path / "review").rglob("*val*.json")
    file.write_text(file.read_text().replace('"car"', '"boat"'))
    build(
        [write_yaml(tmp_path / "recipe.yaml", recipe | {"corrections": str(file)})],
        tmp_path / "corpus",
    )

    expected = run_eval("corpus")
    assert expected["split"] == "val" and 0 < expected["images"] < 12
    assert expected["classes"]["boat"]["ap50"] == 1
    assert run_eval("recipe.yaml") == expected


@pytest.mark.parametrize("has_stored_hashes", [True, False], ids=["format 2", "format 1"])
def test_tiled_and_re_encoded_training_images_are_recognised_under_another_name(
    blob_runtime, run_eval, build, tmp_path, monkeypatch, has_stored_hashes
):
    for name, seeds in (("survey", (0, 1)), ("renamed", (0, 1, 2))):
        for seed in seeds:
            write_image(tmp_path / name, "train", f"{name}{seed}", [], [("car", CAR)])
            file = tmp_path / name / f"images/train/{name}{seed}.png"
            file.unlink()
            image = make_image(seed).resize((2100, 1000) if seed == 0 else (256, 160))
            image.save(file.with_suffix(".tif" if name == "survey" else ".jpg"))
    build([tmp_path / "survey"], tmp_path / "corpus")
    if not has_stored_hashes:
        monkeypatch.setattr("detector.data.corpus.read_image_hashes", lambda *_: {})
    data = TrainingData(tmp_path / "corpus", resolve_train_settings({"model": "cage-s"}))
    assert any(row.size != row.parent_size for row in data.rows)
    blob_runtime.training_images = data.images
    result = run_eval("renamed")
    assert (result["images"], result["trained_on"]["images"], result["zero_shot"]) == (3, 2, False)


def test_the_report_explains_each_error(manifest_path, run_command, tmp_path):
    """One boat is labelled as a person, one car has no box, and one boat is invisible."""
    name = "<img src=x onerror=a>"
    drawn = [("boat", BOAT), ("car", CAR), ("person", PERSON)]
    write_image(tmp_path / "farm", "val", name, drawn, [("person", BOAT), ("person", PERSON)])
    printed = json.loads(
        run_command("eval", "run", "--on", manifest_path, "--out", "out", "--json").out
    )
    stored = json.loads((tmp_path / "out/evaluation.json").read_text())
    analysis = stored.pop("analysis")
    assert stored == printed
    cells = {(cell["label"], cell["predicted"]): cell["count"] for cell in analysis["confusion"]}
    correct = {(label, label): 1 for label in ("car", "boat", "person")}
    assert cells == correct | {("person", "boat"): 1, (None, "car"): 1, ("boat", None): 1}
    car = analysis["classes"]["car"]
    assert (car["threshold"], car["precision"], car["recall"]) == (0.25, 0.5, 1)
    assert analysis["recall_by_size"] == [
        {"size": "16 to 32 px", "objects": 2, "recall": 0.5},
        {"size": "32 to 96 px", "objects": 3, "recall": pytest.approx(2 / 3)},
    ]
    [miss] = analysis["misses"]
    assert miss["image"].endswith("farm/images/val/c.png") and miss["bbox"] == list(PERSON)
    assert [item["predicted"] for item in analysis["false_positives"]] == ["car", "boat"]
    page = (tmp_path / "out/evaluation.html").read_text()
    assert page.count("data:image/jpeg") == 3 and name not in page and "&lt;img src=x" in page
