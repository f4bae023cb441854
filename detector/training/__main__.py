"""Entry point of the processes that `distributed.launch_processes` starts."""

import os
import sys
import threading
from pathlib import Path

from detector.training.trainer import train_from_config
from labelengine.errors import LabelEngineError


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        train_from_config(Path(sys.argv[1]))
    except (LabelEngineError, OSError) as error:
        sys.exit(f"Error: {error}")
