"""Counts are those of the sample data's with_class_file notes."""

import json
import shutil
import zipfile

import pytest

from labelengine.discovery import draft_manifest, infer_manifest
from labelengine.errors import LabelEngineError
from labelengine.recipes.check import check_target
from tests.support.exports import UNIQUE_IMAGE, YOLO, expand_files, make_mask, write_files


@pytest.mark.parametrize(
    ("directory", "images", "objects", "ignored"),
    [
        ("visdrone-det", 7, 638, 18),
        ("visdrone-det-labels", 548, 38_759, 1410),
        ("visdrone-det-labels/VisDrone2019-DET-val", 548, 38_759, 1410),
        ("visdrone-det-labels/VisDrone2019-DET-val/annotations", 548, 38_759, 1410),
        ("hit-uav/rotate_xml", 424, 3016, 11),
        ("hit-uav", 424, 3016, 11),
        ("cats-vehicles", 260, 1178, 0),
        ("au-air", 80, 335, 0),
        ("dota", 3, 480, 0),
        ("dota8-yolo-obb", 8, 133, 0),
        ("uav123-10fps", 224, 224, 0),
        ("uavdt-labels", 2186, 13_600, 1426),
        ("seadronessee", 1547, 9630, 0),
        ("uavvaste", 772, 3718, 0),
        ("unlabelled", 24, 0, 0),
    ],
)
def test_object_counts_of_real_directory(data, directory, images, objects, ignored):
    (check,) = check_target(str(data / directory), None)
    assert (check.images, check.objects, check.ignored) == (images, objects, ignored)
    assert sum(check.labels.values()) == objects


def test_visdrone_train_through_the_command(data, cli, tmp_path):
    with zipfile.ZipFile(next((data / "visdrone-det-labels").glob("*.zip"))) as archive:
        archive.extractall(tmp_path)
    check = json.loads(cli("check", tmp_path, "--json").stdout)
    assert (check["images"], check["objects"], check["ignored"]) == (6471, 343_205, 8813 + 1532)
    assert (check["labels"]["car"], check["labels"]["motorcycle"]) == (144_867, 29_647)
    assert any(problem.startswith("empty box (3)") for problem in check["problems"])


@pytest.mark.parametrize(
    ("directory", "names", "things"),
    [
        ("aeroscapes", {0: "background", 1: "person", 3: "car", 10: "road"}, {"person", "car"}),
        (
            "icg-semantic-drone",
            {1: "paved-area", 15: "person", 16: "dog", 17: "car"},
            {"person", "dog", "car"},
        ),
        ("nitrdrone", {0: "_background_", 1: "road", 2: "occluded_road", 3: "vegetation"}, set()),
    ],
)
def test_mask_classes_do_not_depend_on_directory_name(data, tmp_path, directory, names, things):
    (tmp_path / "renamed").symlink_to(data / directory)
    manifest = infer_manifest(tmp_path / "renamed")
    assert {value: manifest.classes[str(value)].name for value in names} == names
    assert set(manifest.class_names) & set(names.values()) == things


def test_class_table_is_read_for_unrecognised_source(data, tmp_path):
    source = data / "icg-semantic-drone"
    (tmp_path / "photos").symlink_to(source / "original_images")
    (tmp_path / "masks").symlink_to(source / "label_images_semantic")
    shutil.copy(source / "class_dict.csv", tmp_path)
    manifest = infer_manifest(tmp_path)
    assert manifest.license == "unknown"
    assert [manifest.classes[key].name for key in ("15", "18")] == ["person", "bicycle"]
    assert {"person", "car"} <= set(manifest.class_names)
    assert not {"grass", "paved-area", "rocks"} & set(manifest.class_names)


@pytest.mark.parametrize(
    ("directory", "consecutive"),
    [
        ("uav123-10fps/data_seq", True),
        ("aeroscapes/JPEGImages", True),
        ("icg-semantic-drone/original_images", False),
        ("au-air/images", False),
        ("unlabelled/dac-sdc-frames", False),
    ],
)
def test_deduplication_is_on_for_consecutive_frames_only(data, directory, consecutive):
    assert infer_manifest(data / directory).deduplicates == consecutive


def test_similar_layout_does_not_inherit_builtin_class_names(tmp_path):
    files = expand_files(
        ["000001_001"], {"JPEGImages/{}.jpg": UNIQUE_IMAGE, "SegmentationClass/{}.png": make_mask()}
    )
    with pytest.raises(LabelEngineError, match="No file names"):
        infer_manifest(write_files(tmp_path / "renamed", files))
    with_class_file = write_files(
        tmp_path / "like-aeroscapes", files | {"classes.txt": "background\nsheep\ncow\n"}
    )
    assert infer_manifest(with_class_file).class_names == ["sheep", "cow"]
    converted = expand_files("a", {"images/{}.jpg": UNIQUE_IMAGE, "labels/{}.txt": YOLO})
    assert draft_manifest(write_files(tmp_path / "VisDrone2019-DET-val", converted)).questions


def test_labels_take_precedence_over_unlabelled_builtin_source(tmp_path):
    root = write_files(tmp_path / "FloodNet", {"train/train-org-img/7.jpg": UNIQUE_IMAGE})
    assert draft_manifest(root).values["extends"] == "floodnet"
    write_files(root, {"train/train-label-img/7_lab.png": make_mask()})
    assert draft_manifest(root).values["labels"]["format"] == "index-mask"
