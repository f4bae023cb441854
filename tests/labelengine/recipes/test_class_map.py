from pathlib import Path

import pytest

from labelengine.errors import LabelEngineError
from labelengine.manifest import Manifest
from labelengine.recipes.check import check_target
from labelengine.recipes.targets import resolve_targets
from tests.support.builds import make_image, read_corpus_rows, write_yaml
from tests.support.source_trees import make_voc, make_voc_object, read_source, write_tree


@pytest.fixture
def write_recipe(tmp_path):
    """Each source has one image, with one box for each of its space-separated classes."""

    def write(class_map, *sources, declare=True, **manifest_keys):
        items = []
        for index, names in enumerate(map(str.split, sources)):
            boxes = ((20 * n, 20, 20 * n + 15, 40) for n in range(len(names)))
            voc = make_voc(*map(make_voc_object, names, boxes))
            write_tree(tmp_path / f"s{index}", {"a.jpg": make_image(index), "a.xml": voc})
            item = {"name": f"s{index}", "labels": {"format": "voc", "path": "{stem}.xml"}}
            items.append(item | ({"classes": names} if declare else {}) | manifest_keys)
        return write_yaml(tmp_path / "recipe.yaml", {"sources": items, "class_map": class_map})

    return write


def read_recipe(path):
    """Reads each manifest after the round trip through which a corpus stores it."""
    manifests = [selection.manifest for selection in resolve_targets([path], None).sources]
    values = [manifest.model_dump(mode="json", exclude_unset=True) for manifest in manifests]
    assert [Manifest.model_validate(each) for each in values] == manifests
    return [read_source(Path(each.pop("root")), **each) for each in values]


@pytest.mark.parametrize("declare", [True, False])
def test_rename_merge_and_drop(write_recipe, declare):
    class_map = {"Car": "vehicle", "van": "vehicle", "human": "person", "tree": None}
    (result,) = read_recipe(write_recipe(class_map, "car van human tree boat", declare=declare))
    assert [(item.label, item.source_label) for item in result.sample.objects] == [
        *(("vehicle", "car"), ("vehicle", "van"), ("person", "human"), ("boat", "boat"))
    ]
    assert result.sample.complete_for == ["boat", "person", "vehicle"]
    assert [(drop.object_id, drop.reason) for drop in result.drops] == [(3, "dropped by class_map")]


def test_names_can_be_swapped(write_recipe):
    (result,) = read_recipe(write_recipe({"car": "van", "van": "car"}, "car van"))
    assert [item.label for item in result.sample.objects] == ["van", "car"]


def test_a_merge_with_an_incomplete_class_is_incomplete(write_recipe):
    recipe = write_recipe({"van": "car"}, "car van bus", complete=["car", "bus"])
    assert read_recipe(recipe)[0].sample.complete_for == ["bus"]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (("car", "automobile"), [True, True]),
        (("kfz", "voiture"), [True, True]),
        (("car", "truck"), [False, False]),
        (("car", "sedan"), [True, False]),
        (("pkw", "pkw lkw"), [False, True]),
        (("vehicle", "car truck"), [True, True]),
    ],
)
def test_a_source_that_lacks_a_merged_class_is_incomplete(write_recipe, sources, expected):
    class_map = dict.fromkeys(" ".join(sources).split(), "vehicle")
    results = read_recipe(write_recipe(class_map, *sources))
    assert [result.sample.complete_for == ["vehicle"] for result in results] == expected


@pytest.mark.parametrize("declare", [True, False])
def test_an_unmatched_name_is_an_error_with_the_nearest_names(write_recipe, declare):
    recipe = write_recipe({"pedestrain": "person"}, "car", "pedestrian bus", declare=declare)
    with pytest.raises(LabelEngineError, match=r"recipe\.yaml.*'pedestrain'.*names: 'pedestrian'"):
        resolve_targets([recipe], None)


def test_an_including_recipe_maps_the_mapped_names(write_recipe, tmp_path):
    write_recipe({"van": "car"}, "van bus")
    outer = {"sources": ["recipe.yaml"], "class_map": {"car": "auto", "bus": None}}
    (result,) = check_target(str(write_yaml(tmp_path / "outer.yaml", outer)), None)
    assert result.labels == {"auto": 1}


def test_raw_names_match_and_class_ids_follow_the_map(tmp_path):
    recipe = {"sources": ["visdrone"], "class_map": {"motor": "bicycle", "van": None}}
    (selection,) = resolve_targets([write_yaml(tmp_path / "r.yaml", recipe)], None).sources
    class_ids, names = selection.manifest.class_ids, selection.manifest.class_names
    assert (class_ids[3], class_ids[10], class_ids[5]) == ("bicycle", "bicycle", "van")
    assert not {"motorcycle", "van"} & set(names)


def test_a_changed_map_changes_the_corpus(write_recipe, build, tmp_path):
    for target in ("vehicle", "auto"):
        build([write_recipe({"car": target, "van": target}, "car van")], tmp_path / "corpus")
        (row,) = read_corpus_rows(tmp_path / "corpus")
        assert [item["label"] for item in row["objects"]] == [target, target]
        assert row["complete_for"] == [target]


def test_a_model_labelled_source_has_the_vocabulary_s_classes(tmp_path):
    recipe = {"sources": ["era"], "class_map": {"truck": "vehicle"}}
    (selection,) = resolve_targets([write_yaml(tmp_path / "r.yaml", recipe)], None).sources
    assert selection.manifest.class_map == {"truck": "vehicle"}
    with pytest.raises(LabelEngineError, match="Nearest names: 'truck'"):
        resolve_targets(
            [write_yaml(tmp_path / "r.yaml", recipe | {"class_map": {"truk": None}})], None
        )
