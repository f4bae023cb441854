"""Resolves targets (built-in names, YAML files and dataset directories) to one recipe."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict

from labelengine.core.records import Split
from labelengine.errors import LabelEngineError
from labelengine.formats.registry import get_format
from labelengine.manifest import Manifest
from labelengine.manifest.classes import ClassName
from labelengine.manifest.loading import get_builtin_path, parse_manifest, suggest_builtin_name
from labelengine.manifest.patterns import ensure_list
from labelengine.recipes.class_map import apply_class_map
from labelengine.settings import Settings
from labelengine.settings.base import Section, merge_mappings, merge_settings, validate_model
from labelengine.settings.yaml_files import read_yaml
from labelengine.sources.listing import Entry, Listing, list_source
from labelengine.storage import Location, parse_location

_MAX_INCLUDE_DEPTH = 8
_NO_SPLIT = "none"

type ManifestFactory = Callable[[Location], Manifest]


@dataclass(frozen=True)
class SourceSelection:
    """A source, the splits of it to include, and the corpus split that each maps to."""

    manifest: Manifest
    only_splits: tuple[str, ...] | None = None
    splits: Mapping[str, Split] = field(default_factory=dict)

    def filter_entries(self, entries: list[Entry]) -> list[Entry]:
        if not (names := {name.lower() for name in self.only_splits or ()}):
            return entries
        return [entry for entry in entries if (entry.source_split or _NO_SPLIT).lower() in names]

    def list_entries(self) -> Listing:
        listing = list_source(self.manifest)
        if self.only_splits is None:
            return listing
        if not (entries := self.filter_entries(listing.entries)):
            available = sorted({entry.source_split or _NO_SPLIT for entry in listing.entries})
            raise LabelEngineError(
                f"{self.manifest.root} has no image in the split {' or '.join(self.only_splits)}. "
                f"Its splits are: {', '.join(available)}. Change `only_splits`, or add the images."
            )
        return Listing(entries, listing.drops, listing.warnings)


@dataclass
class Recipe:
    sources: list[SourceSelection] = field(default_factory=list)
    holdouts: list[SourceSelection] = field(default_factory=list)
    corrections: list[Location] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    declared_source_names: set[str] = field(default_factory=set)  # listed in a recipe file
    notes: list[str] = field(default_factory=list)  # the decisions of manifest inference

    def extend(self, other: "Recipe") -> None:
        self.sources += other.sources
        self.holdouts += other.holdouts
        self.corrections += other.corrections
        self.settings = merge_settings(self.settings, other.settings)
        self.declared_source_names |= other.declared_source_names


_RecipeItems = Annotated[tuple[str | dict[str, Any], ...], BeforeValidator(ensure_list)]


class _RecipeItem(Section):
    """An item of `sources` or `holdouts`. Any other key overrides the manifest's."""

    model_config = ConfigDict(extra="allow")

    source: str | None = None
    only_splits: Annotated[tuple[str, ...], BeforeValidator(ensure_list)] = ()
    split_map: dict[str, Split] = {}  # noqa: RUF012


class _RecipeFile(Section):
    description: str | None = None
    sources: _RecipeItems
    holdouts: _RecipeItems = ()
    corrections: Annotated[tuple[str, ...], BeforeValidator(ensure_list)] = ()
    split_map: dict[str, Split] = {}  # noqa: RUF012
    class_map: dict[ClassName, ClassName | None] | None = None
    settings: dict[str, Any] | None = None


def resolve_targets(
    targets: Sequence[str | Location],
    data_root: Location | None,
    infer_manifest: ManifestFactory | None = None,
) -> Recipe:
    """`infer_manifest` replaces the default discovery of a directory's manifest."""
    recipe = Recipe()
    infer_manifest = infer_manifest or partial(_discover_manifest, notes=recipe.notes)
    resolver = _TargetResolver(data_root and parse_location(data_root), infer_manifest)
    for target in targets:
        recipe.extend(resolver.resolve_target(str(target), Path(), {}, depth=0))
    recipe.sources = _deduplicate_selections(recipe.sources)
    recipe.holdouts = _deduplicate_selections(recipe.holdouts)
    return recipe


@dataclass(frozen=True)
class _TargetResolver:
    data_root: Location | None
    infer_manifest: ManifestFactory

    def resolve_target(
        self, target: str, base: Location, overrides: dict[str, Any], depth: int
    ) -> Recipe:
        if any(len(os.fsencode(part)) > 255 for part in Path(target).parts):
            raise LabelEngineError(f"'{target[:40]}...' is too long for a source's name or path.")
        path = parse_location(target, base)
        if builtin := get_builtin_path(target):
            recipe = self._resolve_file(builtin, read_yaml(builtin), base, overrides, depth)
            # A directory of the same name takes precedence only over a missing built-in source.
            is_single = len(recipe.sources) == 1
            if not (is_single and path.is_dir() and not recipe.sources[0].manifest.root.is_dir()):
                return recipe
        if not path.exists() and self.data_root:
            path = parse_location(target, self.data_root)
        if not path.exists():
            hint = suggest_builtin_name(target)
            raise LabelEngineError(f"'{target}' is not a file, directory or built-in name. {hint}")
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
            values = read_yaml(path)
            if "names" not in values:  # a YOLO data.yaml represents its directory
                return self._resolve_file(path, values, base, overrides, depth)
        manifest = self.infer_manifest(path.absolute())
        if not overrides:
            return Recipe([SourceSelection(manifest)])
        values = manifest.model_dump(mode="json", exclude_unset=True)
        return self._parse_source(merge_mappings(values, overrides), path, base)

    def _parse_source(self, values: dict[str, Any], origin: Location, base: Location) -> Recipe:
        manifest = parse_manifest(values, str(origin), base.absolute(), self.data_root)
        for spec in manifest.labels:
            try:
                get_format(spec.format)
            except LabelEngineError as error:
                raise LabelEngineError(f"{origin}: {error}") from error
        return Recipe([SourceSelection(manifest)])

    def _resolve_file(
        self,
        path: Location,
        values: dict[str, Any],
        base: Location,
        overrides: dict[str, Any],
        depth: int,
    ) -> Recipe:
        if "sources" not in values:
            # Overriding `name` must not change `root`, which defaults to the name.
            values = merge_mappings({"root": values.get("name")} | values, overrides)
            return self._parse_source(values, path, base if "root" in overrides else path.parent)
        if overrides:
            raise LabelEngineError(
                f"{path} is a recipe, so '{next(iter(overrides))}' cannot be set for it. "
                "List its sources individually."
            )
        if depth >= _MAX_INCLUDE_DEPTH:
            raise LabelEngineError(f"{path}: recipes include each other. Remove the cycle.")
        file = validate_model(_RecipeFile, values, str(path))
        recipe = Recipe()
        for item in file.sources:
            recipe.extend(self._resolve_item(item, path, file.split_map, depth))
        if file.class_map:
            manifests = [selection.manifest for selection in recipe.sources]
            mapped = zip(
                recipe.sources, apply_class_map(manifests, file.class_map, str(path)), strict=True
            )
            recipe.sources = [replace(selection, manifest=new) for selection, new in mapped]
        for item in file.holdouts:
            needs_labels = isinstance(item, dict) and "only_splits" in item
            resolver = self if needs_labels else replace(self, infer_manifest=make_holdout_manifest)
            recipe.holdouts += resolver._resolve_item(item, path, {}, depth).sources
        recipe.corrections += [parse_location(name, path.parent) for name in file.corrections]
        settings = _resolve_setting_paths(path.parent, file.settings or {})
        recipe.settings = merge_settings(recipe.settings, settings)
        validate_model(Settings, recipe.settings, f"{path}, settings")
        recipe.declared_source_names |= {selection.manifest.name for selection in recipe.sources}
        return recipe

    def _resolve_item(
        self, values: str | dict[str, Any], path: Location, split_map: dict[str, Split], depth: int
    ) -> Recipe:
        values = {"source": values} if isinstance(values, str) else values
        item = validate_model(_RecipeItem, values, str(path))
        overrides = dict(item.model_extra or {})
        if item.source is None:
            recipe = self._parse_source(overrides, path, path.parent)
        else:
            recipe = self.resolve_target(item.source, path.parent, overrides, depth + 1)
        recipe.sources = [
            replace(
                selection,
                only_splits=item.only_splits or selection.only_splits,
                splits={**selection.splits, **split_map, **item.split_map},
            )
            for selection in recipe.sources
        ]
        return recipe


def _resolve_setting_paths(directory: Location, settings: dict[str, Any]) -> dict[str, Any]:
    """Makes a seed file or model directory absolute if it exists in the recipe's `directory`."""

    def resolve_path(value: object) -> object:
        if isinstance(value, list):
            return list(map(resolve_path, value))
        is_path = (
            isinstance(value, str) and value not in ("", "none") and (directory / value).exists()
        )
        return str((directory / str(value)).absolute()) if is_path else value

    settings = merge_settings(settings)
    for section in map(settings.get, ("vocabulary", "models")):
        if isinstance(section, dict) and isinstance(directory, Path):
            section.update({key: resolve_path(section[key]) for key in section.keys() - {"set"}})
    return settings


def make_holdout_manifest(path: Location) -> Manifest:
    """A manifest of all images and videos at `path`, without parsing their labels."""
    name = re.sub(r"[^\w.+-]+", "-", path.resolve().name).strip(".+-")[:80] or "holdout"
    values: dict[str, Any] = {"name": name, "root": str(path.absolute())}
    if path.is_file() and path.suffix.lower() != ".zip":
        pattern = re.sub(r"[{}*]", "?", path.name)
        values |= {"root": str(path.absolute().parent), "images": pattern, "videos": pattern}
    return parse_manifest(values, str(path), path.parent)


def _discover_manifest(path: Location, notes: list[str]) -> Manifest:
    from labelengine.discovery import infer_manifest

    return infer_manifest(path, notes)


def _deduplicate_selections(selections: list[SourceSelection]) -> list[SourceSelection]:
    by_name: dict[str, SourceSelection] = {}
    for selection in selections:
        manifest = selection.manifest
        if (first := by_name.setdefault(manifest.name, selection)) != selection:
            raise LabelEngineError(
                f"Two different sources are named '{manifest.name}' ({first.manifest.root} and "
                f"{manifest.root}). Give one another `name`, in its manifest or with "
                "`labelengine add --name`."
            )
    return list(by_name.values())
