"""The build as a Prefect flow, with one task for each incomplete job.

A task runs its job through the executor, so workers need neither Prefect nor its server.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from typing import Any

import httpx
from prefect import Task, flow, get_client, runtime, settings, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State, StateType, TaskRun
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.futures import as_completed
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import opaque
from rich.console import Console

from flows.progress import track_progress
from flows.server import is_embedded_server
from labelengine.core.terminal import create_console
from labelengine.execution.base import Executor, ExecutorClosedError, WorkerDiedError
from labelengine.execution.factory import create_executor
from labelengine.execution.jobs import Job, JobGroup, ResourceType
from labelengine.pipeline.build import Build, BuildResult, open_build
from labelengine.pipeline.request import BuildRequest, create_build_request
from labelengine.settings.models import ModelSet
from labelengine.storage.result_store import ResultStore

_CANCELLATION_POLL_INTERVAL_S = 2
_CANCELLED_STATES = [StateType.CANCELLING, StateType.CANCELLED]

# Set by a caller that has already locked the corpus and resolved the inputs.
current_build: ContextVar[Build | None] = ContextVar("current_build", default=None)


@flow(name="labelengine build", flow_run_name="{out}", persist_result=False)
def build_flow(
    targets: list[str] | str,
    out: str,
    *,
    models: ModelSet | None = None,
    endpoint: str | None = None,
    settings: dict[str, Any] | None = None,
    holdouts: list[str] | None = None,
    remove: list[str] | None = None,
    replace: list[str] | None = None,
    skip_missing: bool = False,
    until: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    data_root: str | None = None,
    work_dir: str | None = None,
    quiet: bool = False,
) -> BuildResult | State:
    """Builds or updates the corpus `out`. The parameters are those of `labelengine build`."""
    request = create_build_request(
        targets,
        out,
        models=models,
        endpoint=endpoint,
        settings=settings,
        holdouts=holdouts or (),
        remove=remove or (),
        replace=replace or (),
        skip_missing=skip_missing,
        until=until,
        dry_run=False,
        data_root=data_root,
        work_dir=work_dir,
        on_cluster=scheduler is not None,
    )
    console = create_console(stderr=True, quiet=quiet)
    with _open_or_reuse_build(request) as build:
        if not build.is_up_to_date:
            console.print(build.describe_models())
            executor = create_executor(scheduler, workers, console.print, build.requires_gpu)
            with closing(executor), _close_on_cancellation(executor):
                for group in build.iter_job_groups():
                    if not _run_job_group(group, executor, build.store, console):
                        return Cancelled(message="Cancelled on the Prefect server.")
            publish_corpus(opaque(build))
    return build.result


def _open_or_reuse_build(request: BuildRequest) -> AbstractContextManager[Build]:
    """Outside the flow function, which Prefect pickles with its globals for a deployment."""
    build = current_build.get()
    return nullcontext(build) if build else open_build(request)


def _is_worker_death(task: Task, task_run: TaskRun, state: State) -> bool:
    return isinstance(state.data, WorkerDiedError)


# The result store is the only cache.
@task(
    task_run_name="{name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=1,
    retry_condition_fn=_is_worker_death,
)
def run_job(
    name: str, job: Job, resource: ResourceType, executor: Executor, store: ResultStore
) -> State | None:
    try:
        executor.run_job(job, resource, store)
    except ExecutorClosedError as error:
        return Cancelled(message=str(error))
    return None


@task(name="publish", task_run_name="Publishing", cache_policy=NO_CACHE, persist_result=False)
def publish_corpus(build: Build) -> None:
    build.publish()


def _run_job_group(
    group: JobGroup, executor: Executor, store: ResultStore, console: Console
) -> bool:
    """Returns False if a job was cancelled, and raises the error of the first that fails."""
    stage_task = run_job.with_options(name=group.stage)
    shared = {"resource": group.resource, "executor": opaque(executor), "store": opaque(store)}
    with (
        track_progress(group, console) as advance,
        ThreadPoolTaskRunner(executor.get_worker_count(group.resource)) as runner,
    ):
        try:
            image_counts = {}
            for job in group.jobs:
                name = f"{group.title}: {job.image_count:,} images of {job.source}"
                future = runner.submit(stage_task, {"name": name, "job": opaque(job), **shared})
                image_counts[future] = job.image_count
            for future in as_completed(list(image_counts)):
                future.wait()
                if future.state.is_cancelled():
                    return False
                future.result()
                advance(image_counts[future])
        except BaseException:
            executor.close()  # or the runner would wait for the running jobs
            raise
    return True


@contextmanager
def _close_on_cancellation(executor: Executor) -> Iterator[None]:
    """Prefect itself interrupts neither a running task nor a flow run without a deployment."""
    finished = threading.Event()
    flow_run_id = runtime.flow_run.id
    flow_run_filter = FlowRunFilter(id={"any_": [flow_run_id]})
    # A retried flow run still has the cancelled tasks of its earlier attempts.
    cancelled_task_filter = TaskRunFilter(
        state={"type": {"any_": _CANCELLED_STATES}}, start_time={"after_": datetime.now(UTC)}
    )

    def poll_server() -> None:
        with (
            settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client(sync_client=True) as client,
        ):
            while not finished.wait(_CANCELLATION_POLL_INTERVAL_S):
                with suppress(httpx.HTTPError):  # a lost server does not stop the build
                    state = client.read_flow_run(flow_run_id).state
                    cancelled_tasks = client.read_task_runs(
                        flow_run_filter=flow_run_filter, task_run_filter=cancelled_task_filter
                    )
                    if cancelled_tasks or state.type in _CANCELLED_STATES:
                        executor.close()

    if not is_embedded_server():
        threading.Thread(target=copy_context().run, args=(poll_server,), daemon=True).start()
    try:
        yield
    finally:
        finished.set()
