import os
import unicodedata

import numpy as np
import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.sources.listing import MissingSourceError
from tests.support.source_trees import (
    BOX,
    IMAGE,
    SIZE,
    YOLO_BOX,
    get_boxes,
    make_coco,
    make_mask,
    make_voc,
    make_voc_object,
    read_single_image,
    read_source,
    write_tree,
)

ROW = f"0 {YOLO_BOX}"
YOLO = {
    "images": "images/*",
    "labels": {"format": "yolo", "path": "labels/{stem}.txt"},
    "classes": ["car"],
}
SINGLE_IMAGE_FILES = {"images/a.jpg": IMAGE, "labels/a.txt": ROW}


def test_a_wrong_layout_shows_expected_and_actual_paths(tmp_path):
    write_tree(tmp_path, {"pics/a.jpg": IMAGE, "pics/b.jpg": IMAGE, "notes.txt": ""})
    with pytest.raises(LabelEngineError) as error:
        read_source(tmp_path, **YOLO)
    assert "Expected:\n    images/*\n    labels/{stem}.txt\n" in str(error.value)
    assert "Found:\n    *.txt (1)\n    pics/*.jpg (2)\n" in str(error.value)


@pytest.mark.parametrize(
    ("files", "changes", "message"),
    [
        ({"images/a.jpg": IMAGE}, {}, "found no label files"),
        ({"labels/a.txt": ROW}, {}, "found no images"),
        ({"images/a.jpg": IMAGE, "labels/b.txt": ROW}, {}, "no label belongs to any image"),
        (SINGLE_IMAGE_FILES, {"classes": []}, "hold numbers, not names"),
        (
            SINGLE_IMAGE_FILES,
            {"labels": {"format": "yolo", "path": "labels/*"}, "images": "**"},
            "needs {stem}",
        ),
        (
            {
                f"{top}/{name}": SINGLE_IMAGE_FILES[name]
                for top in "xy"
                for name in SINGLE_IMAGE_FILES
            },
            {},
            "match in several directories",
        ),
    ],
)
def test_a_layout_that_cannot_be_built(tmp_path, files, changes, message):
    with pytest.raises(LabelEngineError, match=message):
        read_source(write_tree(tmp_path, files), **YOLO | changes)


def test_a_missing_source_gives_download_instructions(tmp_path):
    with pytest.raises(MissingSourceError, match="labelengine fetch visdrone"):
        read_source(tmp_path / "absent", extends="visdrone")
    with pytest.raises(MissingSourceError, match="Sign the agreement"):
        read_source(tmp_path, extends="carpk")


@pytest.mark.parametrize("root", ["labels/a.txt", "x" * 300], ids=["a file", "too long"])
def test_a_root_that_is_not_a_directory(tmp_path, root):
    with pytest.raises(LabelEngineError, match="must be a directory"):
        read_source(write_tree(tmp_path, SINGLE_IMAGE_FILES) / root)


def test_a_partially_extracted_source_gives_a_warning(tmp_path):
    write_tree(tmp_path, SINGLE_IMAGE_FILES)
    assert read_source(tmp_path, **YOLO, official_images=1).warnings == []
    (warning,) = read_source(tmp_path, **YOLO, official_images=1400).warnings
    assert "1 images, and the official release 1,400" in warning


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("skip", None), ("empty", (True, False, ["car"])), ("cod", (False, True, []))],
)
def test_an_image_without_a_label_file(tmp_path, rule, expected):
    result = read_source(
        write_tree(tmp_path, SINGLE_IMAGE_FILES | {"images/b.jpg": IMAGE}), **YOLO, unlabelled=rule
    )
    sample = result.samples.get("images/b.jpg")
    assert (sample and (sample.labelled, sample.find_objects, sample.complete_for)) == expected
    assert result.reasons == ["no labels"] * (rule == "skip")


def test_an_empty_label_file_means_no_objects(tmp_path):
    sample = read_source(
        write_tree(tmp_path, SINGLE_IMAGE_FILES | {"labels/a.txt": "\n"}), **YOLO
    ).sample
    assert (sample.objects, sample.complete_for) == ([], ["car"])


def test_file_names_match_despite_case_and_unicode_form(tmp_path):
    name = "Überflug [2] 机场.v2"
    files = {
        f"set/Images/{unicodedata.normalize('NFD', name)}.JPG": IMAGE,
        f"set/LABELS/{name.upper()}.TXT": ROW,
        "set/LABELS/classes.txt": "car",
        "set/Images/._a.jpg": b"litter",
        "set/Images/Thumbs.db": b"litter",
        "__MACOSX/Images/a.jpg": b"litter",
    }
    result = read_source(write_tree(tmp_path, files), **YOLO)
    assert (get_boxes(result.sample), result.drops) == ([("car", BOX)], [])


def test_a_file_name_in_another_encoding_is_dropped(tmp_path):
    write_tree(tmp_path, {"a.jpg": IMAGE, os.fsdecode(b"stra\xdfe.jpg"): IMAGE})
    result = read_source(tmp_path)
    assert (list(result.samples), result.reasons) == (["a.jpg"], ["file name is not UTF-8"])


def test_symlinks_are_followed_except_cycles_and_fifos(tmp_path):
    root = write_tree(tmp_path / "set", {"a.jpg": IMAGE})
    os.mkfifo(tmp_path / "pipe")
    links = {"b.jpg": "a.jpg", "up": ".", "c.jpg": "../pipe", "d.jpg": "d.jpg", "e.jpg": "gone"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    result = read_source(root)
    assert list(result.samples) == ["a.jpg", "b.jpg"]
    assert [drop.image_id for drop in result.drops] == ["test/d.jpg", "test/e.jpg"]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "I;16", "1"])
def test_image_modes(tmp_path, mode):
    image = Image.fromarray(np.asarray(IMAGE)[..., 0] * np.uint16(200))
    image = image if mode == "I;16" else IMAGE.convert(mode)
    sample = read_single_image(tmp_path, "yolo", ROW, image, classes=["car"]).sample
    assert ((sample.width, sample.height), get_boxes(sample)) == (SIZE, [("car", BOX)])


def test_unpadded_frame_numbers_sort_numerically(tmp_path):
    names = ["clip2/2.jpg", "clip2/10.jpg", "clip10/9.jpg"]
    result = read_source(write_tree(tmp_path, dict.fromkeys(names, IMAGE)), images="{sequence}/*")
    assert list(result.samples) == names


def test_equal_stems_never_share_one_label_file(tmp_path):
    files = {"images/north/a.jpg": IMAGE, "images/south/a.jpg": IMAGE, "labels/a.txt": ROW}
    result = read_source(write_tree(tmp_path, files), **YOLO | {"images": "images/**"})
    assert (result.samples, result.reasons) == ({}, ["labels are ambiguous"] * 2)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("D:\\old\\north\\img\\a.jpg", ["north/img/a.jpg"]),
        ("south/img/a.png", ["south/img/a.jpg"]),
        ("a.jpg", []),
    ],
)
def test_a_table_resolves_equal_file_names_by_directory(tmp_path, written, meant):
    files = {"north/img/a.jpg": IMAGE, "south/img/a.jpg": IMAGE, "t.json": make_coco(written, {})}
    result = read_source(write_tree(tmp_path, files), labels={"format": "coco", "path": "t.json"})
    assert list(result.samples) == meant


def test_a_table_resolves_equal_file_names_by_split(tmp_path):
    files = {f"{split}/a.jpg": IMAGE for split in ("train", "val")}
    files |= {f"{s}.json": make_coco("a.jpg", {}, names=[f"{s} car"]) for s in ("train", "val")}
    result = read_source(write_tree(tmp_path, files), labels={"format": "coco", "path": "*.json"})
    labels = {path: sample.objects[0].label for path, sample in result.samples.items()}
    assert labels == {"train/a.jpg": "train car", "val/a.jpg": "val car"}


def test_the_first_label_set_that_covers_an_image_wins(tmp_path):
    files = {"a.jpg": IMAGE, "b.jpg": IMAGE, "a.xml": make_voc(make_voc_object("bus"))}
    write_tree(tmp_path, files | {"a.txt": ROW, "b.txt": ROW})
    labels = [
        {"format": "voc", "path": "{stem}.xml"},
        {"format": "yolo", "path": "{stem}.txt", "complete": False},
    ]
    a, b = read_source(tmp_path, labels=labels, classes=["car", "bus"]).samples.values()
    assert (get_boxes(a), a.complete_for) == ([("bus", BOX)], ["bus", "car"])
    assert (get_boxes(b), b.complete_for) == ([("car", BOX)], [])


def test_a_label_set_for_some_of_the_images(tmp_path):
    files = {f"{directory}/a.jpg": IMAGE for directory in ("images", "more", "todo")}
    write_tree(
        tmp_path, files | {"labels/a.txt": ROW, "t.json": make_coco("a.jpg", {}, names=["bus"])}
    )
    labels = [
        {"format": "yolo", "path": "labels/{stem}.txt", "images": "images/*"},
        {"format": "coco", "path": "t.json", "images": "more/*"},
    ]
    result = read_source(tmp_path, labels=labels, classes=["car", "bus"])
    assert [get_boxes(sample) for sample in result.samples.values()] == [
        [("car", BOX)],
        [("bus", BOX)],
    ]
    assert result.reasons == ["no labels"]


def test_masks_in_the_image_directory_are_not_listed_as_images(tmp_path):
    write_tree(tmp_path, {"a.jpg": IMAGE, "a_mask.png": make_mask(1)})
    labels = {"format": "index-mask", "path": "{stem}_mask.png"}
    result = read_source(
        tmp_path, labels=labels, classes=[{"name": "ground", "role": "stuff"}, "car"]
    )
    assert (get_boxes(result.sample), result.drops) == ([("car", BOX)], [])


@pytest.mark.parametrize(
    ("label_format", "rows", "numbers", "offset"),
    [
        ("mot", "1,1,10,20,40,40,1,car", (0, 1), -1),
        ("sot", "10,20,40,40\n1,2,3,4\n1,2,3,4", (300, 301), 300),
    ],
)
def test_an_ambiguous_frame_offset_is_an_error(tmp_path, label_format, rows, numbers, offset):
    write_tree(tmp_path, {f"{number}.jpg": IMAGE for number in numbers} | {"car.txt": rows})
    labels = {"format": label_format, "path": "car.txt"}
    with pytest.raises(LabelEngineError, match="frame_offset"):
        read_source(tmp_path, labels=labels)
    samples = read_source(tmp_path, labels=labels | {"frame_offset": offset}).samples
    assert get_boxes(samples[f"{numbers[0]}.jpg"]) == [("car", BOX)]


def test_an_invalid_track_drops_only_its_sequence(tmp_path):
    files = {"car1/1.jpg": IMAGE, "car2/1.jpg": IMAGE, "car1.txt": "1,2", "car2.txt": "1,2,3,4"}
    labels = {"format": "sot", "path": "{sequence}.txt"}
    result = read_source(write_tree(tmp_path, files), images="{sequence}/*", labels=labels)
    assert (list(result.samples), result.reasons) == (["car2/1.jpg"], ["bad label file"])


@pytest.mark.parametrize(
    "line", ["a", "A.JPG", "./data/images/a.png", "images/a.jpg masks/a.png", '"a.jpg",']
)
def test_split_lists(tmp_path, line):
    write_tree(tmp_path, SINGLE_IMAGE_FILES | {"val.txt": f"\ufeff{line}\r\n\r\n"})
    splits = {"lists": {"val": "val.txt"}, "default": "train"}
    assert read_source(tmp_path, **YOLO, splits=splits).sample.source_split == "val"


def test_a_later_pattern_pairs_the_files_that_an_earlier_one_only_matched(tmp_path):
    labels = {"format": "yolo", "path": ["{folder}/{stem}.txt", "**/{stem}.txt"]}
    result = read_source(write_tree(tmp_path, SINGLE_IMAGE_FILES), **YOLO | {"labels": labels})
    assert (get_boxes(result.sample), result.drops) == ([("car", BOX)], [])


def test_a_percent_encoded_label_file_name_pairs_with_its_image(tmp_path):
    write_tree(tmp_path, {"images/é 1.jpg": IMAGE, "labels/%C3%A9%201.txt": ROW})
    assert get_boxes(read_source(tmp_path, **YOLO).sample) == [("car", BOX)]


@pytest.mark.parametrize(
    ("path", "name", "x", "labels", "complete_for", "reasons"),
    [
        ("*.json", "car", 10, ["car"], ["bus", "car"], []),
        ("*.json", "bus", 90, ["car", "bus"], ["bus", "car"], []),
        ("*.json", "car", 90, ["car"], ["bus"], ["labels are ambiguous"]),
        (["1.json", "2.json"], "car", 90, ["car"], ["bus", "car"], []),
    ],
    ids=["identical", "different classes", "conflicting", "ordered patterns"],
)
def test_an_image_in_two_tables(tmp_path, path, name, x, labels, complete_for, reasons):
    second = make_coco("a.jpg", {"bbox": [x, 20, 40, 40]}, names=[name])
    write_tree(tmp_path, {"a.jpg": IMAGE, "1.json": make_coco("a.jpg", {}), "2.json": second})
    result = read_source(tmp_path, labels={"format": "coco", "path": path}, classes=["car", "bus"])
    assert [item.label for item in result.sample.objects] == labels
    assert (result.sample.complete_for, result.reasons) == (complete_for, reasons)
