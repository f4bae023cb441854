import math
import re
import sys

import pytest

from labelengine.errors import BadFileError, LabelEngineError
from labelengine.formats.registry import get_format, list_format_names
from tests.labelengine.formats.tool_samples import TOOL_SAMPLES
from tests.support.exports import read_samples
from tests.support.label_samples import CLASSES, OBJECTS, SAMPLES
from tests.support.source_trees import (
    BOX,
    CORNERS,
    IMAGE,
    YOLO_BOX,
    get_boxes,
    make_coco,
    make_voc,
    make_voc_object,
    make_xml_tags,
    parse_label_file,
    read_single_image,
    read_source,
    write_tree,
)

CAR = [("car", BOX)]
TWO_CLASSES = sorted(set(SAMPLES) - {"cattle", "sot"})
TEXT_FORMATS = ["corner-text", "dota", "mot", "visdrone", "yolo", "yolo-obb", "yolo-polygon"]


def test_every_format_has_a_sample():
    assert set(list_format_names()) == {*SAMPLES, *TOOL_SAMPLES, "index-mask", "rgb-mask", "corpus"}


@pytest.mark.parametrize("name", TWO_CLASSES)
@pytest.mark.parametrize(
    "convert_text",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")],
    ids=["plain", "windows"],
)
def test_each_format_gives_the_same_boxes(tmp_path, name, convert_text):
    result = read_single_image(tmp_path, name, convert_text(SAMPLES[name]), classes=CLASSES)
    assert get_boxes(result.sample) == OBJECTS
    assert result.drops == []
    assert result.sample.complete_for == CLASSES


@pytest.mark.parametrize("name", ["dota", "polygon-xml", "rotated-xml", "yolo-obb"])
def test_a_rotated_box_keeps_its_corners(tmp_path, name):
    car = read_single_image(tmp_path, name, SAMPLES[name], classes=CLASSES).sample.objects[0]
    assert car.box_by == "rotated"
    assert car.polygon == pytest.approx((30, 20, 50, 40, 30, 60, 10, 40), abs=1e-3)


ROW_VARIANTS = {
    "title": lambda rows: ["Flight over the harbour", "", *rows],
    "empty rows": lambda rows: ["", rows[0], "", ",,,", rows[1], ""],
    "comment": lambda rows: [rows[0], "# checked", rows[1]],
    "commas": lambda rows: [row.replace(" ", ",") + "," for row in rows],
    "spaced commas": lambda rows: [row.replace(" ", ", ") for row in rows],
    "tabs": lambda rows: [row.replace(" ", "\t") for row in rows],
    "aligned": lambda rows: ["  " + row.replace(" ", "   ") for row in rows],
    "semicolons": lambda rows: [row.replace(" ", ";").replace(".", ",") for row in rows],
    "decimal commas": lambda rows: [row.replace(".", ",") for row in rows],
    "quoted": lambda rows: ['"' + row.replace(" ", '","') + '"' for row in rows],
    "capitals": lambda rows: [row.upper() for row in rows],
}


@pytest.mark.parametrize("variant", ROW_VARIANTS)
def test_text_row_variants_give_the_same_boxes(tmp_path, variant):
    for name in TEXT_FORMATS:
        rows = ROW_VARIANTS[variant](SAMPLES[name].replace(",", " ").splitlines()[-2:])
        result = read_single_image(tmp_path, name, "\n".join(rows), classes=CLASSES)
        assert get_boxes(result.sample) == OBJECTS, name


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("yolo", f"0 {YOLO_BOX}\n0 0.5 0.5 0.2", "line 2: 4 fields"),
        ("yolo", "0 30 40 40 40", "40 is not a fraction"),
        ("yolo", f"0 {YOLO_BOX} -0.7", "If it is an angle"),
        ("yolo", f"0 {YOLO_BOX} 37.5", "If it is an angle"),
        ("yolo", "nothing to see", "no row of numbers"),
        ("yolo", f"0 {YOLO_BOX}".encode("utf-16"), "Save it as UTF-8"),
        ("visdrone", "1,200;20;40;40;1;0", "may mark thousands or decimals"),
        ("visdrone", "1.406;119;265;70;1;4;0;0", "the point in '1.406' may mark thousands"),
        ("corner-text", "5\t5\t9\t9\tcar\n5\t5\t12.000\t9\tcar", "line 2: the point in '12.000'"),
        ("visdrone", "10,20,nan,40,1,0", "not a finite number"),
        ("visdrone", "10,20,,40,1,0", "'' is not a number"),
        ("visdrone", "#DIV/0!,20,40,40,1,0", "'#DIV/0!' is not a number"),
        ("visdrone", "?,20,40,40\n10,20,40,40,1,0", "line 1: 4 fields"),
        ("labelme", SAMPLES["labelme"].replace("rectangle", "blob"), "'blob' of 2 points"),
        ("dota", "10 20 50 60 car", "not eight coordinates"),
        ("voc", "", "it is not XML"),
        ("voc", "<html/>", "its root is <html>"),
        ("voc", make_voc("<object><name>car</name><bndbox/></object>"), "has no <xmin>"),
        ("voc", SAMPLES["rotated-xml"].replace("0.7853982", "45"), "not in radians"),
        ("labelme", '{"shapes": [{"label": "car"}]}', "not LabelMe JSON"),
    ],
)
def test_bad_label_file_drops_its_image_with_the_cause(tmp_path, name, content, cause):
    result = read_single_image(tmp_path, name, content, classes=CLASSES)
    assert (result.samples, result.reasons) == ({}, ["bad label file"])
    assert result.drops[0].detail.startswith("labels/1.labels")
    assert cause in result.drops[0].detail


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("coco", SAMPLES["coco"][:-20], "truncated"),
        ("coco", SAMPLES["au-air"], "not COCO JSON"),
        ("coco", make_coco("1.png", {"bbox": [1, 2, 3]}), "3 numbers, not 4"),
        ("coco", make_coco("1.png", {"bbox": [0, 0, "inf", 9]}), "annotations[0].bbox[2]"),
        ("coco", make_coco("1.png", {"bbox": [0, 0, math.nan, 9]}), "annotations[0].bbox[2]"),
        (
            "coco",
            make_coco("1.png", {"bbox": [], "segmentation": {"size": [9, 9], "counts": [80, 80]}}),
            "does not match its size",
        ),
        ("csv", "image;label;x;y;w;h\n1.png;car;1.406;2;3;4", "line 2: the point in '1.406'"),
        ("csv", "a,b,c,d,e\n1.png,1,2,3,4", "no header like"),
        ("csv", "image,xmin,ymin,xmax,ymax\n1.png,1,2,3,4", "no class column"),
        ("csv", "image,label,xmin,ymin,xmax,ymax\n1.png,car,1,2,3,4,5", "line 2: 7 fields"),
        ("cvat", SAMPLES["voc"], "not <annotations>"),
        ("sot", "10,20,40,40\n10,20,40,40\n,,,\n10,20,40,40", "the empty row after row 2"),
    ],
)
def test_bad_table_raises_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(BadFileError, match=rf"1\.labels.*{re.escape(cause)}"):
        read_single_image(tmp_path, name, content, classes=CLASSES)


@pytest.mark.parametrize(
    "extra", ["0.93", "17", "0.1 0.3 2", "0.1 0.3 2 0.9 0.9 1", "0 0 0 0 0 0", "0.1 0.3 1"]
)
def test_yolo_scores_track_ids_and_keypoints_are_not_polygons(tmp_path, extra):
    result = read_single_image(tmp_path, "yolo", f"0.0 {YOLO_BOX} {extra}", classes=CLASSES)
    assert get_boxes(result.sample) == CAR


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("coco", make_coco("1.png", {"bbox": [0.05, 0.2, 0.2, 0.4]})),
        ("voc", make_voc(make_voc_object("car", (0.05, 0.2, 0.25, 0.6)))),
        ("csv", "image,label,xmin,ymin,xmax,ymax\n1.png,car,0.05,0.2,0.25,0.6"),
    ],
)
def test_boxes_inside_the_first_pixel_are_fractions(tmp_path, name, content):
    assert get_boxes(read_single_image(tmp_path, name, content).sample) == CAR


def test_one_pixel_box_is_not_normalized(tmp_path):
    result = read_single_image(tmp_path, "voc", make_voc(make_voc_object("car", (0, 0, 1, 1))))
    assert get_boxes(result.sample) == [("car", (0, 0, 1, 1))]


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": ["10", "20", "40", "40"], "image_id": "0", "category_id": "1"},
        {"area": math.nan, "iscrowd": 0.0, "ignore": "false"},
        {"bbox": [30, 40, 40, 40, math.pi / 2]},
        {"bbox": None, "segmentation": [[10, 20, 20, 20, 15, 30], [40, 50, 50, 50, 45, 60]]},
        {
            "bbox": [0, 0, 0, 0],
            "segmentation": {"size": [100, 200], "counts": [1020, 1, 3938, 1, 15040]},
        },
    ],
    ids=["text", "NaN", "rotated", "polygons", "run lengths"],
)
def test_coco_dialects(tmp_path, fields):
    sample = read_single_image(tmp_path, "coco", make_coco("1.png", fields)).sample
    assert (get_boxes(sample), sample.objects[0].ignore) == (CAR, False)


@pytest.mark.parametrize(
    "row", ["10.125,20,40,40,1,0", "10.125 20 40 40 1 0", "10.125;20.0;40;40;1;0"]
)
def test_unambiguous_point_is_a_decimal_separator(tmp_path, row):
    result = read_single_image(tmp_path, "visdrone", row, classes=CLASSES)
    assert get_boxes(result.sample) == [("car", (10.125, 20, 50.125, 60))]


def read_annotation(tmp_path, name, content):
    result = parse_label_file(name, write_tree(tmp_path, {"1.txt": content}) / "1.txt")
    return result[0].annotation if isinstance(result, list) else result


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("yolo", f"0 {YOLO_BOX} 0.03\n0 {YOLO_BOX} 1", [0.03, 1]),
        ("yolo", f"0 {YOLO_BOX} 0.5 1\n0 {YOLO_BOX} 0.25 17", [0.5, 0.25]),
        ("yolo", "0 .1 .1 .2 .1 .2 .2 .1 .2 0.5", [0.5]),
        ("yolo", f"0 {YOLO_BOX} 1\n0 {YOLO_BOX} 2", [None, None]),
        ("visdrone", "10,20,40,40,0.4,1,-1,-1", [0.4]),
        ("visdrone", "10,20,40,40,1,1,0,0\n10,20,40,40,0,0,0,0", [None, None]),
        ("mot", "1,1,10,20,40,40,0.7,1,-1,-1", [0.7]),
        ("mot", "1,1,10,20,40,40,-1,1,-1,-1", [None]),
        ("coco", make_coco("1.png", {"score": 0.2}, {}), [0.2, None]),
        ("coco", make_coco("1.png", {"score": 1.0}), [None]),
        ("csv", "image,label,x,y,w,h,confidence\n1.png,car,1,2,3,4,85", [0.85]),
    ],
)
def test_scores_mark_a_file_as_predictions(tmp_path, name, content, expected):
    annotation = read_annotation(tmp_path, name, content)
    assert [shape.score for shape in annotation.shapes] == expected
    assert annotation.predicted == any(expected)


def test_memory_error_names_the_file(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise MemoryError

    monkeypatch.setattr("msgspec.json.decode", fail)
    with pytest.raises(LabelEngineError, match=r"1\.txt: out of memory") as error:
        read_annotation(tmp_path, "coco", SAMPLES["coco"])
    assert not isinstance(error.value, BadFileError)


def test_coco_records_of_one_file_are_one_image(tmp_path):
    document = make_coco("1.png", {}, {"image_id": 1, "bbox": [60, 20, 10, 10]})
    document["images"].append({"id": 1, "file_name": "1.png"})
    sample = read_single_image(tmp_path, "coco", document).sample
    assert get_boxes(sample) == [*CAR, ("car", (60, 20, 70, 30))]


def test_without_classes_a_table_is_complete_for_those_that_it_uses(tmp_path):
    document = make_coco(
        "1.png", {}, {"image_id": 1, "category_id": 2}, names=["car", "bus", "things"]
    )
    document["images"].append({"id": 1, "file_name": "2.png"})
    assert read_single_image(tmp_path, "coco", document).sample.complete_for == ["bus", "car"]


def test_coco_image_list_without_annotations_has_no_labels(tmp_path):
    result = read_single_image(tmp_path, "coco", {"images": [{"id": 1, "file_name": "1.png"}]})
    assert result.reasons == ["no labels"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("voc", make_voc(make_voc_object("car", extra=make_xml_tags(difficult=1)))),
        ("dota", f"{CORNERS} car 2"),
        ("coco", make_coco("1.png", {"difficult": 1})),
    ],
)
def test_difficult_objects_are_ignored_unless_kept(tmp_path, name, content):
    (item,) = read_single_image(tmp_path, name, content).sample.objects
    assert (item.label, item.ignore) == ("car", True)
    (item,) = read_single_image(tmp_path, name, content, spec={"difficult": "keep"}).sample.objects
    assert not item.ignore


def test_a_crowd_is_ignored(tmp_path):
    assert (
        read_single_image(tmp_path, "coco", make_coco("1.png", {"iscrowd": 1}))
        .sample.objects[0]
        .ignore
    )


RUN_LENGTHS = {"iscrowd": 1, "segmentation": {"size": [100, 200], "counts": [0, 20000]}}


@pytest.mark.parametrize(
    ("objects", "is_ignored"),
    [
        ([RUN_LENGTHS], True),
        ([RUN_LENGTHS | {"attributes": {"occluded": False}}], False),
        ([RUN_LENGTHS | {"attributes": {"occluded": False, "is_crowd": True}}], True),
        ([{"iscrowd": 1, "attributes": {"occluded": False}}], True),
        ([RUN_LENGTHS] * 10, False),
    ],
)
def test_iscrowd_may_only_mean_a_run_length_mask(tmp_path, objects, is_ignored):
    sample = read_single_image(tmp_path, "coco", make_coco("1.png", *objects)).sample
    assert sample.objects[0].ignore == is_ignored


def test_voc_parts_and_deleted_objects_are_skipped(tmp_path):
    part = make_voc_object("wheel", (1, 1, 5, 5)).replace("object", "part")
    content = make_voc(
        make_voc_object("car", extra=part), make_voc_object("bus", extra=make_xml_tags(deleted=1))
    )
    assert get_boxes(read_single_image(tmp_path, "voc", content).sample) == CAR


def test_pixels_counted_from_one(tmp_path):
    content = make_voc(make_voc_object("car", (11, 21, 50, 60)))
    assert get_boxes(read_single_image(tmp_path, "voc", content, spec={"origin": 1}).sample) == CAR


@pytest.mark.parametrize(
    ("content", "spec"),
    [
        ("Label;File name;X1;Y1;X2;Y2\ncar;1.png;10,0;20;50;60", {}),
        ("Survey, May\n\nimage,x0,y0,x1,y1,class\n1.png,10,20,50,60,car\n,,,,,", {}),
        ("image\tcx\tcy\twidth\theight\tcategory\n1\t30\t40\t40\t40\tcar", {}),
        ("image,width,height,x,y,w,h\n1.png,200,100,10,20,40,40", {"single_class": "car"}),
        ("1.png,10,20,50,60,car", {"columns": ["image", "x0", "y0", "x1", "y1", "class"]}),
    ],
)
def test_csv_headings(tmp_path, content, spec):
    assert get_boxes(read_single_image(tmp_path, "csv", content, spec=spec).sample) == CAR


def test_a_csv_row_with_a_name_alone_is_an_empty_image(tmp_path):
    sample = read_single_image(
        tmp_path, "csv", "image,label,xmin,ymin,xmax,ymax\n1.png,,,,,"
    ).sample
    assert sample.labelled and sample.objects == []


def test_text_columns_in_another_order(tmp_path):
    spec = {"columns": ["class", "_", "cx", "cy", "w", "h"]}
    assert (
        get_boxes(read_single_image(tmp_path, "corner-text", "car ? 30 40 40 40", spec=spec).sample)
        == CAR
    )


def test_cattle_fields_may_be_empty(tmp_path):
    sample = read_single_image(tmp_path, "cattle", SAMPLES["cattle"]).sample
    assert get_boxes(sample) == [("cattle", box) for _, box in OBJECTS]


@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
def test_sot_row_without_target_counts_as_a_frame(tmp_path, line_end):
    write_tree(tmp_path, {"boat12.txt": SAMPLES["sot"].replace("\n", line_end)})
    rows = parse_label_file("sot", tmp_path / "boat12.txt")
    labels = [(row.frame, [shape.label for shape in row.annotation.shapes]) for row in rows]
    assert labels == [(0, ["boat"]), (1, []), (2, ["boat"])]


def test_labelme_groups_circles_and_points(tmp_path):
    shapes = [
        {"label": "car", "points": [[10, 20], [20, 20], [15, 30]], "group_id": 1},
        {"label": "car", "points": [[40, 50], [50, 50], [45, 60]], "group_id": 1},
        {"label": "tank", "points": [[100, 50], [103, 54]], "shape_type": "circle"},
        {"label": "person", "points": [[5, 5]], "shape_type": "point"},
    ]
    result = read_single_image(tmp_path, "labelme", {"shapes": shapes})
    assert get_boxes(result.sample) == [*CAR, ("tank", (95, 45, 105, 55))]
    assert result.reasons == ["empty box"]
    assert result.sample.complete_for == ["car", "tank"]  # a person is there, without a box


@pytest.mark.parametrize(
    "shape",
    [
        '<ellipse label="car" cx="30" cy="40" rx="20" ry="20" rotation="33"/>',
        '<mask label="car" left="10" top="20" width="40" height="40" rle="1600"/>',
        '<box label="car" xtl="10" ytl="20" xbr="50" ybr="60" rotation="90"/>',
    ],
)
def test_cvat_shapes(tmp_path, shape):
    content = f'<annotations><image name="1.png">{shape}</image></annotations>'
    assert get_boxes(read_single_image(tmp_path, "cvat", content).sample) == CAR


def test_cvat_tracks(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="50" ybr="60"/>'
    track = f'<track label="car">{box.format(1, 0)}{box.format(2, 1)}</track>'
    frames = {f"frame_{number:06}.png": IMAGE for number in range(3)}
    write_tree(tmp_path, frames | {"annotations.xml": f"<annotations>{track}</annotations>"})
    sample = read_source(tmp_path, labels={"format": "cvat", "path": "*.xml"}).sample
    assert (sample.path, get_boxes(sample)) == ("frame_000001.png", CAR)


PLUGIN = """
from labelengine.formats.base import Annotation, ImageFormat, Shape, Signature
from labelengine.formats.rows import numbers, parse_rows

def read(file, spec):
    def shape(fields):
        x, y = numbers(fields[:2])
        r = spec.options["radius"]
        return Shape(fields[2], (x - r, y - r, x + r, y + r))

    return Annotation(parse_rows(file, shape))

def detect(probe):
    if probe.head.startswith("# points"):
        yield {"options": {"radius": 20}}

POINTS = ImageFormat(read, signature=Signature((".pts",), detect))
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    files = {
        "dots.py": PLUGIN,
        "dots-1.dist-info/METADATA": "Name: dots\nVersion: 1\n",
        "dots-1.dist-info/entry_points.txt": (
            "[labelengine.formats]\npoints = dots:POINTS\nbare = dots:read\ngone = nowhere:X\n"
        ),
    }
    monkeypatch.syspath_prepend(write_tree(tmp_path / "site", files))
    yield
    sys.modules.pop("dots", None)
    get_format.cache_clear()


def test_entry_point_registers_a_format(tmp_path, plugin):
    result = read_single_image(
        tmp_path / "data", "points", "30 40 car", spec={"options": {"radius": 20}}
    )
    assert get_boxes(result.sample) == CAR
    root = write_tree(tmp_path / "detected", {"a.png": IMAGE, "a.pts": "# points\n30 40 car"})
    assert [get_boxes(sample) for sample in read_samples(root).values()] == [CAR]
    with pytest.raises(LabelEngineError, match="must be an ImageFormat"):
        get_format("bare")
    with pytest.raises(LabelEngineError, match=r"nowhere:X.*does not load"):
        get_format("gone")
    with pytest.raises(LabelEngineError, match=r"not a label format.*points"):
        get_format("pionts")
