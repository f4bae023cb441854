"""The device and precision of inference, and the cache of loaded models."""

import functools
import gc
import os
import warnings
from collections.abc import Callable

import torch

from labelengine.errors import LabelEngineError
from labelengine.models.hub import ModelFiles

_loaded_models: dict[tuple[str, object, ModelFiles], object] = {}


@functools.cache
def get_device() -> torch.device:
    """A worker sees at most one GPU. One that was assigned a GPU never falls back to the CPU."""
    if os.environ.get("LABELENGINE_WORKER_GPU"):
        check_cuda()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@functools.cache
def get_dtype() -> torch.dtype:
    """bfloat16 where the hardware supports it natively, else float32."""
    if get_device().type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def check_cuda() -> None:
    """Runs one CUDA kernel. `nvidia-smi` also lists GPUs that this torch build cannot use."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # torch reports an unsupported GPU only as a warning
        try:
            matrix = torch.ones(8, 8, device="cuda")
            (matrix @ matrix).sum().item()
        except (RuntimeError, AssertionError) as error:  # AssertionError: a CPU-only build
            causes = [str(error).strip().splitlines()[0], *(str(item.message) for item in caught)]
            cause = " ".join(" ".join(causes).split())
            raise LabelEngineError(
                f"torch {torch.__version__} cannot use the GPU: {cause}\n"
                "Update the NVIDIA driver, install a torch build that supports this GPU, or set "
                'CUDA_VISIBLE_DEVICES="" to run on the CPU.'
            ) from error


def cache_model[Model](
    role: str,
) -> Callable[[Callable[[ModelFiles], Model]], Callable[[ModelFiles], Model]]:
    """Memoizes a model loader. Loading frees the models of other roles: stages run in turn."""

    def decorate(load: Callable[[ModelFiles], Model]) -> Callable[[ModelFiles], Model]:
        def load_cached(files: ModelFiles) -> Model:
            key = role, load, files
            if key not in _loaded_models:
                release_models(keep_role=role)
                try:
                    _loaded_models[key] = load(files)
                except (torch.OutOfMemoryError, MemoryError) as error:
                    raise create_memory_error(files.id) from error
            return _loaded_models[key]  # type: ignore[return-value]

        return load_cached

    return decorate


def release_models(keep_role: str | None = None) -> None:
    if unused_keys := [key for key in _loaded_models if key[0] != keep_role]:
        for key in unused_keys:
            del _loaded_models[key]
        gc.collect()  # hooks and patched methods form reference cycles
        torch.cuda.empty_cache()


def create_memory_error(model_id: str) -> LabelEngineError:
    return LabelEngineError(
        f"'{model_id}' does not fit in {get_device().type.upper()} memory. Stop other programs "
        "that use it, choose a smaller model under `models`, or serve the vision-language model "
        "elsewhere and pass --endpoint."
    )


def silence_transformers() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
