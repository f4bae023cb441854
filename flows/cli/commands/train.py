"""`labelengine train`"""

from pathlib import Path

from flows.cli.options import Assignments


def command(
    corpus: str,
    /,
    *,
    out: Path,
    model: str | None = None,
    init: Path | None = None,
    config: Path | None = None,
    assignments: Assignments = (),
) -> None:
    """Train a detector on a corpus. Run the same command again to resume.

    Parameters
    ----------
    corpus
        The directory that `labelengine build` wrote.
    out
        The directory for this run.
    model
        A paper's architecture and schedule: rt-ovad, cage-s, cage-m, cage-l, yolo-world-s,
        yolo-world-m or yolo-world-l. Default: a pretrained backbone, and a schedule fitted to
        the corpus and the hardware; --set max_minutes=N changes its time budget.
    init
        A run to fine-tune.
    config
        A YAML file of settings, such as those in examples/training. --set overrides it.
    """
    from detector import train
    from labelengine.settings.base import merge_settings, parse_assignments
    from labelengine.settings.yaml_files import read_yaml

    settings = merge_settings(read_yaml(config) if config else {}, parse_assignments(assignments))
    train(corpus, model and model.lower(), out=out, init=init, settings=settings)
