"""A real Dask scheduler and two worker processes, on loopback."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import distributed
import psutil
import pytest

from benchmarks.kills import hash_published_files, wait_for_survivors
from labelengine.errors import LabelEngineError
from labelengine.execution import dask as dask_module
from labelengine.execution.base import ExecutorClosedError
from labelengine.execution.dask import DaskExecutor
from labelengine.execution.jobs import Job
from labelengine.storage.result_store import ResultStore
from tests.support.processes import wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(daemon, four_gpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dask")
    file = directory / "scheduler.json"
    env = {"DASK_TEMPORARY_DIRECTORY": str(directory), "PREFECT_API_URL": "http://127.0.0.1:1/api"}
    scheduler = daemon(
        "dask", "scheduler", *LOOPBACK, "--port=0", "--scheduler-file", file, env=env
    )
    worker = ["dask", "worker", *LOOPBACK, "--scheduler-file", file, "--no-nanny", "--nthreads=1"]
    gpu = {"PATH": f"{four_gpus}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "2"}
    workers = [
        daemon(*worker, env=env | {"CUDA_VISIBLE_DEVICES": ""}),
        daemon(*worker, "--resources", "GPU=1", env=env | gpu),
    ]
    with distributed.Client(scheduler_file=file, timeout=240, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=240)
        address = client.scheduler.address
    return SimpleNamespace(file=file, address=address, scheduler=scheduler, workers=workers)


def list_job_processes(worker):
    processes = psutil.Process(worker.pid).children()
    return [process for process in processes if "--process-name" in process.cmdline()]


def test_models_run_on_gpu_workers_and_end_with_the_build(cluster, tmp_path):
    store, keys = ResultStore(tmp_path), [f"k{index}" for index in range(6)]
    device = partial(os.getenv, "CUDA_VISIBLE_DEVICES")
    executor = DaskExecutor(str(cluster.file), pytest.fail)
    with ThreadPoolExecutor(executor.get_worker_count("model")) as threads, closing(executor):
        run_job = partial(executor.run_job, resource="model", store=store)
        endless_job = Job("k9", "a", 1, partial(time.sleep, 1e6))
        list(threads.map(run_job, [Job(key, "a", 1, device) for key in keys]))
        future = threads.submit(run_job, endless_job)
        assert [len(list_job_processes(worker)) for worker in cluster.workers] == [0, 1]
    assert isinstance(future.exception(), ExecutorClosedError)
    assert {store.read(key, str) for key in keys} == {"2"}
    wait_until(lambda: not list_job_processes(cluster.workers[1]))


def test_workers_that_cannot_run_a_job_report_the_cause(cluster, tmp_path, monkeypatch):
    job = Job("k0", "a", 1, int)
    with closing(DaskExecutor(cluster.address, pytest.fail)) as executor:
        with pytest.raises(LabelEngineError, match=r"cannot access .*unmounted.* same path"):
            executor.run_job(job, "cpu", ResultStore(tmp_path / "unmounted"))

        monkeypatch.setattr(dask_module, "_VISIBILITY_TIMEOUT_S", 0)
        monkeypatch.setattr(ResultStore, "contains", lambda *_: False)
        with pytest.raises(LabelEngineError, match="is not visible on this machine"):
            executor.run_job(job, "cpu", ResultStore(tmp_path))

        monkeypatch.setattr(dask_module, "__version__", "9.9")
        with pytest.raises(LabelEngineError, match=r"this machine has 9\.9"):
            executor.run_job(job, "cpu", ResultStore(tmp_path))


def test_a_worker_killed_during_a_build_changes_no_row(cluster, blocked_build, build, tmp_path):
    process = blocked_build.start("--scheduler", cluster.address)
    blocked_build.wait_until_blocked(process)
    worker = cluster.workers[1]
    wait_until(
        lambda: any(child.net_connections() for child in list_job_processes(worker))
    )  # it captions
    worker.kill()
    assert not wait_for_survivors(worker.pid)
    blocked_build.release.set()
    output = process.communicate()[0]
    assert process.returncode == 0 and "distributed" not in output, output

    build(blocked_build.source, tmp_path / "reference/corpus", blocked_build.settings)
    assert hash_published_files(blocked_build.corpus) == hash_published_files(
        tmp_path / "reference/corpus"
    )


def test_heavy_models_wait_for_a_gpu_and_a_lost_scheduler_is_named(cluster, tmp_path):
    cluster.workers[1].kill()
    with distributed.Client(cluster.address, set_as_default=False) as client:
        wait_until(lambda: len(client.nthreads()) == 1)
    messages = []
    with closing(DaskExecutor(cluster.address, messages.append, requires_gpu=True)) as executor:
        executor.get_worker_count("model")
        job = Job("k0", "a", 1, int)
        future = ThreadPoolExecutor(1).submit(executor.run_job, job, "model", ResultStore(tmp_path))
        assert "Waiting for a worker with `--resources GPU=N`" in messages[0]
        cluster.scheduler.kill()
        with pytest.raises(LabelEngineError, match="could not complete a job"):
            future.result(timeout=240)


def test_a_wrong_address_and_a_missing_extra_are_named(tmp_path, build, monkeypatch):
    monkeypatch.setattr(dask_module, "_CONNECT_TIMEOUT_S", 0.2)
    for address in ("tcp://127.0.0.1:1", str(tmp_path / "absent.json")):
        with pytest.raises(LabelEngineError, match="Cannot connect to a Dask scheduler at"):
            DaskExecutor(address, print)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(LabelEngineError, match=r"pip install 'uav-label-engine\[dask\] @ file"):
        build("any", tmp_path / "corpus", scheduler="tcp://127.0.0.1:1")
