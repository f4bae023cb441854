"""Selects the rows to show. Their number grows with the corpus, up to the page's size limit, so
that the report stays a small fraction of a build's time."""

import itertools
import random
from collections.abc import Iterable, Sequence

import numpy as np

from labelengine.corpus.index import Shard
from labelengine.report.statistics import (
    CROPS_PER_CLASS,
    IGNORED,
    SourceStatistics,
    Statistics,
    rank_within_groups,
)

_MAX_GALLERY_ROWS = 120
_MAX_CROPS = 3000
_MAX_CLASSES = 2000  # with a guaranteed crop


def scale_sample_count(row_count: int, min_count: int, max_count: int) -> int:
    """Interpolates from `min_count` for no rows to `max_count` for 20,000."""
    return min_count + (max_count - min_count) * min(row_count, 20_000) // 20_000


def interleave_groups[T](groups: Iterable[Iterable[T]], max_count: int) -> list[T]:
    """Round-robin: the first item of every group, then the second, and so on."""
    items = itertools.chain.from_iterable(itertools.zip_longest(*groups))
    return list(itertools.islice((item for item in items if item is not None), max_count))


def select_gallery_rows(statistics: Statistics) -> list[int]:
    sources = statistics.sources.values()
    count = scale_sample_count(statistics.row_count, 24, _MAX_GALLERY_ROWS)
    count = max(count, min(_MAX_GALLERY_ROWS, 4 * len(sources)))
    return interleave_groups((_select_diverse_rows(source, count) for source in sources), count)


def select_crop_boxes(statistics: Statistics, gallery: Sequence[int]) -> list[tuple[int, int]]:
    """(row, object index) pairs, by priority: the lowest scores of the corpus, ignored model
    boxes, one box of every class, and then more of the frequent classes."""
    boxes = statistics.candidates
    by_frequency = [label for label, _ in statistics.count_labels().most_common()]
    ranks = {IGNORED: 0} | {label: rank for rank, label in enumerate(by_frequency)}
    class_ranks = np.array([ranks[label] for label in boxes["label"].tolist()])
    box_ranks = rank_within_groups(boxes["label"])
    scored = np.flatnonzero(~np.isnan(boxes["score"]) & (boxes["label"] != IGNORED))
    is_for_review = (boxes["label"] == IGNORED) & (box_ranks < CROPS_PER_CLASS // 2)
    is_for_review[scored[np.argsort(boxes["score"][scored])[:CROPS_PER_CLASS]]] = True
    is_required = is_for_review | ((box_ranks == 0) & (class_ranks < _MAX_CLASSES))
    cost = (box_ranks + 1) * np.sqrt(class_ranks + 1)
    rows = {*gallery, *boxes["row"][is_required].tolist()}
    max_rows = len(rows) + scale_sample_count(statistics.row_count, 24, 360)
    order = np.lexsort((cost, ~is_required, ~is_for_review))
    selected = []
    for row, index in boxes[order][["row", "index"]].tolist():
        if row in rows or len(rows) < max_rows:
            rows.add(row)
            selected.append((row, index))
    return selected[:_MAX_CROPS]


def select_caption_rows(shards: Sequence[Shard]) -> list[int]:
    sources: dict[str, list[range]] = {}
    start = 0
    for shard in shards:
        sources.setdefault(shard.source, []).append(range(start, start + shard.rows))
        start += shard.rows
    count = scale_sample_count(start, 12, 36)
    return interleave_groups((_sample_rows(rows, count) for rows in sources.values()), count)


def _select_diverse_rows(source: SourceStatistics, count: int) -> list[int]:
    """An example of each origin, then alternately of the next most frequent class and of any."""
    by_origin = [row for _, row in sorted(source.origin_examples.values())]
    by_label = [source.label_examples[label][1] for label, _ in source.labels.most_common(count)]
    mixed = interleave_groups([by_label, _sample_rows(source.rows, count)], 2 * count)
    return list(dict.fromkeys([*by_origin, *mixed]))


def _sample_rows(ranges: list[range], count: int) -> list[int]:
    rows = np.concatenate([np.arange(span.start, span.stop) for span in ranges])
    return rows[random.Random(0).sample(range(len(rows)), min(count, len(rows)))].tolist()
