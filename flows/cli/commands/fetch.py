from typing import Literal

from flows.cli.options import DataRoot


def command(
    *names: str,
    models: Literal["small", "paper"] | None = None,
    dry_run: bool = False,
    data_root: DataRoot = None,
) -> None:
    """Download public sources and model weights. Rerun it to resume.

    Parameters
    ----------
    names
        Built-in sources or recipes, or YAML files. Default, without --models: `uavde`.
    models
        Download this model set and the pretrained training weights, for offline use.
    dry_run
        Print the download size, disk space, time and manual steps, and download nothing.
    """
    from flows.cli.fetching import fetch_models, fetch_sources
    from labelengine.errors import LabelEngineError
    from labelengine.recipes.source_status import PAPER_RECIPE, resolve_manifests

    errors = []
    if names or not models:
        errors += fetch_sources(
            resolve_manifests(list(names) or [PAPER_RECIPE], data_root), dry_run
        )
    if models:
        errors += fetch_models(models, dry_run)
    if errors:
        raise LabelEngineError("\n".join(errors))
