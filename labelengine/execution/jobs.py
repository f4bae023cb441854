"""Jobs, as stages plan them and executors run them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from labelengine.storage.result_store import ResultStore

StageName = str
ResourceType = Literal["cpu", "model", "endpoint"]


@dataclass(frozen=True)
class Job:
    """Computes the result `key`. `run` is a partial of a module-level function, so it pickles."""

    key: str
    source: str
    image_count: int
    run: Callable[[], object]
    forecast: dict[str, int] = field(default_factory=dict)  # upper bounds, for a dry run


@dataclass(frozen=True)
class JobGroup:
    """Independent jobs of one stage, which can run concurrently."""

    stage: StageName
    resource: ResourceType
    jobs: list[Job]
    title: str

    @property
    def image_count(self) -> int:
        return sum(job.image_count for job in self.jobs)


def execute_job(job: Job, store: ResultStore) -> None:
    store.write(job.key, job.run())
