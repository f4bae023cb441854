"""Which prompts an image gets, and what each means for its boxes and its background."""

import numpy as np
import pytest
import torch

from detector.data.batch import NEGATIVE, POSITIVE, RELATED, collate_samples
from detector.data.sampler import SampleKey
from labelengine.corpus.rows import Phrase
from labelengine.errors import LabelEngineError
from tests.detector.corpora import NO_AUGMENTATION, make_row, make_training_set

LEFT, RIGHT, BELOW = (4, 4, 24, 24), (60, 4, 90, 24), (4, 40, 24, 60)
OTHERS = ["vehicle", "car", "sedan", "truck", "bus", "person", "boat"]


class SampledPrompts:
    """The first row's sample in one epoch, by the prompts' texts."""

    def __init__(self, samples, epoch, row=0):
        self.sample = samples[SampleKey(epoch, row, 96)]
        self.texts = [samples.prompt_sampler.texts[text] for text in self.sample.prompts]

    def get_roles(self, box):
        (index,) = np.flatnonzero((self.sample.boxes == box).all(axis=1))
        return dict(zip(self.texts, self.sample.roles[index].tolist(), strict=True))

    def get_background_weights(self, x, y):
        weights = collate_samples([self.sample]).get_background_weights(
            torch.tensor([[[x, y]]], dtype=torch.float)
        )
        return dict(zip(self.texts, weights[0, 0].numpy().round(4).tolist(), strict=True))


@pytest.fixture
def make_samples(tmp_path):
    def make(row, settings=None, others=OTHERS):
        rest = [make_row(f"{label}.png", [(LEFT, label)], source="b") for label in others]
        return make_training_set(tmp_path, [row, *rest], NO_AUGMENTATION, settings or {})

    return make


def make_captioned_row(objects, caption, phrases, **fields):
    spans = [Phrase(caption.index(t), caption.index(t) + len(t), ids) for t, ids in phrases.items()]
    return make_row("c.png", objects, caption=caption, caption_by="test", phrases=spans, **fields)


def test_no_synonym_broader_or_narrower_name_is_a_negative(make_samples):
    samples = make_samples(make_row("a.png", [(LEFT, "car")]), {"prompts.synonyms": 0.5})
    sampled_lists = [SampledPrompts(samples, epoch).get_roles(LEFT) for epoch in range(40)]
    positives, negatives = (
        {text for roles in sampled_lists for text, role in roles.items() if role == expected}
        for expected in (POSITIVE, NEGATIVE)
    )
    assert {"car", "automobile"} <= positives
    assert {"truck", "lorry", "person", "boat"} <= negatives
    assert not negatives & {"car", "automobile", "vehicle", "sedan"}


def test_a_box_is_a_negative_for_unrelated_prompts_only(make_samples):
    row = make_row("a.png", [(LEFT, "car"), (RIGHT, "vehicle"), (BELOW, "person")])
    sampled = SampledPrompts(make_samples(row), 0)
    rest = {"person": NEGATIVE, "boat": NEGATIVE}
    assert sampled.get_roles(LEFT) == {"car": POSITIVE, "vehicle": RELATED} | rest
    assert sampled.get_roles(RIGHT) == {"car": RELATED, "vehicle": POSITIVE} | rest


def test_background_counts_fully_only_where_labels_are_complete(make_samples):
    row = make_row("a.png", [(LEFT, "car"), (RIGHT, "person")], complete_for=["car", "boat"])
    weights = SampledPrompts(make_samples(row), 0).get_background_weights(50, 50)
    assert weights == {"car": 1, "boat": 1, "person": 0.25, "truck": 0.25, "bus": 0.25}


def test_ignore_regions_have_no_weight(make_samples):
    objects = [(LEFT, "car"), (RIGHT, None, True), (BELOW, "vehicle", True)]
    sampled = SampledPrompts(make_samples(make_row("a.png", objects, complete_for=OTHERS)), 0)
    assert len(sampled.sample.boxes) == 1
    assert set(sampled.get_background_weights(70, 10).values()) == {0}
    assert sampled.get_background_weights(10, 50) == {
        "car": 0,
        "truck": 0,
        "bus": 0,
        "person": 1,
        "boat": 1,
    }


def test_a_box_whose_name_exceeds_the_prompt_count_is_not_background(make_samples):
    row = make_row("a.png", [(LEFT, "car"), (RIGHT, "vehicle")])
    sampled = SampledPrompts(make_samples(row, {"prompts.count": 1}), 0)
    (text,) = sampled.texts
    unprompted_box = RIGHT if text == "car" else LEFT
    assert len(sampled.sample.boxes) == 1
    assert sampled.get_background_weights(unprompted_box[0] + 5, unprompted_box[1] + 5) == {text: 0}


def test_lists_vary_in_order_and_length_and_are_padded(make_samples):
    samples = make_samples(make_row("a.png", [(LEFT, "car")]), {"prompts.shorten": 0.5})
    sampled_lists = [SampledPrompts(samples, epoch) for epoch in range(20)]
    assert len({sampled.texts.index("car") for sampled in sampled_lists}) > 2
    lengths = [len(sampled.texts) for sampled in sampled_lists]
    assert min(lengths) < max(lengths) == 5
    batch = collate_samples([sampled.sample for sampled in sampled_lists])
    assert batch.prompt_mask.sum(dim=1).tolist() == lengths
    assert not batch.get_background_weights(torch.zeros(1, 1, 2))[:, 0][~batch.prompt_mask].any()


def test_a_closed_set_prompts_every_label_as_a_class_of_its_own(make_samples):
    samples = make_samples(make_row("a.png", [(LEFT, "car")]), {"prompts.closed_set": True})
    assert SampledPrompts(samples, 0).get_roles(LEFT) == dict.fromkeys(OTHERS, NEGATIVE) | {
        "car": POSITIVE
    }


def test_a_phrase_is_a_prompt_for_its_own_boxes(make_samples):
    objects = [(LEFT, "car"), (RIGHT, "car"), (BELOW, "person")]
    row = make_captioned_row(objects, "A White car is parked.", {"White car": [0]})
    sampled = SampledPrompts(make_samples(row), 0, row=len(OTHERS))
    roles = [sampled.get_roles(box)["white car"] for box in (LEFT, RIGHT, BELOW)]
    assert roles == [POSITIVE, RELATED, NEGATIVE]


def test_a_broad_phrase_is_no_negative_for_another_kind_of_it(make_samples):
    objects = [(LEFT, "car"), (RIGHT, "truck"), (BELOW, "person")]
    row = make_captioned_row(objects, "A white vehicle is parked.", {"white vehicle": [0]})
    sampled = SampledPrompts(make_samples(row, others=["boat"]), 0, row=1)
    roles = [sampled.get_roles(box)["white vehicle"] for box in (LEFT, RIGHT, BELOW)]
    assert roles == [POSITIVE, RELATED, NEGATIVE]
    assert sampled.get_background_weights(50, 50)["white vehicle"] == 0.25


def test_captions_can_be_disabled(make_samples):
    row = make_captioned_row([(LEFT, "car")], "A white car.", {"white car": [0]})
    samples = make_samples(row, {"data.captions": False})
    assert len(samples.corpus) == len(OTHERS)
    assert "white car" not in samples.prompt_sampler.texts


def test_an_excluded_class_leaves_boxes_negatives_and_phrases(make_samples):
    objects = [(LEFT, "truck"), (RIGHT, "person"), (BELOW, "vehicle")]
    caption = "A red machine, a lorry driver, blue trucks and a tall person."
    phrases = {"red machine": [0], "lorry driver": [1], "blue trucks": [2], "tall person": [1]}
    settings = {"data.exclude": "Lorries", "prompts.synonyms": 0.5}
    samples = make_samples(make_captioned_row(objects, caption, phrases), settings)
    assert samples.prompt_sampler.excluded == ["truck"]
    assert "tall person" in samples.prompt_sampler.texts
    words = {word for text in samples.prompt_sampler.texts for word in text.split()}
    assert not words & {"truck", "trucks", "lorry", "machine"}
    assert SampledPrompts(samples, 0, len(OTHERS)).sample.boxes.tolist() == [[*RIGHT], [*BELOW]]


def test_a_misspelt_exclusion_or_source_is_refused(make_samples):
    row = make_row("a.png", [(LEFT, "car")])
    with pytest.raises(LabelEngineError, match="does not know: trukc"):
        make_samples(row, {"data.exclude": "bus, trukc"})
    with pytest.raises(LabelEngineError, match=r"no source 'c'. Choose from: a, b"):
        make_samples(row, {"data.sources": "c"})


def test_sources_can_be_chosen(make_samples):
    samples = make_samples(make_row("a.png", [(LEFT, "car")]), {"data.sources": "a"})
    assert (len(samples.corpus), samples.prompt_sampler.labels) == (1, ["car"])


def test_exclusive_labels_are_negatives_for_their_relatives(make_samples):
    samples = make_samples(make_row("a.png", [(LEFT, "car")]), {"prompts.exclusive": True})
    expected = dict.fromkeys(OTHERS, NEGATIVE) | {"car": POSITIVE}
    assert SampledPrompts(samples, 0).get_roles(LEFT) == expected
