"""The interface of a stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, JobGroup, ResourceType, StageName
from labelengine.settings import Settings
from labelengine.stages.state import BuildState


@dataclass(frozen=True)
class StageEstimate:
    seconds: float = 0
    disk_bytes: int = 0
    request_count: int = 0  # to the classifier or the captioner


class Stage(Protocol):
    name: StageName

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        """Yields all jobs, complete or not. Resumed after each group is applied."""

    def is_complete(self, job: Job, state: BuildState) -> bool: ...

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        """Updates `state`. `group` holds only complete jobs, so a dry run lacks some."""

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        """Estimates `group`, which holds the incomplete jobs of one source."""


class BaseStage:
    """Default implementations of `Stage`. A subclass sets `name` and defines `plan_jobs`."""

    name: StageName

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def vlm_resource(self) -> ResourceType:
        return "endpoint" if self.settings.endpoint.url else "model"

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        raise NotImplementedError

    def is_complete(self, job: Job, state: BuildState) -> bool:
        return state.store.contains(job.key)

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        pass

    def estimate_cost(self, group: JobGroup, hardware: Hardware) -> StageEstimate:
        return StageEstimate()

    def estimate_model_seconds(
        self, cost: "ModelCost", group: JobGroup, hardware: Hardware
    ) -> float:
        """Returns the wall time per item, with all of `hardware` in use."""
        is_paper = self.settings.models.set == "paper"
        if group.resource == "endpoint":
            return cost.paper_gpu
        if hardware.gpu_count:
            return (cost.paper_gpu if is_paper else cost.gpu) / hardware.gpu_count
        return ((is_paper and cost.paper_core) or cost.core) / hardware.core_count


@dataclass(frozen=True)
class ModelCost:
    """Seconds per item on one core or one GPU. docs/recovery.md gives their origin."""

    core: float
    gpu: float
    paper_gpu: float
    paper_core: float | None = None


def sum_forecast(group: JobGroup, quantity: str) -> int:
    return sum(job.forecast.get(quantity, 0) for job in group.jobs)
