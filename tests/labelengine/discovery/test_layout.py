"""Directories as labelling tools export them, and as people arrange them."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from labelengine.manifest import load_manifest
from labelengine.sources.listing import scan_source
from tests.support.builds import make_image, read_corpus_rows
from tests.support.exports import (
    BOXES,
    DATA_YAML,
    UNIQUE_IMAGE,
    YOLO,
    expand_files,
    get_boxes,
    make_coco,
    make_csv,
    make_cvat,
    make_cvat_tracks,
    make_labelme,
    make_mask,
    make_mot,
    make_voc,
    read_samples,
    write_files,
    write_manifest,
)

NAMES = "car\nperson\n"
MASK_NAMES = "background\ncar\nperson\n"
COLOURS = make_mask([(128, 0, 0), (0, 128, 0)], (0, 0, 0))
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:128,0,0::\nperson:0,128,0::\n"
KITTI = "".join(f"{n} 0 0 0 {' '.join(map(str, b))} 0 0 0 0 0 0 0\n" for n, b in BOXES)
DOTA = "".join(f"{a} {b} {c} {b} {c} {d} {a} {d} {n} 0\n" for n, (a, b, c, d) in BOXES)
POLYGONS = "0 .1 .25 .4 .25 .4 .5 .2 .5 .1 .4\n1 .6 .6 .7 .6 .65 .9\n"
NO_SPLITS = {None: 2}
TRAIN_VAL = {"train": 1, "val": 1}

# The files, and the labelled images of each split.
LAYOUTS = {
    "roboflow yolo": (
        expand_files(
            ["train", "valid", "test"],
            {"{}/images/a_jpg.rf.{}0f.jpg": UNIQUE_IMAGE, "{}/labels/a_jpg.rf.{}0f.txt": YOLO},
        )
        | {"data.yaml": DATA_YAML, "README.roboflow.txt": "Exported on 1 2 2024 at 3:04 PM"},
        {"train": 1, "valid": 1, "test": 1},
    ),
    "roboflow coco": (
        expand_files(
            ["train", "valid"],
            {"{}/a.jpg": UNIQUE_IMAGE, "{}/_annotations.coco.json": make_coco(["a.jpg"])},
        ),
        {"train": 1, "valid": 1},
    ),
    "roboflow voc": (
        expand_files(TRAIN_VAL, {"{}/a.jpg": UNIQUE_IMAGE, "{}/a.xml": make_voc()}),
        TRAIN_VAL,
    ),
    "roboflow csv": (
        expand_files(
            TRAIN_VAL, {"{}/a.jpg": UNIQUE_IMAGE, "{}/_annotations.csv": make_csv(["a.jpg"])}
        ),
        TRAIN_VAL,
    ),
    "roboflow darknet": (
        expand_files(
            TRAIN_VAL, {"{}/a.jpg": UNIQUE_IMAGE, "{}/a.txt": YOLO, "{}/_darknet.labels": NAMES}
        ),
        TRAIN_VAL,
    ),
    "roboflow masks": (
        expand_files(
            TRAIN_VAL,
            {
                "{}/a_jpg.rf.9c.jpg": UNIQUE_IMAGE,
                "{}/a_jpg.rf.9c_mask.png": make_mask(),
                "{}/_classes.csv": "Pixel Value, Class\n0, background\n1, car\n2, person",
            },
        ),
        TRAIN_VAL,
    ),
    "yolo with splits inside": (
        expand_files(
            TRAIN_VAL,
            {"images/{}/1.jpg": UNIQUE_IMAGE, "labels/{}/1.txt": YOLO, "labels/{}.cache": b"\x93N"},
        )
        | {"my set.yml": "path: /x\nnames:\n  0: car\n  1: person\n"},
        TRAIN_VAL,
    ),
    "yolo polygons with a training run": (
        expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE, "labels/{}.txt": POLYGONS})
        | expand_files(
            "ab", {"runs/predict/{}.jpg": UNIQUE_IMAGE, "runs/predict/labels/{}.txt": YOLO}
        )
        | {
            "runs/detect/train/results.png": UNIQUE_IMAGE,
            "runs/detect/train/train_batch0.jpg": UNIQUE_IMAGE,
        }
        | {"runs/detect/train/results.csv": "epoch,box_loss\n1,0.5\n", "data.yaml": DATA_YAML},
        NO_SPLITS,
    ),
    "yolo with lists": (
        expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE, "labels/{}.txt": YOLO})
        | {"autosplit_train.txt": "./images/a.jpg\n", "autosplit_val.txt": "./images/b.jpg\n"}
        | {"data.yaml": DATA_YAML},
        TRAIN_VAL,
    ),
    "labelimg": (
        expand_files("ab", {"{}.jpg": UNIQUE_IMAGE, "{}.txt": YOLO}) | {"classes.txt": NAMES},
        NO_SPLITS,
    ),
    "label studio yolo": (
        expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE, "labels/{}.txt": YOLO})
        | {
            "classes.txt": NAMES,
            "notes.json": json.dumps({"categories": [{"id": 0, "name": "car"}]}),
        },
        NO_SPLITS,
    ),
    "label studio yolo, percent-encoded": (
        {"images/0a1b2c3d-forêt 1.jpg": UNIQUE_IMAGE, "labels/0a1b2c3d-for%C3%AAt%201.txt": YOLO}
        | {"classes.txt": NAMES},
        {None: 1},
    ),
    "label studio yolo, with the original images": (
        expand_files("ab", {"photos/{}_1.jpg": UNIQUE_IMAGE, "labels/0a1b2c3{}-{}_1.txt": YOLO})
        | {"classes.txt": NAMES},
        NO_SPLITS,
    ),
    "label studio coco, with the original images": (
        {"a b.jpg": UNIQUE_IMAGE, "result.json": make_coco(["images/0a1b2c3d-a%20b.jpg"])},
        {None: 1},
    ),
    "cvat yolo": (
        expand_files("ab", {"obj_train_data/{}.PNG": UNIQUE_IMAGE, "obj_train_data/{}.txt": YOLO})
        | {"obj.names": NAMES, "obj.data": "classes = 2\n"}
        | {"train.txt": "data/obj_train_data/a.PNG\ndata/obj_train_data/b.PNG\n"},
        {"train": 2},
    ),
    "cvat images": (
        expand_files("ab", {"images/{}/1.jpg": UNIQUE_IMAGE})
        | {"annotations.xml": make_cvat(["a/1.jpg", "b/1.jpg"])},
        NO_SPLITS,
    ),
    "cvat video": (
        expand_files("012", {"images/frame_00000{}.PNG": UNIQUE_IMAGE})
        | {"annotations.xml": make_cvat_tracks(3)},
        {None: 3},
    ),
    "cvat tasks": (
        expand_files(
            "ab",
            {"task_{}/images/1.jpg": UNIQUE_IMAGE, "task_{}/annotations.xml": make_cvat(["1.jpg"])},
        ),
        NO_SPLITS,
    ),
    "cvat video tasks": (
        {f"task_{t}/images/frame_00000{n}.PNG": UNIQUE_IMAGE for t in "ab" for n in "01"}
        | expand_files("ab", {"task_{}/annotations.xml": make_cvat_tracks(2)}),
        {None: 4},
    ),
    "cvat coco": (
        expand_files("ab", {"images/default/{}.jpg": UNIQUE_IMAGE})
        | {"annotations/instances_default.json": make_coco(["a.jpg", "b.jpg"])},
        NO_SPLITS,
    ),
    "cvat mot": (
        expand_files("12", {"img1/00000{}.jpg": UNIQUE_IMAGE})
        | {"gt/gt.txt": make_mot(2), "gt/labels.txt": NAMES},
        NO_SPLITS,
    ),
    "cvat masks": (
        expand_files("ab", {"JPEGImages/{}.jpg": UNIQUE_IMAGE, "SegmentationClass/{}.png": COLOURS})
        | expand_files(
            "ab", {"SegmentationObject/{}.png": make_mask([(0, 0, 128), (9, 9, 0)], (0, 0, 0))}
        )
        | {"labelmap.txt": LABELMAP, "ImageSets/Segmentation/default.txt": "a\nb\n"},
        NO_SPLITS,
    ),
    "mot sequences": (
        expand_files(
            ["train/north", "train/south", "val/east"],
            {
                "{}/img1/000001.jpg": UNIQUE_IMAGE,
                "{}/gt/gt.txt": make_mot(1),
                "{}/det/det.txt": "1,-1,5,5,9,9,.5\n",
            },
        )
        | {"labels.txt": NAMES},
        {"train": 2, "val": 1},
    ),
    "labelme": (
        expand_files(["north/1", "south/1"], {"{}.jpg": UNIQUE_IMAGE, "{}.json": make_labelme()}),
        NO_SPLITS,
    ),
    "labelme apart": (
        expand_files("ab", {"photos/{}.jpg": UNIQUE_IMAGE, "json/{}.jpg.json": make_labelme()}),
        NO_SPLITS,
    ),
    "coco 2017": (
        expand_files(
            TRAIN_VAL,
            {
                "{}2017/1.jpg": UNIQUE_IMAGE,
                "annotations/instances_{}2017.json": make_coco(["1.jpg"]),
            },
        )
        | {"test2017/1.jpg": UNIQUE_IMAGE},
        TRAIN_VAL,
    ),
    "coco, one directory": (
        expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE})
        | {"train.json": make_coco(["a.jpg"]), "val.json": make_coco(["b.jpg"])},
        TRAIN_VAL,
    ),
    "coco, combined and split": (
        expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE})
        | {"all.json": make_coco(["a.jpg", "b.jpg"])}
        | {"train.json": make_coco(["a.jpg"]), "val.json": make_coco(["b.jpg"])},
        TRAIN_VAL,
    ),
    "coco, split after the directories": (
        expand_files("ab", {"train/{}.jpg": UNIQUE_IMAGE})
        | {"train.json": make_coco(["a.jpg"]), "val.json": make_coco(["b.jpg"])},
        TRAIN_VAL,
    ),
    "coco, val and valid": (
        expand_files(["train", "valid"], {"{}/1.jpg": UNIQUE_IMAGE})
        | expand_files(TRAIN_VAL, {"annotations/{}.json": make_coco(["1.jpg"])}),
        TRAIN_VAL,
    ),
    "fiftyone": (
        expand_files("ab", {"data/{}.jpg": UNIQUE_IMAGE})
        | {"labels.json": make_coco(["a.jpg", "b.jpg"])},
        NO_SPLITS,
    ),
    "voc with image sets": (
        expand_files("ab", {"VOCdevkit/VOC2007/JPEGImages/{}.jpg": UNIQUE_IMAGE})
        | expand_files("ab", {"VOCdevkit/VOC2007/Annotations/{}.xml": make_voc()})
        | {
            f"VOCdevkit/VOC2007/ImageSets/Main/{name}.txt": text
            for name, text in [
                ("train", "a\n"),
                ("val", "b\n"),
                ("trainval", "a\nb\n"),
                ("car_train", "a  1\n"),
            ]
        },
        TRAIN_VAL,
    ),
    "kitti": (
        expand_files(
            "12", {"training/image_2/{}.png": UNIQUE_IMAGE, "training/label_2/{}.txt": KITTI}
        ),
        {"training": 2},
    ),
    "kitti with calibration and a second camera": (
        expand_files("23", {"training/image_{}/1.png": UNIQUE_IMAGE})
        | {"training/label_2/1.txt": KITTI}
        | {"training/calib/1.txt": "P0: 721 0 609 0 0 721 172 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0"},
        {"training": 1},
    ),
    "dota": (
        expand_files("ab", {"images/{}.png": UNIQUE_IMAGE, "labelTxt/{}.txt": DOTA}),
        NO_SPLITS,
    ),
    "masks and overlays": (
        expand_files(
            "ab",
            {
                "img/{}.jpg": UNIQUE_IMAGE,
                "ann/{}.png": make_mask(),
                "overlays/{}.jpg": UNIQUE_IMAGE,
            },
        )
        | {"class_names.txt": MASK_NAMES},
        NO_SPLITS,
    ),
    "masks without a background line": (
        expand_files("ab", {"{}_sat.png": UNIQUE_IMAGE, "{}_mask.png": make_mask()})
        | {"classes.txt": NAMES},
        NO_SPLITS,
    ),
    "flights with equal names": (
        expand_files(
            ["Flug Köln", "飞行 2"],
            {"{}/images/DJI_1.JPG": UNIQUE_IMAGE, "{}/labels/DJI_1.TXT": YOLO},
        )
        | {"classes.txt": NAMES},
        NO_SPLITS,
    ),
    "flights, each with another layout": (
        {
            "a/images/1.jpg": UNIQUE_IMAGE,
            "a/labels/1.txt": YOLO,
            "b/1.jpg": UNIQUE_IMAGE,
            "b/1.txt": YOLO,
        }
        | {"c/1.jpg": UNIQUE_IMAGE, "c/xml/1.xml": make_voc(), "classes.txt": NAMES},
        {None: 3},
    ),
    "unlabelled images with equal names": (
        expand_files(
            "12",
            {
                "done/images/{}.jpg": UNIQUE_IMAGE,
                "done/labels/{}.txt": YOLO,
                "todo/{}.jpg": UNIQUE_IMAGE,
            },
        )
        | {"classes.txt": NAMES},
        NO_SPLITS,
    ),
    "an extra top directory and system files": (
        expand_files("ab", {"set/images/{}.jpg": UNIQUE_IMAGE, "set/labels/{}.txt": YOLO})
        | expand_files(
            "ab", {"__MACOSX/set/images/._{}.jpg": b"\0\5", "set/labels/._{}.txt": b"\0\5"}
        )
        | {"set/.DS_Store": b"\0", "set/images/Thumbs.db": b"\0", "set/classes.txt": NAMES},
        NO_SPLITS,
    ),
    "pattern characters in names": (
        expand_files(
            ["{x} [1]", "a,b: #c"], {"{}/a*.jpg": UNIQUE_IMAGE, "{}/labels {2}/a*.xml": make_voc()}
        ),
        NO_SPLITS,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_written_manifest_reads_every_box(tmp_path, layout):
    files, splits = LAYOUTS[layout]
    samples = read_samples(write_files(tmp_path / "my data", files)).values()
    assert [get_boxes(sample) for sample in samples] == [BOXES] * sum(splits.values())
    assert Counter(sample.source_split for sample in samples) == splits
    assert all(sample.complete_for == ["car", "person"] for sample in samples)


def test_all_layouts_build_without_manifest(build, tmp_path):
    directories = [
        write_files(tmp_path / str(n), files) for n, (files, _) in enumerate(LAYOUTS.values())
    ]
    build(directories, tmp_path / "corpus", {"dedup.enabled": False})
    rows = read_corpus_rows(tmp_path / "corpus")
    assert Counter(row["source"] for row in rows) == {
        str(number): sum(splits.values()) for number, (_, splits) in enumerate(LAYOUTS.values())
    }
    for row in rows:
        assert sorted((o["label"], tuple(map(round, o["bbox"]))) for o in row["objects"]) == BOXES
        assert row["split"][:3] == (row["source_split"] or "train")[:3]


def test_unusual_pixel_formats_are_not_masks(tmp_path):
    photo, rotated = make_image("unusual"), Image.Exif()
    rotated[0x0112] = 6
    files = {
        "grey.JPEG": photo.convert("L"),
        "alpha.png": photo.convert("RGBA"),
        "palette.PNG": photo.convert("P"),
        "deep.tif": Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 40 + 7000),
    }
    root = write_files(
        tmp_path / "unusual", {f"images/{name}": image for name, image in files.items()}
    )
    photo.rotate(90, expand=True).save(root / "images/rotated.jpg", exif=rotated)
    stems = ["grey", "alpha", "palette", "deep", "rotated"]
    write_files(root, expand_files(stems, {"labels/{}.txt": YOLO}) | {"classes.txt": NAMES})
    samples = read_samples(root).values()
    assert [(s.width, s.height, get_boxes(s)) for s in samples] == [(160, 120, BOXES)] * 5


_FLIGHTS = st.sampled_from(["", "a/", "b/", "a/1/", "a/2/", "train/", "val/", "day 1/val/"])
_STYLES = st.sampled_from(
    [
        ("#", "#"),
        ("#images/", "#labels/"),
        ("images/#", "labels/#"),
        ("#", "#Annotations/"),
        ("#JPEGImages/", "#Annotations/"),
    ]
)


@settings(max_examples=40)
@given(st.sets(_FLIGHTS, min_size=1, max_size=4), _STYLES, st.booleans())
def test_each_image_is_paired_with_its_label_file(tmp_path_factory, flights, style, equal_names):
    pairs = {}
    for number, flight in enumerate(sorted(flights)):
        for stem in ("x", "y") if equal_names else (f"x{number}", f"y{number}"):
            images, labels = (text.replace("#", flight) for text in style)
            pairs[f"{images}{stem}.jpg"] = f"{labels}{stem}.xml"
    files = dict.fromkeys(pairs, b"") | dict.fromkeys(pairs.values(), make_voc())
    root = write_files(tmp_path_factory.mktemp("pairs") / "data", files)
    listing = scan_source(load_manifest(write_manifest(root)))
    assert {entry.path: "".join(entry.label_files) for entry in listing.entries} == pairs
