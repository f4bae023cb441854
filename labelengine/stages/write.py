"""The write stage: applies names, corrections and tiling, and writes one UAVDE shard per job."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec import Struct, field

from labelengine.core.drop_reasons import EMPTY_TILE, NOT_AN_OBJECT_NAME, UNMAPPED_CLASS
from labelengine.core.partitions import partition_items
from labelengine.core.records import Drop, Sample, Split
from labelengine.corpus.index import Counts, Shard
from labelengine.corpus.rows import Row
from labelengine.corrections import Correction, apply_correction, get_correction_key
from labelengine.errors import BadFileError, LabelEngineError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.manifest.classes import ClassMap
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage, StageEstimate, sum_forecast
from labelengine.stages.batches import (
    SampleAddress,
    SampleMetadata,
    has_model_label,
    load_samples,
    strip_root_from_drops,
)
from labelengine.stages.forecast import (
    ROW_BYTES,
    estimate_cpu_seconds,
    extrapolate_work,
    measure_writing,
    sample_items,
)
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState, get_staging_directory
from labelengine.stages.tile import create_rows, is_tiled, remove_row_location, split_into_tiles
from labelengine.storage import ResultStore, compute_digest

VERSION = 2
_MIN_WEIGHT_BYTES = 2**16  # a tiny image costs more time than its size suggests
_TILING_WEIGHT = 10  # smaller shards of tiles keep every worker busy
_SECONDS_PER_BYTE = 5e-9
_FORECAST_QUANTITIES = ("rows", "boxes", "shard_bytes", "write_microseconds")


class RowMetadata(Struct, array_like=True, gc=False):
    """What caption selection needs of a row."""

    image_id: str
    group: str  # its sequence, or else its parent
    labels: tuple[str, ...]
    content_digest: str  # of pixels and boxes
    size: int


class ShardResult(Struct):
    shard: Shard | None = None


class WriteResult(ShardResult):
    counts: Counts = field(default_factory=Counts)
    rows: list[RowMetadata] = []
    drops: list[Drop] = []


class ShardStage(BaseStage):
    """A stage whose jobs each return a `ShardResult`."""

    name = "write"

    def is_complete(self, job: Job, state: BuildState) -> bool:
        if not state.store.contains(job.key):
            return False
        shard = state.store.read(job.key, ShardResult).shard
        return shard is None or state.find_file(shard) is not None

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        shard_bytes = sum_forecast(group, "shard_bytes")
        seconds = estimate_cpu_seconds(group, "write_microseconds", hardware)
        seconds += shard_bytes * _SECONDS_PER_BYTE / hardware.core_count
        return StageEstimate(seconds, shard_bytes + sum_forecast(group, "rows") * ROW_BYTES)


class WriteStage(ShardStage):
    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        jobs = []
        for source in state.sources:
            if not source.is_frozen:
                source_jobs = list(_plan_source(source, get_label_map(source, state.label_map)))
                jobs += (
                    self._add_forecast(source_jobs, source, state) if state.dry_run else source_jobs
                )
        yield JobGroup(self.name, "cpu", jobs, "Writing UAVDE")

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source, jobs in state.iter_source_jobs(group):
            for job in jobs:
                result = state.store.read(job.key, WriteResult)
                source.counts += result.counts
                source.drop_keys.append(job.key)
                if result.shard is not None:
                    source.shards.append(result.shard)
                    source.write_keys.append(job.key)

    def _add_forecast(self, jobs: list[Job], source: SourceState, state: BuildState) -> list[Job]:
        """Also leaves the totals of all unwritten rows in `source.forecast`, for later stages."""
        unread_work = {quantity: source.forecast[quantity] for quantity in _FORECAST_QUANTITIES}
        if pending := [job for job in jobs if not self.is_complete(job, state)]:
            context = source.context.with_tiling(source.record.tiles)
            measured: Counter[str] = Counter()
            for metadata in sample_items(source.samples):
                [sample] = load_samples(state.store, [metadata.address])
                with suppress(LabelEngineError, OSError):  # the build reports it
                    measured.update(
                        measure_writing(sample, context), file_bytes=metadata.file_bytes
                    )
            work = extrapolate_work(measured, sum(job.forecast["file_bytes"] for job in pending))
            pending[0].forecast.update(work)
            source.forecast.update(work)
        return jobs + source.create_forecast_jobs(source.forecast["images"], **unread_work)


def get_label_map(source: SourceState, label_map: dict[str, str | None]) -> dict[str, str | None]:
    """Applies the source's `class_map` after `label_map`. A class that it drops maps to ""."""
    class_map = ClassMap(source.record.class_map)
    label_map = label_map | {name: name for name in source.record.target_classes}
    return {label: name and (class_map[name] or "") for label, name in label_map.items()}


def count_row(row: Row) -> tuple[list[str], int]:
    """Returns the label of each object that is not ignored, and the number of the others."""
    labels = [item.label for item in row.objects if item.label and not item.ignore]
    return labels, len(row.objects) - len(labels)


def _plan_source(source: SourceState, label_map: Mapping[str, str | None]) -> Iterator[Job]:
    context = source.context.with_tiling(source.record.tiles)
    settings = context.settings

    def needs_tiling(sample: SampleMetadata) -> bool:
        return is_tiled(sample.width, sample.height, settings.tiles)

    def get_weight(sample: SampleMetadata) -> int:
        factor = _TILING_WEIGHT if needs_tiling(sample) else 1
        return max(_MIN_WEIGHT_BYTES, sample.file_bytes * factor)

    samples_by_split: dict[Split, list[SampleMetadata]] = {"train": [], "val": [], "test": []}
    for sample in source.samples:
        samples_by_split[source.get_split(sample)].append(sample)
    target_bytes = settings.shards.megabytes * 2**20
    for split, samples in samples_by_split.items():
        for partition in partition_items(samples, target_bytes, lambda s: s.id, get_weight):
            names = {label: label_map[label] for s in partition for label in s.model_labels}
            corrections = {
                sample.id: source.record.corrections[get_correction_key(sample.id)]
                for sample in partition
                if source.is_corrected(sample.id)
            }
            tiling = settings.tiles if any(map(needs_tiling, partition)) else None
            encoding = settings.shards.jpeg_quality, settings.metadata.keep_location
            digests = [sample.digest for sample in partition]
            key = compute_digest(
                "write", VERSION, split, tiling, encoding, names, corrections, digests
            )
            addresses = [sample.address for sample in partition]
            run = partial(_write_partition, addresses, split, names, corrections, context)
            file_bytes = sum(sample.file_bytes for sample in partition)
            yield Job(key, source.name, len(partition), run, {"file_bytes": file_bytes})


def _write_partition(
    addresses: list[SampleAddress],
    split: Split,
    label_map: dict[str, str | None],
    corrections: dict[str, Correction],
    context: StageContext,
) -> WriteResult:
    from labelengine.corpus.shards import write_shard  # keeps Arrow out of an up-to-date build

    counts, metadata, drops = Counts(), [], []
    label_counts: Counter[str] = Counter()
    dropped_images: Counter[str] = Counter()
    dropped_objects: Counter[str] = Counter()

    def iter_rows() -> Iterator[Row]:
        for sample in load_samples(ResultStore(context.work_dir), addresses):
            box_drops = rename_labels(sample, label_map) if label_map else []
            if sample.id in corrections:
                sample, deleted = apply_correction(sample, corrections[sample.id])
                box_drops += deleted
            tiles, tile_drops = split_into_tiles(sample, context.settings.tiles)
            try:
                for row in create_rows(sample, tiles, split, context):
                    labels, ignored_count = count_row(row)
                    label_counts.update(labels)
                    counts.ignored += ignored_count
                    metadata.append(_create_row_metadata(row, labels))
                    yield (
                        row if context.settings.metadata.keep_location else remove_row_location(row)
                    )
                counts.images_kept += bool(tiles)
            except BadFileError as error:
                tile_drops = [
                    Drop(sample.source, sample.id, None, "write", error.reason, str(error))
                ]
            for drop in box_drops + tile_drops:
                drops.append(drop)
                if drop.object_id is not None:
                    dropped_objects[drop.reason] += 1
                elif drop.reason != EMPTY_TILE:
                    dropped_images[drop.reason] += 1
                    dropped_objects[drop.reason] += len(sample.objects)

    shard = write_shard(iter_rows(), "uavde", get_staging_directory(context.work_dir))
    counts += Counts(
        rows=len(metadata),
        objects=label_counts.total(),
        labels=label_counts,
        images_dropped=dropped_images,
        objects_dropped=dropped_objects,
    )
    return WriteResult(shard, counts, metadata, strip_root_from_drops(drops, context.root))


def _create_row_metadata(row: Row, labels: list[str]) -> RowMetadata:
    """Takes `row` before location removal, so that `metadata.keep_location` changes no caption."""
    pitch = () if row.gimbal_pitch_deg is None else (row.gimbal_pitch_deg,)
    digest = compute_digest(row.sha256, row.objects, row.complete_for, *pitch)
    group = row.sequence or row.parent_id
    return RowMetadata(
        row.image_id, group, tuple(sorted(set(labels))), digest, len(row.image.bytes)
    )


def rename_labels(sample: Sample, label_map: Mapping[str, str | None]) -> list[Drop]:
    """Applies `label_map` to the models' labels in place. A source's box is never dropped."""
    objects, drops = [], []
    for item in sample.objects:
        if item.label is not None and has_model_label(item):
            if name := label_map[item.label]:
                item.label = name
            elif item.source_label is not None:
                item.label, item.label_by, item.label_score = item.source_label, "source", None
            else:
                reason = NOT_AN_OBJECT_NAME if name is None else UNMAPPED_CLASS
                drops.append(
                    Drop(sample.source, sample.id, item.id, "vocabulary", reason, item.label)
                )
                continue
        objects.append(item)
    sample.objects = objects
    return drops
