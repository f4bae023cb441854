import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelengine.labelling.calibration import (
    ScoredCandidate,
    ScoredImage,
    find_threshold,
    fit_calibration,
    measure_quality,
)
from labelengine.vocabulary import Vocabulary

VOCABULARY = Vocabulary.load_seed()


def make_images(get_true_label, count=50, seed=0):
    """Images of 20 candidates that are predicted as cars, with uniform scores."""
    random, images = np.random.default_rng(seed), []
    for _ in range(count):
        candidates = [
            ScoredCandidate(
                dict.fromkeys(("car", "small vehicle", "vehicle"), score),
                score >= 0.6,
                get_true_label(score, random),
            )
            for score in random.random(20).tolist()
        ]
        counts = {name: sum(c.true_label == name for c in candidates) for name in ("car", "van")}
        images.append(ScoredImage(["boat", "car", "van"], counts, candidates))
    return images


@given(
    st.lists(st.tuples(st.sampled_from([0.1, 0.3, 0.5, 0.9]), st.booleans())), st.floats(0.1, 0.95)
)
def test_the_outcomes_above_a_threshold_reach_the_target(outcomes, target):
    threshold = find_threshold(outcomes, target)
    if threshold is not None:
        assert np.mean([correct for score, correct in outcomes if score >= threshold]) >= target


def test_a_few_correct_outcomes_give_no_threshold():
    assert find_threshold([(0.9, True)] * 8, 0.9) is None
    assert find_threshold([(0.9, True)] * 9, 0.9) == 0.9


def test_the_threshold_holds_on_new_images_as_measured():
    def get_true_label(score, random):
        return "car" if random.random() < score else None

    images = make_images(get_true_label)
    calibration = fit_calibration(images, 0.9, VOCABULARY)
    assert calibration.classes == ["car"]
    assert calibration.thresholds["car"] == pytest.approx(0.8, abs=0.06)
    candidates = [c for image in make_images(get_true_label, seed=1) for c in image.candidates]
    labelled = [c for c in candidates if calibration.choose_label(c, VOCABULARY)]
    assert np.mean([c.true_label == "car" for c in labelled]) == pytest.approx(0.9, abs=0.05)
    [quality] = measure_quality(images, 0.9, VOCABULARY)
    assert (quality.precision, quality.recall) == pytest.approx((0.9, 0.36), abs=0.08)
    assert (quality.label, quality.image_count) == ("car", 50)


def test_confused_classes_get_their_broader_class():
    images = make_images(
        lambda score, random: str(random.choice(["car", "van"])) if score > 0.5 else None
    )
    calibration = fit_calibration(images, 0.9, VOCABULARY)
    assert list(calibration.thresholds) == ["small vehicle"]
    qualities = {q.label: q.threshold for q in measure_quality(images, 0.9, VOCABULARY)}
    assert qualities == {"car": None, "van": None, "small vehicle": pytest.approx(0.5, abs=0.06)}


def test_a_class_that_cannot_reach_the_target_gets_no_label():
    images = make_images(lambda _, random: "car" if random.random() < 0.4 else None)
    calibration = fit_calibration(images, 0.9, VOCABULARY)
    assert not any(calibration.choose_label(c, VOCABULARY) for c in images[0].candidates)
    assert any(candidate.is_confident for candidate in images[0].candidates)
