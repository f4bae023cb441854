"""Training as a Prefect flow, for scheduling after a build.

It runs `labelengine train` as a subprocess, so that the GPUs' memory and the processes of a
distributed run end with it. A retry resumes from the last checkpoint.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from prefect import flow

from labelengine.errors import LabelEngineError
from labelengine.storage import parse_location


@flow(name="labelengine train", flow_run_name="{out}", persist_result=False)
def train_flow(
    corpus: str | Path,
    model: str | None,
    out: Path,
    init: Path | None = None,
    settings: dict[str, Any] | None = None,
) -> Path:
    """Takes the arguments of `detector.train`, and returns the run's directory."""
    arguments = ["train", str(parse_location(corpus).absolute()), f"--out={out}"]
    arguments += [f"--model={model}"] if model else []
    arguments += [f"--init={init}"] if init else []
    arguments += [f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items()]
    program = [sys.executable, "-P", "-c", "from flows.cli.app import main; main()"]
    with subprocess.Popen([*program, *arguments]) as process:
        try:
            status = process.wait()
        except BaseException:  # Prefect cancels a flow by raising in it
            process.terminate()
            process.wait()  # it saves first
            raise
    if status:
        raise LabelEngineError(f"Training {out} exited with status {status}: see its output above.")
    return out
