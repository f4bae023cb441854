"""Loads a YAML file or a built-in name as a manifest with an absolute root."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from labelengine.errors import LabelEngineError
from labelengine.manifest.schema import Manifest
from labelengine.settings.base import validate_model
from labelengine.settings.yaml_files import read_yaml
from labelengine.storage import Location, parse_location, parse_source_root

# Located by path, because a user's `manifests` module would shadow an import.
BUILTIN_DIRECTORY = Path(__file__).parents[2] / "manifests"
FILL_IN = "FILL_IN"  # the placeholder for a value that `labelengine add` could not infer


def list_builtin_names() -> list[str]:
    """The names of both sources and recipes."""
    return sorted(path.stem for path in BUILTIN_DIRECTORY.glob("*.yaml"))


def get_builtin_path(name: str) -> Path | None:
    name = name.lower()
    return BUILTIN_DIRECTORY / f"{name}.yaml" if name in list_builtin_names() else None


def suggest_builtin_name(name: str) -> str:
    names = difflib.get_close_matches(name.lower(), list_builtin_names(), n=1)
    return f"Did you mean '{names[0]}'?" if names else "`labelengine sources` lists the names."


def load_manifest(path: Location, data_root: Location | None = None) -> Manifest:
    return parse_manifest(read_yaml(path), str(path), path.parent, data_root)


def parse_manifest(
    values: Mapping[str, Any], origin: str, base: Location, data_root: Location | None = None
) -> Manifest:
    """A relative `root` is resolved against `base` if it exists there, else against `data_root`."""
    if placeholders := list(_find_placeholder_keys(values)):
        raise LabelEngineError(f"{origin}: replace {FILL_IN} at {', '.join(placeholders[:20])}.")
    manifest = validate_model(Manifest, _apply_extends(values, origin), origin)
    bases = [] if base.resolve() == BUILTIN_DIRECTORY.resolve() else [base]
    if data_root is not None or not bases:
        bases.append(parse_location(data_root or Path()))
    roots = [parse_source_root(manifest.root, directory) for directory in bases]
    root = next((root for root in roots[:-1] if root.exists()), roots[-1])
    return manifest.model_copy(update={"root": root})


def get_download_instructions(manifest: Manifest) -> str:
    download = manifest.download
    steps = [f"Run `labelengine fetch {manifest.name}`."] if download.files else []
    if download.instructions:
        steps.append(f"{download.instructions.strip()} Extract into {manifest.root}.")
    elif not steps:
        origin = f" from {manifest.homepage}" if manifest.homepage else ""
        steps.append(f"Put its files{origin} in {manifest.root}, or change `root`.")
    return " ".join(steps)


def _find_placeholder_keys(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _find_placeholder_keys(item, f"{key}.{name}" if key else str(name))
    elif value == FILL_IN:
        yield key


def _apply_extends(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """`extends: NAME` inherits each top-level key of a built-in manifest that `values` lacks."""
    overrides = dict(values)
    name = overrides.pop("extends", None)
    if name is None:
        return overrides
    path = get_builtin_path(str(name))
    if path is None:
        hint = suggest_builtin_name(str(name))
        raise LabelEngineError(f"{origin}: extends: '{name}' is not a built-in source. {hint}")
    return _apply_extends(read_yaml(path), str(path)) | overrides
