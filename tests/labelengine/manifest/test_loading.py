import pytest

from labelengine.errors import LabelEngineError
from labelengine.manifest import ClassTable, load_manifest
from labelengine.manifest.patterns import compile_pattern
from labelengine.recipes.targets import resolve_targets
from tests.support.source_trees import make_manifest, write_tree

MANIFEST_HEADER = "name: mine\nlabels: {format: voc, path: '{stem}.xml'}\n"


def load_manifest_text(directory, text, data_root=None):
    return load_manifest(write_tree(directory, {"m.yaml": text}) / "m.yaml", data_root)


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("images/*.jpg", "Images/a.JPG", {}),
        ("images/*", "images/x/a.jpg", None),
        ("**/a[1].jpg", "a[1].jpg", {}),
        ("{a,b}/?.png", "b/1.png", {}),
        ("{split:train,val}/{stem}.txt", "val/a.b.txt", {"split": "val", "stem": "a.b"}),
        ("{split}/{split}img/*", "train/valimg/a", None),
        ("{**sequence}/f{frame}.png", "x/y/f007.png", {"sequence": "x/y/", "frame": "007"}),
        ("{folder}/{stem}.xml", "a.xml", {"folder": "", "stem": "a"}),
    ],
)
def test_patterns(pattern, path, fields):
    assert compile_pattern(pattern).match(path) == fields
    assert fields is None or compile_pattern(pattern).can_match_under(path.split("/")[:-1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold `key: value` lines"),
        (MANIFEST_HEADER + "clases: [car]", "unknown key 'clases'. Did you mean 'classes'"),
        (MANIFEST_HEADER + "name: other", "line 3: the key 'name' is given twice"),
        (MANIFEST_HEADER + "images: *.jpg", "line 3.*'single quotes'"),
        (MANIFEST_HEADER + "images: '{stem.jpg'", "a brace is not closed"),
        (MANIFEST_HEADER + "classes: {0: FILL_IN}", "replace FILL_IN at classes.0"),
        (MANIFEST_HEADER + "classes: {0: }", "no name yet"),
        (MANIFEST_HEADER + "classes: {1: car, '01': bus}", "1 is given twice"),
        (MANIFEST_HEADER + "classes: [car]\ncomplete: [bus]", "'bus' is not one of car"),
        (
            MANIFEST_HEADER + "classes: {1: {name: bike, cut_by: rider}}",
            "no class has the name 'rider'",
        ),
        (MANIFEST_HEADER + "sequence: '(\\d+)'", "needs a named group"),
        (MANIFEST_HEADER.replace("voc", "rgb-mask") + "classes: [car]", "needs a `colour"),
        (
            MANIFEST_HEADER
            + "classes: [{name: a, colour: [1, 2, 3]}, {name: b, colour: [1, 2, 3]}]",
            "same colour",
        ),
        ("name: !!float", "YAML tag"),
        ("name: a/b", "use up to 80 letters"),
        ("name: mine\nkind: fod", "needs `labels`"),
        ("extends: visdrne", "Did you mean 'visdrone'"),
    ],
)
def test_invalid_manifests_report_the_cause(tmp_path, text, message):
    with pytest.raises(LabelEngineError, match=rf"m\.yaml.*{message}"):
        load_manifest_text(tmp_path, text)


def test_implicit_yaml_types_stay_strings(tmp_path):
    text = "name: 2024\nclasses: {010: no, on: 2024-01-02}\nsplits: {sequences: {val: [007, 1_2]}}"
    manifest = load_manifest_text(tmp_path, text)
    assert (manifest.name, manifest.root) == ("2024", tmp_path / "2024")
    assert {key: spec.name for key, spec in manifest.classes.items()} == {
        "10": "no",
        "on": "2024-01-02",
    }
    assert manifest.splits.sequences == {"val": ("007", "1_2")}


@pytest.mark.parametrize(
    ("text", "defaults"),
    [
        (MANIFEST_HEADER, ("fod", True, "skip", False, False)),
        (MANIFEST_HEADER + "kind: FOP", ("fop", False, "skip", False, True)),
        ("name: mine", ("cod", False, "cod", True, True)),
    ],
)
def test_kind_selects_defaults(tmp_path, text, defaults):
    made = load_manifest_text(tmp_path, text)
    assert (made.kind, made.complete, made.unlabelled, made.find_objects) == defaults[:4]
    assert made.deduplicates == defaults[4]


def test_a_root_beside_the_manifest_wins_over_the_data_root(tmp_path):
    assert (
        load_manifest_text(tmp_path, MANIFEST_HEADER, tmp_path / "data").root
        == tmp_path / "data" / "mine"
    )
    (tmp_path / "mine").mkdir()
    assert (
        load_manifest_text(tmp_path, MANIFEST_HEADER, tmp_path / "data").root == tmp_path / "mine"
    )


def test_class_names_match_despite_case_and_separators_but_numbers_are_never_guessed(tmp_path):
    table = ClassTable(
        load_manifest_text(tmp_path, MANIFEST_HEADER + "classes: {freight car: wagon}").classes
    )
    assert table["Freight_Car"].name == "wagon"
    assert table["freight"] is None
    assert ClassTable({})["boat"].name == "boat"
    assert ClassTable({})["3"] is None


def test_only_keys_that_affect_samples_change_the_read_cache_key(tmp_path):
    def key(**changes):
        return make_manifest(tmp_path, extends="aeroscapes", **changes).get_read_cache_key()

    assert key() == key(license="MIT", tiles=False)
    assert len({key(), key(border=1), key(complete=False), key(classes=["car"])}) == 4


def test_an_unknown_format_names_the_manifest(tmp_path):
    write_tree(tmp_path, {"m.yaml": MANIFEST_HEADER.replace("voc", "vocc")})
    with pytest.raises(LabelEngineError, match=r"m\.yaml.*'vocc' is not a label format"):
        resolve_targets([tmp_path / "m.yaml"], None)
