"""Ranks the images to caption."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

MAX_CLASSES = 12  # more cannot be described in one paragraph


class Candidate(NamedTuple):
    image_id: str
    source: str
    group: str  # its sequence, or else its parent image
    labels: tuple[str, ...]


def rank_candidates(candidates: Sequence[Candidate]) -> list[int]:
    """Indices, best first: round-robin over sources, and within each over classes and groups.

    The order within a source is independent of the others, so adding one displaces captions at the
    end. Images without labels are left out.
    """
    hashes = [
        hashlib.blake2b(item.image_id.encode(), digest_size=8).digest() for item in candidates
    ]
    by_source = defaultdict(list)
    for index in sorted(range(len(candidates)), key=hashes.__getitem__):
        if candidates[index].labels:
            by_source[candidates[index].source].append(index)
    ranked = [
        (rank, source, index)
        for source, indices in by_source.items()
        for rank, index in enumerate(_diversify_order(candidates, indices))
    ]
    return [index for _, _, index in sorted(ranked)]


def _diversify_order(candidates: Sequence[Candidate], indices: list[int]) -> list[int]:
    """Penalises an image for each earlier one of its group, and of its rarest class."""
    group_counts: Counter[str] = Counter()
    penalties = {}
    for index in indices:
        penalties[index] = group_counts[candidates[index].group]
        group_counts[candidates[index].group] += 1
    indices = sorted(indices, key=penalties.__getitem__)
    class_counts: dict[str, int] = defaultdict(int)
    for index in indices:
        labels = set(candidates[index].labels)
        penalties[index] += min(map(class_counts.__getitem__, labels))
        penalties[index] += len(indices) * (len(labels) > MAX_CLASSES)
        for label in labels:
            class_counts[label] += 1
    return sorted(indices, key=penalties.__getitem__)
