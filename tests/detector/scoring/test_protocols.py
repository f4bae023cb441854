from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from detector.inference.detections import Detections
from detector.scoring.matching import ALL_CLASSES, GroundTruth
from detector.scoring.protocols import PROTOCOLS, score_detections
from tests.detector.scoring.reference import (
    compute_cage_map,
    compute_visdrone_map,
    flatten_scores,
    score_with_pycocotools,
    to_coco_records,
)

NAMES = ["0", "1", "2"]
IMAGE_SIZE = 400


def make_ground_truth(boxes, classes=None, ignore=None):
    classes = np.array([0] * len(boxes) if classes is None else classes, np.int64)
    ignore = classes == ALL_CLASSES if ignore is None else np.array(ignore, bool)
    return GroundTruth(np.array(boxes, float).reshape(-1, 4), classes, ignore)


def make_detections(boxes, classes=None, scores=None):
    return Detections(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(np.linspace(1, 0.1, len(boxes)) if scores is None else scores, np.float32),
        np.array([0] * len(boxes) if classes is None else classes, np.int64),
        tuple(NAMES),
    )


def score_protocol(ground_truths, detections, protocol="coco"):
    return score_detections(ground_truths, detections, NAMES, PROTOCOLS[protocol])


def make_box_row(count):
    return [(20 * n, 0, 20 * n + 10, 10) for n in range(count)]


def make_crowded_images(seed, class_regions=True):
    """Images whose boxes lie on a coarse grid, so that overlaps, sizes and scores often tie."""
    random = np.random.default_rng(seed)
    ground_truths, detections = [], []
    for _ in range(random.integers(1, 4)):
        corners = random.integers(1, 6, (random.integers(0, 12), 2)) * 8
        boxes = np.hstack([corners, corners + random.choice([24, 32, 40, 96, 104], corners.shape)])
        classes = random.choice([ALL_CLASSES, 0, 1, 2], len(boxes), p=[0.1, 0.5, 0.3, 0.1])
        ignore = (classes == ALL_CLASSES) | ((random.random(len(boxes)) < 0.1) & class_regions)
        copies = boxes.repeat(random.integers(0, 4, len(boxes)), axis=0)
        copies = np.vstack([copies + random.choice([-4, 0, 0, 4], copies.shape), [(0, 0, 9, 9)]])
        predicted_classes = random.choice(3, len(copies), p=[0.6, 0.3, 0.1])
        ground_truths.append(make_ground_truth(boxes, classes, ignore))
        detections.append(
            make_detections(copies, predicted_classes, random.integers(1, 6, len(copies)) / 5)
        )
    return ground_truths, detections


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from([None, 1, 3]))
def test_coco_scores_equal_pycocotools(seed, cap):
    ground_truths, detections = make_crowded_images(seed)
    actual = score_detections(
        ground_truths, detections, NAMES, replace(PROTOCOLS["coco"], per_class=cap)
    )
    assume(actual)
    expected = score_with_pycocotools(
        *to_coco_records(ground_truths, detections, len(NAMES)), cap or 1000
    )
    assert flatten_scores(actual) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 2**32))
def test_other_protocols_equal_reference_implementations(seed):
    ground_truths, detections = make_crowded_images(seed, class_regions=False)
    visdrone, cage = (
        score_protocol(ground_truths, detections, "visdrone"),
        score_protocol(ground_truths, detections, "cage"),
    )
    assert (visdrone and visdrone.map) == pytest.approx(
        compute_visdrone_map(ground_truths, detections, IMAGE_SIZE)
    )
    assert (cage and cage.map) == pytest.approx(compute_cage_map(ground_truths, detections))


@pytest.mark.parametrize(
    ("protocol", "count", "recall", "ap"),
    [
        ("coco", 300, 1, 1),
        ("coco", 3000, 1, 1),  # compared with the truth in several blocks
        ("visdrone", 500, 1, 1),
        ("visdrone", 1000, 0.5, 0.5),
        ("cage", 300, 1, 0.995),
        ("cage", 600, 0.5, 0.75),
        ("zsd", 200, 0.5, 51 / 101),
    ],
)
def test_perfect_detections_up_to_each_cap(protocol, count, recall, ap):
    scores = score_protocol(
        [make_ground_truth(make_box_row(count))], [make_detections(make_box_row(count))], protocol
    )
    assert (scores.recall50, scores.map) == pytest.approx((recall, ap))


def test_one_true_positive_among_a_hundred_objects():
    pair = [make_ground_truth(make_box_row(100))], [make_detections(make_box_row(1))]
    values = [score_protocol(*pair, name).ap50 for name in ("coco", "visdrone", "cage")]
    assert values == pytest.approx([2 / 101, 0.01, 0.505])


def test_a_detection_across_two_ignore_regions():
    """Under half of it lies in each, so only VisDrone's union covers half."""
    ground_truth = make_ground_truth(
        [(0, 0, 10, 10), (50, 0, 54, 10), (56, 0, 60, 10)], [0, -1, -1]
    )
    detections = make_detections([(50, 0, 60, 10), (0, 0, 10, 10)])
    assert [
        score_protocol([ground_truth], [detections], name).ap50 for name in ("coco", "visdrone")
    ] == [0.5, 1]


def test_an_ignore_region_applies_only_to_its_class():
    ground_truth = make_ground_truth(
        [(0, 0, 10, 10), (0, 0, 10, 10), (50, 0, 90, 40)], [0, 1, 0], [0, 0, 1]
    )
    detections = make_detections([(60, 0, 70, 10)] * 2 + [(0, 0, 10, 10)] * 2, [0, 1, 0, 1])
    assert [
        item.ap50 for item in score_protocol([ground_truth], [detections]).classes.values()
    ] == [1, 0.5]


def test_no_objects_gives_none_and_no_detections_gives_zero():
    assert score_protocol([], []) is None
    assert (
        score_protocol(
            [make_ground_truth([(0, 0, 9, 9)], [-1])], [make_detections(make_box_row(2))]
        )
        is None
    )
    for name in PROTOCOLS:
        assert (
            score_protocol(
                [make_ground_truth(make_box_row(2)), make_ground_truth([])],
                [make_detections([])] * 2,
                name,
            ).map
            == 0
        )


@pytest.mark.parametrize(("box", "ap50"), [((94, 0, 104, 10), 1), ((93, 0, 103, 10), 0.5)])
def test_a_visdrone_region_covers_one_more_column_than_its_width(box, ap50):
    """The region starts at x = 100, and the toolkit's mask one pixel before."""
    ground_truth = make_ground_truth([(0, 0, 10, 10), (100, 0, 200, 50)], [0, -1])
    detections = make_detections([box, (0, 0, 10, 10)])
    assert score_protocol([ground_truth], [detections], "visdrone").ap50 == ap50
