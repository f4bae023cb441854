"""The audit's metrics."""

import pytest

from labelengine.audit.scores import AuditStatistics, ImagePredictions
from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.labelling.matching import GroundTruth
from labelengine.vocabulary import Vocabulary

CAR, PERSON, REGION = (0, 0, 60, 40), (100, 0, 108, 20), (0, 100, 200, 200)
CONE, BACKGROUND, IN_REGION = (150, 0, 170, 20), (0, 50, 30, 80), (20, 120, 50, 150)


def compute_statistics(predictions, proposals=(), names=()):
    objects = [
        Instance(0, CAR, label="car"),
        Instance(1, PERSON, label="person"),
        Instance(2, REGION, ignore=True),
        Instance(3, CONE, label="obstacle"),
    ]
    classes = ["car", "obstacle", "person", "van"]
    sample = Sample("a", "s", "a", ImageReference("a", "0"), 200, 200, objects=objects)
    sample.complete_for = classes
    labels = [Instance(0, box, label=name, ignore=name is None) for box, name in predictions]
    classifications = list(zip(objects, names, strict=False))
    image = ImagePredictions(
        GroundTruth.from_sample(sample, ["obstacle"]), list(proposals), classifications, labels
    )
    return AuditStatistics([image], Vocabulary.load_seed())


@pytest.mark.parametrize(
    ("predictions", "broad", "exact"),
    [
        ([], (None, 0), (None, 0)),
        ([(CAR, "car"), (PERSON, "pedestrian")], (1, 1), (1, 1)),
        ([(CAR, "van")], (1, 0.5), (0, 0)),
        ([(CAR, "vehicle")], (1, 0.5), (0, 0)),
        ([(CAR, "car"), (CAR, "car")], (0.5, 0.5), (0.5, 0.5)),
        ([((0, 0, 29, 40), "car")], (0, 0), (0, 0)),
        ([(BACKGROUND, "car")], (0, 0), (0, 0)),
        ([(CAR, None)], (None, 0), (None, 0)),
        # The ground truth cannot score these.
        ([(IN_REGION, "car"), (CONE, "person"), (BACKGROUND, "boat")], (None, 0), (None, 0)),
        # A boat on a car is wrong; an unannotated class never adds to precision.
        ([(CAR, "boat")], (0, 0), (0, 0)),
        ([(CAR, "tractor")], (None, 0.5), (0, 0)),
    ],
)
def test_precision_and_recall(predictions, broad, exact):
    scores = compute_statistics(predictions).overall
    assert (scores.precision, scores.recall) == broad
    assert (scores.precision_exact, scores.recall_exact) == exact


def test_proposals_and_classes_are_scored_by_size_and_class():
    result = compute_statistics([], proposals=[(1, 1, 61, 41), BACKGROUND], names=["van", None])
    assert (result.overall.objects, result.overall.proposal_recall) == (2, 0.5)
    assert [s.proposal_recall for s in result.by_size.values()] == [0, None, 1, None]
    assert {name: s.naming_accuracy for name, s in result.by_class.items()} == {
        "car": 1,
        "person": 0,
    }
    assert result.overall.naming_accuracy_exact == 0


@pytest.mark.parametrize(
    ("label", "precision", "recall"),
    [("kiang", 1, 1), ("animal", None, 0), ("horse", 0, 0), ("vehicle", 0, 0)],
)
def test_a_class_outside_the_vocabulary_is_scored(label, precision, recall):
    truth = GroundTruth([Instance(0, CAR, label="kiang")], ["kiang", "sheep"], [], [])
    image = ImagePredictions(truth, [], [], [Instance(0, CAR, label=label)])
    scores = AuditStatistics([image], Vocabulary.load_seed()).overall
    assert (scores.precision, scores.recall) == (precision, recall)
