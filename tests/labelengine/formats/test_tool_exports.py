"""Create ML, KITTI, Label Studio, VIA and YOLO pose."""

import csv
import io
import json
import math
import random
import re

import pytest

from labelengine.discovery import infer_manifest
from labelengine.errors import LabelEngineError
from tests.labelengine.formats.tool_samples import (
    CAR_REGION,
    CAR_RESULT,
    PERSON_REGION,
    PERSON_RESULT,
    TOOL_SAMPLES,
    make_label_studio_result,
    make_via_region,
)
from tests.support.exports import read_samples
from tests.support.label_samples import OBJECTS
from tests.support.source_trees import (
    BOX,
    IMAGE,
    get_boxes,
    parse_label_file,
    read_single_image,
    write_tree,
)

CAR = [("car", BOX)]
FILE_NAMES = {"huggingface": "metadata.jsonl", "kitti": "1.txt", "yolo-pose": "1.txt"}
POSE_YAML = "kpt_shape: [2, 2]\nnames: [car, person]\n"
TOKENS = ["0", "-1", "1e14", "1e999", "NaN", "null", "true", '""', '"x"', "[]", "{}", "[1]", ""]


@pytest.mark.parametrize("name", TOOL_SAMPLES)
@pytest.mark.parametrize("prefix", ["", "\ufeff"])
def test_format_is_detected_and_read(tmp_path, name, prefix):
    content = prefix + TOOL_SAMPLES[name].replace("\n", "\r\n")
    files = {"1.png": IMAGE, FILE_NAMES.get(name, "export.json"): content, "data.yaml": POSE_YAML}
    root = write_tree(tmp_path / "set", files)
    assert infer_manifest(root).labels[0].format == name
    (sample,) = read_samples(root).values()
    assert (get_boxes(sample), sample.complete_for) == (OBJECTS, ["car", "person"])


@pytest.mark.parametrize("name", TOOL_SAMPLES)
def test_mutated_file_gives_finite_boxes_or_a_named_error(tmp_path, name):
    generator, file = random.Random(name), tmp_path / "labels"
    tokens, error_count = re.findall(r'"[^"]*"|[-\w.]+|\W', TOOL_SAMPLES[name]), 0
    for _ in range(300):
        mutated = list(tokens)
        index = generator.choice([i for i, token in enumerate(tokens) if not token.isspace()])
        mutated[index : index + generator.choice([1, 1, 4])] = [generator.choice(TOKENS + tokens)]
        file.write_text("".join(mutated))
        try:
            parsed = parse_label_file(name, file)
        except LabelEngineError as error:
            assert str(file) in str(error)
            error_count += 1
            continue
        for annotation in [r.annotation for r in parsed] if isinstance(parsed, list) else [parsed]:
            assert all(math.isfinite(value) for shape in annotation.shapes for value in shape.box)
    assert 0 < error_count < 300


@pytest.mark.parametrize("label", ["pickup truck", "boeing 737", "zone 1", "a b c"])
@pytest.mark.parametrize("score", ["", " 1.0"])
def test_kitti_class_name_may_have_several_words(tmp_path, label, score):
    row = f"{label} 0.0 0 -1 10 20 50 60 -1 -1 -1 -1 -1 -1 -1{score}"
    assert get_boxes(read_single_image(tmp_path, "kitti", row).sample) == [(label, BOX)]


def test_kitti_dont_care_is_an_ignore_region(tmp_path):
    row = "DontCare -1 -1 -10 10 20 50 60 -1 -1 -1 -1000 -1000 -1000 -10"
    (item,) = read_single_image(tmp_path, "kitti", row).sample.objects
    assert (item.label, item.ignore, item.bbox) == (None, True, BOX)


@pytest.mark.parametrize(
    ("config", "keypoints", "expected"),
    [
        ("kpt_shape: [1, 2]", ".1 .3", BOX),
        ("kpt_shape: [2, 3]", ".1 .3 0.97 .2 .5 0.4", BOX),
        ("kpt_shape: [2, 2]", ".1 .3 .2 .5 0.9", BOX),
        ("names: [car]", ".1 .3", (20, 30, 40, 40)),
    ],
)
def test_yolo_rows_follow_kpt_shape(tmp_path, config, keypoints, expected):
    write_tree(tmp_path, {"data.yaml": config})
    result = read_single_image(tmp_path, "yolo", f"0 .15 .4 .2 .4 {keypoints}", classes=["car"])
    assert get_boxes(result.sample) == [("car", expected)]


def test_createml_files_beside_their_images_share_one_pattern(tmp_path):
    files = {}
    for stem in "abc":
        (record,) = json.loads(TOOL_SAMPLES["createml"])
        document = [{"imagefilename": f"{stem}.png", "annotation": record["annotations"]}]
        files |= {f"{stem}.png": IMAGE, f"{stem}.json": document}
    root = write_tree(tmp_path / "set", files)
    assert infer_manifest(root).labels[0].path == ("*.json",)
    assert [get_boxes(sample) for sample in read_samples(root).values()] == [OBJECTS] * 3


def make_task(*annotations, image="1.png"):
    return {"data": {"image": image}, "annotations": list(annotations)}


def read_label_studio(tmp_path, *tasks):
    return read_single_image(tmp_path, "label-studio", list(tasks))


# Rows 2 to 5 and columns 1 to 4 of a 20x10 mask, from Label Studio's `mask2rle`.
BRUSH = [0, 0, 3, 32, 57, 27, 254, 163, 0, 191, 255, 143, 192, 47, 255, 227, 240, 11, 255, 248]
BRUSH += [252, 2, 255, 255, 1, 123, 0, 0]
SIZE = {"original_width": 200, "original_height": 100}
RECTANGLE = {"x": 5, "y": 20, "width": 20, "height": 40}


@pytest.mark.parametrize(
    "results",
    [
        [make_label_studio_result("car", x=25, y=20, width=20, height=40, rotation=90)],
        [make_label_studio_result("car", x=25, y=60, width=20, height=40, rotation=180)],
        [make_label_studio_result("car", x=15, y=40, radiusX=10, radiusY=20, rotation=30)],
        [
            {
                "original_width": 20,
                "original_height": 10,
                "value": {"rle": BRUSH, "brushlabels": ["car"]},
            }
        ],
        [
            {"id": "a", "value": RECTANGLE, **SIZE},
            {"id": "a", "value": RECTANGLE | {"labels": ["car"]}, **SIZE},
            {"id": "b", "parentID": "a", "value": {"x": 9, "y": 30, "keypointlabels": ["wheel"]}},
            {"id": "c", "value": {"choices": ["sunny"]}},
            {"type": "relation", "from_id": "a", "to_id": "b"},
        ],
    ],
    ids=["90 degrees", "180 degrees", "ellipse", "brush", "separate tags"],
)
def test_label_studio_regions(tmp_path, results):
    result = read_label_studio(tmp_path, make_task({"result": results}))
    assert (get_boxes(result.sample), result.drops) == (CAR, [])


@pytest.mark.parametrize(
    "image",
    [
        "/data/local-files/?d=flights%2Fimages%2F1.png",
        "s3://bucket/images/1.png",
        "https://example.org/images/1.png?X-Amz-Signature=0",
        "/data/upload/0a1b2c3d-1.png",
    ],
)
def test_label_studio_image_references(tmp_path, image):
    task = make_task({"result": [CAR_RESULT]}, image=image)
    assert get_boxes(read_label_studio(tmp_path, task).sample) == CAR


def test_label_studio_uses_the_newest_submitted_annotation(tmp_path):
    task = make_task(
        {"id": 1, "updated_at": "2026-05-03T10:00:00Z", "result": [CAR_RESULT]},
        {"id": 2, "updated_at": "2026-05-02T10:00:00Z", "result": [PERSON_RESULT]},
        {"id": 3, "updated_at": "2026-05-04T10:00:00Z", "result": [], "was_cancelled": True},
    )
    assert get_boxes(read_label_studio(tmp_path, task).sample) == CAR


def test_label_studio_predictions_are_not_labels(tmp_path):
    task = make_task() | {"predictions": [{"result": [CAR_RESULT]}]}
    assert read_label_studio(tmp_path, task).reasons == ["no labels"]


def test_label_studio_json_min(tmp_path):
    task = {"image": "1.png", "annotation_id": 4, "label": [CAR_RESULT["value"] | SIZE]}
    assert get_boxes(read_label_studio(tmp_path, task).sample) == CAR


def make_via_csv(regions, delimiter):
    stream = io.StringIO()
    header = ["#filename", "region_count", "region_shape_attributes", "region_attributes"]
    rows = [["1.png", len(regions), *map(json.dumps, region.values())] for region in regions]
    csv.writer(stream, delimiter=delimiter).writerows(
        [header, *rows, ["2.png", 0, "{}", "{}"], ["Total", 2]]
    )
    return stream.getvalue()


REGIONS = [CAR_REGION, PERSON_REGION]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"1": {"filename": "1.png", "regions": dict(enumerate(REGIONS))}}),
        ("a.json", {"_via_settings": {}, "_via_img_metadata": json.loads(TOOL_SAMPLES["via"])}),
        ("a.csv", make_via_csv(REGIONS, ",")),
        ("a.csv", make_via_csv(REGIONS, ";")),
    ],
    ids=["VIA 1", "project", "CSV", "CSV with semicolons"],
)
def test_via_variants(tmp_path, name, content):
    root = write_tree(tmp_path / "set", {"1.png": IMAGE, name: content})
    assert get_boxes(read_samples(root)["1.png"]) == OBJECTS


def read_via(tmp_path, *regions, **options):
    document = {"1": {"filename": "1.png", "regions": regions}}
    return read_single_image(tmp_path, "via", document, spec={"options": options}).sample


def test_via_shapes_and_missing_classes(tmp_path):
    sample = read_via(
        tmp_path,
        make_via_region("circle", {"car": True}, cx=30, cy=40, r=20),
        make_via_region("ellipse", "bus", cx=100, cy=50, rx=30, ry=10, theta=math.pi / 2),
        make_via_region("rect", "", x=1, y=2, width=3, height=4),
    )
    assert get_boxes(sample) == [*CAR, ("bus", (90, 20, 110, 80)), (None, (1, 2, 4, 6))]


def test_via_class_attribute_is_not_guessed(tmp_path):
    region = CAR_REGION | {"region_attributes": {"vehicle": "car", "paint": "red"}}
    with pytest.raises(LabelEngineError, match=r"class_attribute.*paint, vehicle"):
        read_via(tmp_path, region)
    assert get_boxes(read_via(tmp_path, region, class_attribute="vehicle")) == CAR
