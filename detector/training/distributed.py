"""Distributed training: process launch, collectives and termination signals."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor

INTERRUPTED_STATUS = 128 + signal.SIGTERM  # after a signal and a successful checkpoint
_RENDEZVOUS = "LABELENGINE_RENDEZVOUS"


@dataclass(frozen=True)
class DistributedContext:
    rank: int
    world_size: int
    device: torch.device

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_reduce(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            dist.all_reduce(values)
        return values

    def all_gather[T](self, item: T) -> list[T]:
        items = [item] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(items, item)
        return items


def get_launched_world_size() -> int:
    """The world size if `launch_processes` or torchrun started this process, else 0."""
    return int(os.environ.get("WORLD_SIZE", "0")) if "LOCAL_RANK" in os.environ else 0


@contextmanager
def join_process_group() -> Iterator[DistributedContext]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        local_rank = int(os.environ["LOCAL_RANK"]) if get_launched_world_size() else 0
        device = torch.device("cuda", local_rank)
        torch.cuda.set_device(device)
    if not get_launched_world_size():
        yield DistributedContext(0, 1, device)
        return
    context = DistributedContext(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=os.environ.get(_RENDEZVOUS, "env://"),
        rank=context.rank,
        world_size=context.world_size,
        timeout=timedelta(hours=1),  # rank 0 may have many prompts to encode
    )
    try:
        yield context
    finally:
        dist.destroy_process_group()


@contextmanager
def handle_termination(action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` on SIGTERM or Ctrl-C, instead of terminating the process."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    previous_handlers = {signum: signal.signal(signum, lambda *_: action()) for signum in signals}
    try:
        yield
    finally:
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)


def launch_processes(run: Path, count: int) -> int:
    """Trains `run` in `count` processes on this machine, and returns the worst exit status."""
    with tempfile.TemporaryDirectory() as temporary_path:
        # File rendezvous and loopback sockets: no port is exposed to the network.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        environment = {
            "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count)),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
            **os.environ,
            "WORLD_SIZE": str(count),
            _RENDEZVOUS: Path(temporary_path, "rendezvous").as_uri(),
        }
        children = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", "detector.training", run],
                stdin=subprocess.PIPE,  # a child exits at end of file
                env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(count)
        ]

        def terminate_children() -> None:
            for child in children:
                child.terminate()

        try:
            with handle_termination(terminate_children):
                return _wait_for_processes(children)
        finally:
            for child in children:
                with child:
                    child.kill()


def _wait_for_processes(children: Sequence[subprocess.Popen[bytes]]) -> int:
    """Returns at the first failure, since the other processes would block on a collective."""
    while True:
        statuses = [child.poll() for child in children]
        if failures := [
            status for status in statuses if status not in (None, 0, INTERRUPTED_STATUS)
        ]:
            return failures[0] or 1
        if None not in statuses:
            return max(status or 0 for status in statuses)
        time.sleep(0.1)
