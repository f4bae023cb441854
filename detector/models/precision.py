"""Numeric precision and backend options of the networks."""

import torch

from labelengine.models import runtime


def configure_backend(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")


def has_bfloat16(device: torch.device) -> bool:
    return runtime.get_dtype() == torch.bfloat16 and runtime.get_device().type == device.type


def enable_mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bfloat16 autocast where the hardware supports it natively; otherwise a no-op."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))
