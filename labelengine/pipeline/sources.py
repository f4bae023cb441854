"""Creates the state of each source and hold-out: named, relisted from its record, or frozen."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from labelengine.corpus.image_hashes import IMAGE_HASHES_PREFIX, ImageHashes, read_image_hashes
from labelengine.corpus.index import FORMAT_VERSION, CorpusIndex, Counts, SourceEntry
from labelengine.corpus.integrity import is_stored
from labelengine.corrections import Correction, get_correction_key
from labelengine.errors import LabelEngineError, StorageError
from labelengine.manifest import Manifest
from labelengine.pipeline.archive import ArchivedResultStore
from labelengine.pipeline.request import BuildRequest
from labelengine.pipeline.upgrade import recover_image_hashes
from labelengine.recipes.targets import SourceSelection
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Listing
from labelengine.stages.batches import split_image_id, strip_root_from_drops
from labelengine.stages.read import plan_reading
from labelengine.stages.recover import ShardContext, read_parent_ids
from labelengine.stages.source import PublishedSource, SourceRecord, SourceState
from labelengine.storage import parse_source_root


@dataclass
class SourceFactory:
    request: BuildRequest
    index: CorpusIndex  # before this build
    store: ArchivedResultStore
    endpoint_url: str | None

    def create_listed(
        self,
        selection: SourceSelection,
        listing: Listing,
        settings: Settings,
        previous: SourceRecord | None,
        corrections: dict[str, Correction],
        *,
        is_holdout: bool = False,
    ) -> SourceState:
        manifest = selection.manifest
        published = self._describe_published(previous, is_holdout) if previous else None
        required_frames = self._find_required_frames(published, settings, corrections)
        plan = plan_reading(
            manifest,
            listing.entries,
            settings,
            self.request.work_dir,
            required_frames,
            is_holdout=is_holdout,
            dry_run=self.request.dry_run,
            hash_new_files=previous is not None or not self.request.dry_run,
        )
        record = SourceRecord(
            entry=_create_entry(manifest, listing),
            root=str(manifest.root),
            settings={} if is_holdout else settings.model_dump(mode="json"),
            manifest=manifest.model_dump(mode="json", exclude={"root"}, exclude_unset=True),
            only_splits=selection.only_splits,
            split_map=dict(selection.splits),
            deduplicates=manifest.deduplicates,
            tiles=manifest.tiles,
            vague_labels=sorted(manifest.vague_labels),
            target_classes=list(manifest.target_classes),
            content_digest=plan.content_digest,
            batches=list(plan.partitions),
            required_frames=required_frames,
            skipped=strip_root_from_drops(listing.drops, manifest.root),
            corrections=corrections,
            absent_images=previous.absent_images if previous else {},
            discarded_rounds=previous.discarded_rounds if previous else [],
        )
        context = StageContext(manifest.root, self.request.work_dir, settings)
        is_replaced = manifest.name in self.request.replace
        return SourceState(record, context, plan, published, is_named=True, is_replaced=is_replaced)

    def create_stored(
        self, previous: SourceRecord, record: SourceRecord, *, is_holdout: bool = False
    ) -> SourceState:
        """Returns the state of `record`, a copy of `previous` that this build has not listed."""
        # Another endpoint's model must not produce results under the stored model keys.
        url = self.endpoint_url if record.used_endpoint or not record.models else None
        context = record.create_context(self.request.work_dir, url)
        return SourceState(
            record, context, published=self._describe_published(previous, is_holdout)
        )

    def relist_or_freeze(self, source: SourceState) -> None:
        """Lets the stages process an unnamed source if its files are as they were last read."""
        record, request = source.record, self.request
        if listed := list_stored_source(record):
            selection, listing = listed
            plan = plan_reading(
                selection.manifest,
                listing.entries,
                source.context.settings,
                request.work_dir,
                record.required_frames,
                is_holdout=False,
                dry_run=request.dry_run,
            )
            if plan.content_digest == record.content_digest:
                source.read_plan, record.batches = plan, list(plan.partitions)
                return
        assert source.published is not None
        entry = next(entry for entry in self.index.sources if entry.name == source.name)
        shards = {shard.path: shard for shard in source.published.shards}
        source.is_frozen = True
        source.record = replace(
            record, deduplicates=False, vague_labels=[], model_keys={}, models={}
        )
        source.context = ShardContext(
            request.corpus, request.work_dir, source.context.settings, shards
        )
        source.counts, source.warnings = entry.counts, list(entry.warnings)
        source.labels, source.label_quality = set(entry.counts.labels), entry.label_quality

    def _find_required_frames(
        self,
        published: PublishedSource | None,
        settings: Settings,
        corrections: dict[str, Correction],
    ) -> dict[str, tuple[int, ...]]:
        """Returns the corrected video frames, once `video.fps` may no longer sample them."""
        if published is None or not corrections:
            return {}
        previous = published.record
        if Settings.model_validate(previous.settings).video == settings.video:
            frames = [
                (path, index)
                for path, indices in previous.required_frames.items()
                for index in indices
            ]
            image_ids = [f"{previous.name}/{path}#{index}" for path, index in frames]
        else:
            corpus = self.request.corpus
            shards = [s for s in published.shards if s.dataset == "uavde" and is_stored(corpus, s)]
            image_ids = [item for shard in shards for item in read_parent_ids(corpus, shard)]
        required = defaultdict(list)
        for image_id in image_ids:
            path, index = split_image_id(image_id)
            if index is not None and get_correction_key(image_id) in corrections:
                required[path].append(index)
        return {path: tuple(sorted(indices)) for path, indices in sorted(required.items())}

    def _describe_published(self, record: SourceRecord, is_holdout: bool) -> PublishedSource:
        shards = [s for s in self.index.shards if s.source == record.name and not is_holdout]
        is_outdated = self.index.format_version < FORMAT_VERSION
        return PublishedSource(
            record, shards, partial(self._load_image_hashes, record), is_outdated
        )

    def _load_image_hashes(self, record: SourceRecord) -> dict[str, ImageHashes]:
        corpus, index = self.request.corpus, self.index
        attachment = index.attachments.get(IMAGE_HASHES_PREFIX + record.name)
        if attachment is not None and is_stored(corpus, attachment):
            return read_image_hashes(corpus, index, record.name)
        shards = [shard for shard in index.shards if shard.source == record.name]
        return recover_image_hashes(corpus, shards, record, self.store)


def get_stored_selection(record: SourceRecord) -> SourceSelection | None:
    if record.manifest is None or not record.root:
        return None
    manifest = Manifest.model_validate(record.manifest | {"root": parse_source_root(record.root)})
    return SourceSelection(manifest, record.only_splits, record.split_map)


def list_stored_source(record: SourceRecord) -> tuple[SourceSelection, Listing] | None:
    """Returns None if the source is gone, or is no longer valid under its stored manifest."""
    try:
        selection = get_stored_selection(record)
        return (selection, selection.list_entries()) if selection else None
    except StorageError:
        raise
    except (LabelEngineError, OSError):
        return None


def _create_entry(manifest: Manifest, listing: Listing) -> SourceEntry:
    return SourceEntry(
        manifest.name,
        manifest.kind,
        manifest.license,
        manifest.commercial,
        manifest.redistribution,
        manifest.citation,
        manifest.homepage,
        dict(manifest.paper),
        Counts(),
        [warning.replace(str(manifest.root), manifest.name) for warning in listing.warnings],
        manifest.class_ids,
    )
