"""The hold-out stage: drops every image that has pixels in common with a hold-out image."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from labelengine.core.drop_reasons import HOLDOUT_COPY
from labelengine.core.partitions import get_partition_size, partition_items
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage, StageEstimate
from labelengine.stages.batches import SampleAddress, iter_metadata, load_samples
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import ResultStore, compute_digest

if TYPE_CHECKING:
    from labelengine.deduplication.holdouts import HoldoutDescriptors

# Each job builds the index of all hold-outs, so a job of a large source has many images.
_MIN_PARTITION_SIZE, _MAX_PARTITION_SIZE = 64, 2048
_CORE_SECONDS_PER_IMAGE, _CACHE_BYTES_PER_IMAGE = 0.05, 16_000
_MATCH_TITLE = "Finding copies"


def estimate_feature_cost(group: JobGroup, hardware: Hardware) -> StageEstimate:
    seconds = group.image_count * _CORE_SECONDS_PER_IMAGE / hardware.core_count
    return StageEstimate(seconds, group.image_count * _CACHE_BYTES_PER_IMAGE)


class HoldoutStage(BaseStage):
    name = "dedup"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        if not state.holdouts:
            return
        jobs = [job for holdout in state.holdouts for job in _plan_describe_jobs(holdout, state)]
        yield JobGroup(self.name, "cpu", jobs, "Indexing hold-outs")
        keys = [job.key for job in jobs]
        jobs = [job for source in state.sources for job in self._plan_match_jobs(source, keys)]
        yield JobGroup(self.name, "cpu", jobs, _MATCH_TITLE)

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source, jobs in state.iter_source_jobs(group) if group.title == _MATCH_TITLE else ():
            reasons = {
                image_id: (HOLDOUT_COPY, holdout_id)
                for job in jobs
                for image_id, holdout_id in state.store.read(job.key, dict[str, str]).items()
            }
            source.drop_samples("holdout", reasons)

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        return estimate_feature_cost(group, hardware)

    def _plan_match_jobs(self, source: SourceState, keys: list[str]) -> Iterator[Job]:
        from labelengine.deduplication import holdouts, matching

        max_bits = self.settings.holdout.max_bits
        parameters = compute_digest(matching.VERSION, keys, max_bits)
        size = get_partition_size(len(source.samples), _MAX_PARTITION_SIZE)
        for samples in partition_items(
            source.samples, max(_MIN_PARTITION_SIZE, size), lambda sample: sample.id
        ):
            content = [(sample.id, sample.image.key) for sample in samples]
            run = partial(holdouts.find_holdout_copies, samples, source.context, keys, max_bits)
            key = compute_digest("holdout copies", parameters, content)
            yield Job(key, source.name, len(samples), run)
        yield from source.create_forecast_jobs(source.forecast["images"])


def _plan_describe_jobs(holdout: SourceState, state: BuildState) -> Iterator[Job]:
    """Keys depend on the read batches alone, so the results outlive the hold-out's files."""
    from labelengine.deduplication import features, holdouts

    record, hash_only_count = holdout.record, 0
    is_available = bool(record.root) and holdout.context.root.exists()
    for batch_key in filter(state.store.contains, holdout.batch_keys):  # a dry run lacks some
        addresses = [sample.address for sample in iter_metadata(state.store, [batch_key])]
        key = compute_digest("holdout features", holdouts.VERSION, features.VERSION, batch_key)
        has_files = is_available and batch_key in record.batches
        if not (has_files or state.store.contains(key)):
            key = compute_digest(key, "hashes only")
            hash_only_count += len(addresses)
        run = partial(_describe_batch, addresses, holdout.context, has_files)
        yield Job(key, holdout.name, len(addresses), run)
    if hash_only_count:
        state.notes.append(
            f"{hash_only_count:,} images of the hold-out '{holdout.name}' are unavailable and have "
            "only stored hashes, which match no crops or tiles. Pass its files with --holdout."
        )


def _describe_batch(
    addresses: list[SampleAddress], context: StageContext, has_files: bool
) -> "HoldoutDescriptors":
    from labelengine.deduplication.holdouts import describe_holdouts

    return describe_holdouts(
        load_samples(ResultStore(context.work_dir), addresses), context, has_files
    )
