import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelengine.captions.prompts import build_full_prompt, build_short_prompt
from labelengine.captions.template import compose_caption
from labelengine.captions.validation import validate_caption
from tests.support.caption_rows import SEED, make_summary

UNUSUAL_LABELS = [
    "people", "motor", "awning-tricycle", "life_saving_appliances", "wind/sup-board", "group",
    "riding", "well", "Expressway-Service-area", "building no damage", "class 0", "two-wheeler",
    "truck tractor with box trailer", "hut or tent", "vehicle lot", "small car", "top hat", "汽车",
    "Straße", "piece of wood", "debris", "other", "left turn arrow", "F-16", "St. Bernard",
]  # fmt: skip
PIXELS = st.integers(0, 300)


@st.composite
def generate_summaries(draw):
    names = st.sampled_from(SEED.names) | st.sampled_from(UNUSUAL_LABELS)
    labels = draw(st.lists(names, min_size=1, max_size=6))
    objects = draw(st.lists(st.tuples(st.sampled_from(labels), PIXELS, PIXELS), min_size=1))
    any_label = st.sampled_from(labels)
    ignored = draw(st.lists(any_label | st.none(), max_size=1))
    pitch = draw(st.sampled_from([None, -90]))
    return make_summary(objects, draw(st.lists(any_label)), ignored, pitch)


@settings(max_examples=300)
@given(generate_summaries(), st.text(max_size=2))
def test_every_composed_caption_passes_and_links_every_box(summary, seed):
    caption = compose_caption(summary, seed)
    result = validate_caption(caption, summary)
    assert result.violations == [], caption
    linked = {object_id for phrase in result.phrases for object_id in phrase.objects}
    assert linked == {item.id for item in summary.objects}, caption


def test_only_complete_classes_are_counted():
    objects = [("bus", 20, 20), ("bus", 40, 40), ("rubbish", 280, 150), ("rubbish", 290, 150)]
    caption = compose_caption(make_summary(objects, ["bus"]), "seed").lower()
    for words in ("two buses", "in the upper left", "some pieces of rubbish", "on the right"):
        assert words in caption


def test_wording_varies_with_the_seed_alone():
    summary = make_summary([("car", 20, 20), ("airplane", 150, 150)])
    captions = [compose_caption(summary, str(seed)) for seed in range(100)]
    assert len(set(captions)) > 25
    assert captions[7] == compose_caption(summary, "7")
    assert all("an airplane" in caption.lower() for caption in captions)


@pytest.mark.parametrize(("pitch", "is_nadir"), [(-89.9, True), (-45, False), (None, False)])
def test_straight_above_is_stated_only_for_a_known_nadir_view(pitch, is_nadir):
    summary = make_summary([("car", 20, 20)], pitch=pitch)
    prompts = build_full_prompt(summary, ()).text, build_short_prompt(summary).prefill
    for text in (compose_caption(summary, "seed"), *prompts):
        assert ("from straight above" in text) == is_nadir
