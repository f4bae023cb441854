"""Bugs that users of other converters have reported."""

import io
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.listing import list_source
from labelengine.sources.samples import read_entry
from tests.support.builds import make_image, read_corpus_rows, write_video, write_yaml
from tests.support.source_trees import (
    BOX,
    IMAGE,
    YOLO_BOX,
    get_boxes,
    make_coco,
    make_manifest,
    make_mask,
    make_voc,
    make_voc_object,
    make_xml_tags,
    read_single_image,
    read_source,
    write_tree,
)


def read_visdrone(root, rows):
    directory = "VisDrone2019-DET-train"
    write_tree(root, {f"{directory}/images/a.jpg": IMAGE, f"{directory}/annotations/a.txt": rows})
    return read_source(root, extends="visdrone")


def read_dronevehicle(root, *objects, more=None):
    files = {
        "train/trainimg/00001.jpg": IMAGE.resize((840, 712)),
        "train/trainlabel/00001.xml": make_voc(
            make_xml_tags(path="F:\\rgb\\77.jpg", filename=77), *objects
        ),
    }
    return read_source(write_tree(root, files | (more or {})), extends="dronevehicle")


def encode_jpeg(image, **options):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", **options)
    return buffer.getvalue()


def test_a_box_without_height_is_dropped_and_counted(tmp_path):
    result = read_visdrone(tmp_path, "10,20,40,0,1,4,0,0\n10,20,40,40,1,4,0,0,\n")
    assert get_boxes(result.sample) == [("car", BOX)]
    assert [(drop.object_id, drop.reason) for drop in result.drops] == [(0, "empty box")]


def test_all_twelve_visdrone_ids(tmp_path):
    rows = "".join(f"{n},20,40,40,{int(0 < n < 11)},{n},0,0\n" for n in range(12))
    objects = read_visdrone(tmp_path, rows).sample.objects
    assert [item.ignore for item in objects] == [True, *[False] * 10, True]
    assert [item.label for item in objects] == [
        *(None, "pedestrian", "person", "bicycle", "car", "van", "truck", "tricycle"),
        *("awning tricycle", "bus", "motorcycle", None),
    ]
    assert objects[10].source_label == "motor"


def test_misspelt_classes_orphan_labels_and_truncated_jpegs(tmp_path):
    names = ["feright_car", "feright car", "feright", "truvk", "*", "tram"]
    more = {
        "train/trainlabel/09012.xml": make_voc(),
        "train/trainimg/00002.jpg": encode_jpeg(make_image(1, (840, 712)))[:-3000],
        "train/trainlabel/00002.xml": make_voc(),
    }
    objects = (make_voc_object(name, (110 + n, 120, 150, 160)) for n, name in enumerate(names))
    result = read_dronevehicle(tmp_path, *objects, more=more)
    assert [item.label for item in result.sample.objects] == [*["freight car"] * 3, "truck", None]
    assert result.reasons == ["labels without image", "unknown class", "image does not decode"]
    assert "tram" in result.drops[1].detail
    assert result.sample.complete_for == []  # the unknown name may be a misspelt known one


def test_border_crops_the_image_and_shifts_boxes(tmp_path):
    positions = [(110, 120, 150, 160), (90, 600, 130, 640), (5, 5, 60, 60)]
    result = read_dronevehicle(tmp_path, *(make_voc_object("car", box) for box in positions))
    assert (result.sample.width, result.sample.height) == (640, 512)
    assert get_boxes(result.sample) == [("car", BOX), ("car", (0, 500, 30, 512))]
    assert result.reasons == ["outside the image"]


def test_coco_without_iscrowd_and_with_an_unused_ignored_category(tmp_path):
    document = make_coco("7.jpg", {"category_id": 1}, names=["ignored", "swimmer"], first_id=0)
    write_tree(tmp_path, {"images/val/7.jpg": IMAGE, "annotations/instances_val.json": document})
    sample = read_source(tmp_path, extends="seadronessee").sample
    assert get_boxes(sample) == [("swimmer", BOX)]
    assert "ignored" not in sample.complete_for


def test_voc_decimals(tmp_path):
    content = make_voc(make_voc_object("car", (10, "28.170000076293945", 50, 60)))
    assert (
        read_single_image(tmp_path, "voc", content).sample.objects[0].bbox[1] == 28.170000076293945
    )


def test_a_corner_past_the_edge_is_clipped(tmp_path):
    content = "0 0.9 0.2 1.0371 0.4 0.9 0.6 0.8 0.4"
    result = read_single_image(tmp_path, "yolo-obb", content, classes=["ship"])
    assert get_boxes(result.sample) == [("ship", (160, 20, 200, 60))]


def test_an_object_outside_the_image_is_dropped(tmp_path):
    result = read_single_image(tmp_path, "dota", "300 20 350 20 350 60 300 60 ship 0")
    assert (result.sample.objects, result.reasons) == ([], ["outside the image"])


def test_rotation_in_coco_attributes(tmp_path):
    fields = {"bbox": [80, 45, 40, 10], "attributes": {"rotation": 30}}
    (item,) = read_single_image(tmp_path, "coco", make_coco("1.png", fields)).sample.objects
    dx, dy = 10 * math.sqrt(3) + 2.5, 10 + 2.5 * math.sqrt(3)
    assert item.bbox == pytest.approx((100 - dx, 50 - dy, 100 + dx, 50 + dy))
    assert item.polygon[3] > item.polygon[1]  # clockwise: the top edge now runs downwards


def test_polygon_points_keep_their_fractions(tmp_path):
    square = [[2.6, 2.6], [7.6, 2.6], [7.6, 7.6], [2.6, 7.6]]
    contents = {
        "labelme": {"shapes": [{"label": "car", "points": square}]},
        "coco": make_coco("1.png", {"bbox": None, "segmentation": [np.ravel(square).tolist()]}),
    }
    for name, content in contents.items():
        assert read_single_image(tmp_path, name, content).sample.objects[0].bbox == (
            2.6,
            2.6,
            7.6,
            7.6,
        )


@pytest.mark.parametrize(
    ("declared_size", "use_exif", "size"),
    [((40, 100), None, (40, 100)), ((100, 40), None, (100, 40)), ((40, 100), False, (100, 40))],
)
def test_size_and_pixels_agree_on_exif_rotation(tmp_path, declared_size, use_exif, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = {
        "a.jpg": encode_jpeg(IMAGE.resize((100, 40)), exif=exif),
        "a.xml": make_voc(size=declared_size),
    }
    labels = {"format": "voc", "path": "{stem}.xml"}
    sample = read_source(write_tree(tmp_path, files), labels=labels, use_exif=use_exif).sample
    assert (sample.width, sample.height) == size
    assert load_image(tmp_path / "a.jpg", use_exif=sample.image.use_exif).size == size


@pytest.mark.parametrize(
    "sign",
    [
        {"RescueNet-DATASET-VERSION-NOTE-v1.0.txt": "v1.0"},
        {"val/val-label-img/1_lab.png": make_mask(11)},
    ],
)
def test_rescuenet_s_class_order_is_pinned_to_one_release(tmp_path, sign):
    write_tree(
        tmp_path, {"val/val-org-img/1.jpg": IMAGE, "val/val-label-img/1_lab.png": make_mask(6, 7)}
    )
    assert get_boxes(read_source(tmp_path, extends="rescuenet").sample) == [("vehicle", BOX)]
    with pytest.raises(LabelEngineError, match="older release"):
        read_source(write_tree(tmp_path, sign), extends="rescuenet")


def test_sizes_come_from_each_image(tmp_path):
    sample = read_single_image(
        tmp_path, "voc", make_voc(make_voc_object("car"), size=(4000, 3000))
    ).sample
    assert (sample.width, sample.height, get_boxes(sample)) == (200, 100, [("car", BOX)])


def test_a_palette_gives_indices_and_intensities_are_refused(tmp_path):
    palette = Image.fromarray(make_mask(1))
    palette.putpalette([0, 0, 0, 192, 128, 128])
    classes = [{"name": "ground", "role": "stuff"}, "person"]
    result = read_single_image(tmp_path, "index-mask", palette, classes=classes)
    assert get_boxes(result.sample) == [("person", BOX)]
    result = read_single_image(tmp_path, "index-mask", palette.convert("L"), classes=classes)
    assert (result.sample.objects, result.sample.complete_for) == ([], [])
    assert (result.reasons, result.drops[0].detail[:4]) == (["unknown class"], "147 ")
    result = read_single_image(tmp_path, "index-mask", palette.convert("RGB"), classes=classes)
    assert "its format is rgb-mask" in result.drops[0].detail


def test_equal_names_in_different_directories(tmp_path):
    files = {f"images/{directory}/0000.jpeg": IMAGE for directory in ("foo", "bar")}
    files |= {"labels/foo/0000.txt": f"0 {YOLO_BOX}", "labels/bar/0000.txt": f"1 {YOLO_BOX}"}
    result = read_source(
        write_tree(tmp_path, files),
        images="images/{part}/*",
        labels={"format": "yolo", "path": "labels/{part}/{stem}.txt"},
        classes=["car", "bus"],
    )
    assert {sample.id: get_boxes(sample) for sample in result.samples.values()} == {
        "test/images/foo/0000.jpeg": [("car", BOX)],
        "test/images/bar/0000.jpeg": [("bus", BOX)],
    }


def test_a_sequence_stays_in_one_split(tmp_path, build):
    files = {}
    for name in (f"clips/clip{clip}_{frame}" for clip in range(8) for frame in range(3)):
        files |= {f"{name}.jpg": make_image(name), f"{name}.xml": make_voc(make_voc_object("car"))}
    source = {
        "name": "clips",
        "labels": {"format": "voc", "path": "{stem}.xml"},
        "sequence": r"(?P<sequence>\w+)_(?P<frame>\d+)",
    }
    recipe = write_yaml(write_tree(tmp_path, files) / "recipe.yaml", {"sources": [source]})
    build([recipe], tmp_path / "corpus", {"split.val_share": 0.5})
    positions = {(row["sequence"], row["split"]) for row in read_corpus_rows(tmp_path / "corpus")}
    assert len(positions) == 8
    assert {split for _, split in positions} == {"train", "val"}


def test_every_media_type_is_read_from_a_root_that_is_not_a_local_directory(tmp_path):
    files = {"a.jpg": IMAGE, "b.tif": IMAGE, "c.tif": make_mask(1) * np.uint16(999)}
    write_video(write_tree(tmp_path / "set", files) / "d.mp4", [IMAGE] * 3, rate=4)
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    manifest = make_manifest(archive)
    context = StageContext(manifest.root, tmp_path / "work", Settings())
    results = [read_entry(manifest, entry, "", context) for entry in list_source(manifest).entries]
    assert [(len(samples), drops) for samples, drops in results] == [(1, [])] * 4
    assert {context.load_image(samples[0].image).size for samples, _ in results} == {IMAGE.size}
