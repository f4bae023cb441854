"""Real builds, stopped by signals and resource limits."""

import os
import resource
import signal

import httpx
import psutil
import pytest

from benchmarks.kills import (
    get_result_mtimes,
    hash_listed_shards,
    hash_published_files,
    list_session_processes,
    wait_for_survivors,
)
from labelengine.corpus.directory import lock_corpus
from labelengine.errors import LabelEngineError
from tests.support.processes import wait_until

pytestmark = pytest.mark.usefixtures("loopback_only")


def find_processes(process, module):
    return [
        process for process in list_session_processes(process.pid) if module in process.cmdline()
    ]


def test_a_build_survives_kills_a_full_disk_and_ctrl_c(blocked_build, build, tmp_path):
    process = blocked_build.start()
    wait_until(lambda: get_result_mtimes(blocked_build.corpus))
    process.kill()
    assert not wait_for_survivors(process.pid)
    completed_results = get_result_mtimes(blocked_build.corpus)

    process = blocked_build.start()
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 1 and not wait_for_survivors(process.pid)
    assert lines[-1].startswith(f"Error: There is no space to write in {blocked_build.corpus}")
    assert all(line.startswith(("Models", "Reading", "Writing")) for line in lines[:-1])

    process = blocked_build.start()
    blocked_build.wait_until_blocked(process)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 130 and not wait_for_survivors(process.pid)

    process = blocked_build.start()
    wait_until(blocked_build.requested.is_set)
    with pytest.raises(LabelEngineError, match="Another build is using"):
        build(blocked_build.source, blocked_build.corpus)
    process.kill()
    process.wait()
    with lock_corpus(blocked_build.corpus, blocked_build.corpus / ".work"):
        assert not wait_for_survivors(process.pid)

    assert hash_listed_shards(blocked_build.corpus) == {"corpus.json": [], "card": []}
    blocked_build.release.set()
    assert set(
        build(blocked_build.source, blocked_build.corpus, blocked_build.settings).worked
    ) == {"caption", "write"}
    assert completed_results.items() <= get_result_mtimes(blocked_build.corpus).items()
    build(blocked_build.source, tmp_path / "reference/corpus", blocked_build.settings)
    assert hash_published_files(blocked_build.corpus) == hash_published_files(
        tmp_path / "reference/corpus"
    )


def test_a_build_is_quiet_and_private_and_survives_its_workers(blocked_build):
    process = blocked_build.start()
    output = blocked_build.wait_until_blocked(process)

    [server] = find_processes(process, "flows.server")
    [listening] = [c.laddr for c in server.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening.ip == "127.0.0.1"
    url = f"http://127.0.0.1:{listening.port}/api/flow_runs/filter"
    assert httpx.post(url, trust_env=False).status_code == 401
    assert server.environ()["DO_NOT_TRACK"] == "1"
    assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"

    workers = find_processes(process, "loky.backend.popen_loky_posix")
    assert workers
    for worker in workers:
        worker.kill()
    blocked_build.release.set()
    output += process.communicate()[0]
    assert process.returncode == 0 and f"Built {blocked_build.corpus}" in output
    assert not list_session_processes(process.pid)
    noise = ("prefect", "traceback", "warning", "error", "flow run", "task run")
    assert not [word for word in noise if word in output.lower()]
