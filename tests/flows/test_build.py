"""`build_flow` against a stock `prefect server`."""

import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest

import flows
from benchmarks.kills import get_result_mtimes, list_session_processes, wait_for_survivors
from labelengine import Corpus
from tests.support.processes import wait_until

CREDENTIALS = "user:secret"
SERVE_DEPLOYMENT = "from flows import build_flow; build_flow.serve('nightly')"


class RetryingTransport(httpx.HTTPTransport):
    """The server responds with 503 while its SQLite database is locked."""

    def handle_request(self, request):
        for _ in range(20):
            response = super().handle_request(request)
            response.read()
            if response.status_code != 503:
                break
        assert response.is_success, response.text
        return response


@pytest.fixture(scope="module")
def server(daemon, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    shared = {
        "PREFECT_HOME": str(tmp_path_factory.mktemp("prefect")),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    env = shared | {
        "PREFECT_SERVER_API_AUTH_STRING": CREDENTIALS,
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "0.2",
    }
    process = daemon("prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", env=env)
    auth = tuple(CREDENTIALS.split(":"))
    transport = RetryingTransport()
    with httpx.Client(base_url=url, auth=auth, transport=transport, timeout=60) as client:

        def is_healthy():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        wait_until(is_healthy)
        variables = shared | {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": CREDENTIALS}
        yield SimpleNamespace(url=url, client=client, process=process, variables=variables)


@pytest.fixture
def client(server, monkeypatch):
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server.client


def find_flow_run(client, corpus):
    runs = client.post("/flow_runs/filter", json={"flow_runs": {"name": {"any_": [str(corpus)]}}})
    [run] = runs.json()
    return run


def list_task_runs(client, flow_run, *state_types):
    query = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
    runs = client.post("/task_runs/filter", json=query).json()
    return [run for run in runs if not state_types or run["state_type"] in state_types]


def wait_for_caption_task(client, flow_run):
    def find_task():
        running = list_task_runs(client, flow_run, "RUNNING")
        return next((run for run in running if run["name"].startswith("Captioning")), None)

    return wait_until(find_task)


def set_state(client, kind, run, state_type):
    body = {"state": {"type": state_type}, "force": True}
    client.post(f"/{kind}/{run['id']}/set_state", json=body).raise_for_status()


def test_importing_the_flow_keeps_the_build_function():
    from flows.build import build_flow

    assert flows.build_flow is build_flow and flows.build.__module__ == "flows.api"


def test_a_task_runs_its_job_and_prefect_retries_it(client, blocked_build):
    process = blocked_build.start()
    output = blocked_build.wait_until_blocked(process)
    flow_run = find_flow_run(client, blocked_build.corpus)
    task_run = wait_for_caption_task(client, flow_run)  # while its job is still blocked

    workers = [p for p in list_session_processes(process.pid) if "--process-name" in p.cmdline()]
    assert workers
    blocked_build.requested.clear()
    for worker in workers:
        worker.kill()
    wait_until(blocked_build.requested.is_set)
    blocked_build.release.set()
    output += process.communicate()[0]
    assert process.returncode == 0 and "prefect" not in output.lower(), output

    def list_completed_tasks():
        runs = list_task_runs(client, flow_run)
        is_recorded = runs[-1]["name"] == "Publishing"
        return is_recorded and all(run["state_type"] == "COMPLETED" for run in runs) and runs

    image_counts = Counter()
    for run in wait_until(list_completed_tasks)[:-1]:
        title, _, description = run["name"].partition(": ")
        image_counts[title] += int(description.split()[0])
    assert image_counts["Writing UAVDE"] == 40
    assert image_counts["Captioning"] == image_counts["Writing UAVCAP"] == 20
    assert client.get(f"/task_runs/{task_run['id']}").json()["run_count"] == 2
    assert find_flow_run(client, blocked_build.corpus)["state_type"] == "COMPLETED"


def test_cancelling_a_task_stops_the_command(client, blocked_build):
    process = blocked_build.start()
    blocked_build.wait_until_blocked(process)
    flow_run = find_flow_run(client, blocked_build.corpus)
    set_state(client, "task_runs", wait_for_caption_task(client, flow_run), "CANCELLING")
    output = process.communicate()[0]
    assert process.returncode == 1 and "was cancelled on the Prefect server" in output, output
    assert not wait_for_survivors(process.pid)
    assert find_flow_run(client, blocked_build.corpus)["state_type"] == "CANCELLED"


def test_a_deployment_is_cancelled_and_resumes_on_retry(server, client, daemon, blocked_build):
    variables = server.variables | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    runner = daemon("python", "-P", "-c", SERVE_DEPLOYMENT, env=variables)
    [deployment] = wait_until(lambda: client.post("/deployments/filter").json())
    parameters = {
        "targets": [str(blocked_build.source)],
        "out": str(blocked_build.corpus),
        "settings": blocked_build.settings,
    }
    flow_run = client.post(
        f"/deployments/{deployment['id']}/create_flow_run",
        json={"parameters": parameters, "state": {"type": "SCHEDULED"}},
    ).json()

    def get_state():
        return client.get(f"/flow_runs/{flow_run['id']}").json()["state_type"]

    wait_until(lambda: blocked_build.requested.is_set() or get_state() in ("FAILED", "CRASHED"))
    assert get_state() == "RUNNING"
    wait_for_caption_task(client, flow_run)
    set_state(client, "flow_runs", flow_run, "CANCELLING")
    wait_until(lambda: get_state() == "CANCELLED")
    wait_until(
        lambda: not [p for p in list_session_processes(runner.pid) if "--pipe" in p.cmdline()]
    )
    completed_results = get_result_mtimes(blocked_build.corpus)
    assert completed_results and not (blocked_build.corpus / "corpus.json").exists()

    blocked_build.release.set()
    set_state(client, "flow_runs", flow_run, "SCHEDULED")
    wait_until(lambda: get_state() in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
    assert get_state() == "COMPLETED"
    assert len(Corpus(blocked_build.corpus, "uavcap")) == 20
    assert completed_results.items() <= get_result_mtimes(blocked_build.corpus).items()
    os.killpg(runner.pid, signal.SIGKILL)


def test_wrong_credentials_are_reported(client, blocked_build, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "user:wrong")
    process = blocked_build.start()
    assert "rejected a request (401 Unauthorized)" in process.communicate()[0].splitlines()[-1]
    assert process.returncode == 1


def test_a_lost_server_does_not_stop_the_build(server, client, blocked_build, monkeypatch):
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    process = blocked_build.start()
    blocked_build.wait_until_blocked(process)
    os.killpg(server.process.pid, signal.SIGKILL)
    blocked_build.release.set()
    output = process.communicate()[0]
    assert process.returncode == 0 and f"Built {blocked_build.corpus}" in output, output
    [note] = [line for line in output.splitlines() if "prefect" in line.lower()]
    assert f"The Prefect server at {server.url} is unreachable" in note


def test_a_dry_run_and_an_up_to_date_build_do_not_import_prefect(blocked_build, build):
    build(blocked_build.source, blocked_build.corpus)
    code = """
import sys, flows
for dry_run in (True, False):
    flows.build(*sys.argv[1:], settings={"captions.count": 0}, dry_run=dry_run)
assert "prefect" not in sys.modules
"""
    arguments = blocked_build.source, blocked_build.corpus
    subprocess.run([sys.executable, "-P", "-c", code, *arguments], check=True)
