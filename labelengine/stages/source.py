"""A source's persistent record, and its state during a build."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from labelengine.core.records import Drop, Split
from labelengine.corpus.image_hashes import ImageHashes
from labelengine.corpus.index import Counts, Shard, SourceEntry
from labelengine.corpus.label_quality import LabelQuality
from labelengine.corrections import Correction, get_correction_key
from labelengine.deduplication.splits import get_declared_split
from labelengine.execution.jobs import Job
from labelengine.manifest import Manifest
from labelengine.models.identity import get_model_identity
from labelengine.settings import Settings
from labelengine.settings.base import merge_settings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry
from labelengine.stages.batches import SampleMetadata, read_summary
from labelengine.storage import FileStat, ResultStore, compute_digest, parse_source_root


class SourceRecord(Struct, kw_only=True):
    """A source or hold-out as it was last read. Field names are stored data."""

    entry: SourceEntry
    root: str = ""  # empty where the location is unknown
    settings: dict[str, Any]
    manifest: dict[str, Any] | None = None  # without `root`; format 1 stored none
    only_splits: tuple[str, ...] | None = None
    split_map: dict[str, Split] = {}
    deduplicates: bool = False
    tiles: bool = True
    vague_labels: list[str] = []
    target_classes: list[str] = []
    content_digest: str = ""  # of the listed entries and the content of their files
    batches: list[str] = []  # keys of the read stage's results
    retained_batches: list[str] = []  # of a hold-out: older batches whose files are gone
    required_frames: dict[str, tuple[int, ...]] = {}  # corrected frames, by video path
    skipped: list[Drop] = []  # files that the listing left out
    corrections: dict[str, Correction] = {}
    absent_images: dict[str, ImageHashes] = {}  # corrected ones whose files are gone, by id
    discarded_rounds: list[str] = []  # digests of the corrections of replaced images
    # Reused while the source is not named, so that another model cache relabels nothing.
    model_keys: dict[str, str] = {}
    models: dict[str, dict[str, str]] = {}

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def class_map(self) -> dict[str, str | None]:
        return dict((self.manifest or {}).get("class_map", {}))

    @property
    def used_endpoint(self) -> bool:
        return any(model["revision"].startswith("served") for model in self.models.values())

    def create_context(self, work_dir: Path, endpoint_url: str | None = None) -> StageContext:
        values = merge_settings(self.settings, {"endpoint.url": endpoint_url})
        root = parse_source_root(self.root or ".")
        return StageContext(root, work_dir, Settings.model_validate(values))


@dataclass
class ReadPlan:
    """A source's listing, in one partition per batch key."""

    manifest: Manifest
    partitions: dict[str, list[Entry]]
    stats: dict[str, FileStat]
    required_frames: Mapping[str, tuple[int, ...]]
    content_digest: str


@dataclass
class PublishedSource:
    """What the corpus holds of a source before this build."""

    record: SourceRecord
    shards: list[Shard]
    load_image_hashes: Callable[[], dict[str, ImageHashes]]  # returns {} where none are stored
    is_outdated: bool  # the shards have an earlier format version
    image_hashes: dict[str, ImageHashes] = field(default_factory=dict)  # set by the recovery stage


@dataclass
class SourceState:
    record: SourceRecord
    context: StageContext
    read_plan: ReadPlan | None = None  # released after the read stage
    published: PublishedSource | None = None
    is_named: bool = False  # among this build's targets
    is_replaced: bool = False
    requires_endpoint: bool = False  # it keeps a served model's results, but has no endpoint
    is_frozen: bool = False  # its files are unavailable, so its published rows are its samples
    samples: list[SampleMetadata] = field(default_factory=list)  # not dropped so far
    labels: set[str] = field(default_factory=set)  # assigned by the source, not by a model
    splits: dict[str, Split] = field(default_factory=dict)  # overrides, by image id
    counts: Counts = field(default_factory=Counts)
    drops: list[Drop] = field(default_factory=list)  # made while planning
    drop_keys: list[str] = field(default_factory=list)  # results that hold the other drops
    shards: list[Shard] = field(default_factory=list)
    write_keys: list[str] = field(default_factory=list)  # results that describe the UAVDE shards
    warnings: list[str] = field(default_factory=list)
    label_quality: list[LabelQuality] = field(default_factory=list)
    forecast: Counter[str] = field(default_factory=Counter)  # dry run: work of unread files

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def batch_keys(self) -> list[str]:
        return self.record.batches + self.record.retained_batches

    @property
    def is_location_removed(self) -> bool:
        """Whether this build switches `metadata.keep_location` off."""
        previous = self.published.record.settings if self.published else {}
        had_location = previous.get("metadata", {}).get("keep_location", False)
        return had_location and not self.context.settings.metadata.keep_location

    def get_model_key(
        self, role: str, compute: Callable[[Settings], str], variant: str = ""
    ) -> str:
        """Returns the part of a job key that identifies the model of `role` and its parameters."""
        record, settings = self.record, self.context.settings
        if role + variant not in record.model_keys:
            record.model_keys[role + variant] = compute(settings)
            model_id, revision = get_model_identity(settings, role)
            record.models[role] = {"id": model_id, "revision": revision}
        return record.model_keys[role + variant]

    def is_corrected(self, image_id: str) -> bool:
        corrections = self.record.corrections
        return bool(corrections) and get_correction_key(image_id) in corrections

    def get_split(self, sample: SampleMetadata) -> Split:
        split = self.splits.get(sample.id)
        return split or get_declared_split(sample.source_split, self.record.split_map)

    def drop_samples(self, stage: str, reasons: Mapping[str, tuple[str, str]]) -> None:
        """Drops each image whose id has a (reason, detail) in `reasons`, with its boxes."""
        image_counts: Counter[str] = Counter()
        object_counts: Counter[str] = Counter()
        for sample in self.samples:
            if sample.id in reasons:
                reason, detail = reasons[sample.id]
                self.drops.append(Drop(self.name, sample.id, None, stage, reason, detail))
                image_counts[reason] += 1
                object_counts[reason] += sample.object_count
        self.samples = [sample for sample in self.samples if sample.id not in reasons]
        self.counts += Counts(images_dropped=image_counts, objects_dropped=object_counts)

    def drop_redundant(self, reason: str, replacements: Mapping[str, str]) -> None:
        """Drops the images that `replacements` maps to a kept image, except corrected ones."""
        reasons = {
            image_id: (reason, kept_id)
            for image_id, kept_id in replacements.items()
            if not self.is_corrected(image_id)
        }
        self.drop_samples("dedup", reasons)

    def count_drops(self, drops: list[Drop]) -> Counts:
        """Adds `drops`, which a stored result holds, to `counts`, and returns their counts."""
        counts = Counts(
            images_dropped=Counter(drop.reason for drop in drops if drop.object_id is None),
            objects_dropped=Counter(drop.reason for drop in drops if drop.object_id is not None),
        )
        self.counts += counts
        return counts

    def apply_batches(self, store: ResultStore, keys: Iterable[str]) -> None:
        """Replaces samples by their versions in the batches `keys`, and applies those drops."""
        updated: dict[str, SampleMetadata] = {}
        dropped_ids: set[str] = set()
        for key in keys:
            summary = read_summary(store, key)
            updated |= {sample.id: sample for sample in summary.metadata}
            dropped_ids |= {drop.image_id for drop in summary.drops if drop.object_id is None}
            self.labels.update(summary.source_labels)
            self.count_drops(summary.drops)
            self.drop_keys.append(key)
        self.samples = [updated.get(s.id, s) for s in self.samples if s.id not in dropped_ids]

    def create_forecast_jobs(self, image_count: int, **work: int) -> list[Job]:
        """Returns a dry run's placeholder for `image_count` unread images; none if that is 0."""
        if not image_count:
            return []
        key = compute_digest("forecast", self.name)
        return [Job(key, self.name, image_count, _reject_forecast_job, work | {"upper_bound": 1})]


def _reject_forecast_job() -> None:
    raise AssertionError("A forecast job exists only in a dry run and cannot be executed.")
