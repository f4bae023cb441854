"""`labelengine doctor`."""

import json
import sys

from flows.cli.console import stdout
from flows.cli.options import AsJson, Assignments


def command(
    *, endpoint: str | None = None, assignments: Assignments = (), as_json: AsJson = False
) -> None:
    """Show what this machine can run. It downloads nothing, and exits with 1 if a check fails.

    Parameters
    ----------
    endpoint
        An OpenAI-compatible server to test with one request.
    """
    from flows.cli.diagnostics import run_diagnostics
    from labelengine.settings import Settings
    from labelengine.settings.base import merge_settings, parse_assignments, validate_model

    values = merge_settings(
        parse_assignments(assignments), {"endpoint.url": endpoint} if endpoint else {}
    )
    results = list(run_diagnostics(validate_model(Settings, values, "Settings")))
    if as_json:
        print(json.dumps([result._asdict() for result in results], indent=2))
    else:
        for result in results:
            style = "red" if result.status == "failed" else None
            stdout.print(f"{result.name:<13} {result.status:<8} {result.detail}", style=style)
    if any(result.status == "failed" for result in results):
        sys.exit(1)
