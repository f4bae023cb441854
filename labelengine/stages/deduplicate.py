"""The deduplication stage: drops exact copies and redundant frames."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from labelengine.core.drop_reasons import (
    CONFLICTING_COPY,
    EXACT_COPY,
    LABELLED_COPY,
    REDUNDANT_FRAME,
)
from labelengine.core.partitions import partition_items
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.imaging.perceptual_hash import find_nearest_hashes
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage, ModelCost, StageEstimate
from labelengine.stages.batches import SampleAddress, SampleMetadata, load_samples
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import ResultStore, compute_digest

_KIND_RANK = {"fod": 0, "fop": 1, "cod": 2}
_SPLIT_RANK = {"test": 0, "val": 1, "train": 2}
_FRAMES_PER_PARTITION = 256
_FRAME_COST = ModelCost(core=0.07, gpu=0.01, paper_gpu=0.01)
_CACHE_BYTES_PER_FRAME = 4096


class DeduplicateStage(BaseStage):
    name = "dedup"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        sources = [source for source in state.sources if source.context.settings.dedup.enabled]
        reasons = _find_exact_copies(state.sources)
        for source in sources:
            source.drop_samples("dedup", reasons)
        max_bits = self.settings.holdout.max_bits
        jobs = [job for source in sources for job in _plan_labelled_copy_jobs(source, max_bits)]
        yield JobGroup(self.name, "cpu", jobs, "Matching frames")
        jobs = [
            job
            for source in sources
            if source.record.deduplicates
            for job in _plan_sequence_jobs(source)
        ]
        yield JobGroup(self.name, "model", jobs, "Comparing frames")

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        reason = REDUNDANT_FRAME if group.resource == "model" else LABELLED_COPY
        for source, jobs in state.iter_source_jobs(group):
            if results := [state.store.read(job.key, dict[str, str]) for job in jobs]:
                source.drop_redundant(
                    reason, dict(pair for item in results for pair in item.items())
                )

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        seconds = group.image_count * self.estimate_model_seconds(_FRAME_COST, group, hardware)
        return StageEstimate(seconds, group.image_count * _CACHE_BYTES_PER_FRAME)


def _find_exact_copies(sources: list[SourceState]) -> dict[str, tuple[str, str]]:
    """Maps each copy of a file, except the best-ranked one, to (drop reason, that one's id)."""

    def get_rank(pair: tuple[SourceState, SampleMetadata]) -> tuple[bool, bool, bool, int, int]:
        source, sample = pair
        return (
            not source.is_corrected(sample.id),
            not sample.labelled,
            bool(sample.model_labels),
            _KIND_RANK[source.record.entry.kind],
            _SPLIT_RANK[source.get_split(sample)],
        )

    # Ranking is costly, and only files that occur twice need it.
    counts = Counter(sample.image.sha256 for source in sources for sample in source.samples)
    repeated = [
        (source, sample)
        for source in sources
        for sample in source.samples
        if counts[sample.image.sha256] > 1
    ]
    best_by_sha256: dict[str, SampleMetadata] = {}
    reasons = {}
    for _, sample in sorted(repeated, key=get_rank):
        best = best_by_sha256.setdefault(sample.image.sha256, sample)
        if best is not sample:
            has_conflict = sample.labelled and sample.boxes_digest != best.boxes_digest
            reasons[sample.id] = CONFLICTING_COPY if has_conflict else EXACT_COPY, best.id
    return reasons


def _plan_labelled_copy_jobs(source: SourceState, max_bits: int) -> Iterator[Job]:
    """Models do not label a video frame that the source also has as a labelled image."""
    frames = [sample for sample in source.samples if sample.image.extracted and not sample.labelled]
    labelled = [sample for sample in source.samples if sample.labelled] if frames else []
    matches = find_nearest_hashes(
        [sample.phash for sample in frames], [sample.phash for sample in labelled], max_bits
    )
    candidates = [(frames[index], labelled[match]) for index, match, _ in matches]
    for pairs in partition_items(candidates, _FRAMES_PER_PARTITION, lambda pair: pair[0].id):
        from labelengine.deduplication.frames import VERSION, find_same_frames

        content = [(sample.id, sample.image.key) for pair in pairs for sample in pair]
        key = compute_digest("labelled copies", VERSION, content)
        yield Job(key, source.name, len(pairs), partial(find_same_frames, pairs, source.context))


def _plan_sequence_jobs(source: SourceState) -> Iterator[Job]:
    """A job takes complete sequences, since each frame is compared with the last kept one."""
    frames_by_sequence = defaultdict(list)
    for sample in source.samples:
        if sample.sequence is not None:
            frames_by_sequence[sample.source_split, sample.sequence].append(sample)
    sequences = [frames for frames in frames_by_sequence.values() if len(frames) > 1]
    for partition in partition_items(
        sequences, _FRAMES_PER_PARTITION, lambda frames: frames[0].id, len
    ):
        content = [[sample.digest for sample in frames] for frames in partition]
        addresses = [[sample.address for sample in frames] for frames in partition]
        key = compute_digest("dedup", source.get_model_key("embedder", _get_cache_key), content)
        run = partial(_deduplicate_sequences, addresses, source.context)
        yield Job(key, source.name, sum(map(len, partition)), run)
    yield from source.create_forecast_jobs(source.forecast["sequence_frames"])


def _get_cache_key(settings: Settings) -> str:
    from labelengine.deduplication.embeddings import get_embedder_namespace
    from labelengine.deduplication.frames import VERSION

    return compute_digest(VERSION, get_embedder_namespace(settings), settings.dedup.threshold)


def _deduplicate_sequences(
    sequences: list[list[SampleAddress]], context: StageContext
) -> dict[str, str]:
    from labelengine.deduplication.frames import find_redundant_frames

    store = ResultStore(context.work_dir)
    redundant: dict[str, str] = {}
    for addresses in sequences:
        redundant |= find_redundant_frames(list(load_samples(store, addresses)), context)
    return redundant
