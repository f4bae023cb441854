"""The summary that a build prints."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.filesize import decimal
from rich.measure import Measurement
from rich.table import Table

from flows.cli.console import stdout
from labelengine.corpus.card import get_corpus_warnings
from labelengine.corpus.index import CorpusIndex, Counts
from labelengine.corpus.label_quality import describe_label_quality
from labelengine.pipeline.build import BuildResult
from labelengine.pipeline.dry_run import BuildEstimate, EstimateLine
from labelengine.pipeline.stage_list import list_stage_names

_SPLITS = ("train", "val", "test")
_MAX_ESTIMATE_LINES = 40


def print_result(result: BuildResult, until: str | None) -> None:
    if result.estimate is not None:
        _print_estimate(result.estimate)
    elif result.index is not None:
        _print_index(result.index)
    for note in result.notes:
        stdout.print(note, style="yellow")
    if result.estimate is not None:
        return
    if until not in (None, list_stage_names()[-1]):
        stdout.print(f"Stopped after '{until}'. Build again without --until to finish.")
    if result.index is not None:
        status = "Built" if result.worked else "Nothing to redo. Up to date:"
        stdout.print(f"{status} {result.path}\nLook at it in {result.path / 'report.html'}")


def _print_index(index: CorpusIndex) -> None:
    _print_counts(index)
    row_counts: Counter[tuple[str, str | None]] = Counter()
    for shard in index.shards:
        row_counts[shard.source, shard.split] += shard.rows * (shard.dataset == "uavde")
    for source in index.sources:
        splits = ", ".join(f"{row_counts[source.name, split]:,} {split}" for split in _SPLITS)
        stdout.print(f"{source.name} rows: {splits}")
        if drops := _format_drops(source.counts):
            stdout.print(f"{source.name} dropped {drops}")
        for line in describe_label_quality(source.label_quality):
            stdout.print(f"{source.name}: {line}")
    if index.counts.model_captions:
        stdout.print(
            f"The model wrote {index.counts.model_captions:,} of the {index.counts.captions:,} "
            "captions and they passed validation; any others are composed from the boxes."
        )
    _print_paper_comparison(index)
    warnings = [text for source in index.sources for text in source.named_warnings]
    for line in warnings + get_corpus_warnings(index):
        stdout.print(line, style="yellow")
    if not index.counts.rows:
        stdout.print("The corpus is empty: every image was dropped.", style="yellow")


def _print_counts(index: CorpusIndex) -> None:
    table = _create_table("Source", "Kind", "Read", "Kept", "Dropped", "Rows", "Boxes", "Captions")
    lines = [(source.name, source.kind.upper(), source.counts) for source in index.sources]
    for name, kind, counts in lines + [("total", "", index.counts)] * (len(lines) > 1):
        dropped_count = sum(counts.images_dropped.values())
        values = counts.images_read, counts.images_kept, dropped_count, counts.rows, counts.objects
        table.add_row(name, kind, *(f"{value:,}" for value in (*values, counts.captions)))
    _print_table(table)


def _print_paper_comparison(index: CorpusIndex) -> None:
    table = _create_table(
        "Beside Table 1", "", "Images", "paper", "Boxes", "paper", "Classes", "paper"
    )
    for source in index.sources:
        if source.paper:
            counts = source.counts
            actual = {
                "images": counts.rows,
                "instances": counts.objects,
                "categories": len(counts.labels),
            }
            values = (
                value for key, count in actual.items() for value in (count, source.paper.get(key))
            )
            table.add_row(source.name, "", *("" if v is None else f"{v:,}" for v in values))
    if table.row_count:
        _print_table(table)


def _format_drops(counts: Counts) -> str:
    """Omits the boxes that were dropped with their image."""
    images = [
        f"{n:,} image{'s' * (n > 1)} ({reason})" for reason, n in counts.images_dropped.items()
    ]
    boxes = [
        f"{n:,} box{'es' * (n > 1)} ({reason})"
        for reason, n in counts.objects_dropped.items()
        if reason not in counts.images_dropped
    ]
    return ", ".join(images + boxes)


def _print_estimate(estimate: BuildEstimate) -> None:
    if not estimate.lines:
        stdout.print("Nothing to do: no stage would run.")
        return
    table = _create_table("Stage", "Source", "Images", "Requests", "Time")
    is_long = len(estimate.lines) > _MAX_ESTIMATE_LINES
    for line in _sum_by_stage(estimate.lines) if is_long else estimate.lines:
        images = f"{'' if line.exact else 'up to '}{line.images:,}"
        requests = f"up to {line.requests:,}" if line.requests else ""
        table.add_row(line.stage, line.source, images, requests, _format_duration(line.seconds))
    _print_table(table)
    stdout.print(
        f"Estimate for {estimate.hardware}: up to {_format_duration(estimate.seconds)}, "
        f"{decimal(estimate.disk)} of disk ({decimal(estimate.free)} free), and "
        f"{estimate.requests:,} requests to the classifier and captioner. Nothing was changed."
    )
    if estimate.download is not None:
        from flows.cli.source_status_output import print_download_estimate

        stdout.print("In addition, for the missing sources:")
        print_download_estimate(estimate.download)


def _sum_by_stage(lines: list[EstimateLine]) -> Iterator[EstimateLine]:
    for stage, group in groupby(lines, lambda line: line.stage):
        items = list(group)
        yield EstimateLine(
            stage,
            f"{len(items)} sources" if len(items) > 1 else items[0].source,
            sum(line.images for line in items),
            all(line.exact for line in items),
            sum(line.requests for line in items),
            sum(line.seconds for line in items),
        )


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


def _create_table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < 2 else "right", no_wrap=True)
    return table


def _print_table(table: Table) -> None:
    """Uses the table's full width, since a narrow terminal or a log would truncate numbers."""
    table.width = Measurement.get(stdout, stdout.options.update_width(1000), table).maximum
    stdout.print(table, crop=False)
