"""The stage that calibrates thresholds, and turns proposals into labels."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from labelengine.core.records import Drop, Sample
from labelengine.corpus.label_quality import LabelQuality
from labelengine.errors import BadFileError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage, ModelCost, StageEstimate, sum_forecast
from labelengine.stages.batches import (
    Batch,
    SampleAddress,
    load_samples,
    pack_batch,
    strip_root_from_drops,
)
from labelengine.stages.propose import (
    CACHE_BYTES_PER_IMAGE,
    Partition,
    forecast_image_counts,
    get_model_key,
    partition_calibration,
    partition_source,
)
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import ResultStore, compute_digest

if TYPE_CHECKING:
    from labelengine.labelling.calibration import Calibration, ScoredImage

_CALIBRATION_TITLE = "Calibrating thresholds"
_CROP_COST = ModelCost(core=0.1, gpu=0.002, paper_gpu=0.05)
_CACHE_BYTES_PER_CROP = 1600


class ClassifyStage(BaseStage):
    name = "label"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        calibration_jobs = [
            _create_calibration_job(source, partition)
            for source in state.sources
            for partition in partition_calibration(source, state)
        ]
        group = JobGroup(self.name, self.vlm_resource, calibration_jobs, _CALIBRATION_TITLE)
        yield group
        jobs = []
        for source, source_jobs in state.iter_source_jobs(group):
            keys = [job.key for job in source_jobs if self.is_complete(job, state)]
            calibration = _calibrate(source, keys, state.store) if keys else None
            jobs += [_create_label_job(source, p, calibration) for p in partition_source(source)]
            unlabelled_count, image_count = forecast_image_counts(source)
            vague_count = source.forecast["vague_boxes"] * source.context.settings.relabel.enabled
            crop_count = unlabelled_count * _get_max_crops(source) + vague_count
            jobs += source.create_forecast_jobs(image_count, crops=crop_count)
        yield JobGroup(self.name, self.vlm_resource, jobs, "Naming objects")

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        if group.title == _CALIBRATION_TITLE:
            return
        for source, jobs in state.iter_source_jobs(group):
            source.apply_batches(state.store, (job.key for job in jobs))
            labels = {label for sample in source.samples for label in sample.model_labels}
            unmeasured = labels - {item.label for item in source.label_quality}
            source.label_quality += [LabelQuality(label) for label in sorted(unmeasured) if jobs]

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        crop_count = sum_forecast(group, "crops")
        return StageEstimate(
            crop_count * self.estimate_model_seconds(_CROP_COST, group, hardware),
            group.image_count * CACHE_BYTES_PER_IMAGE + crop_count * _CACHE_BYTES_PER_CROP,
            crop_count,
        )


def _get_max_crops(source: SourceState) -> int:
    settings = source.context.settings
    return settings.naming.get_max_crops(bool(settings.models.get_detector_names()))


def _get_job_key(name: str, source: SourceState, partition: Partition, *extra: object) -> str:
    from labelengine.labelling.labeller import get_labeller_key

    model_key = get_model_key(source, "namer", get_labeller_key, partition.find_objects)
    vague_labels = sorted(partition.origin.record.vague_labels)
    digests = [sample.digest for sample in partition.samples]
    return compute_digest(name, model_key, vague_labels, digests, *extra)


def _create_calibration_job(source: SourceState, partition: Partition) -> Job:
    vague_labels, target_classes = (
        partition.origin.record.vague_labels,
        source.record.target_classes,
    )
    run = partial(
        _score_images, partition.addresses, partition.context, vague_labels, target_classes
    )
    key, image_count = _get_job_key("calibrate", source, partition), len(partition.samples)
    return Job(key, source.name, image_count, run, {"crops": image_count * _get_max_crops(source)})


def _create_label_job(
    source: SourceState, partition: Partition, calibration: "Calibration | None"
) -> Job:
    samples, record = partition.samples, source.record
    key = _get_job_key("label", source, partition, *filter(None, [calibration]))
    file_sizes = {sample.address: sample.file_bytes for sample in samples}
    arguments = file_sizes, source.context, record.vague_labels, record.target_classes, calibration
    crop_count = sum(s.find_objects * _get_max_crops(source) + s.object_count for s in samples)
    return Job(key, source.name, len(samples), partial(_label, *arguments), {"crops": crop_count})


def _calibrate(source: SourceState, keys: list[str], store: ResultStore) -> "Calibration":
    """Fits the thresholds, and records their measured quality in `source`."""
    from labelengine.labelling.calibration import ScoredImage, fit_calibration, measure_quality
    from labelengine.labelling.labeller import load_vocabulary

    settings, target_classes = source.context.settings, source.record.target_classes
    images = [image for key in keys for image in store.read(key, list[ScoredImage])]
    arguments = (
        images,
        settings.labelling.target_precision,
        load_vocabulary(settings, target_classes),
    )
    source.label_quality = measure_quality(*arguments)
    return fit_calibration(*arguments)


def _score_images(
    addresses: list[SampleAddress],
    context: StageContext,
    vague_labels: list[str],
    target_classes: list[str],
) -> "list[ScoredImage]":
    from labelengine.labelling.labeller import score_sample

    images = []
    for sample in load_samples(ResultStore(context.work_dir), addresses):
        try:
            context.check_unchanged(sample.image)
            images.append(score_sample(sample, context, vague_labels, target_classes))
        except BadFileError:
            continue  # the write stage records it for the image's own source
    return images


def _label(
    file_sizes: dict[SampleAddress, int],
    context: StageContext,
    vague_labels: list[str],
    target_classes: list[str],
    calibration: "Calibration | None",
) -> Batch:
    from labelengine.labelling.labeller import label_sample

    samples = load_samples(ResultStore(context.work_dir), file_sizes)
    labelled: list[tuple[Sample, int]] = []
    drops: list[Drop] = []
    for sample, file_size in zip(samples, file_sizes.values(), strict=True):
        try:
            context.check_unchanged(sample.image)
            result, rejected = label_sample(
                sample, context, vague_labels, target_classes, calibration
            )
        except BadFileError as error:
            drops.append(Drop(sample.source, sample.id, None, "label", error.reason, error.detail))
        else:
            labelled.append((result, file_size))
            drops += rejected
    return pack_batch(labelled, strip_root_from_drops(drops, context.root))
