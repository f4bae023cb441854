import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelengine.vocabulary import Vocabulary, extend_vocabulary
from labelengine.vocabulary.words import get_base_form, pluralize, split_words

SEED = Vocabulary.load_seed()


def get_label(text, *others):
    return extend_vocabulary(SEED, None, (), {text: 1} | dict.fromkeys(others, 9))[1][text]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Cars.", "car"),
        ('"AUTOMOBILE"', "car"),
        ("a parked white car", "car"),
        ("buses", "bus"),
        ("people", "person"),
        ("motor-bike", "motorcycle"),
        ("tenniscourt", "tennis court"),
        ("Aeroplanes", "airplane"),
        ("harbour", "harbor"),
        ("helicoptor", "helicopter"),
        ("bicylce", "bicycle"),
        ("small vehicles", "small vehicle"),
        ("green house", "house"),
        ("Fire Trucks", "fire truck"),
        ("a large blue tarp", "tarp"),
        ("piles of bricks", "pile of bricks"),
        ("caves", "cave"),
        ("grass soccer field", "grass soccer field"),
        ("truck on road", "truck on road"),
        ("汽车", "汽车"),
    ],
)
def test_names_are_merged_or_normalized(text, label):
    assert get_label(text) == label


@pytest.mark.parametrize(
    ("rare", "common"),
    [
        ("cart", "car"),
        ("trawler", "trailer"),
        ("goat", "boat"),
        ("hose", "horse"),
        ("fountain", "mountain"),
        ("carrier", "barrier"),
        ("steamer", "streamer"),
        ("splinter", "sprinter"),
        ("airbus a330", "airbus a320"),
        ("glasses", "glass"),
        ("bus stop", "bus"),
        ("boathouse", "houseboat"),
    ],
)
def test_different_classes_are_not_merged(rare, common):
    assert get_label(rare, common) == rare


@pytest.mark.parametrize(
    "text",
    [
        *("road", "Dirt roads", "shadow of a tree", "car door", "Wheels", "Unrecognized", "N/A"),
        *("", "?", "42", "white", "unknown object", "blurry car", "car or truck", "no vehicle"),
        *("I cannot tell", "The image shows a car that stands on a road", "x" * 100_000),
    ],
    ids=lambda text: text[:20],
)
def test_stuff_parts_and_non_answers_get_no_label(text):
    assert get_label(text) is None


def test_the_commoner_spelling_wins_and_merging_is_not_transitive():
    names = {"playground": 9, "playgruond": 2, "playgrund": 2, "plyagruond": 1}
    vocabulary, mapping = extend_vocabulary(SEED, None, (), names)
    assert mapping == dict.fromkeys(names, "playground") | {"plyagruond": "plyagruond"}
    assert vocabulary.get_aliases("playground") == ["playgrund", "playgruond"]


def test_source_labels_stay_as_they_are_spelt_and_are_still_related():
    labels = ["motorbike", "Dump-Truck", "road"]
    vocabulary, mapping = extend_vocabulary(
        SEED, None, labels, {"motorbike": 1, "dump trucks": 1, "road": 1}
    )
    assert set(labels) <= set(vocabulary.names)
    assert mapping == {"motorbike": "motorcycle", "dump trucks": "Dump-Truck", "road": None}
    assert vocabulary.are_related("motorbike", "scooter")
    assert vocabulary.broader("Dump-Truck") == ["truck", "large vehicle", "vehicle"]
    assert {"motorbike", "Dump-Truck", "taxi"} <= set(vocabulary.narrower("vehicle"))


@pytest.mark.parametrize(
    ("a", "b", "related"),
    [
        ("people", "pedestrian", True),
        ("vehicle", "fire truck", True),
        ("Gazebos", "gazebo", True),
        ("car", "truck", False),
        ("gazebo", "silo", False),
        ("train", "train station", False),
    ],
)
def test_relations_also_hold_for_names_outside_the_vocabulary(a, b, related):
    assert SEED.are_related(a, b) == SEED.are_related(b, a) == related


def test_every_seed_name_maps_to_itself_in_either_number():
    for name in SEED.names:
        *modifiers, noun = split_words(name)
        assert get_base_form(pluralize(noun)) == get_base_form(noun)
        forms = [name, " ".join([*modifiers, pluralize(noun)]), *SEED.get_aliases(name)]
        assert set(extend_vocabulary(SEED, None, (), dict.fromkeys(forms, 1))[1].values()) == {name}


WORDS = "the red car cars Truck road of silo silos sandbox sand box playground playgruond playgrund"
TEXTS = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=2).map(" ".join) | st.text()
NAMES = st.dictionaries(TEXTS, st.integers(1, 9))


@given(NAMES, st.lists(TEXTS), NAMES, st.lists(TEXTS))
def test_a_new_source_renames_nothing(names, labels, new_names, new_labels):
    first, mapping = extend_vocabulary(SEED, None, labels, names)
    again, same = extend_vocabulary(SEED, first, labels[::-1], dict(reversed(names.items())))
    assert (again.encode(), same) == (first.encode(), mapping)
    second, later = extend_vocabulary(SEED, first, labels + new_labels, names | new_names)
    assert {text: later[text] for text in names} == mapping
    assert set(later.values()) <= {None, *second.names}
