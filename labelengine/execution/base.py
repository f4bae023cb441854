"""The interface of executors."""

from typing import Protocol

from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import Job, ResourceType
from labelengine.storage.result_store import ResultStore


class Executor(Protocol):
    def get_worker_count(self, resource: ResourceType) -> int:
        """The number of concurrent `run_job` calls that keeps `resource` busy."""

    def run_job(self, job: Job, resource: ResourceType, store: ResultStore) -> None:
        """Blocks until the result is in `store`. Thread-safe."""

    def close(self) -> None:
        """Kills running jobs, whose calls then raise `ExecutorClosedError`. Idempotent."""


class WorkerDiedError(LabelEngineError):
    """The process that ran a job exited, so a retry may succeed."""


class ExecutorClosedError(LabelEngineError):
    """The job was stopped by `Executor.close`."""
