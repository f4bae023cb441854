"""`labelengine build`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from flows.cli.options import Assignments, DataRoot


def command(
    *targets: str,
    out: str,
    models: Literal["small", "paper"] | None = None,
    endpoint: str | None = None,
    holdout: tuple[str, ...] = (),
    skip_missing: bool = False,
    remove: tuple[str, ...] = (),
    replace: tuple[str, ...] = (),
    self_train: bool = False,
    until: str | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    work_dir: Path | None = None,
    data_root: DataRoot = None,
    assignments: Assignments = (),
) -> None:
    """Build or update a corpus. It keeps the sources that you do not name.

    Parameters
    ----------
    targets
        Built-in recipes or sources, YAML files of either kind, or dataset directories.
        With none, the corpus's stored sources are used.
    out
        The corpus: a new or empty directory, an s3:// URL, or an earlier build.
    models
        `small` runs on a CPU; `paper` needs a GPU or an endpoint. Default: the recipe's choice,
        else the corpus's, else `small`.
    endpoint
        An OpenAI-compatible server that classifies and captions.
    holdout
        A target whose images and their copies are excluded. May be repeated.
    skip_missing
        Continue without missing sources and hold-outs, and record that in the corpus.
    remove
        Remove a source, a hold-out or a corrections file from the corpus. May be repeated.
    replace
        Let other images replace those of this source or hold-out. May be repeated.
    self_train
        Train a detector on the human labels, and label the other images with it. Settings under
        `self_training.` go to its training, such as `self_training.max_minutes`.
    until
        Stop after this stage: read, dedup, propose, label, write or caption.
    dry_run
        Show what would run, with time and disk space, and change nothing.
    scheduler
        Address of a Dask scheduler whose workers share this file system.
    workers
        Cores to use on this machine. Default: all.
    work_dir
        The cache directory. Default: CORPUS/.work.
    """
    from flows.api import build
    from flows.cli.summary import print_result
    from labelengine.settings.base import parse_assignments

    result = build(
        targets,
        out,
        models=models,
        endpoint=endpoint,
        settings=parse_assignments(assignments),
        holdouts=holdout,
        remove=remove,
        replace=replace,
        skip_missing=skip_missing,
        self_train=self_train,
        until=until,
        dry_run=dry_run,
        scheduler=scheduler,
        workers=workers,
        data_root=data_root,
        work_dir=work_dir,
    )
    print_result(result, until)
