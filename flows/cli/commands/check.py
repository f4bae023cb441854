import json
from dataclasses import asdict

from flows.cli.console import stdout
from flows.cli.options import AsJson, DataRoot


def command(target: str, *, as_json: AsJson = False, data_root: DataRoot = None) -> None:
    """Read a dataset's labels and count them, without models, even if images are missing.

    Parameters
    ----------
    target
        A dataset directory, a YAML file, or a built-in source or recipe.
    """
    from flows.cli.check_output import print_check_result
    from labelengine.recipes.check import check_target, sum_results

    results = check_target(target, data_root)
    if not as_json:
        for result in results:
            print_check_result(result)
    elif len(results) == 1:
        stdout.print(json.dumps(asdict(results[0]), indent=2))
    else:
        values = asdict(sum_results(results, target)) | {"sources": list(map(asdict, results))}
        stdout.print(json.dumps(values, indent=2))
