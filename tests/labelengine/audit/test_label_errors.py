import numpy as np
import pytest
from msgspec.structs import replace

from labelengine.audit.label_errors import rank_errors
from labelengine.core.boxes import shift_box, to_box_array
from labelengine.core.records import Instance
from tests.support.corpora import TILED, make_rows, make_sample

LABELS = ["car", "cow"]


def predict_objects(objects, generator):
    """A good detector: slightly shifted boxes with high scores, and a weak false positive."""
    boxes = to_box_array([*(item.bbox for item in objects), (0, 170, 20, 190)])
    classes = np.array([*(LABELS.index(item.label) for item in objects), 0])
    scores = np.append(generator.uniform(0.5, 0.9, len(objects)), 0.05)
    return boxes + generator.normal(0, 0.7, boxes.shape), classes, scores


@pytest.fixture
def samples():
    generator = np.random.default_rng(0)
    [template] = make_rows(make_sample("a.jpg", [Instance(0, (0, 0, 9, 9), label="car")]))
    samples = []
    for number in range(40):
        objects = [
            Instance(n, shift_box((0, 0, 24, 20), 50 * n + 9, y), label=generator.choice(LABELS))
            for n, y in enumerate(generator.uniform(0, 100, 6))
        ]
        name = f"farm/{number}"
        row = replace(template, image_id=name, parent_id=name, objects=objects, complete_for=LABELS)
        samples.append((row, predict_objects(objects, generator)))
    return samples


def test_each_kind_of_error_is_ranked_first_and_named(samples):
    first, second, third, fourth = (row.objects for row, _ in samples[:4])
    deleted, true_label, true_box = first.pop(), second[0].label, third[0].bbox
    second[0].label = "cow" if true_label == "car" else "car"
    third[0].bbox = shift_box(true_box, 11, 5)
    fourth.append(Instance(9, (200, 160, 224, 180), label="car"))
    suspects = rank_errors(samples, LABELS).suspects
    missing, renamed, moved, spurious = sorted(suspects[:4], key=lambda item: item.image_id)
    assert (missing.kind, missing.suggested_label) == ("missing", deleted.label)
    assert missing.bbox == pytest.approx(deleted.bbox, abs=3)
    assert (renamed.kind, renamed.object_id, renamed.suggested_label) == (
        "wrong_class",
        0,
        true_label,
    )
    assert (moved.kind, moved.suggested_bbox) == ("bad_box", pytest.approx(true_box, abs=3))
    assert (spurious.kind, spurious.object_id) == ("spurious", 9)
    assert [item.rank for item in suspects] == list(range(len(suspects)))


@pytest.mark.parametrize("changes", [{"ignore": True}, {"label": "class unknown to the detector"}])
def test_an_object_under_an_unchecked_box_is_not_missing(samples, changes):
    objects = samples[0][0].objects
    objects[0] = replace(objects[0], **changes)
    assert [item for item in rank_errors(samples, LABELS).suspects if item.score > 0.3] == []


def test_an_error_in_two_tiles_is_listed_once_in_source_coordinates(samples):
    spurious = Instance(0, (140, 100, 164, 120), label="car")
    for row in make_rows(make_sample("tiled.jpg", [spurious]), TILED):
        samples.append((row, predict_objects([], np.random.default_rng(0))))
    [suspect] = [
        item
        for item in rank_errors(samples, LABELS).suspects
        if item.object_id == 0 and "tiled" in item.image_id
    ]
    assert (suspect.kind, suspect.parent_bbox) == ("spurious", spurious.bbox)


def test_rows_without_predictions_or_boxes_are_accepted(samples):
    nothing = np.zeros((0, 4)), np.zeros(0, int), np.zeros(0)
    samples[0], samples[1] = (samples[0][0], nothing), (samples[1][0], samples[1][1])
    samples[1][0].objects = []
    first = rank_errors(samples, LABELS).suspects[:12]
    assert {(item.image_id, item.kind) for item in first} == {
        ("farm/0", "spurious"),
        ("farm/1", "missing"),
    }
    assert rank_errors([(samples[1][0], nothing)], LABELS).suspects == []
    assert all(
        item.score < 0.5 for item in rank_errors([(samples[2][0], nothing)], LABELS).suspects
    )
