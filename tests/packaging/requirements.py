"""The requirements in pyproject.toml, and their transitive dependencies."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def list_declared_requirements(extra=None):
    project = PYPROJECT["project"]
    lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
    return [Requirement(line) for line in lines]


def resolve_distributions(requirements):
    """The names of all distributions that pip would install for `requirements`."""
    pending, seen = list(requirements), set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                for other in map(Requirement, metadata.requires(name) or []):
                    if other.marker is None or other.marker.evaluate({"extra": extra}):
                        pending.append(other)
    return {name for name, _ in seen}
