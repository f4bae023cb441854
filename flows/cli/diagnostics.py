"""The checks of `labelengine doctor`."""

import platform
import subprocess
from collections.abc import Iterator
from typing import Literal, NamedTuple

from labelengine import __version__
from labelengine.core.extras import import_extra
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import get_core_count, get_memory_limit, list_gpus
from labelengine.models.hub import NOT_DOWNLOADED, disable_downloads, locate_model
from labelengine.models.vlm import check_endpoint
from labelengine.settings import Settings
from labelengine.settings.models import MODEL_SETS, ModelSettings

_PAPER_GPU_MEMORY_GB = 24


class Diagnostic(NamedTuple):
    name: str
    status: Literal["ok", "absent", "failed"]  # an absent component is optional
    detail: str


def run_diagnostics(settings: Settings) -> Iterator[Diagnostic]:
    yield Diagnostic("Python", "ok", f"{platform.python_version()}, labelengine {__version__}")
    memory = f"{get_memory_limit() / 1e9:.0f} GB of memory"
    yield Diagnostic("CPU", "ok", f"{get_core_count()} cores, {memory}")
    yield from _check_torch()
    for model_set in MODEL_SETS:
        models = (
            settings.models if model_set == settings.models.set else ModelSettings(set=model_set)
        )
        yield _check_models(models)
    yield _check_extra("onnxruntime", "onnx")
    yield _check_extra("distributed", "dask")
    yield _check_endpoint(settings)


def _check_torch() -> Iterator[Diagnostic]:
    try:
        import torch

        from labelengine.models.runtime import check_cuda, get_dtype
    except (ImportError, OSError) as error:
        yield Diagnostic("torch", "failed", f"It does not import ({error}). Reinstall it.")
        return
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    precision = str(get_dtype()).removeprefix("torch.")
    yield Diagnostic(
        "torch", "ok", f"{torch.__version__}, built {build}; models run in {precision}"
    )
    if not list_gpus():
        yield Diagnostic("GPU", "absent", "The small models run; the paper models need --endpoint.")
        return
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    versions = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    driver = "driver " + versions.partition("\n")[0]
    try:
        check_cuda()
    except LabelEngineError as error:
        yield Diagnostic("GPU", "failed", f"{driver}. {error}")
        return
    for index in range(torch.cuda.device_count()):
        properties = torch.cuda.get_device_properties(index)
        gigabytes = properties.total_memory / 1e9
        detail = f"{properties.name}, {gigabytes:.0f} GB, {driver}"
        if gigabytes < _PAPER_GPU_MEMORY_GB:
            detail += f". The paper models need {_PAPER_GPU_MEMORY_GB} GB, or --endpoint."
        yield Diagnostic(f"GPU {index}", "ok", detail)


def _check_models(models: ModelSettings) -> Diagnostic:
    name, model_names = f"{models.set} models", models.list_model_names()
    with disable_downloads():
        missing = [item for item in model_names if locate_model(item).revision == NOT_DOWNLOADED]
    if not missing:
        return Diagnostic(name, "ok", f"Cached: {', '.join(model_names)}")
    hint = f"They download on first use, or with `labelengine fetch --models {models.set}`."
    return Diagnostic(name, "absent", f"Not cached: {', '.join(missing)}. {hint}")


def _check_extra(module: str, extra: Literal["dask", "onnx"]) -> Diagnostic:
    try:
        return Diagnostic(
            f"{extra} extra", "ok", f"{module} {import_extra(module, extra).__version__}"
        )
    except LabelEngineError as error:
        return Diagnostic(f"{extra} extra", "absent", str(error))


def _check_endpoint(settings: Settings) -> Diagnostic:
    if not settings.endpoint.url:
        return Diagnostic("Endpoint", "absent", "Pass --endpoint URL to test one.")
    try:
        check_endpoint(settings)
    except LabelEngineError as error:
        return Diagnostic("Endpoint", "failed", str(error))
    return Diagnostic("Endpoint", "ok", "It serves the model, accepts images and returns JSON.")
