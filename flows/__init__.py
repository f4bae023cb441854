"""Entry points: the Python API, the Prefect flows and the command line."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flows.api import BuildResult, build
    from flows.build import build_flow  # type: ignore[attr-defined]  # see __setattr__
    from flows.self_training import self_training_flow
    from flows.training import train_flow

__all__ = ["BuildResult", "build", "build_flow", "self_training_flow", "train_flow"]

_MODULES = {
    "BuildResult": "flows.api",
    "build": "flows.api",
    "build_flow": "flows.build",
    "self_training_flow": "flows.self_training",
    "train_flow": "flows.training",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        """Lazy, so that `labelengine --help` imports neither Prefect nor the pipeline."""
        if name not in _MODULES:
            raise AttributeError(f"module 'flows' has no attribute '{name}'")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the submodule `flows.build` must not replace the function `flows.build`."""
        if not (name in _MODULES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
