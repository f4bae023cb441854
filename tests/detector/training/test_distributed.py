"""Runs that are stopped, killed, spread over processes or started by Prefect."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import torch

from detector import train
from detector.models.artifact import ModelArtifact
from detector.training.monitor import Monitor
from labelengine.errors import LabelEngineError
from tests.detector.corpora import TINY_RT_OVAD, zero_block


@pytest.fixture(scope="module")
def settings(quick_settings):
    return quick_settings | {"model": "cage-s", "steps": 12, "batch_size": 4, "machine.batch": 2}


@pytest.fixture(scope="module")
def uninterrupted_weights(corpus, settings, tmp_path_factory):
    """One process, which accumulates the gradients of two half batches."""
    with limit_threads(1):
        path = train(corpus, out=tmp_path_factory.mktemp("unbroken"), settings=settings)
    return ModelArtifact.load(path).weights


@contextmanager
def limit_threads(count):
    """Sums are equal to the last bit only on the same number of threads."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def start_training_process(corpus, out, settings):
    command = [Path(sys.executable).with_name("labelengine"), "train", corpus, "--out", out]
    with subprocess.Popen(
        command + [f"--set={key}={value}" for key, value in settings.items()],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        process_group=0,
    ) as process:
        try:
            assert any(line.startswith("Step 1 of") for line in process.stderr)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_equal(weights, expected):
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


def train_single_threaded(corpus, out, settings):
    with limit_threads(1):
        return ModelArtifact.load(train(corpus, out=out, settings=settings)).weights


def test_sigterm_to_every_process_saves_and_the_run_resumes_exactly(
    corpus, settings, uninterrupted_weights, tmp_path
):
    with start_training_process(corpus, tmp_path, settings | {"machine.workers": 1}) as process:
        os.killpg(process.pid, signal.SIGTERM)
        stderr_text = process.stderr.read()
        assert process.wait() == 143, stderr_text
    assert f"Saved at step {ModelArtifact.load(tmp_path).card.step}." in stderr_text
    assert_equal(train_single_threaded(corpus, tmp_path, settings), uninterrupted_weights)


def test_a_killed_run_resumes_exactly(corpus, settings, uninterrupted_weights, tmp_path, capsys):
    with start_training_process(
        corpus, tmp_path, settings | {"machine.save_minutes": 0}
    ) as process:
        while not (tmp_path / "checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert_equal(train_single_threaded(corpus, tmp_path, settings), uninterrupted_weights)
    assert "Resuming after step" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.partial"))


def test_rt_ovad_resumes_exactly_with_its_random_denoising(
    corpus, quick_settings, tmp_path, monkeypatch
):
    settings = TINY_RT_OVAD | quick_settings | {"steps": 4}
    expected = train_single_threaded(corpus, tmp_path / "unbroken", settings)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Monitor, "log_step", lambda *_: signal.raise_signal(signal.SIGINT))
        train_single_threaded(corpus, tmp_path / "broken", settings)
    assert ModelArtifact.load(tmp_path / "broken").card.step == 2

    checkpoint = tmp_path / "broken" / "checkpoint.pt"
    full_content = checkpoint.read_bytes()
    for damage in (zero_block, lambda path: os.truncate(path, len(full_content) // 2)):
        damage(checkpoint)
        with pytest.raises(LabelEngineError, match=r"checkpoint.pt is damaged.*--init"):
            train_single_threaded(corpus, tmp_path / "broken", settings)
    checkpoint.write_bytes(full_content)
    assert_equal(train_single_threaded(corpus, tmp_path / "broken", settings), expected)


def test_two_processes_stop_resume_and_learn_what_one_does(
    corpus, settings, uninterrupted_weights, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings = settings | {"machine.processes": 2}
    with start_training_process(corpus, tmp_path, settings) as process:
        process.terminate()
        assert process.wait() == 143, process.stderr.read()
    assert ModelArtifact.load(tmp_path).card.step < 12
    weights = train_single_threaded(corpus, tmp_path, settings)
    # Batch norm's statistics come from the first process's half of each batch.
    parameter_names = [name for name in weights if "running" not in name and "tracked" not in name]
    assert_equal(
        *(
            {name: state[name] for name in parameter_names}
            for state in (weights, uninterrupted_weights)
        )
    )


def test_rt_ovad_trains_in_two_processes_when_one_has_no_box(corpus, quick_settings, tmp_path):
    changes = {"steps": 4, "machine.processes": 2}  # one epoch, so the empty image is sampled
    path = train(corpus, out=tmp_path, settings=TINY_RT_OVAD | quick_settings | changes)
    assert ModelArtifact.load(path).card.step == 4


@pytest.fixture
def prefect_server():
    from flows.server import connect_to_prefect

    with connect_to_prefect():
        yield


@pytest.mark.usefixtures("prefect_server")
def test_the_prefect_flow_trains_and_fails_with_the_command(corpus, quick_settings, tmp_path):
    from flows.training import train_flow

    settings = quick_settings | {"data": {"sources": ["b"]}, "optimiser.lr": 1e-5}
    card = ModelArtifact.load(train_flow(corpus, "yolo-world-s", tmp_path, settings=settings)).card
    assert (card.sources, card.train_settings.optimiser.lr) == ({"b": 2}, 1e-5)
    with pytest.raises(LabelEngineError, match="exited with status 1"):
        train_flow(corpus, "cage-xl", tmp_path)


def test_the_slurm_script_passes_its_cores_and_leaves_time_to_save(tmp_path):
    from torch.distributed.run import get_args_parser

    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/activate").write_text("srun() { printf '%s\\n' \"$@\"; }")
    script = Path(__file__).parents[3] / "examples/slurm/train.sbatch"
    job = {"SLURM_CPUS_PER_TASK": "48", "SLURM_JOB_NUM_NODES": "2", "SLURM_JOB_ID": "7"}
    environment = os.environ | job | {"VENV": str(tmp_path), "SLURMD_NODENAME": "node"}
    arguments = subprocess.check_output(
        ["bash", script, "corpus"], env=environment, text=True
    ).split()
    assert arguments[:3] == ["--cpus-per-task", "48", "torchrun"]
    options = get_args_parser().parse_args(arguments[3:])
    assert options.training_script_args == ["train", "corpus"]
    assert "--signal=TERM@180" in script.read_text() and 150 < options.shutdown_timeout < 180
