"""The fixed cost of a build: ten images, beside a Prefect flow that does nothing."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import time_build, write_yolo_source

IMAGE_COUNT = 10
STOCK_FLOW = """
from prefect import flow, task

@task
def one():
    return 1

@flow
def stock():
    return one()

assert stock() == 1
"""


def run_stock_flow(directory: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if "PREFECT" not in name}
    environment |= {
        "PREFECT_HOME": str(directory / "prefect"),
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    command = [sys.executable, directory / "stock.py"]
    subprocess.run(command, env=environment, check=True, capture_output=True)


def prepare_inputs(directory: Path) -> None:
    files = sorted(DATA_DIRECTORY.glob("cats-vehicles/images/*"))[:IMAGE_COUNT]
    write_yolo_source(directory, [file.read_bytes() for file in files], IMAGE_COUNT, max_boxes=10)
    (directory / "stock.py").write_text(STOCK_FLOW)
    run_stock_flow(directory)  # creates its database


def time_stock_flow(directory: Path, timer: Timer) -> Metrics:
    with timer:
        run_stock_flow(directory)
    return {}


def check_counts(metrics: dict[str, Metrics]) -> str:
    assert metrics["labelengine"]["rows"] == IMAGE_COUNT, metrics
    return f"Wrote {IMAGE_COUNT} rows with {metrics['labelengine']['objects']} boxes, and a report."


ROW = Benchmark(
    "small-build",
    "A ten-image FOD build, whole command",
    {
        "labelengine": Candidate("labelengine build", time_build),
        "peer": Candidate("A stock one-task Prefect flow with a warm database", time_stock_flow, 2),
    },
    check_counts,
    prepare_inputs,
    needs_data=True,
)
