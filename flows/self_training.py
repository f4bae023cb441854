"""`build --self-train` as a Prefect flow: build the human labels, train on them, label the rest."""

import shutil
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from flows.build import build_flow, current_build
from flows.training import train_flow
from labelengine.pipeline.build import Build, BuildResult, open_build
from labelengine.pipeline.request import create_build_request
from labelengine.pipeline.self_training import (
    create_student_request,
    create_teacher_request,
    prepare_teacher,
)
from labelengine.settings.models import ModelSet
from labelengine.storage import replace_atomically


@flow(name="labelengine self-train", flow_run_name="{out}", persist_result=False)
def self_training_flow(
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
    """Takes the parameters of `build_flow`. Settings under `self_training.` go to the training."""
    parameters: dict[str, Any] = {
        "targets": targets,
        "out": out,
        "models": models,
        "endpoint": endpoint,
        "settings": settings,
        "holdouts": holdouts or [],
        "remove": remove or [],
        "replace": replace or [],
        "skip_missing": skip_missing,
        "until": until,
        "data_root": data_root,
        "work_dir": work_dir,
    }
    request = create_build_request(**parameters, on_cluster=scheduler is not None)
    parameters |= {"scheduler": scheduler, "workers": workers, "quiet": quiet}

    with open_build(create_teacher_request(request)) as first_pass:
        if isinstance(result := _run_build(first_pass, parameters), State):
            return result
        teacher, row_count = prepare_teacher(first_pass, request)
    directory = teacher.get_directory(request.work_dir)
    weights = teacher.get_weights_path(request.work_dir)
    is_trained = weights.exists()
    if not is_trained:
        train_teacher(directory, teacher.settings, weights)
    shutil.rmtree(directory / "corpus", ignore_errors=True)

    with open_build(create_student_request(request, teacher)) as second_pass:
        if isinstance(result := _run_build(second_pass, parameters), State):
            return result
    worked = second_pass.result.worked
    for stage, image_count in first_pass.result.worked.items():
        worked[stage] = worked.get(stage, 0) + image_count
    if not is_trained:
        worked["train"] = row_count
    return second_pass.result


@task(name="train", task_run_name="Training", cache_policy=NO_CACHE, persist_result=False)
def train_teacher(directory: Path, settings: dict[str, Any], weights: Path) -> None:
    """Resumes the run in `directory`, and copies its final weights to `weights`."""
    run = train_flow.fn(directory / "corpus", None, directory / "run", settings=settings)
    with replace_atomically(weights, sync=True) as temporary_path:
        shutil.copyfile(run / weights.name, temporary_path)


def _run_build(build: Build, parameters: dict[str, Any]) -> BuildResult | State:
    """Runs the build's tasks in the current flow run. A `State` reports a cancellation."""
    token = current_build.set(build)
    try:
        return build_flow.fn(**parameters)
    finally:
        current_build.reset(token)
