import pytest

from labelengine.errors import LabelEngineError
from labelengine.recipes.targets import resolve_targets
from tests.support.builds import make_source, write_yaml


def test_uavde_has_the_papers_sources_and_holds_out_its_test_sets(tmp_path):
    recipe = resolve_targets(["uavde"], tmp_path)
    kinds = [selection.manifest.kind for selection in recipe.sources]
    assert [kinds.count(kind) for kind in ("fod", "fop", "cod")] == [9, 11, 7]
    holdout_splits = {
        selection.manifest.name: selection.only_splits for selection in recipe.holdouts
    }
    assert holdout_splits == {"visdrone": None, "simd": None, "uavdt": ("test",)}
    assert all(selection.splits == {"*": "train"} for selection in recipe.sources)


def test_a_recipe_overrides_keys_and_finds_files_beside_itself(tmp_path):
    make_source(tmp_path, "near")
    item = {"source": "near.yaml", "name": "renamed", "labels": {"origin": 1}}
    values = {"sources": [item], "corrections": ["fixed.json"], "settings": {"tiles.size": 512}}
    recipe = resolve_targets([write_yaml(tmp_path / "recipe.yaml", values)], None)
    manifest = recipe.sources[0].manifest
    assert (manifest.name, manifest.labels[0].format) == ("renamed", "yolo")
    assert manifest.labels[0].origin == 1
    assert manifest.root == tmp_path / "near"
    assert recipe.corrections == [tmp_path / "fixed.json"]
    assert recipe.settings == {"tiles": {"size": 512}}


def test_a_seed_file_is_found_beside_its_recipe(tmp_path):
    seed = write_yaml(tmp_path / "names.yaml", {"things": {"tree": {}}})
    values = {"sources": "carpk", "settings": {"vocabulary.seed": "names.yaml"}}
    recipe = resolve_targets([write_yaml(tmp_path / "recipe.yaml", values)], tmp_path)
    assert recipe.settings == {"vocabulary": {"seed": str(seed)}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sources": ["recipe.yaml"]}, "include each other"),
        ({"sources": ["visdron"]}, "Did you mean 'visdrone'"),
        ({"sources": ["carpk"], "holdout": ["simd"]}, "Did you mean 'holdouts'"),
        ({"sources": ["carpk"], "settings": {"tile.size": 9}}, "Did you mean 'tiles.size'"),
        ({"sources": ["carpk", {"source": "ladd", "name": "carpk"}]}, "Two different sources"),
    ],
)
def test_an_invalid_recipe_is_explained(tmp_path, values, message):
    with pytest.raises(LabelEngineError, match=message):
        resolve_targets([write_yaml(tmp_path / "recipe.yaml", values)], tmp_path)
