"""Imports of optional dependencies."""

import importlib
import json
import shlex
import sys
from importlib import metadata
from types import ModuleType
from typing import Literal

from labelengine.errors import LabelEngineError

_DISTRIBUTION = "uav-label-engine"


def import_extra(module: str, extra: Literal["dask", "onnx"]) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        hint = "Install it with"
        if extra == "onnx" and sys.version_info >= (3, 15):
            hint = "ONNX Runtime has no build for Python 3.15. In a Python 3.14 environment, run"
        raise LabelEngineError(
            f"This command requires the extra '{extra}' ({error}). {hint}: "
            f"pip install {shlex.quote(f'{_DISTRIBUTION}[{extra}] @ {_get_install_url()}')}"
        ) from error


def _get_install_url() -> str:
    """The URL that pip installed the project from (PEP 610), since it is not on PyPI."""
    for distribution in metadata.distributions(name=_DISTRIBUTION):
        if content := distribution.read_text("direct_url.json"):
            origin = json.loads(content)
            if repository := origin.get("vcs_info"):
                return f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
            return origin["url"]
    return "file:///path/to/checkout"
