"""Assigns images to `train`, `val` or `test`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from labelengine.core.records import Split
from labelengine.storage import hash_to_unit_interval

ANY_SPLIT = "*"

# Roboflow names each augmented copy ORIGINAL_jpg.rf.HASH.jpg.
_ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9a-z]+\.\w+$", re.IGNORECASE)


class SplitCandidate(NamedTuple):
    """An image that its source assigns to `train`."""

    id: str
    source: str
    group: str  # see `get_group`
    val_share: float  # 0 if it must not be in `val`
    fixed_split: Split | None = None


def get_declared_split(source_split: str | None, split_map: Mapping[str, Split]) -> Split:
    """Returns the split that the source and the recipe declare."""
    name = source_split or "none"
    if split := split_map.get(name) or split_map.get(ANY_SPLIT):
        return split
    if name.lower().startswith("val"):
        return "val"
    return "test" if name.lower().startswith("test") else "train"


def get_group(source: str, image_id: str, sequence: str | None) -> str:
    return image_id if sequence is None else f"{source}/{sequence}"


def select_val_images(
    candidates: Sequence[SplitCandidate], links: Iterable[tuple[str, str]]
) -> tuple[set[str], dict[str, str]]:
    """Moves whole components of linked groups to `val`.

    Returns the ids in `val`, and for each image that fits neither split, a fixed `val` image that
    it is linked to. A component's first image decides, so a later source does not reassign it.
    """
    val_components = []
    conflicts: dict[str, str] = {}
    movable: dict[str, list[list[SplitCandidate]]] = defaultdict(list)
    for component in find_components(candidates, links):
        fixed_val = [image for image in component if image.fixed_split == "val"]
        has_fixed_train = any(image.fixed_split == "train" for image in component)
        if fixed_val:
            new_images = [image for image in component if image.fixed_split is None]
            accepted = [image for image in new_images if image.val_share and not has_fixed_train]
            val_components.append(fixed_val + accepted)
            conflicts |= {image.id: fixed_val[0].id for image in {*new_images} - {*accepted}}
        elif not has_fixed_train and all(image.val_share for image in component):
            movable[component[0].source].append(component)
    image_counts = Counter(image.source for image in candidates if image.val_share)
    for source, components in movable.items():
        val_components += _select_components(components, image_counts[source])
    return {image.id for component in val_components for image in component}, conflicts


def find_components(
    candidates: Sequence[SplitCandidate], links: Iterable[tuple[str, str]]
) -> list[list[SplitCandidate]]:
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(image.group for image in candidates)
    for pair in links:
        groups.merge(*pair)
    originals: dict[tuple[str, str], str] = {}
    for image in candidates:
        if match := _ROBOFLOW_NAME.search(image.id):
            groups.merge(image.group, originals.setdefault((image.source, match[1]), image.group))
    components = defaultdict(list)
    for image in candidates:
        components[groups[image.group]].append(image)
    return list(components.values())


def _select_components(
    components: list[list[SplitCandidate]], image_count: int
) -> list[list[SplitCandidate]]:
    """Selects by hash, and corrects the result only where a few large components distort it."""
    first = components[0][0]
    target_count = first.val_share * image_count
    # Independent images almost always stay within this distance of the target.
    tolerance = 3 * math.sqrt(target_count)
    max_count = min(image_count - 1, max(1.5 * target_count, target_count + tolerance))

    def count_images(component: list[SplitCandidate]) -> int:
        return sum(image.source == first.source for image in component)

    def hash_component(component: list[SplitCandidate]) -> float:
        return hash_to_unit_interval("val", component[0].group)

    selected, count = [], 0
    for component in sorted(components, key=hash_component):
        if hash_component(component) >= first.val_share and count >= max(
            1, target_count - tolerance
        ):
            break
        if count + count_images(component) <= max_count:
            selected.append(component)
            count += count_images(component)
    smallest = min(components, key=count_images)
    if not selected and count_images(smallest) <= image_count / 2:
        return [smallest]
    return selected
