import json

from flows.cli.console import stdout
from flows.cli.options import AsJson, DataRoot


def command(*names: str, as_json: AsJson = False, data_root: DataRoot = None) -> None:
    """Show which public sources are present, and how to get the rest.

    Parameters
    ----------
    names
        Built-in sources or recipes, or YAML files. Default: all built-in sources.
    """
    from flows.cli.source_status_output import print_status_table, serialize_status
    from labelengine.manifest import list_builtin_names
    from labelengine.recipes.source_status import PAPER_RECIPE, get_source_status, resolve_manifests

    manifests = resolve_manifests(list(names) or [PAPER_RECIPE, *list_builtin_names()], data_root)
    statuses = [get_source_status(manifest) for manifest in manifests]
    if as_json:
        stdout.print(json.dumps([serialize_status(status) for status in statuses], indent=2))
    else:
        print_status_table(statuses, data_root)
