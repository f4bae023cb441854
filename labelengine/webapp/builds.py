"""Runs `labelengine build` for the page, in a child process."""

import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO, Any

_OUTPUT_TAIL_BYTES = 2000


class BuildRunner:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None

    def start_build(self) -> None:
        """Does nothing while the previous build is running."""
        if self._process and self._process.poll() is None:
            return
        if self._output:
            self._output.close()
        # Append mode, because the child process shares this file's offset.
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=self._output, stderr=subprocess.STDOUT
        )

    def get_status(self) -> dict[str, Any]:
        if not (self._process and self._output):
            return {"state": "idle", "output": ""}
        state = {None: "running", 0: "succeeded"}.get(self._process.poll(), "failed")
        self._output.seek(max(0, self._output.seek(0, 2) - _OUTPUT_TAIL_BYTES))
        return {"state": state, "output": self._output.read().decode(errors="replace")}
