"""The caption stage: selects the rows of UAVCAP, captions them and writes their shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from labelengine.captions.captioner import (
    caption_rows,
    get_captioner_key,
    has_caption_model,
    is_retry_enabled,
)
from labelengine.captions.selection import Candidate, rank_candidates
from labelengine.core.partitions import get_partition_size, partition_items
from labelengine.corpus.index import Counts, Shard
from labelengine.corpus.rows import Phrase, Row
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup, ResourceType
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.stages.base import ModelCost, StageEstimate, sum_forecast
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState, get_staging_directory
from labelengine.stages.write import RowMetadata, ShardResult, ShardStage, WriteResult
from labelengine.storage import Location, compute_digest
from labelengine.vocabulary import Vocabulary

_MAX_DEFAULT_COUNT = 15_000
_ROWS_PER_CAPTION = 16  # the paper captions 15,000 of 245,000 images
_MAX_ATTEMPTS_PER_CAPTION = 4
_ROWS_PER_PARTITION = 64
_COST = ModelCost(core=3, gpu=0.5, paper_gpu=2)
_CACHE_BYTES_PER_CAPTION = 4096

type RowAddresses = list[tuple[Location, Shard, list[int]]]  # arguments of `read_shard`


class Caption(Struct, gc=False):
    text: str
    by: str
    phrases: list[Phrase]


@dataclass(slots=True)
class CaptionCandidate:
    """A labelled UAVDE row."""

    source: SourceState
    shard: Shard
    position: int  # in `shard`
    corpus_index: int
    row: RowMetadata
    caption: Caption | None = None


@dataclass
class Quota:
    """Ranked candidates, of which `target_count` are to get a caption."""

    candidates: list[CaptionCandidate]
    target_count: int
    attempted: list[CaptionCandidate] = field(default_factory=list)

    def take_candidates(self) -> list[CaptionCandidate]:
        """Returns the next candidates to attempt, one per missing caption."""
        start = len(self.attempted)
        missing_count = self.target_count - sum(c.caption is not None for c in self.attempted)
        end = min(start + missing_count, _MAX_ATTEMPTS_PER_CAPTION * self.target_count + 16)
        self.attempted += self.candidates[start:end]
        return self.candidates[start:end]


class CaptionStage(ShardStage):
    """Yields `caption` groups until the quotas are met, and then one `write` group."""

    name = "caption"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._candidates_by_key: dict[str, list[CaptionCandidate]] = {}

    @property
    def _resource(self) -> ResourceType:
        return self.vlm_resource if has_caption_model(self.settings) else "cpu"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        if self.settings.captions.count == 0:
            return
        if state.dry_run:
            yield JobGroup(self.name, self._resource, _forecast_captions(state), "Captioning")
        quotas = _assign_quotas(list(_iter_candidates(state)), state)
        while candidates := [item for quota in quotas for item in quota.take_candidates()]:
            jobs = list(self._plan_captions(candidates, state))
            yield JobGroup(self.name, self._resource, jobs, "Captioning")
            if not all(self.is_complete(job, state) for job in jobs):
                break  # a dry run, or `--until write`
        else:
            _note_missing_captions(quotas, state)
        captioned = [item for quota in quotas for item in quota.attempted if item.caption]
        yield JobGroup("write", "cpu", list(_plan_shards(captioned, state)), "Writing UAVCAP")

    def is_complete(self, job: Job, state: BuildState) -> bool:
        if job.key in self._candidates_by_key:
            return state.store.contains(job.key)
        return super().is_complete(job, state)

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source, jobs in state.iter_source_jobs(group):
            for job in jobs:
                if group.stage == self.name:
                    captions = state.store.read(job.key, list[Caption | None])
                    _apply_captions(self._candidates_by_key[job.key], captions)
                elif shard := state.store.read(job.key, ShardResult).shard:
                    source.shards.append(shard)

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        if group.stage != self.name:
            return super().estimate_cost(group, hardware)
        if not has_caption_model(self.settings):
            return StageEstimate(disk_bytes=sum_forecast(group, "shard_bytes"))
        return StageEstimate(
            group.image_count * self.estimate_model_seconds(_COST, group, hardware),
            sum_forecast(group, "shard_bytes") + group.image_count * _CACHE_BYTES_PER_CAPTION,
            group.image_count * (2 if is_retry_enabled(self.settings) else 1),
        )

    def _plan_captions(
        self, candidates: list[CaptionCandidate], state: BuildState
    ) -> Iterator[Job]:
        seed_key = compute_digest(state.seed_vocabulary.encode())
        for name, group in groupby(_sort_by_corpus_index(candidates), lambda c: c.source.name):
            items = list(group)
            source = items[0].source
            model_key = source.get_model_key("captioner", get_captioner_key)
            target_size = max(8, get_partition_size(len(items), _ROWS_PER_PARTITION))
            for partition in partition_items(items, target_size, lambda c: c.row.image_id):
                content = [(item.row.image_id, item.row.content_digest) for item in partition]
                key = compute_digest("caption", model_key, seed_key, content)
                self._candidates_by_key[key] = partition
                addresses = _get_addresses(partition, state)
                run = partial(_caption_partition, addresses, source.context, state.seed_vocabulary)
                shard_bytes = sum(item.row.size for item in partition)
                yield Job(key, name, len(partition), run, {"shard_bytes": shard_bytes})


def _iter_candidates(state: BuildState) -> Iterator[CaptionCandidate]:
    corpus_index = 0
    for source in state.sources:
        for key in source.write_keys:
            result = state.store.read(key, WriteResult)
            for position, row in enumerate(result.rows):
                if result.shard is not None and row.labels:
                    yield CaptionCandidate(source, result.shard, position, corpus_index, row)
                    corpus_index += 1


def _get_default_count(row_count: int) -> int:
    return min(row_count, max(2, row_count // _ROWS_PER_CAPTION))


def _assign_quotas(candidates: list[CaptionCandidate], state: BuildState) -> list[Quota]:
    """By default each source has its own quota, so that adding a source changes no other's."""
    count = state.settings.captions.count
    frozen_count = sum(source.counts.captions for source in state.sources if source.is_frozen)
    groups = [list(group) for _, group in groupby(candidates, lambda item: item.source.name)]
    default_total = sum(_get_default_count(len(group)) for group in groups)
    if count is None and default_total + frozen_count <= _MAX_DEFAULT_COUNT:
        return [Quota(_rank_candidates(group), _get_default_count(len(group))) for group in groups]
    target_count = min(len(candidates), (count or _MAX_DEFAULT_COUNT) - frozen_count)
    return [Quota(_rank_candidates(candidates), target_count)] if target_count > 0 else []


def _forecast_captions(state: BuildState) -> list[Job]:
    """Distributes the captions over the rows that are not written yet."""
    row_counts = [source.counts.rows + source.forecast["rows"] for source in state.sources]
    total = state.settings.captions.count
    if total is None and sum(map(_get_default_count, row_counts)) > _MAX_DEFAULT_COUNT:
        total = _MAX_DEFAULT_COUNT
    jobs = []
    for source, row_count in zip(state.sources, row_counts, strict=True):
        if unwritten_count := source.forecast["rows"]:
            quota = total * row_count / sum(row_counts) if total else _get_default_count(row_count)
            count = min(unwritten_count, max(1, round(quota)))
            shard_bytes = count * source.forecast["shard_bytes"] // unwritten_count
            jobs += source.create_forecast_jobs(count, shard_bytes=shard_bytes)
    return jobs


def _apply_captions(candidates: list[CaptionCandidate], captions: list[Caption | None]) -> None:
    for item, caption in zip(candidates, captions, strict=True):
        item.caption = caption
        if caption is not None:
            item.source.counts += Counts(captions=1, model_captions=int(caption.by != "template"))


def _note_missing_captions(quotas: list[Quota], state: BuildState) -> None:
    target_count = sum(quota.target_count for quota in quotas)
    count = sum(item.caption is not None for quota in quotas for item in quota.attempted)
    if count < target_count:
        state.notes.append(
            f"Only {count:,} of {target_count:,} captions passed validation against their boxes."
        )


def _plan_shards(captioned: list[CaptionCandidate], state: BuildState) -> Iterator[Job]:
    groups = groupby(_sort_by_corpus_index(captioned), lambda c: (c.source.name, c.shard.split))
    for (name, _), group in groups:
        items = list(group)
        settings = items[0].source.context.settings
        for partition in partition_items(
            items, settings.shards.megabytes * 2**20, lambda c: c.row.image_id, lambda c: c.row.size
        ):
            captions = [item.caption for item in partition if item.caption is not None]
            # The UAVDE shards' hashes cover the columns that `RowMetadata` does not.
            content = [(item.shard.sha256, item.position) for item in partition]
            key = compute_digest("uavcap", content, captions)
            addresses = _get_addresses(partition, state)
            run = partial(_write_partition, addresses, captions, state.work_dir)
            shard_bytes = sum(item.row.size for item in partition)
            yield Job(key, name, len(partition), run, {"shard_bytes": shard_bytes})


def _rank_candidates(items: list[CaptionCandidate]) -> list[CaptionCandidate]:
    keys = [Candidate(c.row.image_id, c.source.name, c.row.group, c.row.labels) for c in items]
    return [items[index] for index in rank_candidates(keys)]


def _sort_by_corpus_index(items: list[CaptionCandidate]) -> list[CaptionCandidate]:
    return sorted(items, key=lambda item: item.corpus_index)


def _get_addresses(items: list[CaptionCandidate], state: BuildState) -> RowAddresses:
    groups = groupby(items, lambda item: item.shard)
    return [(*state.locate_shard(shard), [c.position for c in group]) for shard, group in groups]


def _load_rows(addresses: RowAddresses) -> Iterator[Row]:
    from labelengine.corpus.shards import read_shard

    for directory, shard, positions in addresses:
        yield from read_shard(directory, shard, positions=positions)


def _caption_partition(
    addresses: RowAddresses, context: StageContext, vocabulary: Vocabulary
) -> list[Caption | None]:
    return [
        None if row is None else Caption(row.caption or "", row.caption_by or "", row.phrases)
        for row in caption_rows(list(_load_rows(addresses)), context, vocabulary)
    ]


def _write_partition(
    addresses: RowAddresses, captions: list[Caption], work_dir: Path
) -> ShardResult:
    from labelengine.corpus.shards import write_shard

    rows = (
        replace(row, caption=caption.text, caption_by=caption.by, phrases=caption.phrases)
        for row, caption in zip(_load_rows(addresses), captions, strict=True)
    )
    return ShardResult(write_shard(rows, "uavcap", get_staging_directory(work_dir)))
