"""A run's directory and its `run.json`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from detector.settings.training import TrainSettings
from labelengine.errors import LabelEngineError
from labelengine.settings.base import validate_model
from labelengine.storage import PARTIAL_SUFFIX, write_atomically

RUN_CONFIG_FILE = "run.json"

LOCK_FILE = ".lock"


# A resumed run may change these. The other `validation` settings choose rows or weights.
_MUTABLE_KEYS = ("machine.", "validation.times", "validation.images")


class RunLength(Struct):
    steps: int
    validations: int
    seconds: float | None = None  # estimated


class RunConfig(Struct):
    corpus: str
    data: str  # a digest of the training shards and the vocabulary
    init: str | None
    settings: dict[str, Any]
    fitted: dict[str, Any] = {}  # the settings that were fitted to the corpus and the hardware
    length: RunLength | None = None  # fitted to `max_minutes`


def read_run_config(directory: Path) -> RunConfig:
    try:
        return msgspec.json.decode((directory / RUN_CONFIG_FILE).read_bytes(), type=RunConfig)
    except msgspec.DecodeError as error:
        raise LabelEngineError(
            f"{directory / RUN_CONFIG_FILE} is damaged ({error}). "
            "Restore it, or choose another --out."
        ) from error


def validate_run_directory(directory: Path) -> None:
    """Refuses a non-empty directory that is not a run."""
    names = {path.name for path in directory.iterdir()} if directory.exists() else set()
    foreign_names = [name for name in names - {LOCK_FILE} if not name.endswith(PARTIAL_SUFFIX)]
    if foreign_names and RUN_CONFIG_FILE not in names:
        raise LabelEngineError(f"{directory} is not empty and is not a run. Choose another --out.")


def check_resumable(directory: Path, previous: RunConfig, config: RunConfig) -> None:
    """A run that has made progress accepts only its original configuration."""
    # Validation adds the defaults of settings that are newer than the run.
    old_settings = validate_model(
        TrainSettings, previous.settings, str(directory / RUN_CONFIG_FILE)
    )
    old_values = dict(_flatten_settings(old_settings.model_dump(mode="json")))
    changed = [
        f"{key} was {old_values.get(key)}, now {value}"
        for key, value in _flatten_settings(config.settings)
        if old_values.get(key) != value and not key.startswith(_MUTABLE_KEYS)
    ]
    if (previous.init is None) != (config.init is None):
        changed.append(f"--init was {previous.init}, now {config.init}")
    hint = f"or choose another --out; --init {directory} starts from this run's weights."
    if changed:
        raise LabelEngineError(
            f"{directory} is a run with other settings ({'; '.join(changed)}). "
            f"Repeat its settings, {hint}"
        )
    if previous.data != config.data:
        raise LabelEngineError(
            f"{directory} was trained on other shards or another vocabulary than "
            f"{config.corpus} now contains. Restore that corpus, {hint}"
        )


def save_run_config(directory: Path, config: RunConfig) -> None:
    content = msgspec.json.format(msgspec.json.encode(config)) + b"\n"
    write_atomically(directory / RUN_CONFIG_FILE, content, sync=True)


def _flatten_settings(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
