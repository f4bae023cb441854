"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

DataRoot = Annotated[
    Path | None,
    Parameter(env_var="LABELENGINE_DATA", help="Directory that holds the built-in sources."),
]
Assignments = Annotated[
    tuple[str, ...],
    Parameter(name="--set", help="Change a setting, as KEY=VALUE. May be repeated."),
]
AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
