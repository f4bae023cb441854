import json

import pytest

from labelengine.errors import LabelEngineError
from labelengine.recipes.check import check_target
from tests.support.builds import write_yaml
from tests.support.source_trees import IMAGE, YOLO_BOX, write_tree

YOLO = {"name": "set", "labels": {"format": "yolo", "path": "{stem}.txt"}, "classes": ["car"]}


@pytest.mark.parametrize("name", ["simd-classes", "class_names", "my_labels", "flight-train"])
def test_class_and_split_lists_are_not_label_files(tmp_path, name):
    write_tree(tmp_path / "set", {"a.jpg": IMAGE, "a.txt": f"0 {YOLO_BOX}", f"{name}.txt": "car"})
    (result,) = check_target(str(write_yaml(tmp_path / "set.yaml", YOLO)), None)
    assert (result.objects, result.problems) == (1, [])


def test_the_simd_sample_has_no_problem_but_its_size(data):
    (result,) = check_target("simd", data)
    assert (result.images, result.objects, result.missing_images) == (10, 71, 0)
    assert ["official release" in problem for problem in result.problems] == [True]


def test_escape_sequences_do_not_reach_the_terminal(cli, tmp_path):
    escape = "\x1b]0;title\x07\x1b[2J\x9b31m"
    rows = f"filename,class,xmin,ymin,xmax,ymax\na.jpg,car{escape},10,20,50,60\n"
    write_tree(tmp_path / "set", {"a.jpg": IMAGE, f"b{escape}.jpg": b"corrupt", "all.csv": rows})
    values = {"name": "set", "labels": {"format": "csv", "path": "all.csv"}}
    manifest = write_yaml(tmp_path / "set.yaml", values)
    output = cli("check", manifest).stdout
    assert output.count("title") >= 2 and not set(output) & set("\x1b\x07\x9b")
    assert json.loads(cli("check", manifest, "--json").stdout)["labels"] == {f"car{escape}": 1}


@pytest.mark.parametrize("name", ["a.txt", "all.csv", "all.json", "all.xml"])
def test_a_3_gib_label_file_is_refused_from_its_size(tmp_path, name):
    write_tree(tmp_path / "set", {"a.jpg": IMAGE})
    with (tmp_path / "set" / name).open("wb") as file:
        file.truncate(3 * 2**30)  # sparse
    label_format = {"txt": "yolo", "csv": "csv", "son": "coco", "xml": "cvat"}[name[-3:]]
    labels = {"format": label_format, "path": name.replace("a.", "{stem}.")}
    manifest = write_yaml(tmp_path / "set.yaml", YOLO | {"labels": labels})
    try:
        message = check_target(str(manifest), None)[0].problems[0]
    except LabelEngineError as error:
        message = str(error)
    assert name in message and "larger than" in message
