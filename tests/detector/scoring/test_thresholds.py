import numpy as np
import pytest

from detector.inference.detections import Detections
from detector.scoring.matching import GroundTruth
from detector.scoring.results import ImageResult
from detector.scoring.thresholds import fit_thresholds

NAMES = ["boat", "car"]


def make_result(class_index, score, has_object=True, ignore=False):
    box, count = [[0, 0, 10, 10]], int(has_object)
    classes = np.array([class_index])
    truth = GroundTruth(np.array(box, float)[:count], classes[:count], np.array([ignore])[:count])
    detections = Detections(np.float32(box), np.float32([score]), classes, tuple(NAMES))
    return ImageResult(truth, detections, True, 0)


def test_each_threshold_separates_the_correct_detections_of_its_class():
    results = [make_result(0, 0.2), make_result(0, 0.1, has_object=False)] * 10
    results += [make_result(1, 0.8), make_result(1, 0.6, has_object=False)] * 10
    results += [make_result(0, 0.9, ignore=True)] * 50
    thresholds = fit_thresholds(results, NAMES, [*NAMES, "dog"], 0.6)
    assert thresholds == pytest.approx({"boat": 0.15, "car": 0.7, "dog": 0.15})


def test_a_class_with_few_objects_uses_the_overall_threshold():
    results = [make_result(1, 0.8), make_result(1, 0.4, has_object=False)] * 10
    results.append(make_result(0, 0.1))
    assert fit_thresholds(results, NAMES, NAMES, 0.6) == pytest.approx({"boat": 0.6, "car": 0.6})


def test_no_correct_detection_gives_no_threshold():
    assert fit_thresholds([make_result(0, 0.5, has_object=False)], NAMES, NAMES, 0.6) == {}
