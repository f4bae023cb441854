"""Selects the executor for a build's options."""

from collections.abc import Callable

from labelengine.execution.base import Executor
from labelengine.execution.dask import DaskExecutor, get_cluster_hardware
from labelengine.execution.hardware import Hardware, get_core_count, list_gpus
from labelengine.execution.local import LocalExecutor


def create_executor(
    scheduler: str | None, max_cores: int | None, log: Callable[[str], None], requires_gpu: bool
) -> Executor:
    if scheduler is None:
        return LocalExecutor(max_cores)
    return DaskExecutor(scheduler, log, requires_gpu)


def get_hardware(scheduler: str | None, max_cores: int | None) -> Hardware:
    """The hardware that `create_executor` would use."""
    if scheduler is None:
        return Hardware(max_cores or get_core_count(), len(list_gpus()))
    return get_cluster_hardware(scheduler)
