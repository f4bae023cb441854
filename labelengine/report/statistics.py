"""Counts every box of a corpus, and keeps the least confident of each class as crop candidates."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelengine.corpus.columns import encode_categories, read_batches
from labelengine.corpus.index import Shard
from labelengine.corrections.reviews import HUMAN_ORIGINS
from labelengine.storage import Location

# Lower edges. The sizes include 32 and 96, COCO's limits for small and medium.
BIN_EDGES: dict[str, list[float]] = {
    "size": [0, 4, 8, 16, 32, 64, 96, 128, 256, 512],
    "score": [index / 20 for index in range(20)],
    "altitude_m": [0, 10, 20, 30, 50, 75, 100, 150, 250, 500],
    "gimbal_pitch_deg": list(range(-90, 10, 10)),
}
CROPS_PER_CLASS = 24
IGNORED = 0  # the label code of ignored model boxes

_FLIGHT_COLUMNS = ["altitude_m", "gimbal_pitch_deg"]
_FIELDS = ("bbox", "visible", "label", "box_by", "label_by", "label_score", "ignore")
_COLUMNS = [*(f"objects.list.element.{name}" for name in _FIELDS), *_FLIGHT_COLUMNS, "captured_at"]
# `row` counts through all shards, and `index` through the objects of that row.
_CANDIDATE = np.dtype(
    [("row", "i4"), ("index", "i4"), ("label", "i4"), ("score", "f4"), ("random", "f4")]
)


class SourceStatistics:
    def __init__(self) -> None:
        self.rows: list[range] = []
        self.labels: Counter[int] = Counter()
        self.origins: Counter[tuple[int, int]] = Counter()
        self.histograms = {name: np.zeros(len(bins), int) for name, bins in BIN_EDGES.items()}
        self.capture_dates: set[str] = set()
        # One random box of each label and each origin, as (random key, row).
        self.label_examples: dict[int, tuple[float, int]] = {}
        self.origin_examples: dict[int, tuple[float, int]] = {}

    def add_to_histogram(self, name: str, values: np.ndarray) -> None:
        bins = np.digitize(values[~np.isnan(values)], BIN_EDGES[name][1:])
        self.histograms[name] += np.bincount(bins, minlength=len(BIN_EDGES[name]))


class Statistics:
    """Memory use is proportional to the number of classes, not of boxes."""

    def __init__(self, corpus: Location, shards: Sequence[Shard]) -> None:
        self.sources: dict[str, SourceStatistics] = {}
        self.candidates = np.empty(0, _CANDIDATE)  # by label, least confident first
        self.row_count = 0
        self._labels: dict[str | None, int] = {None: IGNORED}
        self._origins: dict[str | None, int] = {name: n for n, name in enumerate(HUMAN_ORIGINS)}
        self._generator = np.random.default_rng(0)
        self._thresholds = np.empty(0, np.float32)  # per label, the highest sort key that is kept
        for shard in shards:
            source = self.sources.setdefault(shard.source, SourceStatistics())
            source.rows.append(range(self.row_count, self.row_count + shard.rows))
            for batch in read_batches(corpus, shard, _COLUMNS):
                self._count_objects(batch["objects"], source)
                for name in _FLIGHT_COLUMNS:
                    source.add_to_histogram(name, batch[name].to_numpy(zero_copy_only=False))
                times = filter(None, pc.min_max(batch["captured_at"]).as_py().values())
                source.capture_dates.update(time.date().isoformat() for time in times)
                self.row_count += len(batch)

    def count_labels(self) -> Counter[int]:
        return sum((source.labels for source in self.sources.values()), Counter())

    def summarize_source(self, name: str) -> dict[str, Any]:
        source = self.sources.get(name) or SourceStatistics()
        labels, origins = list(self._labels), list(self._origins)
        dates = sorted(source.capture_dates)
        return {
            "labels": [(labels[code], count) for code, count in source.labels.most_common()],
            "origins": [
                (origins[box_by], origins[label_by], count)
                for (box_by, label_by), count in source.origins.items()
            ],
            "histograms": {key: counts.tolist() for key, counts in source.histograms.items()},
            "captured": dates[:1] + dates[-1:],
        }

    def _count_objects(self, lists: pa.ListArray, source: SourceStatistics) -> None:
        objects = lists.flatten()
        if not len(objects):
            return
        ignore, visible, scores = (
            objects.field(name).to_numpy(zero_copy_only=False)
            for name in ("ignore", "visible", "label_score")
        )
        box_by, label_by = (
            encode_categories(objects.field(name), self._origins) for name in ("box_by", "label_by")
        )
        rows = lists.value_parent_indices().to_numpy()
        boxes = np.empty(len(objects), _CANDIDATE)
        boxes["row"], boxes["index"] = rows + self.row_count, rank_within_groups(rows)
        labels = encode_categories(objects.field("label"), self._labels)
        boxes["label"], boxes["score"] = np.where(ignore, IGNORED, labels), scores
        boxes["random"] = self._generator.random(len(objects))

        counted = boxes[~ignore]
        corners = objects.field("bbox").flatten().to_numpy().reshape(-1, 4)[~ignore]
        source.add_to_histogram("size", np.sqrt(np.prod(corners[:, 2:] - corners[:, :2], axis=1)))
        source.add_to_histogram("score", counted["score"])
        source.labels.update(_count_groups(counted["label"], counted, source.label_examples))
        pairs = _count_groups((box_by * 2**15 + label_by)[~ignore], counted, source.origin_examples)
        source.origins.update({divmod(code, 2**15): count for code, count in pairs.items()})
        # Tiling also ignores the objects that it clips, which says nothing about the model.
        is_uncertain = (box_by >= len(HUMAN_ORIGINS)) & (visible > 0.99)
        self._keep_least_confident(boxes[~ignore | is_uncertain])

    def _keep_least_confident(self, boxes: np.ndarray) -> None:
        padding = np.full(len(self._labels) - len(self._thresholds), np.inf, np.float32)
        self._thresholds = np.append(self._thresholds, padding)
        boxes = boxes[_get_sort_keys(boxes) < self._thresholds[boxes["label"]]]
        pool = np.concatenate([self.candidates, boxes])
        pool = pool[np.lexsort((_get_sort_keys(pool), pool["label"]))]
        ranks = rank_within_groups(pool["label"])
        last = pool[ranks == CROPS_PER_CLASS - 1]
        self._thresholds[last["label"]] = _get_sort_keys(last)
        self.candidates = pool[ranks < CROPS_PER_CLASS]


def rank_within_groups(sorted_groups: np.ndarray) -> np.ndarray:
    """Each element's index among the elements of equal value."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def _get_sort_keys(boxes: np.ndarray) -> np.ndarray:
    """Orders scored boxes by score, then the others at random."""
    return np.where(np.isnan(boxes["score"]), 2 + boxes["random"], boxes["score"])


def _count_groups(
    groups: np.ndarray, boxes: np.ndarray, examples: dict[int, tuple[float, int]]
) -> dict[int, int]:
    """The size of each group. Updates `examples` with each group's lowest random key."""
    order = np.lexsort((boxes["random"], groups))
    values, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    firsts = boxes[order[starts]][["random", "row"]].tolist()
    for group, example in zip(values.tolist(), firsts, strict=True):
        examples[group] = min(example, examples.get(group, example))
    return dict(zip(values.tolist(), counts.tolist(), strict=True))
