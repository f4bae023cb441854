"""Validates a training request, and runs it in one process or several."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from detector.data.corpus import CorpusDataset
from detector.models.artifact import WEIGHTS_FILE, read_metadata
from detector.settings.training import DEFAULT_MODEL, TrainSettings, resolve_train_settings
from detector.training import distributed, run
from detector.training.checkpoint import CHECKPOINT_FILE
from detector.training.data import open_training_dataset
from detector.training.distributed import INTERRUPTED_STATUS, DistributedContext
from detector.training.fitting import fit_settings
from detector.training.run import LOCK_FILE, RunConfig
from detector.training.trainer import Trainer
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import list_gpus
from labelengine.models.runtime import check_cuda
from labelengine.settings.base import merge_settings
from labelengine.storage import Location, compute_digest, hash_file, parse_local_path

_ARCHITECTURE_KEYS = ("model", "text_encoder", "rt_ovad", "backbone", "backbone_architecture")


def train(
    corpus: str | Location,
    model: str | None = None,
    *,
    out: str | Path,
    init: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Trains on a corpus, or resumes the run in `out`, and returns the weights' path.

    Without `model`, it trains `cage-timm` with settings fitted to the corpus and the hardware.

    `settings` takes the keys of `--set`, such as `{"steps": 1000, "augment.mosaic": 0}`. `init`
    names a run to fine-tune, which also gives the model. SIGTERM or Ctrl-C saves, and then raises
    SystemExit.
    """
    directory, overrides = (
        parse_local_path(out, "--out"),
        _collect_overrides(model, init, settings or {}),
    )
    count = _get_process_count(resolve_train_settings(overrides))
    with distributed.join_process_group() as context, _lock_run(directory, context):
        config = (
            _configure_run(corpus, directory, init, overrides, count) if context.is_main else None
        )
        config = context.all_gather(config)[0]
        assert config
        if count == 1 or distributed.get_launched_world_size():
            Trainer(config, directory, context).run()
        elif (status := distributed.launch_processes(directory, count)) == INTERRUPTED_STATUS:
            raise SystemExit(INTERRUPTED_STATUS)
        elif status:
            raise LabelEngineError(f"A training process ended with status {status}: see above.")
    return directory / WEIGHTS_FILE


def _collect_overrides(
    model: str | None, init: str | Path | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    overrides = merge_settings(settings, {"model": model} if model else {})
    if init is None:
        return overrides
    previous = read_metadata(init)[0].settings
    if overrides.get("model", previous["model"]) != previous["model"]:
        raise LabelEngineError(
            f"{init} contains a {previous['model']}, so it cannot start a {overrides['model']}. "
            "Omit --model."
        )
    return merge_settings({k: v for k, v in previous.items() if k in _ARCHITECTURE_KEYS}, overrides)


def _configure_run(
    corpus: str | Location,
    directory: Path,
    init: str | Path | None,
    overrides: Mapping[str, Any],
    process_count: int,
) -> RunConfig:
    """Writes `run.json`. A run with progress keeps its fitted values, on any hardware."""
    has_progress = any((directory / name).exists() for name in (CHECKPOINT_FILE, WEIGHTS_FILE))
    previous = run.read_run_config(directory) if has_progress else None
    settings = resolve_train_settings(overrides)
    dataset = open_training_dataset(corpus, settings)
    fitted: dict[str, Any] = {}
    if settings.model == DEFAULT_MODEL:
        fitted = previous.fitted if previous else {}
        fitted = fitted or fit_settings(dataset, settings, overrides, process_count)
        settings = resolve_train_settings(fitted, overrides)
    if settings.batch_size % process_count:
        raise LabelEngineError(
            f"batch_size {settings.batch_size} does not divide among {process_count} processes. "
            "Change it, or machine.processes."
        )
    config = RunConfig(
        corpus=str(dataset.directory),
        data=_hash_training_data(dataset),
        init=str(Path(init).resolve()) if init else None,
        settings=settings.model_dump(mode="json"),
        fitted=fitted,
        length=previous.length if previous else None,
    )
    if previous:
        run.check_resumable(directory, previous, config)
    run.save_run_config(directory, config)
    return config


def _get_process_count(settings: TrainSettings) -> int:
    if list_gpus():
        check_cuda()
    gpu_count = torch.cuda.device_count()
    count = distributed.get_launched_world_size() or settings.machine.processes or max(1, gpu_count)
    if count > gpu_count > 0 and not distributed.get_launched_world_size():
        raise LabelEngineError(
            f"machine.processes is {count}, with {gpu_count} GPUs here. Lower it."
        )
    return count


def _hash_training_data(dataset: CorpusDataset) -> str:
    vocabulary = hash_file(dataset.directory / "vocabulary.json")
    return compute_digest([shard.sha256 for shard in dataset.shards], vocabulary)


@contextmanager
def _lock_run(directory: Path, context: DistributedContext) -> Iterator[None]:
    """Rank 0 locks `directory`."""
    if not context.is_main:
        yield
        return
    run.validate_run_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise LabelEngineError(
            f"Another process is training {directory}. Wait for it, or choose another --out."
        ) from error
    with lock:
        yield
