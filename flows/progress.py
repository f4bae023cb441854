"""Progress bars on a terminal, and plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

from labelengine.execution.jobs import JobGroup

_LOG_INTERVAL_S = 60


@contextmanager
def track_progress(group: JobGroup, console: Console) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar by a number of images."""
    display = progress.Progress(
        progress.TextColumn("{task.description:<17}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
    total = group.image_count
    task_id = display.add_task(group.title, total=total)
    start_time = log_time = time.monotonic()

    def advance(image_count: int) -> None:
        nonlocal log_time
        display.advance(task_id, image_count)
        if not console.is_terminal and time.monotonic() - log_time > _LOG_INTERVAL_S:
            log_time = time.monotonic()
            elapsed = timedelta(seconds=round(log_time - start_time))
            console.print(f"{group.title}: {display.tasks[0].completed:,} of {total:,}, {elapsed}")

    with display:
        yield advance
