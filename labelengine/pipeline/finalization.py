"""The end of a build: the index, the attachments, publishing and the report."""

from itertools import chain

import msgspec
from msgspec.structs import replace

from labelengine.corpus.attachments import write_attachment
from labelengine.corpus.image_hashes import IMAGE_HASHES_PREFIX, ImageHashes
from labelengine.corpus.index import Attachment, CorpusIndex, Counts, Shard, SourceEntry
from labelengine.corpus.publish import REPORT_FILE, publish_corpus, remove_orphan_files
from labelengine.corrections import delete_applied_edits
from labelengine.errors import LabelEngineError
from labelengine.pipeline.archive import RESULTS_PREFIX, list_archived_keys, stage_archive
from labelengine.pipeline.fingerprint import compute_fingerprint
from labelengine.pipeline.images import SourceImages
from labelengine.pipeline.inputs import BuildInputs
from labelengine.pipeline.locations import save_locations
from labelengine.pipeline.record import (
    RECORD_ATTACHMENT,
    extract_locations,
    load_cached_record,
    save_cached_record,
)
from labelengine.pipeline.request import BuildRequest
from labelengine.pipeline.runner import VOCABULARY_ATTACHMENT, StageRunner
from labelengine.pipeline.settings import get_public_settings
from labelengine.pipeline.teacher import TEACHER_ATTACHMENT
from labelengine.pipeline.upgrade import read_published_drops
from labelengine.settings.models import NO_MODEL
from labelengine.stages.batches import read_drops
from labelengine.stages.replacement import get_image_hashes
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState, get_staging_directory
from labelengine.stages.tile import get_parent_id
from labelengine.stages.write import WriteResult
from labelengine.storage import compute_digest


def finalize_unchanged_corpus(inputs: BuildInputs) -> None:
    """Records where the sources are now, and completes an interrupted finalization."""
    request, index, record = inputs.request, inputs.previous_index, inputs.create_record()
    save_locations(request.corpus, extract_locations(record)[1])
    if load_cached_record(request.work_dir, index) is None:
        for source, stored in zip(inputs.sources, record.sources, strict=True):
            assert source.published is not None
            stored.models = source.published.record.models
            stored.model_keys = source.published.record.model_keys
        save_cached_record(request.work_dir, index, record)
    remove_orphan_files(request.corpus, index)
    delete_applied_edits(request.corpus, inputs.pending_edits)
    if not (request.corpus / REPORT_FILE).exists():
        write_corpus_report(request)


def publish_build(runner: StageRunner) -> CorpusIndex:
    inputs, state, request = runner.inputs, runner.state, runner.inputs.request
    entries = [_create_entry(source) for source in state.sources]
    counts = sum((entry.counts for entry in entries), Counts())
    _check_not_emptied(inputs, counts)
    record = inputs.create_record()
    portable_record, locations = extract_locations(record)
    fingerprint = compute_fingerprint(inputs, [source.models for source in record.sources])
    vocabulary, staging_dir = state.vocabulary.encode(), get_staging_directory(state.work_dir)
    index = CorpusIndex(
        fingerprint=compute_digest(fingerprint, "partial") if request.is_partial else fingerprint,
        settings=get_public_settings(inputs.settings),
        models={
            role: model
            for source in record.sources
            for role, model in source.models.items()
            if model["id"] != NO_MODEL
        },
        sources=entries,
        missing_sources=inputs.missing_sources,
        holdouts=[holdout.name for holdout in state.holdouts],
        unchecked_holdouts=inputs.unchecked_holdouts,
        counts=counts,
        shards=[shard for s in state.sources for shard in s.shards + _stage_drops(s, state)],
        attachments={
            RECORD_ATTACHMENT: write_attachment(
                msgspec.json.encode(portable_record), "json", staging_dir
            ),
            VOCABULARY_ATTACHMENT: write_attachment(vocabulary, "json", staging_dir),
            **{IMAGE_HASHES_PREFIX + s.name: _stage_image_hashes(s, state) for s in state.sources},
            **_stage_archives(runner),
        },
    )
    if record.teacher and (weights := record.teacher.get_weights_path(state.work_dir)).exists():
        content = weights.read_bytes()
        index.attachments[TEACHER_ATTACHMENT] = write_attachment(
            content, "safetensors", staging_dir
        )
    files = {}
    for file in index.files:
        if (location := state.find_file(file)) is None:
            raise LabelEngineError(
                f"{state.corpus / file.path} was deleted or damaged during the build. Rerun it."
            )
        files[file.path] = location
    save_cached_record(request.work_dir, index, record)
    save_locations(request.corpus, locations)
    publish_corpus(request.corpus, index, vocabulary, files)
    delete_applied_edits(request.corpus, inputs.pending_edits)
    return index


def write_corpus_report(request: BuildRequest) -> None:
    from labelengine.report import write_report

    images = SourceImages(request.corpus, request.work_dir)
    write_report(request.corpus, images.load_image, images.load_sample)


def _create_entry(source: SourceState) -> SourceEntry:
    entry = source.record.entry
    warnings = list(dict.fromkeys(entry.warnings + source.warnings))
    return replace(
        entry, counts=source.counts, warnings=warnings, label_quality=source.label_quality
    )


def _check_not_emptied(inputs: BuildInputs, counts: Counts) -> None:
    request = inputs.request
    if (
        not counts.rows
        and inputs.previous_index.counts.rows
        and not (request.remove or request.replace)
    ):
        reasons = ", ".join(f"{n:,} for '{reason}'" for reason, n in counts.images_dropped.items())
        raise LabelEngineError(
            f"This build drops every image ({reasons}), so {request.corpus} is left as it was. "
            "Check the sources and hold-outs."
        )


def _stage_drops(source: SourceState, state: BuildState) -> list[Shard]:
    from labelengine.corpus.shards import write_drops

    published = source.published.shards if source.is_frozen and source.published else []
    batches = chain(
        read_published_drops(state.corpus, published),
        [source.drops],
        (read_drops(state.store, key) for key in source.drop_keys),
    )
    if source.is_frozen and not (source.drops or source.drop_keys):
        return [shard for shard in published if shard.dataset == "dropped"]
    shard = write_drops(source.name, batches, get_staging_directory(state.work_dir))
    return [shard] if shard else []


def _stage_image_hashes(source: SourceState, state: BuildState) -> Attachment:
    hashes: dict[str, ImageHashes]
    if source.is_frozen and source.published:
        hashes = {sample.id: source.published.image_hashes[sample.id] for sample in source.samples}
    else:
        rows = (row for key in source.write_keys for row in state.store.read(key, WriteResult).rows)
        parent_ids = {get_parent_id(row.image_id) for row in rows}
        hashes = {
            s.id: replace(get_image_hashes(s), address=s.address)
            for s in source.samples
            if s.id in parent_ids
        }
    content = msgspec.msgpack.encode(hashes, order="deterministic")
    return write_attachment(content, "msgpack", get_staging_directory(state.work_dir))


def _stage_archives(runner: StageRunner) -> dict[str, Attachment]:
    """A frozen source keeps its archive, which serves again once its files are back."""
    inputs, state = runner.inputs, runner.state
    previous = inputs.previous_index.attachments
    keys_by_name = {holdout.name: set(holdout.batch_keys) for holdout in state.holdouts}
    for name, keys in keys_by_name.items():
        keys |= runner.result_keys[name]
    for source in state.sources:
        keys = keys_by_name.setdefault(source.name, set())
        if not source.is_frozen:
            keys |= runner.result_keys[source.name]
        elif not source.is_location_removed:  # its samples would contain coordinates
            keys.update(
                list_archived_keys(state.corpus, previous.get(RESULTS_PREFIX + source.name))
            )
    attachments = {}
    for name, keys in keys_by_name.items():
        attachment = previous.get(RESULTS_PREFIX + name)
        if stored_keys := sorted(filter(state.store.contains, keys)):
            is_unchanged = attachment and stored_keys == list_archived_keys(
                state.corpus, attachment
            )
            attachments[RESULTS_PREFIX + name] = (
                attachment
                if attachment and is_unchanged
                else stage_archive(state.store, stored_keys)
            )
    return attachments
