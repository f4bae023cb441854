"""Runs jobs in worker processes on this machine: one per core, and for models one per GPU."""

import os
import queue
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError
from pathlib import Path

import loky
from loky.process_executor import ShutdownExecutorError

from labelengine.execution.base import ExecutorClosedError, WorkerDiedError
from labelengine.execution.hardware import get_core_count, get_memory_limit, list_gpus
from labelengine.execution.jobs import Job, ResourceType, execute_job
from labelengine.storage.result_store import ResultStore

_MEMORY_PER_WORKER = 2 * 2**30
_CORES_PER_MODEL_WORKER = 8
_PARENT_POLL_INTERVAL_S = 0.2
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_WORKER_VARIABLES = {
    "PYTHONSAFEPATH": "1",  # never import from the user's working directory
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would restart a worker that has loaded a model
}


class LocalExecutor:
    """Each worker is a loky pool of one process, so it has its own GPU and dies alone."""

    def __init__(self, max_cores: int | None = None, directory: Path | None = None) -> None:
        self._core_count = max_cores or get_core_count()
        self._directory = directory or Path.cwd()
        self._idle_indices: dict[ResourceType, queue.LifoQueue[int]] = {}
        self._pools: dict[tuple[ResourceType, int], loky.ProcessPoolExecutor] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def get_worker_count(self, resource: ResourceType) -> int:
        max_count = max(1, get_memory_limit() // _MEMORY_PER_WORKER)
        if resource == "cpu":
            return min(self._core_count, max_count)
        if resource == "endpoint":
            return 1  # so that endpoint.concurrency limits the whole build
        cpu_count = min(self._core_count // _CORES_PER_MODEL_WORKER, max_count // 3)
        return len(list_gpus()) or max(1, cpu_count)

    def run_job(self, job: Job, resource: ResourceType, store: ResultStore) -> None:
        idle_indices = self._get_idle_indices(resource)
        index = idle_indices.get()
        try:
            with self._lock:
                future = self._get_pool(resource, index).submit(execute_job, job, store)
            future.result()
        except (BrokenExecutor, ShutdownExecutorError, CancelledError) as error:
            with self._lock:
                self._check_open()
                del self._pools[resource, index]
            raise WorkerDiedError(
                f"A worker process died on a job of source '{job.source}', possibly out of "
                "memory. Completed jobs are kept: rerun the build with fewer --workers."
            ) from error
        finally:
            idle_indices.put(index)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            pools, self._pools = self._pools, {}
        for pool in pools.values():
            pool.shutdown(kill_workers=True)

    def _check_open(self) -> None:
        if self._is_closed:
            raise ExecutorClosedError("The build was stopped.")

    def _get_idle_indices(self, resource: ResourceType) -> queue.LifoQueue[int]:
        """Last in, first out, so that a warm worker is preferred to starting another."""
        with self._lock:
            if resource not in self._idle_indices:
                self._idle_indices[resource] = queue.LifoQueue()
                for index in reversed(range(self.get_worker_count(resource))):
                    self._idle_indices[resource].put(index)
            return self._idle_indices[resource]

    def _get_pool(self, resource: ResourceType, index: int) -> loky.ProcessPoolExecutor:
        self._check_open()
        if (resource, index) not in self._pools:
            thread_count = str(max(1, self._core_count // self.get_worker_count(resource)))
            variables = {name: os.environ.get(name, thread_count) for name in _THREAD_VARIABLES}
            if resource == "model" and list_gpus():
                gpu = list_gpus()[index]
                variables |= {"CUDA_VISIBLE_DEVICES": gpu, "LABELENGINE_WORKER_GPU": gpu}
            self._pools[resource, index] = loky.ProcessPoolExecutor(
                max_workers=1,
                env=_WORKER_VARIABLES | variables,
                initializer=_initialize_worker,
                initargs=(os.getpid(), self._directory),
            )
        return self._pools[resource, index]


def _initialize_worker(parent_pid: int, directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and kills its workers
    os.chdir(directory)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(0)
