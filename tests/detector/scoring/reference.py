"""Slow reference scorers: pycocotools, and literal implementations of the other protocols."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

THRESHOLDS = np.linspace(0.5, 0.95, 10)


def to_coco_records(ground_truths, detections, count):
    """A region that covers every class is a crowd of each."""
    objects, results = [], []
    for image, (ground_truth, item) in enumerate(zip(ground_truths, detections, strict=True)):
        for box, class_index, ignore in zip(
            *(values.tolist() for values in ground_truth), strict=True
        ):
            for category in range(count) if class_index < 0 else [class_index]:
                record = _to_coco_box(image, category, box)
                area = record["bbox"][2] * record["bbox"][3]
                objects.append(record | {"id": len(objects) + 1, "area": area, "iscrowd": ignore})
        columns = item.boxes.tolist(), item.classes.tolist(), item.scores.tolist()
        for box, class_index, score in zip(*columns, strict=True):
            results.append(_to_coco_box(image, class_index, box) | {"score": score})
    images = [{"id": image} for image in range(len(ground_truths))]
    categories = [{"id": class_index} for class_index in range(count)]
    return {"info": {}, "images": images, "categories": categories, "annotations": objects}, results


def _to_coco_box(image, category, box):
    x0, y0, x1, y1 = box
    return {"image_id": image, "category_id": category, "bbox": [x0, y0, x1 - x0, y1 - y0]}


def score_with_pycocotools(dataset, results, cap):
    """From the precision array, since the printed summary is tied to a cap of 100."""
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = COCO()
        ground_truth.dataset = dataset
        ground_truth.createIndex()
        run = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
        run.params.maxDets = [cap]
        run.evaluate()
        run.accumulate()
    precision, recall = run.eval["precision"][..., 0], run.eval["recall"][..., 0]
    arrays = {"map": precision[..., 0], "ap50": precision[0, ..., 0], "ap75": precision[5, ..., 0]}
    arrays["recall50"] = recall[0, :, 0]
    arrays |= {size: precision[..., n] for n, size in enumerate(("small", "medium", "large"), 1)}
    arrays |= {f"class {n}": precision[:, :, n, 0] for n in range(precision.shape[2])}
    return {
        key: float(array[array > -1].mean()) for key, array in arrays.items() if (array > -1).any()
    }


def flatten_scores(scores):
    """Our scores of classes named by their numbers, as `pycocotools_scores` gives them."""
    means = {key: getattr(scores, key) for key in ("map", "ap50", "ap75", "recall50")}
    return means | scores.sizes | {f"class {n}": item.map for n, item in scores.classes.items()}


def compute_visdrone_map(ground_truths, detections, image_size):
    """Regions are painted on a mask of whole pixels. Each image lists its classes again."""
    images = []
    for ground_truth, item in zip(ground_truths, detections, strict=True):
        mask = np.zeros((image_size, image_size), bool)
        for x0, y0, x1, y1 in ground_truth.boxes[ground_truth.classes < 0].astype(int):
            left, top = max(1, x0), max(1, y0)  # 1-based and inclusive, as in MATLAB
            mask[top - 1 : top + y1 - y0, left - 1 : left + x1 - x0] = True
        objects, predictions = _to_rows(ground_truth, item)
        images.append((_filter_outside(objects, mask), _filter_outside(predictions, mask)[:500]))
    class_occurrences = [
        class_index for objects, _ in images for class_index in {row[1] for row in objects}
    ]
    return _compute_mean_area(images, class_occurrences, _integrate_exact)


def _filter_outside(rows, mask):
    boxes = (map(int, row[0]) for row in rows)
    fractions = [
        mask[max(1, y0) :, max(1, x0) :][: y1 - y0, : x1 - x0].mean() for x0, y0, x1, y1 in boxes
    ]
    return [row for row, fraction in zip(rows, fractions, strict=True) if fraction < 0.5]


def compute_cage_map(ground_truths, detections):
    images = [
        (objects, predictions[:300])
        for objects, predictions in map(_to_rows, ground_truths, detections)
    ]
    return _compute_mean_area(
        images, {row[1] for objects, _ in images for row in objects}, _integrate_trapezoid
    )


def _to_rows(ground_truth, detections):
    objects = [
        (box, class_index)
        for box, class_index, ignore in zip(*ground_truth, strict=True)
        if not ignore
    ]
    predictions = zip(
        detections.boxes.astype(float), detections.classes, detections.scores, strict=True
    )
    return objects, sorted(predictions, key=lambda row: -row[2])


def _compute_mean_area(images, classes, area):
    areas = [
        area(*_compute_curve(images, class_index, min_iou))
        for class_index in classes
        for min_iou in THRESHOLDS
    ]
    return np.mean(areas) if areas else None


def _compute_curve(images, class_index, min_iou):
    outcomes, total = [], 0
    for objects, predictions in images:
        unmatched = [box for box, object_class in objects if object_class == class_index]
        total += len(unmatched)
        for box, _, score in (row for row in predictions if row[1] == class_index):
            overlap, best = max(
                ((_compute_iou(box, b), n) for n, b in enumerate(unmatched)), default=(0, 0)
            )
            outcomes.append((score, overlap >= min_iou))
            if overlap >= min_iou:
                del unmatched[best]
    hits = np.cumsum([is_hit for _, is_hit in sorted(outcomes, key=lambda row: -row[0])])
    return hits / total, hits / np.arange(1, len(hits) + 1)


def _compute_iou(a, b):
    intersection = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(min=0))
    return intersection / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - intersection)


def _compute_envelope(precision):
    return [max(precision[index:]) for index in range(len(precision))]


def _integrate_exact(recall, precision):
    return sum(np.diff([0, *recall]) * _compute_envelope(precision))


def _integrate_trapezoid(recall, precision):
    if not recall.any():
        return 0
    points = np.linspace(0, 1, 101)
    return np.trapezoid(
        np.interp(points, [0, *recall, 1], _compute_envelope([1, *precision, 0])), points
    )
