"""One optimiser step: mixed precision, accumulation, and gradient synchronisation."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from detector.data.batch import Batch
from detector.models.base import Network, to_network_input
from detector.models.precision import enable_mixed_precision
from detector.settings.training import TrainSettings
from detector.training.distributed import DistributedContext


class _LossModule(nn.Module):
    """DDP hooks into `forward`, so the loss is computed in one."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, text: Tensor, batch: Batch) -> dict[str, Tensor]:
        return self.network.compute_losses(to_network_input(batch.images), text, batch)


class TrainingStep:
    def __init__(
        self, network: Network, texts: Tensor, settings: TrainSettings, context: DistributedContext
    ) -> None:
        self._texts, self._settings, self._context = texts.to(context.device), settings, context
        self._loss_module: nn.Module = _LossModule(network)
        if context.world_size > 1:
            self._loss_module = DistributedDataParallel(
                self._loss_module,
                device_ids=[context.device] if context.device.type == "cuda" else None,
                # A batch with no box denoises nothing, and a softmax cancels its keys' biases.
                find_unused_parameters=settings.model == "rt-ovad",
            )
        # YOLO's learning rates are for a loss summed over images, RT-OVAD's for their mean.
        self._scale = 1 if settings.model == "rt-ovad" else settings.batch_size

    def backward(self, micro_batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Accumulates this process's gradients, and returns its contribution to the losses."""
        totals: dict[str, Tensor] = defaultdict(
            lambda: torch.zeros((), device=self._context.device)
        )
        for micro_batch in micro_batches:
            batch = micro_batch.to(self._context.device)
            fraction = len(batch.images) / self._settings.batch_size
            loss_module = self._loss_module
            is_accumulating = self._context.world_size > 1 and micro_batch is not micro_batches[-1]
            with loss_module.no_sync() if is_accumulating else nullcontext():  # type: ignore[operator]
                with enable_mixed_precision(
                    self._context.device, self._settings.machine.mixed_precision
                ):
                    losses = loss_module(self._texts[batch.prompts], batch)
                # DDP averages over processes, but their contributions must be summed.
                total = torch.stack([*losses.values()]).sum()
                (total * fraction * self._context.world_size * self._scale).backward()
            for name, value in losses.items():
                totals[name] += value.detach() * fraction
        return totals
