"""The cores, memory and GPUs that this process may use."""

import functools
import math
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Hardware:
    core_count: int
    gpu_count: int

    def __str__(self) -> str:
        cores = f"{self.core_count} core{'s' * (self.core_count > 1)}"
        gpus = f"{self.gpu_count} GPU{'s' * (self.gpu_count > 1)}"
        return f"{cores} and {gpus}" if self.gpu_count else cores


def get_core_count() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (math.ceil(quota / period) for quota, period in _read_cgroup_limits("cpu.max"))
    return min([count or 1, *quotas])


def get_memory_limit() -> int:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *(limit for (limit,) in _read_cgroup_limits("memory.max"))])


@functools.cache
def list_gpus() -> list[str]:
    """The ids of the visible GPUs. Uses nvidia-smi, since importing torch takes seconds."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    count = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    indices = [str(index) for index in range(count)]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return indices
    # CUDA ignores the first invalid id and all that follow it.
    ids = map(str.strip, visible.split(","))
    return list(takewhile(lambda gpu: gpu in indices or gpu.startswith(("GPU-", "MIG-")), ids))


def _read_cgroup_limits(file_name: str) -> Iterator[list[int]]:
    """The limits that a container or Slurm job sets in this process's cgroup and its ancestors."""
    lines = _PROCESS_CGROUP_FILE.read_text().splitlines() if _PROCESS_CGROUP_FILE.exists() else []
    for group in (Path(line.removeprefix("0::/")) for line in lines if line.startswith("0::/")):
        for path in (_CGROUP_ROOT / ancestor / file_name for ancestor in (group, *group.parents)):
            if os.access(path, os.R_OK) and "max" not in (text := path.read_text()):
                yield [int(field) for field in text.split()]
