"""Examples of dropped images and boxes, and groups of duplicates."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelengine.core import drop_reasons
from labelengine.corpus.columns import encode_categories, read_batches
from labelengine.corpus.index import Shard
from labelengine.report.sampling import interleave_groups
from labelengine.storage import Location

# For these reasons, `Drop.detail` is the id of another image, which has the given role.
ORIGINAL_ROLES = {
    drop_reasons.REDUNDANT_FRAME: "Kept",
    drop_reasons.EXACT_COPY: "Kept",
    drop_reasons.CONFLICTING_COPY: "Kept",
    drop_reasons.LABELLED_COPY: "Kept",
    drop_reasons.HOLDOUT_COPY: "Held out",
}
_MAX_EXAMPLES = 5
_MAX_DETAIL_LENGTH = 400


class DuplicateGroup(NamedTuple):
    source: str
    reason: str
    original_id: str
    dropped_ids: list[str]


class DropSummary:
    def __init__(self, corpus: Location, shards: Sequence[Shard]) -> None:
        # By source, then "images" or "objects", then reason: (image id, detail).
        self.examples: dict[str, dict[str, dict[str, list[tuple[str, str]]]]] = defaultdict(
            lambda: {"images": {}, "objects": {}}
        )
        self._duplicates: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
        for shard in shards:
            self._read_shard(corpus, shard)

    def sample_duplicates(self, count: int) -> list[DuplicateGroup]:
        """Round-robin over the sources and reasons."""
        groups = [
            [
                DuplicateGroup(source, reason, original_id, dropped[original_id])
                for original_id in random.Random(0).sample(list(dropped), min(count, len(dropped)))
            ]
            for (source, reason), dropped in self._duplicates.items()
        ]
        return interleave_groups(groups, max(count, min(len(groups), 40)))

    def _read_shard(self, corpus: Location, shard: Shard) -> None:
        for batch in read_batches(corpus, shard, ["image_id", "object_id", "reason", "detail"]):
            reasons: dict[str | None, int] = {}
            is_object = batch["object_id"].is_valid().to_numpy(zero_copy_only=False)
            groups = 2 * encode_categories(batch["reason"], reasons) + is_object
            for group in np.unique(groups).tolist():
                reason = list(reasons)[group // 2] or ""
                kind = "objects" if group % 2 else "images"
                role = ORIGINAL_ROLES.get(reason) if kind == "images" else None
                indices = np.flatnonzero(groups == group)[: None if role else _MAX_EXAMPLES]
                examples = self.examples[shard.source][kind].setdefault(reason, [])
                for drop in batch.take(indices).to_pylist():
                    image_id, detail = drop["image_id"], drop["detail"] or ""
                    if role:
                        duplicates = self._duplicates[shard.source, reason]
                        duplicates.setdefault(detail, []).append(image_id)
                    if len(examples) < _MAX_EXAMPLES:
                        text = f"{role.lower()}: {detail}" if role else detail
                        examples.append((image_id, text[:_MAX_DETAIL_LENGTH]))
