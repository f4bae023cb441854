"""Fixtures for tests that run real processes."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.mock_endpoint import serve_mock_endpoint
from tests.support.processes import BlockedBuild


@pytest.fixture(scope="module")
def endpoint():
    with serve_mock_endpoint() as server:
        yield server


@pytest.fixture(scope="session")
def before_each_change():
    """Calls a function before each operation that changes a file or directory under a path."""
    watches = []

    def hook(event, arguments):
        if not watches:
            return
        writes = event == "open" and arguments[2] & (1 | 2)  # O_WRONLY, O_RDWR
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            directory, call = watch = watches.pop()
            try:
                if str(arguments[0]).startswith(str(directory)):
                    call(event)
            finally:
                watches.append(watch)

    sys.addaudithook(hook)  # an audit hook cannot be removed

    @contextmanager
    def watch_directory(directory, call):
        watches.append((directory, call))
        try:
            yield
        finally:
            watches.clear()

    return watch_directory


@pytest.fixture
def blocked_build(tmp_path):
    with serve_mock_endpoint() as server, closing(BlockedBuild(tmp_path, server)) as build:
        yield build


@pytest.fixture(scope="module")
def loopback_only(tmp_path_factory):
    """Asserts that no process that the tests start connects to another host."""
    log = tmp_path_factory.mktemp("hosts") / "log"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTHER_HOSTS_LOG", str(log))
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("loopback_only")), os.pathsep)
        patch.delenv("CI", raising=False)  # under which Prefect sends nothing anyway
        yield
    assert log.read_text() == ""


@pytest.fixture(scope="module")
def daemon(loopback_only):
    """Starts a program of this environment, and ends it after the module's tests."""
    processes = []

    def start(program, *arguments, env=None):
        processes.append(
            subprocess.Popen(
                [Path(sys.executable).with_name(program), *map(str, arguments)],
                stdout=subprocess.DEVNULL,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def four_gpus(tmp_path_factory):
    """A directory with an `nvidia-smi` that lists four devices."""
    program = tmp_path_factory.mktemp("bin") / "nvidia-smi"
    lines = (f"echo 'GPU {n}: NVIDIA H100 (UUID: GPU-{n})'" for n in range(4))
    program.write_text("\n".join(["#!/bin/sh", *lines]))
    program.chmod(0o755)
    return program.parent
