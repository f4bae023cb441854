"""Links images that must share a split: copies of one original, and views of one scene."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from labelengine.deduplication.feature_cache import HashedImage, load_features
from labelengine.deduplication.matching import FeatureIndex, measure_overlap
from labelengine.imaging.perceptual_hash import find_similar_hashes
from labelengine.sources.context import StageContext

VERSION = 1

_MAX_BITS = 64  # images of different scenes are 90 or more bits apart
_MAX_FAILED_CANDIDATES = 8


class Partition(NamedTuple):
    """Images of one source. Those with equal `groups` entries are already linked."""

    samples: Sequence[HashedImage]
    groups: Sequence[str]
    context: StageContext


def link_near_duplicates(
    references: Partition, queries: Sequence[Partition]
) -> list[tuple[str, str]]:
    """Returns a spanning forest of the groups that near-duplicates connect to `references`."""
    features = [load_features(sample, references.context) for sample in references.samples]
    hashes = [sample.phash for sample in references.samples]
    index = FeatureIndex(features)
    components = DisjointSet(group for part in (references, *queries) for group in part.groups)

    def find_matches(partition: Partition) -> Iterator[tuple[str, str]]:
        query_hashes = [sample.phash for sample in partition.samples]
        for query_index, matches in find_similar_hashes(query_hashes, hashes, _MAX_BITS):
            yield from ((partition.groups[query_index], references.groups[i]) for i in matches)
        for sample, group in zip(partition.samples, partition.groups, strict=True):
            query, failure_count = load_features(sample, partition.context), 0
            for candidate in index.find_candidates(query):
                if components.connected(group, references.groups[candidate]):
                    continue
                if measure_overlap(query, features[candidate]).is_near_duplicate:
                    yield group, references.groups[candidate]
                elif (failure_count := failure_count + 1) == _MAX_FAILED_CANDIDATES:
                    break

    return [pair for part in queries for pair in find_matches(part) if components.merge(*pair)]
