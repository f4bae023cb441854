import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelengine.captions.validation import validate_caption
from tests.support.caption_rows import make_summary

# Cars: two in the upper left and one in the lower right. A person in the centre, and maybe more.
OBJECTS = [("car", 30, 30), ("car", 60, 40), ("car", 270, 270), ("person", 150, 150)]
STREET = make_summary(OBJECTS, complete_for=["car", "bus"])


def get_phrases(caption, summary=STREET):
    result = validate_caption(caption, summary)
    assert result.passed, result.violations
    return [(caption[item.start : item.end], item.objects) for item in result.phrases]


@pytest.mark.parametrize(
    "caption",
    [
        "Three cars and a person.",
        "THREE AUTOMOBILES pass a man.",
        "There are 3 sleek, white cars, and people walk by.",
        "Two cars are in the top-left corner and one car is in the bottom right. A person waits.",
        "Three cars, two on the left and one on the right, surround a person.",
        "Three cars, mostly in the upper left, and a person in the middle of the image.",
        "On the left, two cars are parked, while a person stands centrally.",
        "A person is in the center and on the right a car.",
        "A person stands to the right of the cars.",
        "A person stands right next to a car that is heading to the top right.",
        "A top-down drone view of cars at a bus stop, with a person in the left lane.",
        "A bird's-eye view of a two-lane road with cars, a two-story house and a person.",
        "One of the cars is red. A person is on top of a building.",
        "Two white cars and a person. There are no buses.",
        "At least two cars and a person, and no other cars.",
        "Cars and a person are in the middle of the road, next to a boat.",
        "A person watches a few cars. Two white lines cross the road.",
    ],
)
def test_true_captions_pass(caption):
    assert validate_caption(caption, STREET).violations == []


@pytest.mark.parametrize(
    ("caption", "violation"),
    [
        ("", "it does not name car"),
        ("Three cars.", "it does not name person"),
        ("Vehicles and a person.", "it does not name car"),
        ("A cart, a carpet, a car park, a car dealership and a person.", "it does not name car"),
        ("Four cars and a person.", "it claims too many of car"),
        ("Twenty-three cars and a person.", "it claims too many of car"),
        ("A dozen shiny new cars and a person.", "it claims too many of car"),
        ("Dozens of cars and a person.", "it claims too many of car"),
        ("More than three cars and a person.", "it claims too many of car"),
        ("Two cars and a person.", "it claims too few of car"),
        ("A pair of cars and a person.", "it claims too few of car"),
        ("A single car and a person.", "it claims too few of car"),
        ("A person is here. The number of cars is 2.", "it claims too few of car"),
        ("Three cars on the left and a person.", "it claims too many of car"),
        ("One car in the upper left, and a person.", "it claims too few of car"),
        ("A person and three cars, two of them on the right.", "it claims too many of car"),
        ("Three cars and one person.", "it counts person, whose number is not known"),
        ("Cars, a person and two boats.", "it counts boat, whose number is not known"),
        ("Cars in the top right, and a person.", "it misplaces car"),
        ("Cars, mostly on the right, and a person.", "it misplaces car"),
        ("In the lower-left corner of the frame there is a car. A person.", "it misplaces car"),
        ("Cars pass a person. A car is parked. It is in the center.", "it misplaces car"),
        ("Cars, a person and a bus.", "there is no bus"),
        ("Cars, a person and a school bus.", "there is no bus"),
        ("A person, but no buses, trucks or cars.", "it denies any car"),
        ("Cars on a road without any people.", "it denies any person"),
        ("Cars are here. People are not visible.", "it denies any person"),
        ("Cars and a person. There is no sign of boats.", "it denies any boat, which is not known"),
        ("A person, cars, trees, trees, trees, trees.", "it repeats itself"),
        ("A person and cars. " * 300, "it is too long"),
    ],
)
def test_false_captions_fail(caption, violation):
    assert violation in validate_caption(caption, STREET).violations


def test_a_position_against_another_object_is_checked():
    summary = make_summary([("boat", 40, 150), ("buoy", 90, 150)])
    assert validate_caption("A boat lies to the left of a buoy.", summary).passed
    assert validate_caption("A boat lies right of the buoy.", summary).violations == [
        "it misplaces boat"
    ]


@pytest.mark.parametrize(("ignored", "is_known"), [(None, False), ("car", False), ("boat", True)])
def test_an_ignore_box_may_hide_more(ignored, is_known):
    summary = make_summary(OBJECTS[:3], ["car"], [ignored])
    assert validate_caption("Three cars.", summary).passed == is_known


def test_a_renamed_class_is_counted_only_under_its_complete_name():
    summary = make_summary(
        [("bus", 50, 50), ("vehicle", 150, 50), ("vehicle", 250, 50)], ["vehicle"]
    )
    assert validate_caption("Three vehicles, among them a bus.", summary).passed
    assert not validate_caption("Two vehicles and a bus.", summary).passed
    assert not validate_caption("Vehicles and one bus.", summary).passed


def test_strict_mode_allows_scenery_but_no_movable_object_without_a_box():
    assert validate_caption("Cars and a person near trees.", STREET, strict=True).passed
    result = validate_caption("Cars, a person and a drone.", STREET, strict=True)
    assert result.violations == ["drone has no box"]


def test_strict_mode_excludes_adjectives_and_subclasses_from_phrases():
    caption = "A sedan on the right, cars and a tall man."
    assert get_phrases(caption)[::2] == [("sedan", [2]), ("tall man", [3])]
    linked = validate_caption(caption, STREET, strict=True).phrases
    assert [caption[item.start : item.end] for item in linked] == ["cars", "man"]


def test_phrases_include_adjectives_but_no_count_or_position():
    caption = "Café 🚁: two red and white cars on the left, a blue car on the right, a tall man."
    expected = [("red and white cars", [0, 1]), ("blue car", [2]), ("tall man", [3])]
    assert get_phrases(caption) == expected


def test_an_ambiguous_adjective_is_excluded():
    assert get_phrases("A red car passes a person.") == [("car", [0, 1, 2]), ("person", [3])]


def test_broader_and_narrower_words_link_only_where_they_are_true():
    caption = "Vehicles near trees: cars, a taxi, and a sedan on the right. A person."
    expected = [("Vehicles", [0, 1, 2]), ("cars", [0, 1, 2]), ("sedan", [2]), ("person", [3])]
    assert get_phrases(caption) == expected


WORDS = "a no two 3 of the car cars person left top and , . - it one them is not hundred ß 🚁 ²"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=30).map(" ".join) | st.text())
def test_phrase_spans_are_valid_after_any_text(prefix):
    caption = f"{prefix}. A person waits."
    phrases = validate_caption(caption, STREET).phrases
    assert (caption[phrases[-1].start : phrases[-1].end], phrases[-1].objects) == ("person", [3])
    for phrase in phrases:
        assert 0 <= phrase.start < phrase.end <= len(caption)
        assert set(phrase.objects) <= {0, 1, 2, 3}
