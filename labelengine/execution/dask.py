"""Runs jobs on a Dask cluster whose workers share this machine's file system.

A Dask worker passes each job to a `LocalExecutor`. One Dask worker therefore uses all cores and
GPUs of its machine, and a build's processes exit with the build.
"""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelengine import __version__
from labelengine.core.extras import import_extra
from labelengine.errors import LabelEngineError
from labelengine.execution.base import ExecutorClosedError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import Job, ResourceType
from labelengine.execution.local import LocalExecutor
from labelengine.storage.result_store import ResultStore

_CONNECT_TIMEOUT_S = 15
_VISIBILITY_TIMEOUT_S = 90  # NFS caches a missing file for up to a minute
_POLL_INTERVAL_S = 0.5
_MIN_SUBMITTED_JOBS = 64  # so that workers which join during a stage find queued jobs
_SHARED_FILES_HINT = (
    "Put the corpus and the sources on a file system that every machine mounts at the same path."
)


class DaskExecutor:
    def __init__(
        self, address: str, log: Callable[[str], None], requires_gpu: bool = False
    ) -> None:
        """`address` may be a scheduler file. With `requires_gpu`, models wait for a GPU worker."""
        self._client = _connect(address)
        self._address, self._log, self._requires_gpu = address, log, requires_gpu
        # The scheduler drops this task when the client disconnects; workers poll it.
        self._sentinel = self._client.submit(int, key=f"labelengine-build-{uuid.uuid4().hex}")
        self._uses_gpus = requires_gpu
        self._closed = threading.Event()

    def get_worker_count(self, resource: ResourceType) -> int:
        """Also decides, from the current workers, whether model jobs are restricted to GPUs."""
        try:
            hardware = _query_hardware(self._client)
        except Exception as error:
            raise self._translate_error(error) from error
        self._uses_gpus = self._requires_gpu or hardware.gpu_count > 0
        if resource == "model" and self._requires_gpu and not hardware.gpu_count:
            self._log(f"Waiting for a worker with `--resources GPU=N` to join {self._address}.")
        elif not hardware.core_count:
            self._log(f"Waiting for a worker to join {self._address}.")
        return max(_MIN_SUBMITTED_JOBS, 2 * hardware.core_count)

    def run_job(self, job: Job, resource: ResourceType, store: ResultStore) -> None:
        try:
            error = self._client.submit(
                _run_on_worker,
                self._sentinel.key,
                __version__,
                Path.cwd(),
                pickle.dumps((job, resource, store)),  # Dask would traverse the job's arguments
                key=f"labelengine-{resource}-{uuid.uuid4().hex}",
                resources={"GPU": 1} if resource == "model" and self._uses_gpus else None,
            ).result()
        except Exception as cluster_error:
            raise self._translate_error(cluster_error) from cluster_error
        if error is not None:
            raise error
        deadline = time.monotonic() + _VISIBILITY_TIMEOUT_S
        while not store.contains(job.key):
            if self._closed.wait(_POLL_INTERVAL_S) or time.monotonic() > deadline:
                raise LabelEngineError(
                    f"A result that a worker wrote to {store.work_dir} is not visible on this "
                    f"machine. {_SHARED_FILES_HINT}"
                )

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _translate_error(self, error: Exception) -> LabelEngineError:
        if self._closed.is_set():
            return ExecutorClosedError("The build was stopped.")
        return LabelEngineError(
            f"The cluster at {self._address} could not complete a job ({type(error).__name__}: "
            f"{error}). Completed jobs are kept: check its logs, and rerun the command."
        )


def get_cluster_hardware(address: str) -> Hardware:
    """The current workers' cores and GPUs, or one core if there is no worker."""
    with _connect(address) as client:
        hardware = _query_hardware(client)
    return hardware if hardware.core_count else Hardware(1, 0)


def _query_hardware(client: Any) -> Hardware:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    gpu_count = sum(worker["resources"].get("GPU", 0) for worker in workers)
    return Hardware(sum(worker["nthreads"] for worker in workers), int(gpu_count))


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    options = {"scheduler_file" if Path(address).is_file() else "address": address}
    try:
        if "address" in options and ":" not in address:
            raise ValueError("it is neither HOST:PORT nor a scheduler file")
        return distributed.Client(**options, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LabelEngineError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler`, or omit --scheduler."
        ) from error


# The code below runs in a Dask worker.

_executors: dict[str, LocalExecutor] = {}
_executors_lock = threading.Lock()


def _run_on_worker(
    build_key: str, version: str, directory: Path, payload: bytes
) -> Exception | None:
    """Returns an expected error, so that the client can tell it from a cluster failure."""
    import distributed

    worker = distributed.get_worker()
    if version != __version__:
        return LabelEngineError(
            f"The worker {worker.address} has labelengine {__version__}, and this machine has "
            f"{version}. Install the same release on both."
        )
    job, resource, store = pickle.loads(payload)
    if not store.work_dir.is_dir():
        return LabelEngineError(
            f"The worker {worker.address} cannot access {store.work_dir}. {_SHARED_FILES_HINT}"
        )
    with _executors_lock:
        if build_key not in _executors:
            # Settings may name a model directory by a relative path.
            shared_directory = directory if directory.is_dir() else None
            _executors[build_key] = LocalExecutor(worker.state.nthreads, shared_directory)
            arguments = build_key, worker
            threading.Thread(target=_close_after_build, args=arguments, daemon=True).start()
        executor = _executors[build_key]
    try:
        executor.run_job(job, resource, store)
    except (LabelEngineError, OSError) as error:
        return error
    return None


def _close_after_build(build_key: str, worker: Any) -> None:
    from distributed.utils import sync

    try:
        while sync(worker.loop, worker.scheduler.get_task_status, keys=[build_key])[build_key]:
            time.sleep(1)
    finally:
        with _executors_lock:
            executor = _executors.pop(build_key)
        executor.close()
