"""Reads a model's architecture without importing a model library."""

import functools
import json
from typing import Any, Literal

from labelengine.errors import LabelEngineError
from labelengine.models.hub import NOT_DOWNLOADED, ModelFiles

_ZERO_SHOT_TYPES = ("grounding-dino", "mm-grounding-dino", "omdet-turbo", "owlv2", "owlvit")


@functools.cache
def read_config(files: ModelFiles) -> dict[str, Any]:
    """transformers' config.json, or an empty dict if the model has no valid one."""
    try:
        return dict(json.loads((files.path / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def get_model_type(files: ModelFiles) -> str:
    """transformers' name for the architecture, or `checkpoint` for a single file."""
    if files.path.is_file():
        return "checkpoint"
    if "model_type" not in read_config(files) and files.revision != NOT_DOWNLOADED:
        raise LabelEngineError(
            f"{files.path} has no config.json with a `model_type`. Choose a model in the format of "
            "transformers: a hub id, or a directory written by save_pretrained."
        )
    return str(read_config(files).get("model_type"))


def get_detector_type(files: ModelFiles) -> Literal["closed-set", "zero-shot"] | None:
    config = read_config(files)
    if config.get("model_type") in _ZERO_SHOT_TYPES:
        return "zero-shot"
    is_detector = any(a.endswith("ForObjectDetection") for a in config.get("architectures") or ())
    return "closed-set" if is_detector else None
