"""Validates a recipe's `class_map`, and stores it in the manifests of the recipe's sources."""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import suppress

from labelengine.errors import LabelEngineError
from labelengine.manifest import ClassTable, Manifest
from labelengine.manifest.classes import ClassMap, normalize_class_name
from labelengine.sources.labels import count_labels
from labelengine.sources.listing import MissingSourceError, scan_source
from labelengine.vocabulary import Vocabulary


def apply_class_map(
    manifests: Sequence[Manifest], class_map: Mapping[str, str | None], origin: str
) -> list[Manifest]:
    """`class_map` applies after any map that a manifest already has."""
    names = [_list_class_names(manifest) for manifest in manifests]
    vocabulary = Vocabulary.load_seed()
    _validate_keys(class_map, manifests, names, vocabulary, origin)
    maps = [ClassMap(_resolve_raw_names(class_map, manifest)) for manifest in manifests]
    # For each source: the classes that are merged into each target.
    merges: list[dict[str | None, set[str]]] = [{} for _ in manifests]
    for source_merges, source_names, mapping in zip(merges, names, maps, strict=True):
        for name in source_names or ():
            source_merges.setdefault(mapping[name], set()).add(normalize_class_name(name))
    results = []
    for manifest, source_merges, mapping in zip(manifests, merges, maps, strict=True):
        incomplete = {mapping[name] for name in manifest.incomplete_classes}
        for target, members in source_merges.items():
            others = [other.get(target, set()) for other in merges]
            if target and _lacks_merged_class(target, members, others, vocabulary):
                incomplete.add(target)
        earlier = {key: name and mapping[name] for key, name in manifest.class_map.items()}
        update = {
            "class_map": mapping.pairs | earlier,
            "incomplete_classes": tuple(sorted(filter(None, incomplete))),
        }
        results.append(manifest.model_copy(update=update))
    return results


def _list_class_names(manifest: Manifest) -> list[str] | None:
    """None if they are only in the label files of a missing source."""
    if manifest.classes or not manifest.labels:
        return manifest.class_names
    with suppress(MissingSourceError):
        classes, mapping = ClassTable({}), ClassMap(manifest.class_map)
        labels = count_labels(manifest, scan_source(manifest).entries)
        return [
            name for label in labels if (spec := classes[label]) and (name := mapping[spec.name])
        ]
    return None


def _get_raw_names(manifest: Manifest) -> dict[str, str]:
    """The class name for each spelling that the label files use."""
    mapping = ClassMap(manifest.class_map)
    return {
        normalize_class_name(raw): name
        for key, spec in manifest.classes.items()
        for raw in (key, spec.raw)
        if raw and not raw.isdigit() and spec.role == "thing" and (name := mapping[spec.name])
    }


def _resolve_raw_names(
    class_map: Mapping[str, str | None], manifest: Manifest
) -> dict[str, str | None]:
    raw_names = _get_raw_names(manifest)
    class_names = set(map(normalize_class_name, manifest.class_names))
    resolved = {
        raw_names[normalized]: target
        for key, target in class_map.items()
        if (normalized := normalize_class_name(key)) in raw_names and normalized not in class_names
    }
    return resolved | dict(class_map)


def _validate_keys(
    class_map: Mapping[str, str | None],
    manifests: Sequence[Manifest],
    names: Sequence[list[str] | None],
    vocabulary: Vocabulary,
    origin: str,
) -> None:
    if None in names:
        return
    valid_names = [name for source_names in names for name in source_names or ()]
    for manifest in manifests:
        if manifest.unlabelled == "cod" or manifest.find_objects or manifest.videos:
            valid_names += manifest.target_classes or vocabulary.names
    candidates = {normalize_class_name(name): name for name in valid_names}
    raw_names = {raw for manifest in manifests for raw in _get_raw_names(manifest)}
    errors = []
    for key in class_map:
        if (normalized := normalize_class_name(key)) not in candidates.keys() | raw_names:
            nearest = difflib.get_close_matches(normalized, candidates, n=3, cutoff=0)
            listed = ", ".join(f"'{candidates[name]}'" for name in nearest) or "none"
            errors.append(f"class_map: no source has the class '{key}'. Nearest names: {listed}.")
    if errors:
        raise LabelEngineError(f"{origin}: " + "\n  ".join(errors))


def _lacks_merged_class(
    target: str, members: set[str], all_members: list[set[str]], vocabulary: Vocabulary
) -> bool:
    """Whether a source with `members` leaves out objects that other sources label as `target`.

    Two names are taken as synonyms unless one source has both, or the vocabulary separates them.
    """
    if normalize_class_name(target) in members:
        return False
    for other_members in all_members:
        for name in other_members - members - {normalize_class_name(target)}:
            is_known = all(map(vocabulary.lookup, (name, *members)))
            if is_known and any(vocabulary.subsumes(member, name) for member in members):
                continue
            if is_known or other_members & members:
                return True
    return False
