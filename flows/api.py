"""`flows.build`: runs `build_flow`, but imports Prefect only if there is work to do."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from flows.server import PrefectServerError, connect_to_prefect
from labelengine.core.extras import import_extra
from labelengine.errors import LabelEngineError
from labelengine.execution.factory import get_hardware
from labelengine.pipeline.build import Build, BuildResult, estimate_build, open_build
from labelengine.pipeline.request import BuildRequest, create_build_request
from labelengine.settings.models import ModelSet

Target = str | Path


def build(
    targets: Target | Sequence[Target],
    out: Target,
    *,
    models: ModelSet | None = None,
    endpoint: str | None = None,
    settings: Mapping[str, Any] | None = None,
    holdouts: Sequence[Target] = (),
    remove: Sequence[str] = (),
    replace: Sequence[str] = (),
    skip_missing: bool = False,
    self_train: bool = False,
    until: str | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    data_root: Target | None = None,
    work_dir: Target | None = None,
    quiet: bool = False,
) -> BuildResult:
    """Builds or updates the corpus `out`. The parameters are those of `labelengine build`.

    `settings` takes dotted keys, as in `{"tiles.size": 800}`. Raises `LabelEngineError`.
    """
    if scheduler is not None:
        import_extra("distributed", "dask")
    parameters: dict[str, Any] = {
        "targets": _to_strings(targets),
        "out": str(out),
        "models": models,
        "endpoint": endpoint,
        "settings": dict(settings or {}),
        "holdouts": _to_strings(holdouts),
        "remove": _to_strings(remove),
        "replace": _to_strings(replace),
        "skip_missing": skip_missing,
        "until": until,
        "data_root": str(data_root) if data_root else None,
        "work_dir": str(work_dir) if work_dir else None,
    }
    request = create_build_request(**parameters, dry_run=dry_run, on_cluster=scheduler is not None)
    if self_train:
        return _self_train(
            request, parameters | {"scheduler": scheduler, "workers": workers, "quiet": quiet}
        )
    if dry_run:
        return estimate_build(request, get_hardware(scheduler, workers))
    with open_build(request) as opened:
        if not opened.is_up_to_date:
            run_flow(opened, **parameters, scheduler=scheduler, workers=workers, quiet=quiet)
    return opened.result


def run_flow(opened: Build, **parameters: Any) -> None:
    try:
        with _translate_cancellation(), connect_to_prefect():
            from flows.build import build_flow, current_build

            token = current_build.set(opened)
            try:
                build_flow(**parameters)
            finally:
                current_build.reset(token)
    except PrefectServerError as error:
        if not opened.is_published:
            raise
        opened.result.notes.append(
            f"The build is complete, but its flow run is still open. {error}"
        )


def _self_train(request: BuildRequest, parameters: dict[str, Any]) -> BuildResult:
    from detector.settings.training import resolve_train_settings
    from labelengine.pipeline import self_training

    if not request.includes_stage("propose"):
        raise LabelEngineError(
            f"--until {request.until} stops before training. Omit it, or omit --self-train."
        )
    training_settings = request.settings.get(self_training.SETTINGS_SECTION, {})
    if not isinstance(training_settings, Mapping):
        raise LabelEngineError(
            "self_training is a section. Set a key, as in self_training.max_minutes."
        )
    resolve_train_settings(training_settings)  # fails before any work
    if request.dry_run:
        hardware = get_hardware(parameters["scheduler"], parameters["workers"])
        return self_training.estimate_self_training(request, hardware)
    with _translate_cancellation(), connect_to_prefect():
        from flows.self_training import self_training_flow

        return cast(BuildResult, self_training_flow(**parameters))  # a cancellation raises


@contextmanager
def _translate_cancellation() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from prefect.exceptions import CancelledRun

        if not isinstance(error, CancelledRun):
            raise
        raise LabelEngineError(
            "The flow run was cancelled on the Prefect server. Completed jobs are kept: rerun the "
            "command to resume."
        ) from None


def _to_strings(values: Target | Sequence[Target]) -> list[str]:
    items = [values] if isinstance(values, str | os.PathLike) else values
    return [str(item) for item in items]
