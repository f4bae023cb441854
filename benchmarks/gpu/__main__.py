"""Runs each GPU check in its own process, and prints its measurements.

`--tiny` shrinks every model and input, so that the checks themselves can be tested on a CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.gpu import detectors, labellers

CHECKS = detectors.CHECKS | labellers.CHECKS


def run_check(name: str, tiny: bool) -> None:
    import torch

    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        metrics = CHECKS[name](Path(directory), tiny)
    if torch.cuda.is_available():
        metrics["peak_gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
    rounded = {key: float(f"{value:.4g}") for key, value in metrics.items()}
    print(f"{name}: {json.dumps(rounded)}", flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks gpu", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"default: {' '.join(CHECKS)}")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if unknown_names := set(options.checks) - set(CHECKS):
        parser.error(f"unknown checks: {', '.join(sorted(unknown_names))}")
    if options.child:
        run_check(options.checks[0], options.tiny)
        return 0

    import torch

    if not (options.tiny or torch.cuda.is_available()):
        parser.error("torch finds no GPU. Pass --tiny to test the checks on a CPU.")
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    print(f"{device}, torch {torch.__version__}", flush=True)
    start_time, failed_names = time.monotonic(), []
    for name in options.checks or CHECKS:
        command = [sys.executable, "-m", __package__, "--child", name, *["--tiny"] * options.tiny]
        if subprocess.call(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}):
            failed_names.append(name)
    print(f"{time.monotonic() - start_time:.0f} s. Failed: {', '.join(failed_names) or 'none'}.")
    return int(bool(failed_names))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
