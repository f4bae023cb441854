import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

import flows
from labelengine.execution.jobs import execute_job

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A background job ignores SIGINT, and the builds that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.fixtures"]

SAMPLE_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Real drone images and labels, which are not part of the repository."""
    if not SAMPLE_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SAMPLE_DATA


def _run_jobs_inline(build, **parameters):
    for group in build.iter_job_groups():
        for job in group.jobs:
            execute_job(job, build.store)
    build.publish()


def build_inline(targets, out, settings=None, **options):
    """`flows.build` without Prefect or worker processes, and without captions by default."""
    settings = {"captions.count": 0} | (settings or {})
    with mock.patch("flows.api.run_flow", _run_jobs_inline):
        return flows.build(targets, out, settings=settings, quiet=True, **options)


@pytest.fixture(scope="session")
def build():
    return build_inline


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command and asserts that it ends with `status`."""

    def run(*arguments, status=0, cwd=None, env=None):
        result = subprocess.run(
            [Path(sys.executable).with_name("labelengine"), *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=os.environ | (env or {}),
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
