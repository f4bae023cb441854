"""Loads one process's samples of each step, in micro-batches that fit its memory."""

import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import cv2
import torch
from torch.utils.data import DataLoader

from detector.data.batch import Batch, collate_samples
from detector.data.sampler import StepBatchSampler
from detector.data.samples import TrainingSet
from detector.models.precision import has_bfloat16
from detector.settings.training import TrainSettings
from detector.training.distributed import DistributedContext
from labelengine.execution.hardware import get_core_count

# Activations kept for the backward pass, in float32 bytes per image pixel.
_BYTES_PER_PIXEL = {"s": 1000, "m": 1900, "l": 3000, "ovad": 4500, "timm": 1500}
_CPU_BYTES = 2**31


def get_micro_batch_size(settings: TrainSettings, device: torch.device) -> int:
    if settings.machine.batch:
        return settings.machine.batch
    image_size = settings.augment.window or settings.image_size * (1 + settings.augment.multi_scale)
    per_image = image_size**2 * _BYTES_PER_PIXEL[settings.model.rpartition("-")[2]]
    if device.type != "cuda":
        return max(2, int(_CPU_BYTES / per_image))
    # bfloat16 halves the activations; the other half is reserved for workspaces and the loss.
    available_bytes = torch.cuda.get_device_properties(device).total_memory * 0.8 - 2**31
    uses_bfloat16 = settings.machine.mixed_precision and has_bfloat16(device)
    return max(1, int(available_bytes / per_image / (1 if uses_bfloat16 else 2)))


@contextmanager
def open_loader(
    samples: TrainingSet, steps: range, context: DistributedContext
) -> Iterator[Iterator[list[Batch]]]:
    """Yields the micro-batches of each of `steps`."""
    settings = samples.settings
    micro_batch_size = min(context.all_gather(get_micro_batch_size(settings, context.device)))
    micro_batches = math.ceil(settings.batch_size / context.world_size / micro_batch_size)
    on_gpu = context.device.type == "cuda"
    workers = settings.machine.workers
    if workers is None:
        workers = min(12, get_core_count() // torch.cuda.device_count()) if on_gpu else 0

    partition = context.rank, context.world_size, micro_batches
    loader = DataLoader(
        samples,
        batch_sampler=StepBatchSampler(settings, len(samples.corpus), steps, *partition),
        collate_fn=collate_samples,
        num_workers=workers,
        worker_init_fn=_initialize_worker,
        pin_memory=on_gpu,
        # Python 3.14's default, forkserver, would rerun a script that has no `__main__` guard.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    stream = iter(loader)
    try:
        yield (list(islice(stream, micro_batches)) for _ in steps)
    finally:
        if workers:  # they ignore the SIGTERM sent at exit, so joining them would block
            stream._shutdown_workers()  # type: ignore[attr-defined]


def _initialize_worker(_: int) -> None:
    """Ctrl-C and Slurm signal every process, but workers must outlive the final checkpoint."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    cv2.setNumThreads(0)
