import weakref
from pathlib import Path

import pytest
import torch

from labelengine.errors import LabelEngineError
from labelengine.models import runtime
from labelengine.models.hub import ModelFiles

FILES = ModelFiles("acme/model", "1", Path())


@pytest.fixture(autouse=True)
def empty_model_cache(monkeypatch):
    monkeypatch.setattr(runtime, "_loaded_models", {})


def test_earlier_models_are_freed_before_the_next_role_loads():
    load_proposer = runtime.cache_model("proposer")(lambda _: torch.nn.Linear(1, 1))
    proposer = weakref.ref(load_proposer(FILES))
    runtime.cache_model("proposer")(lambda _: "a detector")(FILES)
    assert load_proposer(FILES) is proposer()
    assert runtime.cache_model("vlm")(lambda _: proposer() is None)(FILES)


def test_out_of_memory_while_loading_names_the_model():
    def load(_):
        raise torch.OutOfMemoryError

    with pytest.raises(LabelEngineError, match=r"'acme/model' does not fit in .* memory"):
        runtime.cache_model("vlm")(load)(FILES)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable GPU")
def test_a_worker_with_an_unusable_gpu_stops_with_the_cause(monkeypatch):
    monkeypatch.setenv("LABELENGINE_WORKER_GPU", "0")
    with pytest.raises(LabelEngineError, match=r"cannot use the GPU: .*(NVIDIA|CUDA)"):
        runtime.get_device.__wrapped__()
