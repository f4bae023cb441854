"""`labelengine audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from flows.cli import console
from flows.cli.options import AsJson, Assignments, DataRoot

if TYPE_CHECKING:
    from rich.table import Table

    from labelengine.audit.runner import AuditReport
    from labelengine.audit.scores import Scores


def command(
    target: str,
    /,
    *,
    images: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    split: str | None = None,
    known_classes: Annotated[bool, Parameter(negative=())] = False,
    out: Path = Path("audit"),
    models: Literal["small", "paper"] | None = None,
    endpoint: str | None = None,
    work_dir: Path | None = None,
    data_root: DataRoot = None,
    assignments: Assignments = (),
    as_json: AsJson = False,
) -> None:
    """Hide a source's labels, label it with the models, and score the result against them.

    Parameters
    ----------
    target
        A built-in name, a YAML file or a dataset directory.
    images
        How many images to take from each source.
    split
        Take only images of this split of the source.
    known_classes
        Tell the models the source's class names, as `target_classes` does.
    out
        Directory for the images with correct, wrong and missed boxes drawn.
    models
        `small` runs on a CPU; `paper` needs a GPU or an endpoint.
    endpoint
        An OpenAI-compatible server that classifies the boxes.
    work_dir
        Keep the inference cache here, so that a run with other thresholds is fast.
    """
    from dataclasses import replace
    from tempfile import TemporaryDirectory

    import msgspec
    from rich.progress import Progress

    from labelengine.audit.overlays import LEGEND
    from labelengine.audit.runner import run_audit, select_samples
    from labelengine.models.vlm import check_endpoint
    from labelengine.recipes.targets import resolve_targets
    from labelengine.settings import Settings
    from labelengine.settings.base import merge_settings, parse_assignments, validate_model
    from labelengine.storage import parse_local_path

    out = parse_local_path(out, "--out")
    recipe = resolve_targets([target], data_root)
    options = {"models.set": models, "endpoint.url": endpoint}
    overrides = {key: value for key, value in options.items() if value}
    values = merge_settings(recipe.settings, parse_assignments(assignments), overrides)
    settings = validate_model(Settings, values, "settings")
    sources = [replace(s, only_splits=(split,)) if split else s for s in recipe.sources]
    with TemporaryDirectory() as temporary_directory:
        samples = select_samples(
            sources, settings, work_dir or Path(temporary_directory), images, known_classes
        )
        check_endpoint(settings)
        with Progress(console=console.stderr, transient=True, refresh_per_second=1) as progress:
            task = progress.add_task("Auditing", total=2 * len(samples))
            report = run_audit(samples, out, lambda: progress.advance(task))
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        _print_report(report)
        console.stdout.print(f"Annotated images are in {out} ({LEGEND})")


def _print_report(report: "AuditReport") -> None:
    print_line = console.stdout.print
    print_line(f"{', '.join(report.sources)}: {report.images:,} images, {report.objects:,} objects")
    print_line(f"Scored classes: {', '.join(report.scored_classes)}")
    if report.unknown_classes:
        names = ", ".join(report.unknown_classes)
        print_line(f"Not in the vocabulary, so only predicted with --known-classes: {names}")
    print_line(f"Proposers {report.proposer}, classifier {report.namer}")
    seconds = report.seconds_per_image
    duration = "outputs were cached" if seconds is None else f"{seconds:.1f} s with model loading"
    print_line(f"Per image: {report.proposals_per_image:.0f} proposals; {duration}\n")
    print_line(_build_scores_table("Size", {**report.by_size, "all": report}), "")
    classes = {name: item for name, item in report.by_class.items() if item.objects or item.labels}
    print_line(_build_scores_table("Class", classes), "")
    curve = _build_table("Confidence", "Labels", "Precision", "Recall")
    for point in report.by_confidence:
        name = f"{point.min_confidence:g}" + " (set)" * (
            point.min_confidence == report.min_confidence
        )
        curve.add_row(
            name, f"{point.labels:,}", _format_ratio(point.precision), _format_ratio(point.recall)
        )
    print_line(curve)
    print_line(
        "\nClasses match broadly (a van is a vehicle); figures in brackets need the exact class. "
        f"{report.unscored_labels:,} labels are of other classes or in ignore regions, and are "
        "not scored."
    )


def _build_scores_table(heading: str, rows: dict[str, "Scores"]) -> "Table":
    table = _build_table(heading, "Objects", "Proposed", "Named", "Labels", "Precision", "Recall")
    for name, item in rows.items():
        table.add_row(
            name,
            f"{item.objects:,}",
            _format_ratio(item.proposal_recall),
            f"{_format_ratio(item.naming_accuracy)} ({_format_ratio(item.naming_accuracy_exact)})",
            f"{item.labels:,}",
            f"{_format_ratio(item.precision)} ({_format_ratio(item.precision_exact)})",
            f"{_format_ratio(item.recall)} ({_format_ratio(item.recall_exact)})",
        )
    return table


def _build_table(key_column: str, *columns: str) -> "Table":
    from rich.table import Table

    table = Table(key_column, box=None, pad_edge=False, collapse_padding=True)
    for heading in columns:
        table.add_column(heading, justify="right")
    return table


def _format_ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
