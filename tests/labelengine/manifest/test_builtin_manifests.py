"""Each built-in manifest on a miniature of its documented layout, with what it must skip."""

import pytest
from PIL import Image

from labelengine.manifest import get_builtin_path, list_builtin_names, load_manifest
from labelengine.recipes.targets import resolve_targets
from labelengine.settings.yaml_files import read_yaml
from tests.support.source_trees import (
    BOX,
    CORNERS,
    IMAGE,
    YOLO_BOX,
    get_boxes,
    make_coco,
    make_mask,
    make_voc,
    make_voc_object,
    make_xml_tags,
    read_source,
    write_tree,
)

SOURCES = [
    name for name in list_builtin_names() if "sources" not in read_yaml(get_builtin_path(name))
]
BORDERED_IMAGE = IMAGE.resize((400, 300))
BORDERED_POLYGON = make_xml_tags(x1=110, y1=120, x2=150, y2=120, x3=150, y3=160, x4=110, y4=160)
UAVDT_GT = "UAV-benchmark-MOTD_v1.0/GT"
FLAME = "FLAME 3 CV Dataset (Sycan Marsh)"


def make_uavdt_tree():
    images = {
        "UAV-benchmark-M/M0101/img000002.jpg": ("truck", "train", "M0101", 2),
        "UAV-benchmark-M/M0203/img000001.jpg": ("bus", "test", "M0203", 1),
    }
    return images, {
        "UAV-benchmark-M/M0101/img000001.jpg": IMAGE,  # has no row
        f"{UAVDT_GT}/M0101_gt_whole.txt": "2,7,10,20,40,40,1,3,2\n",
        f"{UAVDT_GT}/M0101_gt.txt": "1,7,10,20,40,40,1,1,-1\n",
        f"{UAVDT_GT}/M0101_gt_ignore.txt": "1,1,0,0,9,9,1,-1,-1\n",
        f"{UAVDT_GT}/M0203_gt_whole.txt": "1,1,10,20,40,40,1,1,3\n",
        f"{UAVDT_GT}/M0203_gt_ignore.txt": "",
        "M_attr/test/M0701 _attr.txt": "1,0,0",
    }


def make_dota_tree(name):
    """The mirror's layout for train, and the publisher's for val."""
    images = {
        f"{split}/images/P000{number}.png": (name, split, None, None)
        for number, split in enumerate(["train", "val"])
    }
    labels = {"val/meta/P0001.txt": "gsd:0.1"}
    for version, raw in {"1.0": "plane", "1.5": "container-crane", "2.0": "helipad"}.items():
        row = f"imagesource:GoogleEarth\ngsd:null\n{CORNERS} {raw} 0\n"
        labels[f"train/annotations/version{version}/P0000.txt"] = row
        labels[f"val/labelTxt-v{version}/DOTA-v{version}_val/P0001.txt"] = row
        labels[f"val/labelTxt-v{version}/DOTA-v{version}_val_hbb/P0001.txt"] = ""
    return images, labels


LAE = {
    "LAE-FOD/DIOR/JPEGImages-trainval/1.jpg": IMAGE,
    "LAE-FOD/DIOR/processed_LAE-1M_DIOR_train.json": make_coco("1.jpg", {}, names=["dam"]),
    "LAE-FOD/DIOR/JPEGImages-trainval/2.jpg": IMAGE,
    "LAE-FOD/DIOR/DIOR_val.json": make_coco("2.jpg", {}, names=["golffield"]),
    "LAE-FOD/DOTAv2/images/1.jpg": IMAGE,
    "LAE-FOD/DOTAv2/DOTAv2_val.json": make_coco("1.jpg", {}, names=["storage-tank"]),
    "LAE-FOD/xview/train_images_1024_05/1.jpg": IMAGE,
    "LAE-FOD/xview/processed_LAE-1M_Xview_train_1024_05.json": make_coco(
        "1.jpg", {"category_id": 1}, names=["Shed", "Tower"], first_id=0
    ),
    "LAE-COD/AID/images/images/1.jpg": IMAGE,
    "LAE-COD/AID/AID.json": make_coco("1.jpg", {}, names=["Building with likelihood 0.8"]),
}

# For each source: the images to be read, with label, split, sequence and frame; and other files.
TREES = {
    "aeroscapes": (
        {"aeroscapes/JPEGImages/041005_028.jpg": ("bicycle", "train", "041005", 28)},
        {
            "aeroscapes/SegmentationClass/041005_028.png": make_mask(2, 10),
            "aeroscapes/Visualizations/041005_028.png": make_mask((0, 128, 0)),
            "aeroscapes/ImageSets/trn.txt": "041005_028\n",
        },
    ),
    "afo": (
        {"PART_2/PART_2/images/b1_78.jpg": ("buoy", "val", "b1", 78)},
        {
            "PART_1/PART_1/6categories/b1_78.txt": f"3 {YOLO_BOX}",
            "PART_1/PART_1/2categories/b1_78.txt": f"0 {YOLO_BOX}",
            "PART_1/PART_1/validation.txt": "data/obj/b1_78.jpg",
        },
    ),
    "au-air": (
        {"images/frame_20190905091750_xx_0000154.jpg": ("person", None, "20190905091750_xx", 154)},
        {
            "annotations.json": {
                "categories": ["Human", "Car"],
                "annotations": [
                    {
                        "image_name": "frame_20190905091750_xx_0000154.jpg",
                        "bbox": [{"top": 20, "left": 10, "height": 40, "width": 40, "class": 0}],
                    }
                ],
            }
        },
    ),
    "carpk": (
        {"CARPK_devkit/data/Images/20161225_TPZ_00003.png": ("car", "test", "20161225_TPZ", 3)},
        {
            "CARPK_devkit/data/Annotations/20161225_TPZ_00003.txt": "10 20 50 60 1\n",
            "CARPK_devkit/data/ImageSets/test.txt": "20161225_TPZ_00003\n",
            "PUCPR+_devkit/data/Images/0_Cloudy.jpg": IMAGE,
            "PUCPR+_devkit/data/Annotations/0_Cloudy.txt": "1 2 3 4 1\n",
        },
    ),
    "cattle": (
        {
            "Dataset1/auto6/DJI_0118.JPG": ("cow", None, "auto6", 118),
            "Dataset1/auto7/DJI_0118.JPG": (None, None, "auto7", 118),
            "Dataset2/DJI_0118.JPG": ("cow", None, "Dataset2", 118),
        },
        {
            "dataset1_annotation.txt": (
                "header\nauto6\\DJI_0118.JPG\t1\t10\t20\t40\t40\t0\t1\t1\nauto7\\DJI_0118.JPG\t0\n"
            ),
            "dataset2_annotation.txt": "header\nDJI_0118.JPG\t1\t10\t20\t40\t40\t0\t\t\n",
        },
    ),
    "codrone": (
        {"CODrone/val/images/day_road_30m_frame_200.jpg": ("person", "val", "day_road_30m", 200)},
        {
            "CODrone/val/annfile/day_road_30m_frame_200.txt": f"{CORNERS} people",
            "CODrone/val/labels/day_road_30m_frame_200.xml": make_voc(make_voc_object("people")),
        },
    ),
    "dac-sdc": (
        {
            "data_training/boat1/000001.jpg": ("boat", "train", "boat1", 1),
            "data_training/horseride1/000001.jpg": ("horse rider", "train", "horseride1", 1),
        },
        {
            f"data_training/{n}/000001.xml": make_voc(make_voc_object(n))
            for n in ("boat1", "horseride1")
        },
    ),
    "denseuav": (
        {
            "DenseUAV/train/drone/000001/H80.JPG": (None, "train", None, None),
            "DenseUAV/test/query_drone/002256/H80.JPG": (None, "test", None, None),
        },
        {
            "DenseUAV/train/satellite/000001/H80.tif": IMAGE,
            "DenseUAV/test/gallery_drone/000001/H80.JPG": IMAGE,
        },
    ),
    "det-fly": (
        {"JPEGImages/010/0100042.jpg": ("drone", None, "010", 100042)},
        {"Annotations/010/0100042.xml": make_voc(make_voc_object("uav"))},
    ),
    "dior": (
        {
            "JPEGImages-trainval/00001.jpg": ("expressway toll station", "val", None, None),
            "JPEGImages-test/11726.jpg": ("golf course", "test", None, None),
        },
        {
            "Annotations/Horizontal Bounding Boxes/00001.xml": make_voc(
                make_voc_object("expresswaytollstation")
            ),
            "Annotations/Horizontal Bounding Boxes/11726.xml": make_voc(
                make_voc_object("golffield")
            ),
            "Annotations/Oriented Bounding Boxes/00001.xml": make_voc(),
            "ImageSets/Main/val.txt": "00001\n",
        },
    ),
    "dota-1.0": make_dota_tree("airplane"),
    "dota-1.5": make_dota_tree("container crane"),
    "dota-2.0": make_dota_tree("helipad"),
    "dronevehicle": (
        {
            "train/trainimg/00001.jpg": ("truck", "train", None, None),
            "val/valimg/00001.jpg": (None, "val", None, None),
        },
        {
            "train/trainimg/00001.jpg": BORDERED_IMAGE,
            "train/trainimgr/00001.jpg": BORDERED_IMAGE,
            "val/valimg/00001.jpg": BORDERED_IMAGE,
            "train/trainlabel/00001.xml": make_voc(
                make_xml_tags(object=make_xml_tags(name="truvk", polygon=BORDERED_POLYGON))
            ),
            "train/trainlabelr/00001.xml": make_voc(),
            "val/vallabel/00001.xml": make_voc(),
        },
    ),
    "era": (
        {
            "SingleFrames/Tra/TrafficCollision/TrafficCollision_016 .png": (
                None,
                "train",
                None,
                None,
            )
        },
        {"Videos/Tra/TrafficCollision/TrafficCollision_016 .mp4": b"video"},
    ),
    "flame3": (
        {
            f"{FLAME}/Fire/RGB/Raw/00001.JPG": (None, None, "Fire", 1),
            f"{FLAME}/No Fire/RGB/Raw/00001.JPG": (None, None, "No Fire", 1),
        },
        {
            f"{FLAME}/Fire/RGB/Corrected FOV/00001.JPG": IMAGE,
            f"{FLAME}/Fire/Thermal/Raw JPG/00001.JPG": IMAGE,
        },
    ),
    "floodnet": (
        {"FloodNet-Supervised_v1.0/val/val-org-img/6573.jpg": (None, "val", None, None)},
        {
            "FloodNet-Supervised_v1.0/val/val-label-img/6573_lab.png": make_mask(7),
            "ColorMasks-FloodNetv1.0/ColorMasks-ValSet/6573_lab.png": IMAGE,
        },
    ),
    "icg-semantic-drone": (
        {"semantic_drone_dataset/training_set/images/002.jpg": ("dog", "train", None, None)},
        {
            "semantic_drone_dataset/training_set/gt/semantic/label_images/002.png": make_mask(
                (102, 51, 0), (0, 102, 0)
            ),
            "semantic_drone_dataset/training_set/gt/bounding_box/masks/002.png": make_mask(255),
        },
    ),
    "ladd": (
        {"images/images/7.jpg": ("person", None, None, None)},
        {
            "annotation/annotation/VOC-format/7.xml": make_voc(make_voc_object("Pedestrian")),
            "annotation/annotation/yolo-format/7.txt": f"0 {YOLO_BOX}",
        },
    ),
    "lae-1m-images": (
        {
            "LAE-FOD/DIOR/JPEGImages-trainval/1.jpg": ("dam", "train", None, None),
            "LAE-FOD/xview/train_images_1024_05/1.jpg": ("Shed", "train", None, None),
            "LAE-COD/AID/images/images/1.jpg": ("Building", "train", None, None),
        },
        LAE,
    ),
    "lae-80c": (
        {"LAE-80C/images/a.jpg": ("hut or tent", "test", None, None)},
        {
            "LAE-80C/LAE-80C-benchmark.json": make_coco("a.jpg", {}, names=["Hut/Tent"]),
            "LAE-80C/LAE-80C-benchmark_categories.json": [],
        },
    ),
    "lae-dior": (
        {"LAE-FOD/DIOR/JPEGImages-trainval/2.jpg": ("golf course", "val", None, None)},
        LAE,
    ),
    "lae-dota": ({"LAE-FOD/DOTAv2/images/1.jpg": ("storage tank", "val", None, None)}, LAE),
    "rescuenet": (
        {"test/test-org-img/10794.jpg": ("destroyed building", "test", None, None)},
        {"test/test-label-img/10794_lab.png": make_mask(5, 9)},
    ),
    "seadronessee": (
        {"images/train/3.jpg": ("jet ski", "train", "DJI_0057.MP4", 90)},
        {
            "images/test/4.jpg": IMAGE,
            "annotations/instances_train.json": make_coco(
                "3.jpg", {}, names=["jetski"], source={"video": "DJI_0057.MP4", "frame_no": 90}
            ),
        },
    ),
    "simd": (
        {"images/5000.jpg": ("other aircraft", "test", None, None)},
        {"images/5000.txt": f"10 {YOLO_BOX}", "full-dataset/testing.txt": "data/5000.jpg"},
    ),
    "spanish-traffic": (
        {
            "Roundabout(Near)_3/obj_train_data/frame_000006.PNG": (
                *("motorcycle", None, "Roundabout(Near)_3/obj_train_data", 6),
            ),
            "dataset/sec1/frame_000006.PNG": ("car", None, "dataset/sec1", 6),
        },
        {
            "Roundabout(Near)_3/obj_train_data/frame_000006.txt": f"1 {YOLO_BOX}",
            "Roundabout(Near)_3/train.txt": "data/obj_train_data/frame_000006.PNG",
            "dataset/sec1/frame_000006.txt": f"0 {YOLO_BOX}",
        },
    ),
    "sues-200": (
        {"SUES-200-512x512/drone_view_512/0001/150/7.jpg": (None, None, "0001/150", 7)},
        {
            "SUES-200-512x512/satellite-view/0001/0.png": IMAGE,
            "Training/drone_view_512/0001/150/7.jpg": IMAGE,
        },
    ),
    "uav123": (
        {
            "UAV123/data_seq/UAV123/bird1/000001.jpg": ("bird", None, "bird1", 1),
            "UAV123/data_seq/UAV123/bird1/000776.jpg": ("bird", None, "bird1", 776),
            "UAV123/data_seq/UAV123/car1_s/000002.jpg": ("car", None, "car1_s", 2),
        },
        {
            "UAV123/data_seq/UAV123/bird1/000775.jpg": IMAGE,  # the target is absent
            "UAV123/anno/UAV123/bird1_1.txt": "10,20,40,40\n",
            "UAV123/anno/UAV123/bird1_2.txt": "NaN,NaN,NaN,NaN\n10,20,40,40\n",
            "UAV123/anno/UAV123/car1_s.txt": "NaN,NaN,NaN,NaN\n10,20,40,40\n",
            "UAV123/anno/UAV123/att/bird1_1.txt": "1,0,1,0,0,0,1,0,0,1,0,0",
            "UAV123/anno/UAV20L/bird1.txt": "1,2,3,4\n",
        },
    ),
    "uavdt": make_uavdt_tree(),
    "uavdt-mot": make_uavdt_tree(),
    "uavdt-sot": (
        {"UAV-benchmark-S/S1702/img000012.jpg": (None, "test", "S1702", 12)},
        {"UAV-benchmark-SOT_v1.0/anno/S1702_gt.txt": "10,20,40,40"},
    ),
    "uavod-10": (
        {"small-weak-UVA-object-dataset/JPEGImages/490.jpg": ("pylon", None, None, None)},
        {
            "small-weak-UVA-object-dataset/Annotations/490.xml": make_voc(
                make_voc_object("cable-tower"), size=(0, 0)
            )
        },
    ),
    "uavvaste": (
        {"images/BATCH_d07_img_6400.jpg": ("rubbish", "val", "BATCH_d07", 6400)},
        {
            "annotations/annotations.json": make_coco(
                "BATCH_d07_img_6400.jpg", {}, names=["rubbish"], first_id=0
            ),
            "annotations/train_val_test_distribution_file.json": {
                "train": [],
                "val": ["BATCH_d07_img_6400.jpg"],
            },
        },
    ),
    "udd": (
        {"UDD/UDD6/val/src/DJI_0431.JPG": ("vehicle", "val", None, None)},
        {
            "UDD/UDD6/val/gt/DJI_0431.png": make_mask(4, 3),
            "UDD/UDD5/val/src/DJI_0431.JPG": IMAGE,
            "UDD/UDD5/val/gt/DJI_0431.png": make_mask(3, 4),
        },
    ),
    "university-1652": (
        {
            "University-Release/train/drone/0839/image-02.jpeg": (None, "train", "0839", 2),
            "University-Release/test/gallery_drone/0000/image-01.jpeg": (None, "test", "0000", 1),
        },
        {
            "University-Release/train/google/0839/a.jpg": IMAGE,
            "University-Release/test/query_drone/0000/image-01.jpeg": IMAGE,
        },
    ),
    "visdrone": (
        {
            "VisDrone2019-DET-test-dev/images/0000076_05079_d_19.jpg": (
                *("person", "test-dev", "0000076", 5079),
            )
        },
        {
            "VisDrone2019-DET-test-dev/annotations/0000076_05079_d_19.txt": ("10,20,40,40,1,2,0,0"),
            "VisDrone2019-DET-test-challenge/images/0000000_00098_d_0000001.jpg": IMAGE,
        },
    ),
    "xview": (
        {"train_images/5.tif": ("railway passenger car", "train", None, None)},
        {
            "val_images/6.tif": IMAGE,
            "xView_train.geojson": {
                "features": [
                    {"properties": {"image_id": n, "type_id": 34, "bounds_imcoords": "10,20,50,60"}}
                    for n in ("5.tif", "1395.tif")
                ]
            },
        },
    ),
}
DROPS = {
    "lae-1m-images": ["no labels"] * 2,
    "lae-dior": ["no labels"],
    "uav123": ["no labels"],
    "uavdt": ["no labels"],
    "uavdt-mot": ["no labels"],
    "xview": ["labels without image"],
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("top", ["", "My download (1)/"])
def test_documented_layout(tmp_path, name, top):
    images, others = TREES[name]
    write_tree(tmp_path / top, dict.fromkeys(images, IMAGE) | others)
    result = read_source(tmp_path, extends=name)
    actual = {}
    for path, sample in result.samples.items():
        (label,) = [item.label for item in sample.objects] or [None]
        assert all(item.bbox == pytest.approx(BOX) for item in sample.objects)
        sequence = sample.sequence and sample.sequence.removeprefix(top)
        actual[path.removeprefix(top)] = label, sample.source_split, sequence, sample.frame
    assert actual == images
    assert result.reasons == DROPS.get(name, [])


@pytest.mark.parametrize("name", SOURCES)
def test_licence_citation_and_download_are_declared(name):
    manifest = load_manifest(get_builtin_path(name))
    assert manifest.name == name
    assert manifest.license != "unknown" and manifest.citation and manifest.homepage
    assert manifest.download.files or manifest.download.instructions


def test_uavde_adds_up_to_the_paper_s_table():
    recipe = resolve_targets(["uavde"], None)
    totals = {}
    for manifest in (choice.manifest for choice in recipe.sources):
        counts = [1, *(manifest.paper[key] for key in ("images", "instances", "categories"))]
        before = totals.get(manifest.kind, [0] * 4)
        totals[manifest.kind] = [sum(pair) for pair in zip(before, counts, strict=True)]
    assert totals == {
        "fod": [9, 118_974, 1_195_079, 35],
        "fop": [11, 66_360, 599_572, 992],
        "cod": [7, 60_653, 660_804, 4_052],
    }
    held = [(choice.manifest.name, choice.only_splits) for choice in recipe.holdouts]
    assert held == [("visdrone", None), ("simd", None), ("uavdt", ("test",))]


@pytest.mark.parametrize(
    ("name", "count"),
    {"simd": 15, "dior": 20, "dota-1.5": 16, "dota-2.0": 18, "xview": 60, "lae-80c": 80}.items(),
)
def test_evaluation_sets_have_a_prompt_for_each_class(name, count):
    assert len(load_manifest(get_builtin_path(name)).class_names) == count


def test_lae_80c_is_complete_only_for_an_image_s_own_block(tmp_path):
    labels = make_coco("a.jpg", {}, names=["working chimney", "dam"])
    write_tree(tmp_path, {"images/a.jpg": IMAGE, "LAE-80C-benchmark.json": labels})
    assert read_source(tmp_path, extends="lae-80c").sample.complete_for == [
        *("idle chimney", "idle cooling tower", "working chimney", "working cooling tower")
    ]


def test_no_part_of_lae_1m_is_complete(tmp_path):
    write_tree(tmp_path / "lae-1m", LAE)
    (choice,) = resolve_targets(["lae-1m"], tmp_path).sources
    samples = read_source(choice.manifest.root, extends=choice.manifest.name).samples
    complete = {path.split("/")[1]: sample.complete_for for path, sample in samples.items()}
    assert complete == {"AID": [], "DIOR": [], "xview": []}


@pytest.mark.parametrize(
    ("mask", "label"),
    [
        (make_mask((0, 0, 142), (107, 142, 35)), "vehicle"),
        (Image.fromarray(make_mask((0, 0, 142), (107, 142, 35))).quantize(2), "vehicle"),
        (make_mask((70, 70, 70)), "roof"),
        (make_mask((4, 4, 4), 3), "vehicle"),
        (Image.fromarray(make_mask(4, 3)).convert("P"), "vehicle"),
    ],
    ids=["colours", "palette of colours", "grey colours", "indices as RGB", "palette of indices"],
)
def test_udd_masks_hold_indices_or_colours(tmp_path, mask, label):
    write_tree(tmp_path, {"UDD6/val/src/a.JPG": IMAGE, "UDD6/val/gt/a.png": mask})
    result = read_source(tmp_path, extends="udd")
    assert (get_boxes(result.sample), result.drops) == ([(label, BOX)], [])


@pytest.mark.parametrize(
    ("raw", "label"),
    [("others", "other aircraft"), ("stairtruck", "stair truck"), ("LongVehicle", "long vehicle")],
)
def test_simd_labels_may_be_voc(tmp_path, raw, label):
    xml = make_voc(make_voc_object(raw))
    write_tree(tmp_path, {"images/1.jpg": IMAGE, "annotations/pascal_voc/Annotations/1.xml": xml})
    sample = read_source(tmp_path, extends="simd").sample
    assert (get_boxes(sample), len(sample.complete_for)) == ([(label, BOX)], 15)
