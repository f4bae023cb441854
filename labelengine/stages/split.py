"""The split stage: selects `val` images without leakage, and admits only human labels there."""

from collections.abc import Iterator
from functools import partial

from labelengine.core.drop_reasons import UNLABELLED_EVALUATION_IMAGE, VAL_NEAR_DUPLICATE
from labelengine.core.partitions import partition_items
from labelengine.deduplication.splits import (
    ANY_SPLIT,
    SplitCandidate,
    get_declared_split,
    get_group,
    select_val_images,
)
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.stages.base import BaseStage, StageEstimate
from labelengine.stages.batches import SampleMetadata
from labelengine.stages.holdout import estimate_feature_cost
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import compute_digest

_IMAGES_PER_FEATURE_JOB, _IMAGES_PER_INDEX = 128, 2048
_LINK_TITLE = "Grouping images"


class SplitStage(BaseStage):
    name = "dedup"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        for source in state.sources:
            if not source.is_frozen:
                _exclude_model_labels(source)
        if not any(source.context.settings.split.val_share for source in state.sources):
            return
        jobs = [job for source in state.sources for job in _plan_feature_jobs(source)]
        yield JobGroup(self.name, "cpu", jobs, "Finding keypoints")
        yield JobGroup(self.name, "cpu", list(_plan_link_jobs(state.sources)), _LINK_TITLE)

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        if group.title != _LINK_TITLE:
            return
        links = (
            link for job in group.jobs for link in state.store.read(job.key, list[tuple[str, str]])
        )
        candidates = [item for source in state.sources for item in _list_candidates(source)]
        val_ids, conflicts = select_val_images(candidates, links)
        for source in state.sources:
            source.splits |= {sample.id: "val" for sample in source.samples if sample.id in val_ids}
            source.drop_samples(
                "split", {key: (VAL_NEAR_DUPLICATE, conflicts[key]) for key in conflicts}
            )

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        return (
            StageEstimate()
            if group.title == _LINK_TITLE
            else estimate_feature_cost(group, hardware)
        )


def _find_human_labelled(source: SourceState) -> set[str]:
    """Among imported predictions, an image without boxes is a prediction too."""
    has_predictions = any(sample.model_labels for sample in source.samples)
    return {
        sample.id
        for sample in source.samples
        if sample.labelled and not sample.model_labels and (sample.labels or not has_predictions)
    }


def _exclude_model_labels(source: SourceState) -> None:
    """Takes the images without human labels out of the source's `val` and `test` splits."""
    human_ids, split_map = _find_human_labelled(source), source.record.split_map
    reasons = {}
    for sample in source.samples:
        if sample.id in human_ids or (split := source.get_split(sample)) == "train":
            continue
        if not human_ids and not {sample.source_split or "none", ANY_SPLIT} & split_map.keys():
            source.splits[sample.id] = "train"  # the source has nothing to evaluate on
        elif not source.is_corrected(sample.id):
            reasons[sample.id] = UNLABELLED_EVALUATION_IMAGE, split
    if reasons:
        source.drop_samples("split", reasons)
        source.warnings.append(
            f"{len(reasons):,} images in `val` or `test`, such as {next(iter(reasons))}, have no "
            "human labels and are dropped. To have models label them, map their split to `train` "
            "with `split_map` in a recipe."
        )


def _list_train_samples(source: SourceState) -> list[SampleMetadata]:
    split_map = source.record.split_map
    return [
        sample
        for sample in source.samples
        if source.splits.get(sample.id) == "train"
        or get_declared_split(sample.source_split, split_map) == "train"
    ]


def _list_candidates(source: SourceState) -> Iterator[SplitCandidate]:
    human_ids, val_share = _find_human_labelled(source), source.context.settings.split.val_share
    for sample in _list_train_samples(source):
        yield SplitCandidate(
            sample.id,
            source.name,
            get_group(source.name, sample.id, sample.sequence),
            val_share if sample.id in human_ids else 0,
            source.get_split(sample) if source.is_frozen else None,
        )


def _plan_feature_jobs(source: SourceState) -> Iterator[Job]:
    from labelengine.deduplication.feature_cache import cache_features
    from labelengine.deduplication.features import VERSION

    for samples in partition_items(
        _list_train_samples(source), _IMAGES_PER_FEATURE_JOB, lambda sample: sample.id
    ):
        key = compute_digest("features", VERSION, [sample.image.key for sample in samples])
        yield Job(key, source.name, len(samples), partial(cache_features, samples, source.context))
    yield from source.create_forecast_jobs(source.forecast["images"])


def _plan_link_jobs(sources: list[SourceState]) -> Iterator[Job]:
    """Compares each partition with itself and all earlier ones, so a new source adds only jobs."""
    from labelengine.deduplication import features, matching, near_duplicates

    partitions: list[near_duplicates.Partition] = []
    key = compute_digest("links", features.VERSION, matching.VERSION, near_duplicates.VERSION)
    for source in sources:
        for samples in partition_items(
            _list_train_samples(source), _IMAGES_PER_INDEX, lambda sample: sample.id
        ):
            groups = [get_group(source.name, sample.id, sample.sequence) for sample in samples]
            partitions.append(near_duplicates.Partition(samples, groups, source.context))
            key = compute_digest(key, groups, [sample.image.key for sample in samples])
            run = partial(near_duplicates.link_near_duplicates, partitions[-1], list(partitions))
            yield Job(key, source.name, len(samples), run)
