"""The read stage: from a source's listing to batches of samples."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from labelengine.core.drop_reasons import (
    LABELS_WITHOUT_IMAGE,
    NO_LABELS,
    OUTSIDE_IMAGE,
    UNKNOWN_CLASS,
)
from labelengine.core.partitions import get_partition_size, partition_items
from labelengine.core.records import Drop, Sample
from labelengine.corpus.index import Counts
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.manifest import Manifest
from labelengine.recipes.targets import SourceSelection
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry, expand_members
from labelengine.sources.samples import read_entry
from labelengine.stages.base import BaseStage, StageEstimate, sum_forecast
from labelengine.stages.batches import (
    Batch,
    iter_metadata,
    pack_batch,
    read_summary,
    strip_root_from_drops,
)
from labelengine.stages.forecast import (
    ROW_BYTES,
    estimate_cpu_seconds,
    forecast_entries,
    forecast_manifest,
)
from labelengine.stages.source import ReadPlan, SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import FileHashCache, FileStat, compute_digest, get_file_stat, hash_file

VERSION = 1
_BYTES_PER_WEIGHT = 2**19  # a larger file counts as several images
_BOX_BYTES = 120
_NON_ERROR_REASONS = (NO_LABELS, LABELS_WITHOUT_IMAGE)
_MANIFEST_ERROR_HINTS = {
    UNKNOWN_CLASS: "Add the class to the manifest's `classes`.",
    OUTSIDE_IMAGE: "Were the images resized after labelling, or is `labels.format` wrong?",
}


def plan_reading(
    manifest: Manifest,
    entries: list[Entry],
    settings: Settings,
    work_dir: Path,
    required_frames: Mapping[str, tuple[int, ...]],
    *,
    is_holdout: bool,
    dry_run: bool,
    hash_new_files: bool = True,
) -> ReadPlan:
    """Hashes the files of `entries` and partitions them.

    Without `hash_new_files`, a source that was never hashed gets keys that match no result.
    """
    if is_holdout:
        entries = [replace(entry, label_files=(), annotation=None) for entry in entries]
    cache_file = work_dir / "hashes" / compute_digest(manifest.name, is_holdout)
    hash_cache = FileHashCache(cache_file, manifest.root)
    stats = hash_cache.get_stats(path for entry in entries for path in entry.files)
    if hash_new_files or not hash_cache.is_new:
        hash_cache.hash_missing(stats, dry_run=dry_run)

    def get_weight(entry: Entry) -> float:
        return max(1, stats[entry.path].size / _BYTES_PER_WEIGHT)

    target_size = max(32, get_partition_size(len(entries), 512))
    parameters = (
        VERSION,
        manifest.name,
        manifest.get_read_cache_key(),
        settings.metadata.keep_location,
    )
    partitions, digests = {}, []
    for partition in partition_items(entries, target_size, lambda entry: entry.path, get_weight):
        hashes = [stats[path].sha256 for entry in partition for path in entry.files]
        digests.append(compute_digest(partition, hashes))
        frames = [required_frames.get(entry.path, ()) for entry in partition if entry.is_video]
        sampling = (settings.video, frames) if frames else None
        partitions[compute_digest("read", parameters, sampling, digests[-1])] = partition
    return ReadPlan(manifest, partitions, stats, required_frames, compute_digest(digests))


def read_source(selection: SourceSelection, settings: Settings, work_dir: Path) -> Iterator[Sample]:
    """Reads a source in this process. Only video frames are stored in `work_dir`."""
    context = StageContext(selection.manifest.root, work_dir, settings)
    for entry in selection.list_entries().entries:
        sha256 = hash_file(context.root / entry.path)
        yield from read_entry(selection.manifest, entry, sha256, context)[0]


class ReadStage(BaseStage):
    name = "read"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._extracting_keys: set[str] = set()

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        jobs = [job for source in state.sources for job in self._plan_source(source, state)]
        for holdout in state.holdouts:
            jobs += self._plan_source(holdout, state)
            holdout.forecast.clear()  # a hold-out's images reach no later stage
        yield JobGroup(self.name, "cpu", jobs, "Reading")

    def is_complete(self, job: Job, state: BuildState) -> bool:
        if not state.store.contains(job.key):
            return False
        return job.key not in self._extracting_keys or _are_extracted_images_intact(job.key, state)

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source in state.sources:
            if not source.is_frozen:
                _load_batches(source, state)
        for holdout in state.holdouts:
            _load_batches(holdout, state)
            _load_retained_batches(holdout, state)

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        disk_bytes = (
            sum_forecast(group, "frame_bytes")
            + sum_forecast(group, "images") * ROW_BYTES
            + sum_forecast(group, "boxes") * _BOX_BYTES
        )
        return StageEstimate(estimate_cpu_seconds(group, "read_microseconds", hardware), disk_bytes)

    def _plan_source(self, source: SourceState, state: BuildState) -> list[Job]:
        plan, source.read_plan = source.read_plan, None
        if plan is None:
            return []
        if state.dry_run and not plan.partitions:  # not downloaded yet
            source.forecast = forecast_manifest(plan.manifest, source.context.settings.tiles)
            return source.create_forecast_jobs(
                plan.manifest.official_images or 0, **source.forecast
            )
        jobs = []
        for key, entries in plan.partitions.items():
            stats = {path: plan.stats[path] for entry in entries for path in entry.files}
            frames = {
                path: plan.required_frames[path] for path in plan.required_frames.keys() & stats
            }
            run = partial(_read_partition, plan.manifest, entries, stats, frames, source.context)
            jobs.append(Job(key, source.name, len(expand_members(entries)), run))
            if any(entry.is_video or entry.members for entry in entries):
                self._extracting_keys.add(key)
        if state.dry_run and (pending := [j for j in jobs if not state.store.contains(j.key)]):
            entries = [entry for job in pending for entry in plan.partitions[job.key]]
            source.forecast = forecast_entries(plan.manifest, entries, plan.stats, source.context)
            pending[0].forecast.update(source.forecast)
        return jobs


def _are_extracted_images_intact(key: str, state: BuildState) -> bool:
    """Checks the images that the batch `key` extracted into the work directory."""
    images = [s.image for s in iter_metadata(state.store, [key]) if s.image.extracted]
    hash_cache = FileHashCache(state.work_dir / "hashes" / key, state.work_dir)
    stats = hash_cache.get_stats(image.file for image in images)
    hash_cache.hash_missing(stats, dry_run=state.dry_run)
    return all(stats[image.file].sha256 == image.sha256 for image in images)


def _read_partition(
    manifest: Manifest,
    entries: list[Entry],
    stats: dict[str, FileStat],
    required_frames: dict[str, tuple[int, ...]],
    context: StageContext,
) -> Batch:
    sized_samples: list[tuple[Sample, int]] = []
    drops: list[Drop] = []
    for entry in entries:
        stat = stats[entry.path]
        extra_frames = required_frames.get(entry.path, ())
        samples, entry_drops = read_entry(manifest, entry, stat.sha256, context, extra_frames)
        drops += entry_drops
        for sample in samples:
            frame_path = context.get_image_path(sample.image) if sample.image.extracted else None
            sized_samples.append((sample, frame_path.stat().st_size if frame_path else stat.size))
    for path, stat in stats.items():
        # The batch key is a hash of the content that the planner saw.
        if not get_file_stat(context.root / path).matches(stat):
            raise LabelEngineError(
                f"{context.root / path} changed during the build, or the worker cannot access "
                "it. Stop writing to it and rerun the build."
            )
    return pack_batch(sized_samples, strip_root_from_drops(drops, context.root))


def _load_batches(source: SourceState, state: BuildState) -> None:
    """Loads the samples' metadata and counts. Raises if most files or boxes were dropped."""
    record = source.record
    source.drops = list(record.skipped)
    source.drop_keys = list(filter(state.store.contains, record.batches))  # a dry run lacks some
    dropped = source.count_drops(record.skipped)
    unreadable: list[Drop] = []
    examples: dict[str, Drop] = {}
    for key in source.drop_keys:
        summary = read_summary(state.store, key)
        source.samples += summary.metadata
        source.labels.update(summary.source_labels)
        dropped += source.count_drops(summary.drops)
        examples = {
            d.reason: d for d in summary.drops if d.reason in _MANIFEST_ERROR_HINTS
        } | examples
        unreadable += (drop for drop in summary.drops if drop.object_id is None)
    source.counts += Counts(
        images_read=len(source.samples) + sum(dropped.images_dropped.values()),
        objects_read=sum(sample.object_count for sample in source.samples)
        + sum(dropped.objects_dropped.values()),
    )
    if source.drop_keys == record.batches and (record.batches or not state.dry_run):
        _check_bad_file_ratio(source, unreadable)
        _check_dropped_box_ratio(source, examples)


def _load_retained_batches(holdout: SourceState, state: BuildState) -> None:
    """Adds the earlier images that the hold-out's directory no longer contains."""
    hashes = {sample.image.sha256 for sample in holdout.samples}
    keys, holdout.record.retained_batches = holdout.record.retained_batches, []
    for key in keys:
        samples = [s for s in iter_metadata(state.store, [key]) if s.image.sha256 not in hashes]
        if samples:
            holdout.record.retained_batches.append(key)
            holdout.samples += samples
            hashes.update(sample.image.sha256 for sample in samples)


def _check_bad_file_ratio(source: SourceState, unreadable: list[Drop]) -> None:
    skipped = source.record.skipped
    errors = unreadable + [drop for drop in skipped if drop.reason not in _NON_ERROR_REASONS]
    if source.samples and len(errors) <= len(source.samples):
        return
    errors = errors or skipped
    reason, count = Counter(drop.reason for drop in errors).most_common(1)[0]
    example = next(drop for drop in errors if drop.reason == reason)
    raise LabelEngineError(
        f"Most of '{source.name}' ({source.record.root}) cannot be used: {len(errors):,} of "
        f"{len(errors) + len(source.samples):,} files, {count:,} of them for '{reason}'. For "
        f"example {example.image_id}: {example.detail or 'check `images` in the manifest.'}"
    )


def _check_dropped_box_ratio(source: SourceState, examples: dict[str, Drop]) -> None:
    """Many boxes dropped for one of these reasons indicate a wrong manifest."""
    read_count = source.counts.objects_read
    for reason, example in examples.items():
        dropped_count = source.counts.objects_dropped.get(reason, 0)
        message = (
            f"{dropped_count:,} of {read_count:,} boxes are dropped for '{reason}', as in "
            f"{example.image_id}: {example.detail.rstrip('.')}. {_MANIFEST_ERROR_HINTS[reason]}"
        )
        if dropped_count > read_count / 2:
            raise LabelEngineError(f"{source.name}: {message}")
        if reason == UNKNOWN_CLASS or dropped_count > read_count / 20:
            source.warnings.append(message)
