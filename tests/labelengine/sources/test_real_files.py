from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from labelengine.formats.masks import RGB_MASK
from labelengine.sources.labels import read_labels
from labelengine.sources.listing import scan_source
from labelengine.sources.masks import read_mask
from tests.support.source_trees import make_manifest, parse_label_file, read_source


def get_objects(result):
    return [item for sample in result.samples.values() for item in sample.objects]


def get_box_array(items):
    return np.array([item.bbox for item in items]).reshape(-1, 4)


@pytest.mark.parametrize(
    ("name", "directory", "images", "objects", "ignored"),
    [
        ("visdrone", "visdrone-det", 7, 638, 18),
        ("uav123", "uav123-10fps", 224, 224, 0),
        ("au-air", "au-air", 80, 335, 0),
        ("dac-sdc", "dac-sdc", 1, 1, 0),
        ("dota-1.0", "dota", 3, 438, 40),  # and two rows without area
    ],
)
def test_manifests_on_real_images(data, name, directory, images, objects, ignored):
    result = read_source(data / directory, extends=name)
    counts = Counter(item.ignore for item in get_objects(result))
    assert (len(result.samples), counts[False], counts[True]) == (images, objects, ignored)
    assert result.reasons == ["empty box"] * 2 * (directory == "dota")


@pytest.mark.parametrize(
    ("name", "directory", "labels"),
    [
        ("uavvaste", "uavvaste", {"rubbish": 3718}),
        ("uavdt", "uavdt-labels", {"1": 12854, "2": 175, "3": 571, None: 1426}),
        (
            "seadronessee",
            "seadronessee",
            dict(swimmer=6206, boat=2214, buoy=560, life_saving_appliances=330, jetski=320),  # noqa: C408
        ),
    ],
)
def test_manifests_on_real_labels_without_images(data, name, directory, labels):
    manifest = make_manifest(data / directory, extends=name)
    annotations = [read_labels(manifest, entry) for entry in scan_source(manifest).orphans]
    assert Counter(shape.label for each in annotations for shape in each.shapes) == labels


def test_rotated_boxes_match_the_published_axis_aligned_boxes(data):
    labels = {"format": "rotated-xml", "path": "Annotations/{stem}.xml"}
    result = read_source(data / "hit-uav/rotate_xml", labels=labels)
    for path, sample in result.samples.items():
        name = path.removeprefix("JPEGImages/").replace(".jpg", ".xml")
        oriented = ElementTree.parse(data / "hit-uav/normal_xml/Annotations" / name)
        expected = [
            [float(box.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax")]
            for box in oriented.iter("bndbox")
        ]
        assert (
            np.abs(get_box_array(sample.objects) - np.reshape(expected, (-1, 4))).max(initial=0)
            <= 1
        )
    counts = Counter(item.label for item in get_objects(result))
    assert (counts.total(), counts["DontCare"]) == (3027, 11)


def test_hit_uav_s_two_coco_dialects_agree(data):
    def shapes(directory):
        (file,) = (data / "hit-uav" / directory / "annotations").iterdir()
        rows = sorted(parse_label_file("coco", file), key=lambda row: row.image)
        return [shape.box for row in rows for shape in row.annotation.shapes]

    oriented, rotated = shapes("normal_json"), np.clip(shapes("rotate_json"), 0, (640, 512) * 2)
    assert len(oriented) == 2460
    assert np.abs(rotated - oriented).max() <= 1.5


def test_yolo_and_voc_copies_of_one_set_agree(data):
    yolo, voc = (
        get_objects(read_source(data / "cats-vehicles", labels=labels, classes=["car"]))
        for labels in (
            {"format": "yolo", "path": "labels/{stem}.txt"},
            {"format": "voc", "path": "labels xml/{stem}.xml"},
        )
    )
    assert len(yolo) == 1178
    assert np.abs(get_box_array(yolo) - get_box_array(voc)).max() < 1.001  # its XML counts from 1


def test_aeroscapes(data):
    result = read_source(data / "aeroscapes", extends="aeroscapes")
    assert {item.label for item in get_objects(result)} == {"person", "bicycle", "car", "obstacle"}
    assert make_manifest(data, extends="aeroscapes").vague_labels == {"animal", "obstacle"}
    for path, sample in result.samples.items():
        # One cyclist is filmed, and in the first clip someone walks beside him.
        counts = Counter(item.label for item in sample.objects)
        assert counts["bicycle"] == ("040003" not in path), path

    sample = result.samples["JPEGImages/040001_011.jpg"]
    bicycle = np.asarray(Image.open(data / "aeroscapes/SegmentationClass/040001_011.png")) == 2
    assert ndimage.label(bicycle, np.ones((3, 3)))[1] == 5
    assert [item.label for item in sample.objects] == ["person", "person", "bicycle"]
    assert sample.objects[2].bbox == Image.fromarray(bicycle).getbbox()


def test_icg_values_and_colours_are_those_of_its_class_file(data):
    root = data / "icg-semantic-drone"
    manifest = make_manifest(root, extends="icg-semantic-drone")
    rows = [line.split(", ") for line in (root / "class_dict.csv").read_text().splitlines()[1:]]
    assert [(spec.raw or spec.name, spec.colour) for spec in manifest.classes.values()] == [
        (name, tuple(map(int, colour))) for name, *colour in rows
    ]
    result = read_source(root, extends="icg-semantic-drone")
    assert set(result.reasons) == {"speck"}
    images = Counter(n for s in result.samples.values() for n in {o.label for o in s.objects})
    assert (images["person"], images["bicycle"], images["car"], images["dog"]) == (26, 11, 9, 2)

    file = root / "RGB_color_image_masks/test.png"
    shapes = read_mask(file, RGB_MASK, manifest.labels[0], manifest.classes).shapes
    assert shapes and {shape.drop_reason for shape in shapes} <= {None, "speck"}


def test_nitrdrone_s_palette_masks(data):
    stuff = [{"name": name, "role": "stuff"} for name in ("background", "road", "vegetation")]
    labels = {"format": "index-mask", "path": "seg_class/{stem}.png", "min_px": 0}
    result = read_source(
        data / "nitrdrone", labels=labels, classes=[*stuff[:2], "occluded", stuff[2]]
    )
    assert len(result.samples) == 2 and not result.drops
    for path, sample in result.samples.items():
        file = (data / "nitrdrone" / path.replace("imgs", "seg_class")).with_suffix(".png")
        box = get_box_array(sample.objects)
        extent = (*box[:, :2].min(axis=0), *box[:, 2:].max(axis=0))
        assert extent == Image.fromarray(np.asarray(Image.open(file)) == 2).getbbox()


def test_unlabelled_photos(data):
    result = read_source(data / "unlabelled")
    assert len(result.samples) == 23
    assert not any(sample.labelled or sample.complete_for for sample in result.samples.values())
    assert [(drop.image_id, drop.reason) for drop in result.drops] == [
        ("test/dji-thermal/XTS/DJI_0001_R.jpg", "image does not decode")
    ]
