import unicodedata

import pytest

from labelengine.recipes.check import check_target
from tests.support.builds import make_image, read_corpus_rows, write_yaml
from tests.support.source_trees import (
    IMAGE,
    YOLO_BOX,
    make_voc,
    make_voc_object,
    read_single_image,
    read_source,
    write_tree,
)

PREDICTIONS = f"0 {YOLO_BOX} 0.91\n0 0.7 0.5 0.1 0.1 0.03\n"
YOLO = {"labels": {"format": "yolo", "path": "{stem}.txt"}, "classes": ["car"]}


def test_scored_boxes_are_thresholded_model_labels(tmp_path):
    result = read_single_image(tmp_path, "yolo", PREDICTIONS, classes=["car"])
    (item,) = result.sample.objects
    assert (item.box_by, item.label_by) == ("imported", "imported")
    assert (item.box_score, item.label_score) == (0.91, 0.91)
    assert (result.sample.complete_for, result.reasons) == ([], ["low score"])


def test_min_score_sets_the_threshold(tmp_path):
    spec = {"min_score": 0.01}
    result = read_single_image(tmp_path, "yolo", PREDICTIONS, spec=spec, classes=["car"])
    assert [item.box_score for item in result.sample.objects] == [0.91, 0.03]


def test_an_image_without_predictions_is_not_a_negative(tmp_path):
    files = {"a.txt": PREDICTIONS, "b.txt": ""} | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], IMAGE)
    samples = read_source(write_tree(tmp_path, files), **YOLO, unlabelled="empty").samples
    assert [sample.complete_for for sample in samples.values()] == [[], [], []]


def test_predictions_reach_the_corpus_as_model_labels_and_never_val(tmp_path, build):
    files = {f"set/{n}.jpg": make_image(n) for n in range(6)}
    write_tree(tmp_path, files | {f"set/{n}.txt": PREDICTIONS for n in range(6)})
    manifest = write_yaml(tmp_path / "set.yaml", {"name": "set", **YOLO})
    build([manifest], tmp_path / "corpus", {"split.val_share": 0.5})
    rows = read_corpus_rows(tmp_path / "corpus")
    assert [(row["split"], row["complete_for"]) for row in rows] == [("train", [])] * 6
    objects = [item for row in rows for item in row["objects"]]
    assert [(item["label"], item["label_by"], item["ignore"]) for item in objects] == [
        ("car", "imported", False)
    ] * 6


@pytest.mark.parametrize("label_format", ["csv", "voc"])
@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["Car", "car", "CAR"], "car"),
        (["Véhicule", unicodedata.normalize("NFD", "Véhicule")], "Véhicule"),
        (["fire\xa0truck", "fire truck", "Fire_Truck", "fire  truck"], "fire truck"),
    ],
)
def test_spellings_of_one_name_are_one_class(tmp_path, label_format, spellings, expected):
    rows = (f"{n}.jpg,{name},10,20,50,60\n" for n, name in enumerate(spellings))
    files = {"all.csv": "filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows)}
    for index, name in enumerate(spellings):
        files |= {f"{index}.jpg": IMAGE, f"{index}.xml": make_voc(make_voc_object(name))}
    labels = {"format": label_format, "path": "*.csv" if label_format == "csv" else "{stem}.xml"}
    samples = read_source(write_tree(tmp_path / "set", files), labels=labels).samples.values()
    assert [(s.objects[0].label, s.complete_for) for s in samples] == [
        (expected, [expected])
    ] * len(spellings)
    manifest = write_yaml(tmp_path / "set.yaml", {"name": "set", "labels": labels})
    assert check_target(str(manifest), None)[0].labels == {expected: len(spellings)}
