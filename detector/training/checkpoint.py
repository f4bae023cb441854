"""`checkpoint.pt`: the state that resuming needs."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from detector.models.artifact import WEIGHTS_FILE
from labelengine.errors import LabelEngineError
from labelengine.storage import replace_atomically

CHECKPOINT_FILE = "checkpoint.pt"


def save_checkpoint(directory: Path, state: dict[str, Any]) -> None:
    with replace_atomically(directory / CHECKPOINT_FILE, sync=True) as temporary_path:
        torch.save(state, temporary_path)


def load_checkpoint(directory: Path) -> dict[str, Any] | None:
    """None for a run that has not saved yet."""
    path = directory / CHECKPOINT_FILE
    hint = f"Choose another --out; --init {directory} starts from its saved weights."
    if not path.exists():
        if (directory / WEIGHTS_FILE).exists():
            raise LabelEngineError(f"{directory} is unfinished and has no {path.name}. {hint}")
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes CRCs, but does not verify them
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"CRC mismatch in {member}")
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise LabelEngineError(f"{path} is damaged. {hint}") from error
