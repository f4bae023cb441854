"""`labelengine view`."""

import sys
from contextlib import suppress
from pathlib import Path

from flows.cli.console import stdout


def command(
    corpus: str,
    /,
    *,
    port: int = 0,
    no_browser: bool = False,
    read_only: bool = False,
    work_dir: Path | None = None,
) -> None:
    """Browse a corpus and correct its labels in a local web app.

    Parameters
    ----------
    corpus
        Directory or s3:// URL of the corpus.
    port
        The port on 127.0.0.1; 0 selects a free one.
    no_browser
        Only print the URL.
    read_only
        Allow no edits and no builds.
    work_dir
        The build's --work-dir, if it had one.
    """
    from labelengine.storage import parse_location
    from labelengine.webapp.server import serve_workspace
    from labelengine.webapp.workspace import Workspace

    workspace = Workspace(parse_location(corpus).absolute(), work_dir, read_only)
    build_command = [sys.executable, "-P", "-c", "from flows.cli.app import main; main()", "build"]
    build_command += ["--out", str(workspace.corpus)]
    build_command += ["--work-dir", str(work_dir.absolute())] if work_dir else []

    def print_url(url: str) -> None:
        mode = ", read-only," if workspace.is_read_only else ""
        stdout.print(f"Serving {corpus}{mode} until Ctrl-C at\n{url}")

    with suppress(KeyboardInterrupt):
        serve_workspace(workspace, build_command, port, not no_browser, print_url)
