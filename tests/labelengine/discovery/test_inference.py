"""Discovery writes a placeholder for what the files do not determine."""

import json
import zipfile

import pytest
from PIL import Image

from labelengine.discovery import draft_manifest, infer_manifest
from labelengine.discovery.mask_classes import set_thing_classes
from labelengine.errors import LabelEngineError
from labelengine.manifest import load_manifest
from labelengine.recipes.check import check_target
from tests.support.exports import (
    BOXES,
    DATA_YAML,
    UNIQUE_IMAGE,
    YOLO,
    expand_files,
    get_boxes,
    make_coco,
    make_cvat_tracks,
    make_mask,
    make_panning_frame,
    make_voc,
    read_samples,
    write_files,
    write_manifest,
    write_video,
)

YOLO_FILES = expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE, "labels/{}.txt": YOLO})
MASK_FILES = expand_files("ab", {"images/{}.jpg": UNIQUE_IMAGE, "masks/{}.png": make_mask()})
FLIGHTS = expand_files("ab", {"{}/1.jpg": UNIQUE_IMAGE, "{}/1.txt": YOLO})
PHOTOS = expand_files("ab", {"{}.jpg": UNIQUE_IMAGE})


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("files", "placeholder_keys"),
    [
        (YOLO_FILES, "0, classes.1"),
        (YOLO_FILES | {"data.yaml": "names: ['0', '1']"}, "0, classes.1"),
        (YOLO_FILES | {"classes.txt": "car\n"}, "1"),
        (YOLO_FILES | {"classes.txt": "car\nperson", "data.yaml": "names: [car, bus]"}, "1"),
        (
            {
                "a.jpg": UNIQUE_IMAGE,
                "a.txt": "1 .5 .5 .1 .1\n2 .2 .2 .1 .1",
                "classes.txt": "car\nbus",
            },
            "1, classes.2",
        ),
        ({"a.jpg": UNIQUE_IMAGE, "b.csv": "image,xmin,ymin,xmax,ymax\na.jpg,1,2,30,40\n"}, "0"),
        (FLIGHTS | {"a/classes.txt": "car\nperson", "b/classes.txt": "person"}, "0"),
        (FLIGHTS | {"a/classes.txt": "car\nperson"}, "0, classes.1"),
        (MASK_FILES, "1, classes.2"),
        (MASK_FILES | {"classes.txt": "car\nperson\nbus\n"}, "0, classes.1, classes.2"),
        ({"a.jpg": UNIQUE_IMAGE, "a_mask.png": make_mask([255])}, "255"),
        ({"a.jpg": UNIQUE_IMAGE, "gt/a.png": make_mask([(255, 0, 0)], (0, 0, 0))}, "1.name"),
        ({"seq1/1.jpg": UNIQUE_IMAGE, "seq1/groundtruth.txt": "5,5,20,20\n"}, "seq"),
    ],
)
def test_unknown_class_names_become_placeholders(root, files, placeholder_keys):
    write_files(root, files)
    with pytest.raises(LabelEngineError, match=r"(?s)No file names.*labelengine add"):
        infer_manifest(root)
    with pytest.raises(
        LabelEngineError, match=rf"replace FILL_IN at classes.{placeholder_keys}\.$"
    ):
        load_manifest(write_manifest(root))


def test_unnamed_ids_are_counted_and_build_once_filled_in(root):
    (check,) = check_target(str(write_files(root, YOLO_FILES)), None)
    assert (check.objects, check.labels) == (4, {"0": 2, "1": 2})
    assert "No file names" in check.problems[0]
    file = write_manifest(root)
    file.write_text(file.read_text().replace("FILL_IN", "car", 1).replace("FILL_IN", "person"))
    (check,) = check_target(str(file), None)
    assert (check.labels, check.problems) == ({"car": 2, "person": 2}, [])


def test_alternative_label_sets_are_written_as_comments(root):
    write_files(root, YOLO_FILES | expand_files("ab", {"xml/{}.xml": make_voc(BOXES[:1])}))
    with pytest.raises(LabelEngineError, match="2 label sets that differ"):
        infer_manifest(root)
    text = write_manifest(root).read_text()
    assert "labels: FILL_IN" in text
    assert "# labels: {format: yolo, path: 'labels/{stem}.txt'}" in text
    assert get_boxes(read_samples(root, label_format="voc")["images/a.jpg"]) == BOXES[:1]


def test_a_copy_with_one_corrected_box_is_another_set(root):
    write_files(
        root,
        expand_files(range(300), {"v1/{}.xml": make_voc(), "v2/{}.xml": make_voc(), "{}.jpg": b""}),
    )
    write_files(
        root, {"299.jpg": UNIQUE_IMAGE, "1.jpg": UNIQUE_IMAGE, "v2/299.xml": make_voc(BOXES[:1])}
    )
    assert "2 label sets that differ" in draft_manifest(root).questions[0]


def test_equivalent_label_sets_use_the_one_with_class_names(root):
    write_files(root, YOLO_FILES | expand_files("ab", {"xml/{}.xml": make_voc()}))
    assert check_target(str(root), None)[0].labels == {"car": 2, "person": 2}
    assert not draft_manifest(root).questions


VIA = {"a.jpg1": {"filename": "a.jpg", "regions": [{"shape_attributes": {"name": "rect"}}]}}
CREATE_ML = [{"image": "a.jpg", "annotations": [{"label": "car", "coordinates": {"x": 1}}]}]


@pytest.mark.parametrize(
    "files",
    [
        {"via_project.json": json.dumps(VIA)},
        {"export.json": json.dumps(CREATE_ML, indent=2)},
        {"export.csv": 'image,label\na.jpg,"[{""x"": 1.5, ""rectanglelabels"": [""car""]}]"\n'},
        {"coco.json": make_coco(["a.jpg"])[:-30]},
        {"coco.json": make_coco(["a.jpg"]).encode("utf-16")},
        {"coco.json": make_coco(["renamed.jpg"])},
        expand_files("ab", {"{}.txt": "0 40 45 48 30\n1 104 90 16 36\n"}),
        expand_files("ab", {"{}.txt": YOLO.encode("utf-16")}),
        {"bees.csv": "pic;from x;from y;to x;to y\na.jpg;16;30;64;60\n"},
        expand_files("ab", {"{}.xml": make_voc()[:-9]}),
        expand_files("ab", {"ground_truth/GT_{}.mat": b"MATLAB"}),
        expand_files("ab", {"masks/{}.jpg": make_mask([255])}),
        {"boxes.xlsx": b"PK"},
        {"train.txt": "a.jpg 16,30,64,60,0 96,72,112,108,1\n"},
    ],
)
def test_unparsed_labels_are_never_treated_as_unlabelled(root, files):
    write_files(root, PHOTOS | files)
    with pytest.raises(LabelEngineError, match="needs a manifest"):
        infer_manifest(root)
    assert "labels: FILL_IN" in write_manifest(root).read_text()
    assert set(read_samples(root, kind="cod")) == set(PHOTOS)


def test_archived_labels_are_reported(root):
    with zipfile.ZipFile(write_files(root, PHOTOS) / "export.zip", "w") as archive:
        archive.writestr("a.txt", YOLO)
    with pytest.raises(LabelEngineError, match=r"export\.zip may contain labels\. Extract"):
        infer_manifest(root)


def test_tracks_of_another_video_are_not_used(root):
    write_files(root, {"flight_2.xml": make_cvat_tracks(2)})
    write_video(root / "flight_1.mp4", [make_panning_frame(0), make_panning_frame(1)])
    with pytest.raises(LabelEngineError, match="No label belongs to any image"):
        infer_manifest(root)


@pytest.mark.parametrize("target", ["", "export.v1i.yolov8.ZIP"])
def test_zip_archive_is_read_in_place(root, tmp_path, target):
    files = expand_files(
        ["train", "valid"], {"{}/images/a.jpg": UNIQUE_IMAGE, "{}/labels/a.txt": YOLO}
    )
    extracted = write_files(tmp_path / "extracted", files | {"data.yaml": DATA_YAML})
    with zipfile.ZipFile(
        write_files(root, {"README.txt": ""}) / "export.v1i.yolov8.ZIP", "w"
    ) as archive:
        for file in [*files, "data.yaml"]:
            archive.write(extracted / file, file)
    samples = read_samples(root / target)
    assert {path: (s.source_split, get_boxes(s)) for path, s in samples.items()} == {
        f"{split}/images/a.jpg": (split, BOXES) for split in ("train", "valid")
    }


def test_drone_sidecar_files_are_not_labels(root):
    files = {
        "a.SRT": "1\n00:00:00,000 --> 00:00:00,033\n[latitude: 47.1]\n",
        "Timestamp.MRK": "1\t2.5\t3\t4\t5\n",
        "a.jgw": "0.1\n0\n0\n-0.1\n5\n5\n",
        "a.jpg.aux.xml": "<PAMDataset><Min>1 2 3 4</Min></PAMDataset>",
        "log.csv": "time,x,y,z,pitch,roll\n1,2,3,4,5,6\n2,2,3,4,5,6\n",
        "geo.txt": "EPSG:4326\na.jpg 15.1 47.2 420.5 90 0 0\nb.jpg 15.1 47.3 421.5 90 0 0\n",
        "README.txt": "No bounding boxes yet.",
    }
    manifest = infer_manifest(write_files(root, PHOTOS | files))
    assert (manifest.kind, manifest.labels, manifest.deduplicates) == ("cod", (), False)


def test_labels_of_one_camera_are_not_paired_with_another(root):
    write_files(
        root, expand_files("12", {"DJI_{}_W.JPG": UNIQUE_IMAGE, "labels/DJI_{}_T.xml": make_voc()})
    )
    with pytest.raises(LabelEngineError, match="No label belongs to any image"):
        infer_manifest(root)


def test_photos_with_equal_stems_are_not_masks(root):
    gradient = Image.linear_gradient("L").resize((160, 120))
    files = {
        "rgb/1.jpg": UNIQUE_IMAGE,
        "thermal/1.png": gradient,
        "target site/1.jpg": UNIQUE_IMAGE,
    }
    files["blank/1.png"] = Image.new("L", (160, 120))
    assert set(read_samples(write_files(root, files))) == set(files)


def test_unsupported_image_types_are_reported(root):
    (check,) = check_target(str(write_files(root, PHOTOS | {"a.DNG": "", "c.DNG": ""})), None)
    assert check.problems == ["Skipped unsupported file types: c.DNG. Convert to JPEG or MP4."]


def test_error_for_missing_data_lists_the_files(root):
    with pytest.raises(LabelEngineError, match=r"(?s)no images, videos or labels.*\*\.pdf \(1\)"):
        draft_manifest(write_files(root, {"report.pdf": ""}))
    with pytest.raises(LabelEngineError, match=r"(?s)no coco labels.*labels/\*\.txt \(2\)"):
        draft_manifest(write_files(root, YOLO_FILES), label_format="COCO")


def test_mask_classes_are_counted_and_things_can_be_chosen(root):
    names = "background\nRoad-flooded\nwater_tank\nLow vegetation\n"
    draft = draft_manifest(write_files(root, MASK_FILES | {"classes.txt": names}))
    assert [(row.key, row.component_count) for row in draft.mask_classes] == [
        *zip("0123", (2, 2, 2, 0), strict=True)
    ]
    assert draft.to_manifest().class_names == ["water tank"]
    set_thing_classes(draft, {"1"})
    assert draft.to_manifest().class_names == ["Road-flooded"]


def test_palette_mask_with_void_value(root):
    indexed = make_mask([1, 255]).convert("P")
    indexed.putpalette([0, 0, 0, 128, 0, 0] + [200] * 762)
    files = {
        "a.jpg": UNIQUE_IMAGE,
        "seg/a.png": indexed,
        "labels.txt": "__ignore__\n_background_\ncar\n",
    }
    assert get_boxes(read_samples(write_files(root, files))["a.jpg"]) == BOXES[:1]


@pytest.mark.parametrize("name", ["no", "<b>: #1", "null", "1e3x", "車", "a\\nb", "FILL_IN"])
def test_class_name_round_trips_through_manifest(root, name):
    label = name.replace("<", "&lt;")
    write_files(root, {"a.jpg": UNIQUE_IMAGE, "a.xml": make_voc([(label, BOXES[0][1])])})
    assert read_samples(root)["a.jpg"].objects[0].source_label == name


@pytest.mark.parametrize("pattern", ["{}.jpg", "clip/frame_{:05}.jpg", "a_mp4-{}_jpg.rf.7c{}.jpg"])
def test_consecutive_frames_are_deduplicated_in_order(root, pattern):
    write_files(root, {pattern.format(n, n * 7 % 5): make_panning_frame(n) for n in range(12)})
    assert infer_manifest(root).deduplicates
    samples = read_samples(root).values()
    assert [sample.frame for sample in samples] == list(range(12))
    assert len({sample.sequence for sample in samples}) == 1


def test_numbered_stills_are_not_deduplicated(root):
    notes = []
    write_files(
        root,
        expand_files(range(12), {"DJI_00{}.JPG": UNIQUE_IMAGE})
        | {"DJI_9.png": Image.new("L", (9, 9))},
    )
    assert not infer_manifest(root, notes).deduplicates
    assert "Deduplication is off" in notes[-1]


def test_mostly_empty_export_gives_no_negatives(root):
    unopened = [f"{number}.jpg" for number in range(11)]
    write_files(
        root,
        dict.fromkeys([*unopened, "a.jpg"], UNIQUE_IMAGE)
        | {"c.json": make_coco(["a.jpg"], unopened)},
    )
    samples = read_samples(root)
    assert {path: sample.complete_for for path, sample in samples.items()} == {
        path: [] for path in [*unopened, "a.jpg"]
    }
    assert get_boxes(samples["a.jpg"]) == BOXES
    write_files(root, {"c.json": make_coco([*unopened, "a.jpg"][5:], unopened[:5])})
    assert read_samples(root)["0.jpg"].complete_for == ["car", "person"]


@pytest.mark.parametrize("score", ["0.93", "0.03"])
def test_predictions_are_not_complete_and_yield_to_human_labels(root, score):
    predictions = YOLO.replace("\n", f" {score}\n")
    files = {"a.jpg": UNIQUE_IMAGE, "b.jpg": UNIQUE_IMAGE, "classes.txt": "car\nperson\n"}
    write_files(root, files | {"auto/a.txt": predictions, "auto/b.txt": ""})
    notes = []
    assert infer_manifest(root, notes).complete is False
    assert any("model labels" in note for note in notes)
    write_files(root, expand_files("ab", {"checked/{}.txt": YOLO.splitlines()[0]}))
    assert infer_manifest(root).labels[0].path == ("checked/{stem}.txt",)


def test_labels_in_the_root_directory_are_described(root):
    write_files(root, PHOTOS | expand_files("ab", {"{}.xml": make_voc()}))
    assert draft_manifest(root).notes[0] == "Labels: voc in the root directory."
