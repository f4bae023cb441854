"""`labelengine eval`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flows.cli.console import stderr, stdout
from flows.cli.options import AsJson, DataRoot

if TYPE_CHECKING:
    from detector.scoring.evaluate import EvaluationReport

_MAX_LISTED_NAMES = 20


def command(
    run: Path,
    /,
    *,
    on: str,
    split: str | None = None,
    protocol: Literal["coco", "visdrone", "cage", "zsd", "gzsd"] = "coco",
    size: int | None = None,
    tile: int | None = None,
    prompts: str = "source",
    novel: str | None = None,
    out: Path | None = None,
    data_root: DataRoot = None,
    as_json: AsJson = False,
) -> None:
    """Score a trained detector.

    Parameters
    ----------
    run
        A run directory, its model.safetensors, or an exported .onnx file.
    on
        A built-in name, a YAML file, a dataset directory or a corpus.
    split
        One of the target's splits, or `all`. Default: validation, else test, else all.
    protocol
        The scoring protocol.
    size
        The longer side that images are scaled to. Default: as in training.
    tile
        Also search tiles of this many pixels; 0 for none. Default: the run's stored tiling.
    prompts
        `source` for the target's class names, or a file with lines of `class: prompt`.
    novel
        The novel classes for zsd and gzsd, separated by commas. Default: the paper's.
    out
        A directory for evaluation.html and evaluation.json, which analyse the errors.
    """
    import msgspec

    from detector.scoring.evaluate import evaluate
    from detector.scoring.report import HTML_FILE

    report = evaluate(
        run,
        on,
        split=split,
        protocol=protocol,
        size=size,
        tile=tile,
        prompts=prompts,
        novel=novel,
        data_root=data_root,
        out=out,
    )
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        _print_report(report)
    if out:
        stderr.print(f"Wrote {out / HTML_FILE}")


def _print_report(report: "EvaluationReport") -> None:
    from rich.table import Table

    view = f"tiles of {report.tile} px" if report.tile else "no tiles"
    images = f"{report.images:,} image" + "s" * (report.images != 1)
    stdout.print(
        f"{report.model} on {', '.join(report.sources)}, split {report.split}: "
        f"{images}, {view}, at {report.size} px, protocol {report.protocol}"
    )
    stdout.print(f"Prompts: {_join_names(list(report.prompts.values()))}")
    stdout.print(_describe_overlap(report))
    for warning in _list_warnings(report):
        stdout.print(warning, style="yellow")
    table = Table("Class", box=None, pad_edge=False)
    for heading in ("Objects", "mAP", "AP50", "Recall"):
        table.add_column(heading, justify="right")
    for name, item in report.classes.items():
        cells = (f"{value:.3f}" for value in (item.map, item.ap50, item.recall50))
        table.add_row(name + " (novel)" * (name in report.novel), f"{item.objects:,}", *cells)
    for name, group in report.groups.items():
        table.add_row(name.replace("_", " "), "", "", f"{group.ap50:.3f}", f"{group.recall50:.3f}")
    stdout.print(table)
    sizes = ", ".join(f"{size} {value:.3f}" for size, value in report.sizes.items())
    stdout.print(
        f"mAP {report.map:.3f} ({sizes}), AP50 {report.ap50:.3f}, AP75 {report.ap75:.3f}, "
        f"recall {report.recall50:.3f}"
    )


def _describe_overlap(report: "EvaluationReport") -> str:
    overlap = report.trained_on
    details = [f"{overlap.images:,} of these images"]
    if report.novel:
        leaked = [name for name in report.novel if name in overlap.classes]
        details.append(f"the novel {_join_names(leaked)}" if leaked else "no novel class")
        scope = "on the novel classes"
    else:
        source_text = (
            f"the source {_join_names(overlap.sources)}"
            if overlap.sources
            else "no source of a like name"
        )
        details += [source_text, f"{len(overlap.classes):,} of the {len(report.prompts):,} classes"]
        scope = "on this dataset"
    summary = f"Zero-shot {scope}" if report.zero_shot else "Not zero-shot"
    return f"{summary}. Training had {'; '.join(details)}."


def _list_warnings(report: "EvaluationReport") -> Iterator[str]:
    if report.left_out:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in report.left_out.items())
        yield f"Skipped: {reasons}. `labelengine check` lists them."
    if report.incomplete_images:
        yield (
            f"{report.incomplete_images:,} images are not declared complete for these classes. "
            "A detection of an unlabelled object counts as false."
        )
    if report.model_labelled_objects:
        yield f"{report.model_labelled_objects:,} of the scored objects are model-labelled."


def _join_names(names: list[str]) -> str:
    suffix = (
        f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    )
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix
