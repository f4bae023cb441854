"""The labelling rules, with scripted proposals and class probabilities."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.labelling import labeller
from labelengine.labelling.calibration import Calibration
from labelengine.labelling.predictions import ClassPrediction, propagate_to_hypernyms
from labelengine.labelling.proposals import Proposal
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.vocabulary import Vocabulary

VOCABULARY = Vocabulary.load_seed()
CAR, WINDOW, ELSEWHERE = (10, 10, 70, 40), (20, 12, 40, 24), (100, 100, 130, 160)


class StubClassifier:
    vocabulary, model_id = VOCABULARY, "classifier"

    def __init__(self, probabilities):
        self.probabilities, self.classified_boxes = probabilities, []

    def classify_boxes(self, boxes, choices=None):
        self.classified_boxes += boxes
        return [
            ClassPrediction(propagate_to_hypernyms(p, VOCABULARY), max(p, key=p.get, default=None))
            for p in (self.probabilities[box] for box in boxes)
        ]


def make_detector(model_id, *detections, is_general_purpose=True):
    """Each detection is a box and its class scores."""
    proposals = [Proposal(box, max(scores.values()), scores) for box, scores in detections]
    return SimpleNamespace(
        model_id=model_id, is_general_purpose=is_general_purpose, proposals=proposals
    )


@pytest.fixture
def run_labeller(monkeypatch):
    def run(
        probabilities,
        scores=None,
        vague=(),
        settings=None,
        detectors=(),
        targets=(),
        calibration=None,
        **fields,
    ):
        run.classifier = StubClassifier(probabilities)
        proposals = [Proposal(box, (scores or {}).get(box, 1.0)) for box in probabilities]
        sam = SimpleNamespace(model_id="sam", proposals=[p for p in proposals if p.score])

        def create_classifier(image, context, vocabulary):
            run.classifier.vocabulary = vocabulary
            return run.classifier

        monkeypatch.setattr(labeller, "create_classifier", create_classifier)
        monkeypatch.setattr(labeller, "get_proposals", lambda proposer, *_: proposer.proposals)
        monkeypatch.setattr(
            labeller,
            "create_proposers",
            lambda _, detectors_only: [sam, *detectors][detectors_only:],
        )
        fields = {"find_objects": not vague} | fields
        sample = Sample("s/a", "s", "a", ImageReference("a", "0"), 200, 200, **fields)
        models = {"detector": [detector.model_id for detector in detectors]}
        context = StageContext(Path(), Path(), Settings(models=models, **settings or {}))
        return labeller.label_sample(sample, context, vague, targets, calibration)

    return run


def get_labels(result):
    return [item.label for item in result[0].objects]


@pytest.mark.parametrize(
    ("probabilities", "box_score", "expected"),
    [
        ({}, 1, []),
        ({"car": 0.9}, 1, [("car", False)]),
        ({"car": 0.45, "van": 0.45}, 1, [("small vehicle", False)]),
        ({"car": 0.45, "bus": 0.45}, 1, [("vehicle", False)]),
        ({"car": 0.4, "boat": 0.4}, 1, [(None, True)]),
        ({"car": 0.9}, 0.4, [(None, True)]),
        ({"car": 0.1}, 1, []),
    ],
)
def test_the_narrowest_confident_class_is_chosen(run_labeller, probabilities, box_score, expected):
    sample, _ = run_labeller({CAR: probabilities}, {CAR: box_score})
    assert [(item.label, item.ignore) for item in sample.objects] == expected


def test_a_detected_object_has_provenance(run_labeller):
    [item] = run_labeller({CAR: {"car": 0.9}}, {CAR: 0.8})[0].objects
    assert (item.box_by, item.box_score, item.source_label) == ("sam", 0.8, None)
    assert (item.label_by, item.label_score, item.raw_label) == ("classifier", 0.9, "car")


def test_a_part_is_dropped_with_a_reason(run_labeller):
    sample, drops = run_labeller({WINDOW: {"car": 0.9}, CAR: {"car": 0.9}})
    assert [item.bbox for item in sample.objects] == [CAR]
    assert [drop.reason for drop in drops] == ["overlaps a better box"]
    assert drops[0].object_id != sample.objects[0].id


def test_a_box_classified_by_its_neighbours_pixels_is_dropped(run_labeller):
    shadow, parked = (10, 32, 70, 70), (62, 10, 120, 40)
    probabilities = {CAR: {"car": 0.99}, shadow: {"car": 0.8}, parked: {"car": 0.9}}
    remainders = {(10, 40, 70, 70): {"car": 0.1}, (70, 10, 120, 40): {"car": 0.8}}
    sample, drops = run_labeller(probabilities | remainders, scores=dict.fromkeys(remainders, 0))
    assert [item.bbox for item in sample.objects] == [CAR, parked]
    assert [drop.reason for drop in drops] == ["named after its neighbour"]


def test_a_person_on_a_boat_is_kept(run_labeller):
    sample, _ = run_labeller({CAR: {"boat": 0.9}, WINDOW: {"person": 0.9}})
    assert [item.label for item in sample.objects] == ["boat", "person"]


def test_max_crops_counts_only_boxes_of_valid_size(run_labeller):
    boxes = [(0, 0, 5, 5), (0, 0, 200, 190), CAR, ELSEWHERE, WINDOW]
    probabilities = {box: {"car": 0.9} for box in boxes}
    run_labeller(probabilities, settings={"naming": {"max_crops": 2}})
    assert run_labeller.classifier.classified_boxes == [CAR, ELSEWHERE]


def test_find_objects_keeps_the_source_boxes(run_labeller):
    target = Instance(0, (11, 9, 72, 41), label="truck", source_label="truck")
    probabilities = {CAR: {"car": 0.9}, WINDOW: {"car": 0.9}, ELSEWHERE: {"person": 0.9}}
    sample, drops = run_labeller(probabilities, objects=[target])
    assert sample.objects[0] == target
    assert [item.label for item in sample.objects] == ["truck", "person"]
    assert [drop.reason for drop in drops] == ["boxed by the source"] * 2
    assert sample.complete_for == []


def test_nothing_is_added_to_a_class_that_the_source_labels_completely(run_labeller):
    sample, drops = run_labeller(
        {CAR: {"sedan": 0.9}, ELSEWHERE: {"boat": 0.9}}, complete_for=["car"]
    )
    assert [item.label for item in sample.objects] == ["boat"]
    assert [drop.reason for drop in drops] == ["class labelled by the source"]


@pytest.mark.parametrize(
    ("vague", "probabilities", "complete_for", "expected"),
    [
        ("vehicle", {"bus": 0.9}, ["vehicle"], "bus"),
        ("vehicle", {"tree": 0.99}, ["vehicle"], "vehicle"),
        ("vehicle", {"bus": 0.5, "car": 0.5}, [], "vehicle"),
        ("vehicle", {"car": 0.9}, ["car", "vehicle"], "vehicle"),
        ("other vehicle", {"boat": 0.9}, [], "other vehicle"),
        ("others", {"tent": 0.9}, [], "tent"),
    ],
)
def test_a_vague_class_is_renamed_only_to_an_allowed_class(
    run_labeller, vague, probabilities, complete_for, expected
):
    source_object = Instance(0, CAR, label=vague, source_label=vague)
    sample, _ = run_labeller(
        {CAR: probabilities}, vague=[vague], objects=[source_object], complete_for=complete_for
    )
    [item] = sample.objects
    assert (item.label, item.source_label, item.bbox) == (expected, vague, CAR)
    assert (item.box_by, item.label_by) == (
        "source",
        "source" if expected == vague else "classifier",
    )
    assert sample.complete_for == complete_for


def test_views_and_sam_fuse_into_one_box_with_the_detectors_provenance(run_labeller):
    shifted = (14, 10, 74, 40)
    detector = make_detector("detr", (shifted, {"Cars": 0.7}), (shifted, {"Cars": 0.5}))
    sample, drops = run_labeller(
        {CAR: {}, shifted: {"car": 0.8}}, {shifted: 0}, detectors=[detector]
    )
    [item] = sample.objects
    assert (item.bbox, item.label, item.raw_label, drops) == ((12, 10, 72, 40), "car", "Cars", [])
    assert (item.box_by, item.label_by, item.box_score) == ("detr", "detr", 0.7)
    assert item.label_score > 0.7


def test_each_agreeing_model_raises_the_score(run_labeller):
    def get_score(probability, sam_score, detector_count):
        detectors = [make_detector(name, (CAR, {"car": 0.8})) for name in "ab"[:detector_count]]
        probabilities = {CAR: {"car": probability}, ELSEWHERE: {}}
        [item] = run_labeller(probabilities, {CAR: sam_score}, detectors=detectors)[0].objects
        return item.label_score

    assert get_score(0.5, 0, 1) < get_score(0.5, 1, 1) < get_score(0.9, 1, 1) < get_score(0.9, 1, 2)


@pytest.mark.parametrize(
    ("class_scores", "probabilities", "expected"),
    [
        ({"car": 0.9}, {"car": 0.9}, ["car"]),
        ({"car": 0.9}, {"van": 0.9}, ["small vehicle"]),
        ({"car": 0.5, "truck": 0.45}, {"car": 0.9}, ["vehicle"]),
        ({"person": 0.9}, {}, []),
        ({"toaster": 0.99}, {}, []),
        ({"traffic light": 0.9}, {"car": 0.95}, ["car"]),
    ],
)
def test_a_general_detector_needs_the_classifiers_agreement(
    run_labeller, class_scores, probabilities, expected
):
    detector = make_detector("detr", (CAR, class_scores))
    assert get_labels(run_labeller({CAR: probabilities}, detectors=[detector])) == expected


def test_a_trained_detector_keeps_its_own_classes_without_the_classifier(run_labeller):
    detector = make_detector("run", (CAR, {"kiang": 0.7}), is_general_purpose=False)
    assert get_labels(run_labeller({CAR: {"horse": 1}}, detectors=[detector])) == ["kiang"]
    assert run_labeller.classifier.classified_boxes == []


def test_a_rider_and_the_motorcycle_are_both_kept(run_labeller):
    rider, motorcycle = (10, 10, 30, 50), (10, 20, 30, 60)
    detector = make_detector(
        "run", (rider, {"person": 0.9}), (motorcycle, {"motorcycle": 0.8}), is_general_purpose=False
    )
    assert get_labels(run_labeller({}, detectors=[detector])) == ["person", "motorcycle"]


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ({"cow": 0.9}, ["Cattle"]),
        ({"kiang": 0.9}, ["kiang"]),
        ({"sedan": 0.9}, ["car"]),
        ({"bus": 0.9}, [None]),
        ({"boat": 0.9}, []),
    ],
)
def test_only_target_classes_are_labelled_and_keep_their_spelling(
    run_labeller, probabilities, expected
):
    result = run_labeller({CAR: probabilities}, targets=["Cattle", "kiang", "car"])
    assert get_labels(result) == expected


def test_a_detector_renames_a_vague_class_without_moving_the_box(run_labeller):
    source_object = Instance(0, CAR, label="vehicle", source_label="vehicle")
    detector = make_detector("detr", ((12, 11, 70, 41), {"bus": 0.9}))
    arguments = {"vague": ["vehicle"], "objects": [source_object]}
    assert get_labels(run_labeller({CAR: {"bus": 0.5}}, **arguments)) == ["vehicle"]
    [item] = run_labeller({CAR: {"bus": 0.5}}, detectors=[detector], **arguments)[0].objects
    assert (item.label, item.bbox, item.box_by, item.label_by) == ("bus", CAR, "source", "detr")


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [({"car": 0.4}, "car"), ({"car": 0.95, "vehicle": 0.4}, "vehicle"), ({}, None)],
)
def test_calibration_replaces_the_default_threshold_for_its_classes(
    run_labeller, thresholds, expected
):
    probabilities = {CAR: {"car": 0.5}, ELSEWHERE: {"boat": 0.9}}
    result = run_labeller(probabilities, calibration=Calibration(["car"], thresholds))
    assert get_labels(result) == [expected, "boat"]
