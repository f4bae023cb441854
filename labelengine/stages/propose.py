"""The stage that runs the proposers, and the selection of the images that models label.

`labelengine.labelling` is imported late: a build of labelled sources needs none of its libraries.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from labelengine.core.partitions import get_partition_size, partition_items
from labelengine.errors import BadFileError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup
from labelengine.settings import Settings
from labelengine.settings.models import NO_MODEL, Role
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage, ModelCost, StageEstimate, sum_forecast
from labelengine.stages.batches import SampleAddress, SampleMetadata, load_samples
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import ResultStore, compute_digest, hash_to_unit_interval

CACHE_BYTES_PER_IMAGE = 4096
_CACHE_BYTES_PER_DETECTOR_RUN = 40_000
_IMAGES_PER_PARTITION = 64
_MIN_CALIBRATION_IMAGES, _MAX_CALIBRATION_IMAGES = 10, 100
_SAM_COST = ModelCost(core=20, gpu=0.5, paper_gpu=2, paper_core=160)
_DETECTOR_COST = ModelCost(core=14, gpu=0.3, paper_gpu=0.3)


@dataclass(frozen=True)
class Partition:
    """The images of one job, with the settings of the source that is being labelled."""

    samples: list[SampleMetadata]
    origin: SourceState  # holds the images; another source if they are for calibration
    context: StageContext
    find_objects: bool

    @property
    def addresses(self) -> list[SampleAddress]:
        return [sample.address for sample in self.samples]


class ProposeStage(BaseStage):
    name = "propose"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        jobs = []
        for source in state.sources:
            models = source.context.settings.models
            detector_count = len(models.get_detector_names())
            has_sam = models.get_model_name("proposer") != NO_MODEL
            for partition in [*partition_source(source), *partition_calibration(source, state)]:
                if partition.find_objects or detector_count:
                    count = len(partition.samples)
                    sam_count = count * (has_sam and partition.find_objects)
                    forecast = {"sam": sam_count, "detector": count * detector_count}
                    jobs.append(_create_job(source, partition, forecast))
            unlabelled_count, count = forecast_image_counts(source)
            jobs += source.create_forecast_jobs(
                count if detector_count else unlabelled_count,
                sam=unlabelled_count * has_sam,
                detector=count * detector_count,
            )
        yield JobGroup(self.name, "model", jobs, "Finding objects")

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        sam_count, detector_count = sum_forecast(group, "sam"), sum_forecast(group, "detector")
        return StageEstimate(
            sam_count * self.estimate_model_seconds(_SAM_COST, group, hardware)
            + detector_count * self.estimate_model_seconds(_DETECTOR_COST, group, hardware),
            sam_count * CACHE_BYTES_PER_IMAGE + detector_count * _CACHE_BYTES_PER_DETECTOR_RUN,
        )


def partition_source(source: SourceState) -> Iterator[Partition]:
    """The training images that need models. `val` and `test` hold human labels only."""
    settings = source.context.settings
    vague_labels = set(source.record.vague_labels if settings.relabel.enabled else ())
    samples = [
        sample
        for sample in source.samples
        if ((sample.find_objects and _has_proposer(settings)) or vague_labels & set(sample.labels))
        and source.get_split(sample) == "train"
    ]
    for partition in _partition_samples(samples):
        yield Partition(partition, source, source.context, any(s.find_objects for s in partition))


def partition_calibration(source: SourceState, state: BuildState) -> Iterator[Partition]:
    """Other sources' human-labelled training images. They are chosen while `source` is a target."""
    image_count = sum(s.find_objects for part in partition_source(source) for s in part.samples)
    if not image_count:
        return
    keys = source.record.model_keys
    if "calibration" not in keys:
        keys["calibration"] = json.dumps(_select_calibration_ids(source, state, image_count))
    ids = set(json.loads(keys["calibration"]))
    for origin in state.sources if ids else ():
        context = replace(origin.context, settings=source.context.settings)
        for partition in _partition_samples([s for s in origin.samples if s.id in ids]):
            yield Partition(partition, origin, context, find_objects=True)


def forecast_image_counts(source: SourceState) -> tuple[int, int]:
    """For a dry run's unread files: the unlabelled images, and those plus the ones to relabel."""
    settings, forecast = source.context.settings, source.forecast
    unlabelled_count = forecast["unlabelled_images"] * _has_proposer(settings)
    vague_count = forecast["vague_boxes"] * settings.relabel.enabled
    return unlabelled_count, min(forecast["images"], unlabelled_count + vague_count)


def get_model_key(
    source: SourceState,
    role: Role,
    compute: Callable[[Settings, Sequence[str], bool], str],
    find_objects: bool,
) -> str:
    """`source.get_model_key`, which also records the detectors among the source's models."""
    for detector_role in source.context.settings.models.get_names_by_role():
        if detector_role.startswith("detector"):
            source.get_model_key(detector_role, lambda _: "")
    variant = {("namer", True): " finding", ("detector", False): " relabelling"}
    return source.get_model_key(
        role,
        lambda settings: compute(settings, source.record.target_classes, find_objects),
        variant.get((role, find_objects), ""),
    )


def _has_proposer(settings: Settings) -> bool:
    return not settings.models.get_names_by_role().keys().isdisjoint(("proposer", "detector"))


def _partition_samples(samples: list[SampleMetadata]) -> Iterator[list[SampleMetadata]]:
    size = get_partition_size(len(samples), _IMAGES_PER_PARTITION)
    return partition_items(samples, size, lambda sample: sample.id)


def _select_calibration_ids(source: SourceState, state: BuildState, image_count: int) -> list[str]:
    settings = source.context.settings
    count, min_count = settings.labelling.calibration_images, 1
    if count is None:  # at most doubles the labelling time
        count, min_count = min(image_count, _MAX_CALIBRATION_IMAGES), _MIN_CALIBRATION_IMAGES
    samples = [
        sample
        for origin in state.sources
        if origin is not source and (origin.record.manifest or {}).get("complete")
        for sample in origin.samples
        if sample.labelled and not (sample.model_labels or origin.is_corrected(sample.id))
        if origin.get_split(sample) == "train"
    ]
    if min(count, len(samples)) < min_count:
        return []
    from labelengine.labelling.proposers import create_proposers

    for detector in create_proposers(settings, detectors_only=True):
        if is_training_image := getattr(detector, "is_training_image", None):
            samples = [s for s in samples if not is_training_image(s.image.sha256, s.phash)]
    samples.sort(key=lambda sample: hash_to_unit_interval("calibration", sample.id))
    return [sample.id for sample in samples[:count]] if len(samples) >= min_count else []


def _create_job(source: SourceState, partition: Partition, forecast: dict[str, int]) -> Job:
    from labelengine.labelling.labeller import get_proposer_key

    role: Role = "proposer" if partition.find_objects else "detector"
    model_key = get_model_key(source, role, get_proposer_key, partition.find_objects)
    key = compute_digest("propose", model_key, [sample.image.key for sample in partition.samples])
    is_calibration = partition.origin is not source
    arguments = partition.addresses, partition.context, source.record.target_classes, is_calibration
    return Job(key, source.name, len(partition.samples), partial(_propose, *arguments), forecast)


def _propose(
    addresses: list[SampleAddress],
    context: StageContext,
    target_classes: list[str],
    is_calibration: bool,
) -> int:
    """Fills the inference cache, and returns the number of proposals."""
    from labelengine.labelling.labeller import propose_sample

    proposal_count = 0
    for sample in load_samples(ResultStore(context.work_dir), addresses):
        sample = msgspec.structs.replace(sample, find_objects=sample.find_objects or is_calibration)
        try:
            context.check_unchanged(sample.image)
            outputs = propose_sample(sample, context, target_classes)
        except BadFileError:
            continue  # the classify stage gets the same error, and records it
        proposal_count += sum(len(proposals) for _, proposals in outputs)
    return proposal_count
