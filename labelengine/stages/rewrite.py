"""The rewrite stage: applies drops, corrections and location removal to a frozen source."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from labelengine.core.records import Drop, Sample
from labelengine.corpus.index import Counts, Shard
from labelengine.corpus.rows import Row
from labelengine.corrections import Correction, apply_correction, get_correction_key
from labelengine.execution.jobs import Job, JobGroup
from labelengine.settings import Settings
from labelengine.stages.batches import SampleAddress, has_model_label, load_samples
from labelengine.stages.recover import get_row_window, merge_rows, read_parent_ids
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState, get_staging_directory
from labelengine.stages.tile import clip_to_windows, remove_row_location
from labelengine.stages.write import (
    VERSION,
    ShardResult,
    ShardStage,
    count_row,
    get_label_map,
    rename_labels,
)
from labelengine.storage import Location, compute_digest
from labelengine.vocabulary import extend_vocabulary

# The sample to apply a correction to, or None to apply it to the published rows.
type _PendingCorrection = tuple[Sample | None, Correction]


class RewriteResult(ShardResult):
    old_counts: Counts = field(default_factory=Counts)
    new_counts: Counts = field(default_factory=Counts)
    drops: list[Drop] = field(default_factory=list)


class RewriteStage(ShardStage):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._shards_by_key: dict[str, Shard] = {}

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        frozen_sources = [source for source in state.sources if source.is_frozen]
        jobs = [job for source in frozen_sources for job in self._plan_source(source, state)]
        yield JobGroup(self.name, "cpu", jobs, "Rewriting shards")

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source, jobs in state.iter_source_jobs(group):
            for job in jobs:
                result = state.store.read(job.key, RewriteResult)
                index = source.shards.index(self._shards_by_key[job.key])
                source.shards[index : index + 1] = filter(None, [result.shard])
                source.counts = _subtract_counts(
                    source.counts + result.new_counts, result.old_counts
                )
                source.count_drops(result.drops)
                source.drop_keys.append(job.key)

    def _plan_source(self, source: SourceState, state: BuildState) -> Iterator[Job]:
        published, settings = source.published, source.context.settings
        assert published is not None
        source.shards = [shard for shard in published.shards if shard.dataset != "dropped"]
        dropped_ids = {drop.image_id for drop in source.drops}
        corrections = dict(_find_changed_corrections(source, state))
        affects_all = published.is_outdated or source.is_location_removed
        if not (affects_all or dropped_ids or corrections):
            return
        for shard in source.shards:
            parent_ids = read_parent_ids(state.corpus, shard)
            shard_drops = sorted(dropped_ids & parent_ids)
            shard_corrections = {key: corrections[key] for key in corrections.keys() & parent_ids}
            if affects_all or shard_drops or shard_corrections:
                changes = set(shard_drops), shard_corrections, settings
                key = compute_digest("rewrite", VERSION, shard.sha256, changes)
                self._shards_by_key[key] = shard
                run = partial(_rewrite_shard, state.corpus, shard, *changes, state.work_dir)
                yield Job(key, source.name, shard.rows, run, {"shard_bytes": shard.bytes})


def _find_changed_corrections(
    source: SourceState, state: BuildState
) -> Iterator[tuple[str, _PendingCorrection]]:
    published = source.published
    assert published is not None
    if source.record.corrections == published.record.corrections:
        return
    for metadata in source.samples:
        key = get_correction_key(metadata.id)
        empty = Correction(metadata.id, (metadata.width, metadata.height), [])
        old, new = (r.corrections.get(key, empty) for r in (published.record, source.record))
        if new.rounds == old.rounds:
            continue
        address = published.image_hashes[metadata.id].address
        if address is not None and state.store.contains(address[0]):
            yield metadata.id, (_load_uncorrected(address, source, state), new)
        elif new.rounds[: len(old.rounds)] == old.rounds:
            yield metadata.id, (None, replace(new, rounds=new.rounds[len(old.rounds) :]))
        else:
            state.notes.append(
                f"{metadata.id}: a removed correction stays in the rows until '{source.name}' is "
                "among the targets of a build."
            )
            yield metadata.id, (None, new)


def _load_uncorrected(address: SampleAddress, source: SourceState, state: BuildState) -> Sample:
    [sample] = load_samples(state.store, [address])
    labels = Counter(i.label for i in sample.objects if i.label and has_model_label(i))
    _, label_map = extend_vocabulary(state.seed_vocabulary, state.vocabulary, source.labels, labels)
    rename_labels(sample, get_label_map(source, label_map))
    return sample


def _rewrite_shard(
    corpus: Location,
    shard: Shard,
    dropped_ids: set[str],
    corrections: dict[str, _PendingCorrection],
    settings: Settings,
    work_dir: Path,
) -> RewriteResult:
    from labelengine.corpus.shards import read_shard, write_shard

    assert shard.dataset != "dropped"
    result = RewriteResult()

    def iter_rows() -> Iterator[Row]:
        for parent_id, group in groupby(read_shard(corpus, shard), lambda row: row.parent_id):
            rows = list(group)
            result.old_counts += count_parent_rows(rows)
            # A caption no longer describes boxes that a correction has changed.
            if parent_id in dropped_ids or (parent_id in corrections and shard.dataset == "uavcap"):
                continue
            if parent_id in corrections:
                rows, drops = _correct_rows(rows, *corrections[parent_id], settings)
                result.drops += drops
            result.new_counts += count_parent_rows(rows)
            yield from rows if settings.metadata.keep_location else map(remove_row_location, rows)

    result.shard = write_shard(iter_rows(), shard.dataset, get_staging_directory(work_dir))
    return result


def _correct_rows(
    rows: list[Row], uncorrected: Sample | None, correction: Correction, settings: Settings
) -> tuple[list[Row], list[Drop]]:
    published = merge_rows(rows)
    sample, drops = apply_correction(uncorrected or published, correction)
    published_ids = {item.id for item in published.objects}
    drops = [drop for drop in drops if drop.object_id in published_ids]  # the others are recorded
    windows = list(map(get_row_window, rows))
    tiles = clip_to_windows(sample.objects, windows, settings.tiles.min_visible)
    return [
        replace(row, objects=objects, complete_for=sample.complete_for)
        for row, (_, objects) in zip(rows, tiles, strict=True)
    ], drops


def count_parent_rows(rows: list[Row]) -> Counts:
    """Counts the UAVDE or UAVCAP rows of one parent."""
    if rows[0].caption is not None:
        model_count = sum(row.caption_by != "template" for row in rows)
        return Counts(captions=len(rows), model_captions=model_count)
    counted = list(map(count_row, rows))
    labels = Counter(label for row_labels, _ in counted for label in row_labels)
    ignored = sum(ignored_count for _, ignored_count in counted)
    return Counts(
        images_kept=1, rows=len(rows), objects=labels.total(), ignored=ignored, labels=labels
    )


def _subtract_counts(counts: Counts, removed: Counts) -> Counts:
    names = ("images_kept", "rows", "objects", "ignored", "captions", "model_captions")
    differences = {name: getattr(counts, name) - getattr(removed, name) for name in names}
    labels = Counter(counts.labels) - Counter(removed.labels)
    return replace(counts, labels=dict(labels.most_common()), **differences)
