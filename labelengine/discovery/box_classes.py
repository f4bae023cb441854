"""Names the classes that label files use, and marks those that no file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from labelengine.discovery.class_files import ClassFile
from labelengine.discovery.directory import get_identifying_words, get_parent
from labelengine.discovery.draft import ManifestDraft
from labelengine.discovery.splits import get_split
from labelengine.manifest import get_builtin_path
from labelengine.manifest.classes import normalize_class_name
from labelengine.settings.yaml_files import read_yaml
from labelengine.sources.label_statistics import LabelStatistics
from labelengine.vocabulary import Vocabulary

_IGNORE_CLASS = re.compile(r"dontcare|ignored?(regions?|areas?)?")
_GENERATED_NAME = re.compile(r"(class|cls|label)\d+")
# Each of these formats belongs to the built-in source of its name, and shares its class ids.
_DATASET_FORMATS = ("visdrone", "xview")


def is_class_name(text: str) -> bool:
    """False for `3` and `class_3`."""
    return any(map(str.isalpha, text)) and not _GENERATED_NAME.fullmatch(normalize_class_name(text))


def is_ignore_class(name: str) -> bool:
    return _IGNORE_CLASS.fullmatch(normalize_class_name(name).replace("'", "")) is not None


def build_class_spec(name: str, key: str, **options: Any) -> str | dict[str, Any]:
    """`OtherVehicle` and `other_vehicle` give the text prompt `other vehicle`."""
    if is_ignore_class(name):
        options = {"role": "ignore"} | options
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_", " ", unicodedata.normalize("NFKC", name))
    prompt = " ".join(spaced.lower().rstrip(".,; ").split())[:200]
    if "role" in options or not prompt:
        prompt = name
    if name not in (prompt, key):
        options = {"raw": name} | options
    if "role" in options and name == key:
        return options
    return {"name": prompt, **options} if options else prompt


def collect_candidate_names(
    tables: Iterable[tuple[str, Mapping[int, str]]],
) -> dict[int, dict[str, str]]:
    """Maps each id to its distinct names, and each name to the first file that gives it."""
    candidates: dict[int, dict[str, str]] = defaultdict(dict)
    for path, table in tables:
        for class_id, name in table.items():
            seen = map(normalize_class_name, candidates[class_id])
            if is_class_name(name) and normalize_class_name(name) not in seen:
                candidates[class_id][name] = path
    return candidates


def add_unnamed_class(draft: ManifestDraft, key: str, comment: str, **options: Any) -> None:
    draft.values["classes"][key] = {"name": key, **options} if options else key
    draft.comments[f"classes.{key}"] = comment
    draft.placeholders.add(f"classes.{key}")


def format_candidates(names: Mapping[str, str]) -> str:
    return "".join(f"; '{name}' in {path}?" for name, path in names.items())


def name_box_classes(
    draft: ManifestDraft, statistics: LabelStatistics, class_files: list[ClassFile]
) -> None:
    formats = [spec.format for spec in draft.to_manifest().labels]
    labels, counts = statistics.labels, statistics.label_counts
    ids = sorted(int(label) for label in labels if re.fullmatch(r"-?[0-9]{1,18}", label))
    classes = draft.values.setdefault("classes", {})
    if ids and not _apply_format_classes(draft, formats, ids):
        _name_ids(draft, statistics, ids, class_files)
    seen = set(map(normalize_class_name, classes))
    for label in sorted({*labels} - {*map(str, ids)}, key=lambda each: (-counts[each], each)):
        if normalize_class_name(label) in seen or not 0 < len(label.strip()) <= 200:
            continue
        seen.add(normalize_class_name(label))
        # A single-object track is named after its target, or else `seq` or `video`.
        if is_class_name(label) and (formats != ["sot"] or Vocabulary.load_seed().lookup(label)):
            classes[label] = build_class_spec(label, label)
        else:
            add_unnamed_class(draft, label, f"{counts[label]:,} boxes")
    if not classes:
        del draft.values["classes"]


def _apply_format_classes(draft: ManifestDraft, formats: list[str], ids: list[int]) -> bool:
    is_dataset_format = len(formats) == 1 and formats[0] in _DATASET_FORMATS
    path = get_builtin_path(formats[0]) if is_dataset_format else None
    classes = read_yaml(path)["classes"] if path else {}
    if not set(ids) <= set(classes):
        return False
    draft.values["classes"] |= {str(key): spec for key, spec in classes.items()}
    draft.comments["classes"] = f"the ids of the {formats[0]} format"
    draft.notes.append(f"The class names are those of the {formats[0]} format.")
    return True


def _name_ids(
    draft: ManifestDraft, statistics: LabelStatistics, ids: list[int], class_files: list[ClassFile]
) -> None:
    # MOTChallenge counts classes from 1, and so does the list that CVAT writes beside its file.
    is_mot = draft.to_manifest().labels[0].format == "mot"
    tables = {
        file.path: {n + (is_mot and not file.has_ids): name for n, name in file.names.items()}
        for file in class_files
        if any(map(is_class_name, file.names.values()))
    }
    candidates = collect_candidate_names(tables.items())
    # Ids from 1 to the length of a list may count its lines from 1.
    may_be_shifted = ids[0] > 0 and any(ids[-1] == max(names) + 1 for names in tables.values())
    uncovered = _find_directory_without_class_file(statistics, list(tables))
    if uncovered or any(len(candidates[class_id]) > 1 for class_id in ids):
        draft.warnings.append(
            f"The directories may not share one class list ({', '.join(list(tables)[:3])}"
            f"{f'; none for {uncovered}' if uncovered else ''}). If not, add each separately."
        )
    for class_id in sorted({*ids, *(key for key in candidates if key >= 0)}):
        key, names = str(class_id), candidates[class_id]
        if len(names) == 1 and not may_be_shifted and not uncovered:
            draft.values["classes"][key] = build_class_spec(next(iter(names)), key)
        elif class_id in ids:
            names = candidates[class_id - 1] | names if may_be_shifted else names
            example = statistics.examples.get(key)
            comment = f"{statistics.label_counts[key]:,} boxes"
            comment += f", as in {example.path}" if example else ""
            add_unnamed_class(draft, key, comment + format_candidates(names))
    if tables:
        draft.comments["classes"] = f"from {next(iter(tables))}"
        draft.notes.append(f"Class names are read from {next(iter(tables))}.")


def _find_directory_without_class_file(
    statistics: LabelStatistics, class_files: list[str]
) -> str | None:
    """A label directory that has no class file, while others have one each."""

    def get_scope(path: str) -> tuple[str, ...]:
        return tuple(word for word in get_identifying_words(path) if not get_split(word))

    label_files = (entry.label_files[0] for entry in statistics.images if entry.label_files)
    directories = {get_scope(each): each for each in set(map(get_parent, label_files))}
    scopes = {get_scope(get_parent(file)) for file in class_files}
    uncovered = [
        directory
        for scope, directory in directories.items()
        if not any(scope[:depth] in scopes for depth in range(len(scope) + 1))
    ]
    return min(uncovered) if 0 < len(uncovered) < len(directories) else None
