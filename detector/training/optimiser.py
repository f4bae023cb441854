"""The optimiser, its schedule, and the moving average of the weights."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from detector.models.base import Network
from detector.settings.training import TrainSettings

_SGD_MIN_STEPS = 10_000
_EMA_RAMP_STEPS = 2000


class Schedule:
    """Sets each step's learning rate, from the step number alone, so it has no state."""

    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        steps: int,
        row_count: int,
        label_count: int,
    ) -> None:
        self._options = options = settings.optimiser
        self._steps = steps
        epoch_warmup = options.warmup_epochs * row_count / settings.batch_size
        self._warmup = max(1, min(max(options.warmup_steps, epoch_warmup), steps / 10))
        self._sgd = options.name == "sgd" or (options.name == "auto" and steps > _SGD_MIN_STEPS)
        prompts = min(label_count, settings.prompts.count)
        self._lr = options.lr or (0.01 if self._sgd else 0.01 / (4 + prompts))
        decay = options.weight_decay
        decay = 5e-4 * settings.batch_size / 64 if decay is None else decay
        groups = _group_parameters(network, decay)
        self.optimiser = (
            torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=True)
            if self._sgd
            else torch.optim.AdamW(groups, fused=True)
        )
        self._norms = [
            (module, module.momentum)
            for module in network.modules()
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm) and module.momentum
        ]

    def prepare_step(self, step: int) -> None:
        """Sets the hyperparameters of `step`, counted from 0."""
        warmup_fraction = min(1.0, (step + 1) / self._warmup)
        decay = 1 - (1 - self._options.final_lr) * min(1, step / self._steps)
        self.lr = lr = self._lr * warmup_fraction * decay
        for group in self.optimiser.param_groups:
            group["lr"] = lr * (self._options.backbone_lr if group["backbone"] else 1)
            if self._sgd:
                group["momentum"] = 0.8 + 0.1 * warmup_fraction
        # Running statistics start as placeholders, which would bias a short run.
        for norm, momentum in self._norms:
            norm.momentum = max(momentum, 5 / (step + 5))


def _group_parameters(network: Network, decay: float) -> list[dict[str, object]]:
    """Biases and norms are not decayed."""
    in_backbone = set(network.backbone.parameters())
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            groups.setdefault((parameter in in_backbone, parameter.ndim > 1), []).append(parameter)
    return [
        {"params": parameters, "backbone": backbone, "weight_decay": decay if decays else 0.0}
        for (backbone, decays), parameters in groups.items()
    ]


class ModelEma:
    """An exponential moving average of parameters and buffers; these are the saved weights."""

    def __init__(self, network: Network, decay: float) -> None:
        state = network.state_dict()
        self.weights = {name: value.clone() for name, value in state.items()}
        names = [name for name, value in state.items() if value.is_floating_point()]
        self._source = [state[name] for name in names]
        self._averaged = [self.weights[name] for name in names]
        self._decay = decay

    def update(self, steps_done: int) -> None:
        decay = self._decay * (1 - math.exp(-steps_done / _EMA_RAMP_STEPS))
        torch._foreach_lerp_(self._averaged, self._source, 1 - decay)

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        for name, value in self.weights.items():
            value.copy_(weights[name])
