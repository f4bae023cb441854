"""The parts of a benchmark.

Each candidate runs in a separate process, so that its peak memory is isolated and it warms no
cache for the next. It sets up, times its work once or more, and returns metrics for the check:

    def time_model(directory: Path, timer: Timer) -> Metrics:
        model = load_model(directory)
        for _ in range(5):
            with timer:
                boxes = model(image)
        return {"boxes": len(boxes)}
"""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data"

Metrics = dict[str, Any]


class Timer:
    """Records the wall time of each `with` block."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds.append(time.perf_counter() - self._start)


@dataclass(frozen=True)
class Candidate:
    label: str
    """The implementation, with precision and runtime where they matter."""
    run: Callable[[Path, Timer], Metrics]
    """Takes the benchmark's directory. The metrics must be JSON-serializable."""
    target: float | None = None
    """For a peer: the target speed-up over it."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    """The work and its size."""
    candidates: Mapping[str, Candidate]
    """The first is this project's default; every ratio is relative to it."""
    check: Callable[[dict[str, Metrics]], str]
    """Takes each candidate's metrics, asserts equal quality, and describes the comparison."""
    prepare: Callable[[Path], None] = lambda directory: None
    """Writes the inputs into the benchmark's directory, once and untimed."""
    rounds: int = 3
    """The number of times that each candidate runs, interleaved with the others."""
    needs_data: bool = False
    """Whether it reads the real samples in `DATA_DIRECTORY`."""


def run_labelengine(*arguments: object) -> None:
    """Runs the command as a user does."""
    command = [sys.executable, "-c", "from flows.cli.app import main; main()", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
