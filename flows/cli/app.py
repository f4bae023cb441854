"""The `labelengine` command. Each subcommand is imported only when it runs."""

import sys

from cyclopts import App, Parameter

from flows.cli.console import stderr
from labelengine import __version__
from labelengine.errors import LabelEngineError

_COMMANDS = {
    "add": "Infer a dataset's layout and write its manifest.",
    "check": "Read a dataset's labels and count them, without models.",
    "sources": "Show which public sources are present, and how to get the rest.",
    "fetch": "Download public sources and model weights.",
    "build": "Build a corpus, or bring one up to date.",
    "audit": "Relabel a labelled source with the models, and score the result.",
    "verify": "Check every shard of a corpus.",
    "report": "Write a corpus's report.html.",
    "view": "Browse a corpus and correct its labels in a local web app.",
    "clean": "Delete cached results that the corpus no longer uses.",
    "export": "Write a corpus as COCO, YOLO or ODVG.",
    "train": "Train a detector on a corpus.",
    "eval": "Score a trained detector.",
    "detect": "Find objects in images or video with a trained detector.",
    "find-errors": "Rank suspected label errors with a trained detector.",
    "export-model": "Export a trained detector as ONNX.",
    "doctor": "Show what this machine can run.",
}

app = App(
    name="labelengine",
    help="Turn drone datasets into detection and caption corpora, and train detectors on them.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for position, (name, summary) in enumerate(_COMMANDS.items()):
    module = name.replace("-", "_")
    app.command(f"flows.cli.commands.{module}:command", name=name, help=summary, sort_key=position)


def main() -> None:
    try:
        app()
    except (LabelEngineError, OSError) as error:
        stderr.print(f"Error: {error}", style="red")
        sys.exit(1)
    except KeyboardInterrupt:
        stderr.print("Interrupted.")
        sys.exit(130)
