"""Reconstructs what a format 1 corpus did not store."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from labelengine.core.boxes import shift_box
from labelengine.core.records import Drop
from labelengine.corpus.image_hashes import ImageHashes
from labelengine.corpus.index import CorpusIndex, Counts, Shard
from labelengine.corpus.integrity import is_stored
from labelengine.corpus.rows import Row
from labelengine.corrections import Correction, get_correction_key
from labelengine.corrections.reviews import IGNORE_CATEGORY, ORIGIN, STAGE, Review, ReviewedBox
from labelengine.recipes.targets import make_holdout_manifest
from labelengine.settings.base import merge_settings
from labelengine.stages.batches import iter_metadata, split_image_id
from labelengine.stages.recover import get_row_window, read_parent_ids
from labelengine.stages.replacement import get_image_hashes
from labelengine.stages.source import SourceRecord
from labelengine.storage import Location, ResultStore


def upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A corpus keeps its models, and format 1 had neither a detector nor calibration."""
    return merge_settings({"models.detector": "none", "labelling.calibration_images": 0}, settings)


def recover_source_records(corpus: Location, index: CorpusIndex) -> list[SourceRecord]:
    """Returns records without manifest or root, so each source is frozen until it is named."""
    records = []
    for entry in index.sources:
        shards = [s for s in index.shards if s.source == entry.name and is_stored(corpus, s)]
        records.append(
            SourceRecord(
                entry=replace(entry, counts=Counts()),
                settings=index.settings,
                corrections=_recover_corrections(corpus, shards),
                models=index.models,
            )
        )
    return records


def recover_holdout_manifest(record: SourceRecord, store: ResultStore) -> dict[str, Any] | None:
    """Returns the manifest of a hold-out that was given as a directory, or else None.

    It covers only the subdirectories that had images, since others may hold training data.
    """
    samples = list(iter_metadata(store, record.batches))
    manifest = make_holdout_manifest(Path(record.root))
    is_directory = (manifest.name, manifest.kind) == (record.name, record.entry.kind)
    if not (is_directory and samples) or any(sample.source_split for sample in samples):
        return None
    directories = {PurePosixPath(split_image_id(sample.id)[0]).parent for sample in samples}
    patterns = sorted(
        re.sub(r"[{}*]", "?", f"{path}/").removeprefix("./") + "**" for path in directories
    )
    return {"name": record.name, "images": patterns, "videos": patterns}


def recover_image_hashes(
    corpus: Location, shards: list[Shard], record: SourceRecord, store: ResultStore
) -> dict[str, ImageHashes]:
    """Takes the hashes from the read stage's results. Returns {} unless all of them are there."""
    if not record.batches or not all(map(store.contains, record.batches)):
        return {}
    samples = {sample.id: sample for sample in iter_metadata(store, record.batches)}
    intact_shards = [s for s in shards if s.dataset == "uavde" and is_stored(corpus, s)]
    parent_ids = (item for shard in intact_shards for item in read_parent_ids(corpus, shard))
    return {parent_id: get_image_hashes(samples[parent_id]) for parent_id in parent_ids}


def read_published_drops(corpus: Location, shards: list[Shard]) -> Iterator[list[Drop]]:
    from labelengine.corpus.columns import read_batches

    for shard in shards:
        if shard.dataset == "dropped":
            for batch in read_batches(corpus, shard, None):
                yield [Drop(**values) for values in batch.to_pylist()]


def _recover_corrections(corpus: Location, shards: list[Shard]) -> dict[str, Correction]:
    """Treats the stored boxes of each corrected image as its review."""
    from labelengine.corpus.shards import read_shard

    def iter_rows() -> Iterator[Row]:
        for shard in shards:
            if shard.dataset == "uavde":
                yield from read_shard(corpus, shard, images=False)

    drops = (drop for batch in read_published_drops(corpus, shards) for drop in batch)
    corrected_ids = {drop.image_id for drop in drops if drop.stage == STAGE}
    corrected_ids.update(
        row.parent_id
        for row in iter_rows()
        if any(ORIGIN in (item.box_by, item.label_by) for item in row.objects)
    )
    reviews, sizes = defaultdict(list), {}
    for row in iter_rows() if corrected_ids else ():
        if row.parent_id in corrected_ids:
            sizes[row.parent_id] = row.parent_width, row.parent_height
            reviews[row.parent_id].append(_create_review(row))
    return {
        get_correction_key(parent_id): Correction(parent_id, size, [reviews[parent_id]])
        for parent_id, size in sizes.items()
    }


def _create_review(row: Row) -> Review:
    x, y = row.offset_x, row.offset_y
    boxes = [
        ReviewedBox(shift_box(item.bbox, x, y), item.label or IGNORE_CATEGORY, item.ignore)
        for item in row.objects
    ]
    return Review(get_row_window(row), boxes)
