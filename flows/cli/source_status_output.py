"""The output of `sources` and `fetch`."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress

from flows.cli.console import stderr, stdout
from labelengine.recipes.download_plan import (
    MEGABITS_PER_SECOND,
    DownloadEstimate,
    estimate_download,
)
from labelengine.recipes.source_status import SourceStatus
from labelengine.sources.download import ProgressCallback
from labelengine.storage import Location


def serialize_status(status: SourceStatus) -> dict[str, Any]:
    keys = {"name", "kind", "root", "description", "license", "commercial", "official_images"}
    return status.manifest.model_dump(mode="json", include=keys) | {
        "state": status.state,
        "images": status.image_count,
        "get": _get_download_method(status),
        "remedy": status.hint,
        "download_bytes": estimate_download([status.manifest]).download_bytes or None,
    }


def print_status_table(statuses: list[SourceStatus], data_root: Location | None) -> None:
    width = max(len(status.manifest.name) for status in statuses) + 2
    format_row = f"{{:<{width}}}{{:<6}}{{:<14}}{{:>8}}{{:>10}}{{:>8}}  {{:<9}}{{}}".format
    header = "Source", "Kind", "State", "Images", "Official", "GB", "Get", "Licence"
    stdout.print(format_row(*header))
    for status in statuses:
        manifest, method = status.manifest, _get_download_method(status)
        counts = (f"{n:,}" if n else "" for n in (status.image_count, manifest.official_images))
        estimate = estimate_download([manifest])
        prefix = "~" if estimate.estimated_sources else ""
        size = "?" if estimate.unknown_sources else f"{prefix}{estimate.download_bytes / 1e9:.1f}"
        cells = manifest.name, manifest.kind.upper(), status.state, *counts, size, method
        style = {"present": "green", "missing": ""}.get(status.state, "yellow")
        stdout.print(format_row(*cells, manifest.license), style=style)
    print_download_hints(statuses)
    print_download_plan(statuses)
    if data_root is None:
        stdout.print("The data root is the current directory; set --data-root or LABELENGINE_DATA.")


def print_download_hints(statuses: list[SourceStatus]) -> None:
    incomplete = [status for status in statuses if status.state != "present"]
    for status in incomplete:
        stdout.print(f"\n{status.manifest.name} ({status.state})", style="bold")
        stdout.print(textwrap.indent(status.hint, "  "))
    states = Counter(status.state for status in incomplete)
    state_counts = "".join(f"; {state}: {count}" for state, count in states.items())
    stdout.print(f"\nPresent: {len(statuses) - len(incomplete)} of {len(statuses)}{state_counts}.")


def print_download_plan(statuses: list[SourceStatus]) -> None:
    if manifests := [status.manifest for status in statuses if status.state != "present"]:
        print_download_estimate(estimate_download(manifests))


def print_download_estimate(estimate: DownloadEstimate) -> None:
    minutes = estimate.seconds / 60
    duration = f"{minutes / 60:,.1f} h" if minutes > 90 else f"{max(1, minutes):.0f} min"
    if estimate.download_bytes:
        stdout.print(
            f"Download: {estimate.download_bytes / 1e9:,.1f} GB, about {duration} at "
            f"{MEGABITS_PER_SECOND} Mbit/s. Disk: {estimate.disk_bytes / 1e9:,.1f} GB at peak."
        )
    if names := estimate.estimated_sources:
        stdout.print(f"Sources whose size is estimated from their image count: {len(names)}.")
    if names := estimate.unknown_sources:
        stdout.print(f"Not included, because the size is unknown: {', '.join(names)}.")
    if names := estimate.manual_sources:
        stdout.print(f"Manual step ({len(names)}): {', '.join(names)}.")


def _get_download_method(status: SourceStatus) -> str:
    download = status.manifest.download
    return "by hand" if not download.files else "both" if download.instructions else "fetch"


@contextmanager
def show_transfer_progress(title: str) -> Iterator[ProgressCallback]:
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=stderr,
        refresh_per_second=2,
    )
    task = display.add_task(title, total=None)
    with display:
        yield lambda done, total: display.update(task, completed=done, total=total)
