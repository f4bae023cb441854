import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from labelengine.corpus.directory import lock_corpus
from labelengine.errors import LabelEngineError
from labelengine.execution import hardware
from labelengine.execution.base import ExecutorClosedError, WorkerDiedError
from labelengine.execution.jobs import Job
from labelengine.execution.local import LocalExecutor
from labelengine.storage.result_store import ResultStore
from tests.support.builds import make_source
from tests.support.processes import wait_until


@pytest.fixture
def gpu_machine(four_gpus, monkeypatch):
    monkeypatch.setenv("PATH", str(four_gpus), os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware.list_gpus.cache_clear()
    yield
    hardware.list_gpus.cache_clear()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, ["0", "1", "2", "3"]),
        ("3, 1", ["3", "1"]),
        ("GPU-2", ["GPU-2"]),
        ("0,-1,2", ["0"]),
        ("", []),
        ("NoDevFiles", []),
    ],
)
def test_gpus_are_those_that_cuda_would_see(gpu_machine, monkeypatch, visible, expected):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert hardware.list_gpus() == expected


def test_each_gpu_has_one_worker(gpu_machine, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3")
    store, keys = ResultStore(tmp_path), ["k0", "k1", "k2", "k3"]
    get_device = partial(os.getenv, "CUDA_VISIBLE_DEVICES")
    with closing(LocalExecutor()) as executor, ThreadPoolExecutor(4) as threads:
        assert executor.get_worker_count("model") == 2
        run_job = partial(executor.run_job, resource="model", store=store)
        list(threads.map(run_job, [Job(key, "a", 1, get_device) for key in keys]))
    assert {store.read(key, str) for key in keys} == {"1", "3"}


def test_cgroup_limits_apply(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "cgroup").write_text("1:cpu:/\n0::/job/step\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text("123456789\n")
    (tmp_path / "job/step/cpu.max").write_text("50000 100000\n")
    (tmp_path / "cpu.max").write_text("max 100000\n")
    monkeypatch.setattr(hardware, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(hardware, "_CGROUP_ROOT", tmp_path)
    assert (hardware.get_core_count(), hardware.get_memory_limit()) == (1, 123456789)


def test_a_dead_worker_is_reported_and_replaced(tmp_path):
    store = ResultStore(tmp_path)
    with closing(LocalExecutor(1)) as executor:
        with pytest.raises(WorkerDiedError, match="died on a job of source 'a'"):
            executor.run_job(Job("k0", "a", 1, partial(os._exit, 9)), "cpu", store)
        executor.run_job(Job("k1", "a", 1, int), "cpu", store)
    assert store.read("k1", int) == 0


def test_a_worker_survives_loading_a_model(tmp_path):
    def allocate_memory():
        sys.model = b"1" * 400_000_000
        time.sleep(1.1)  # loky checks the memory once a second
        return os.getpid()

    store = ResultStore(tmp_path)
    with closing(LocalExecutor(1)) as executor:
        for index, run in enumerate([os.getpid, allocate_memory, os.getpid]):
            executor.run_job(Job(f"k{index}", "a", 1, run), "cpu", store)
    assert store.read("k0", int) == store.read("k2", int)


def test_closing_kills_a_running_job(tmp_path):
    marker, store = tmp_path / "started", ResultStore(tmp_path)
    job = Job("k0", "a", 1, lambda: marker.touch() or time.sleep(1e6))
    with ThreadPoolExecutor(1) as threads, closing(LocalExecutor(1)) as executor:
        future = threads.submit(executor.run_job, job, "cpu", store)
        wait_until(marker.exists)
    assert isinstance(future.exception(), ExecutorClosedError) and not store.contains("k0")


def test_two_corpora_cannot_use_one_work_directory_at_once(tmp_path, build):
    with (
        lock_corpus(tmp_path / "first", tmp_path / "work"),
        pytest.raises(LabelEngineError, match=r"Another build is using .*work"),
    ):
        build(make_source(tmp_path, "a"), tmp_path / "second", work_dir=tmp_path / "work")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.yaml"]


@pytest.mark.parametrize("content", ['{"format_version": 1}', '["a text", "another"]'])
def test_another_programs_corpus_json_is_left_alone(tmp_path, build, content):
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign/corpus.json").write_text(content)
    with pytest.raises(LabelEngineError, match="not made by labelengine"):
        build(make_source(tmp_path, "a"), tmp_path / "foreign")
    assert [path.read_text() for path in (tmp_path / "foreign").iterdir()] == [content]
