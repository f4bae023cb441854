"""Prints a source's counts and problems for `add` and `check`."""

from flows.cli.console import stdout
from labelengine.recipes.check import CheckResult

_MAX_PRINTED_LABELS = 40


def print_check_result(result: CheckResult) -> None:
    counts = {
        "image": result.images,
        "video": result.videos,
        "object": result.objects,
        "ignore region": result.ignored,
    }
    totals = [
        f"{count:,} {noun}{'s' * (count != 1)}"
        for noun, count in counts.items()
        if count or noun == "object"
    ]
    stdout.print(f"{result.name}: {', '.join(totals)}", style="bold")
    if result.splits:
        stdout.print(f"  Splits: {', '.join(f'{name} {n:,}' for name, n in result.splits.items())}")
    labels = list(result.labels.items())
    for name, count in labels[:_MAX_PRINTED_LABELS]:
        stdout.print(f"  {count:>9,}  {'class ' * name.isdecimal()}{name}")
    if len(labels) > _MAX_PRINTED_LABELS:
        stdout.print(f"  and {len(labels) - _MAX_PRINTED_LABELS:,} more; `check --json` lists all")
    for problem in result.problems:
        stdout.print(f"  Problem: {problem}", style="yellow")
