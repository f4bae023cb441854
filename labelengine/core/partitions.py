"""Content-defined partitioning: boundaries depend on the items, not on their indices."""

import hashlib
from collections.abc import Callable, Iterable, Iterator


def partition_items[T](
    items: Iterable[T],
    target_weight: float,
    get_key: Callable[[T], str],
    get_weight: Callable[[T], float] = lambda _: 1,
) -> Iterator[list[T]]:
    """Partitions of about `target_weight`. An inserted item seldom changes more than one."""
    partition: list[T] = []
    total = 0.0
    for item in items:
        partition.append(item)
        total += (weight := get_weight(item))
        if total >= 2 * target_weight or (
            total > target_weight / 4 and _hash_key(get_key(item)) < weight / (0.75 * target_weight)
        ):
            yield partition
            partition, total = [], 0.0
    if partition:
        yield partition


def get_partition_size(item_count: int, max_size: int) -> int:
    """Gives at least 8 partitions. It changes in steps of 4, which a growing source seldom does."""
    size = max_size
    while size >= 4 and item_count < 8 * size:
        size //= 4
    return size


def _hash_key(key: str) -> float:
    value = hashlib.blake2b(key.encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(value) / 2**48
