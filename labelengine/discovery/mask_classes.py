"""Names the values of masks, counts their components, and proposes which classes are things."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from labelengine.discovery.box_classes import (
    add_unnamed_class,
    build_class_spec,
    collect_candidate_names,
    format_candidates,
    is_ignore_class,
)
from labelengine.discovery.class_files import ClassFile
from labelengine.discovery.directory import sample_evenly, split_words
from labelengine.discovery.draft import ManifestDraft, MaskClassStatistics
from labelengine.errors import BadFileError
from labelengine.formats.base import MaskFormat
from labelengine.formats.registry import get_format
from labelengine.manifest import Manifest
from labelengine.manifest.classes import normalize_class_name
from labelengine.sources.entries import Listing
from labelengine.sources.masks import count_mask_values, map_values_to_class_keys
from labelengine.vocabulary import Vocabulary

_MAX_SAMPLED_MASKS = 200
_STUFF_PIXEL_FRACTION = 0.25
_VOID = 255  # Pascal VOC's value for outlines and other pixels without a class
_VOID_COLOUR = [224, 224, 192]
_BACKGROUND = re.compile(
    r"(background)?(clutter)?|bg|unlabell?ed|void|others?|none|unknown|undefined|conflicting"
)
# Frequent in masks, in addition to the vocabulary's stuff.
_STUFF = frozenset({"area", "surface", "land", "agriculture", "woodland", "barren", "tree", "roof"})


@dataclass
class MaskStatistics:
    is_coloured: bool
    mask_count: int = 0
    pixel_counts: Counter[int] = field(default_factory=Counter)
    component_counts: Counter[int] = field(default_factory=Counter)

    @property
    def present_values(self) -> list[int]:
        return sorted(value for value, count in self.component_counts.items() if count)

    @property
    def is_zero_most_frequent(self) -> bool:
        return self.pixel_counts[0] == max(self.pixel_counts.values(), default=0)

    def summarize_value(self, key: str, value: int) -> MaskClassStatistics:
        fraction = self.pixel_counts[value] / (self.pixel_counts.total() or 1)
        return MaskClassStatistics(key, self.component_counts[value], fraction)


def collect_mask_values(manifest: Manifest, listing: Listing) -> MaskStatistics | None:
    """Counts an even sample of the masks. Returns None if the source has none."""
    readers = [get_format(spec.format) for spec in manifest.labels]
    masks = [
        (entry.label_files[0], reader)
        for entry in (*listing.entries, *listing.orphans)
        if entry.label_files and isinstance(reader := readers[entry.label_set], MaskFormat)
    ]
    if not masks:
        return None
    mask_format = masks[0][1]
    files = [file for file, reader in masks if reader is mask_format]
    statistics = MaskStatistics(mask_format.coloured)
    for file in sample_evenly(files, _MAX_SAMPLED_MASKS):
        try:
            counts = count_mask_values(manifest.root / file, mask_format)
        except (BadFileError, ValueError):
            continue  # the label statistics report it
        statistics.mask_count += 1
        for value, (pixel_count, component_count) in counts.items():
            statistics.pixel_counts[value] += pixel_count
            statistics.component_counts[value] += component_count
    return statistics


def count_declared_classes(draft: ManifestDraft, statistics: MaskStatistics) -> bool:
    """Fills `draft.mask_classes`. Returns False if a mask value is not a declared class."""
    keys = map_values_to_class_keys(draft.to_manifest().classes, statistics.is_coloured)
    draft.mask_classes = [statistics.summarize_value(key, value) for value, key in keys.items()]
    _add_comments(draft, statistics)
    return all(value in keys for value in statistics.present_values)


def name_mask_classes(
    draft: ManifestDraft, statistics: MaskStatistics, class_files: list[ClassFile]
) -> None:
    present, is_coloured = statistics.present_values, statistics.is_coloured
    candidates, may_be_shifted = _propose_names(statistics, class_files)
    vocabulary = Vocabulary.load_seed()
    classes = draft.values.setdefault("classes", {})
    values = [*(value for value in candidates if value >= 0 and candidates[value]), *present]
    for index, value in enumerate(dict.fromkeys(values if is_coloured else sorted(values))):
        key, names = str(index if is_coloured else value), candidates.get(value, {})
        summary = statistics.summarize_value(key, value)
        options: dict[str, Any] = {"colour": _unpack_colour(value)} if is_coloured else {}
        if len(names) == 1 and not may_be_shifted:
            name = next(iter(names))
            # A name outside the vocabulary, as in another language, is classified by its area.
            is_large = summary.pixel_fraction > _STUFF_PIXEL_FRACTION and not vocabulary.lookup(
                name
            )
            role = {"role": "stuff"} if is_large or _is_stuff(name, vocabulary) else {}
            classes[key] = build_class_spec(name, key, **role, **options)
        elif not names and (conventional_name := _get_conventional_name(statistics, value)):
            classes[key] = {"name": conventional_name, "role": "stuff", **options}
        elif value in present:
            add_unnamed_class(draft, key, format_candidates(names), **options)
        else:
            continue
        draft.mask_classes.append(summary)
    _add_comments(draft, statistics)
    if paths := [path for names in candidates.values() for path in names.values()]:
        draft.notes.append(f"Class names are read from {paths[0]}.")


def set_thing_classes(draft: ManifestDraft, keys: set[str]) -> None:
    """Makes the classes with `keys` things, and the others stuff."""
    classes = draft.values["classes"]
    for key, spec in classes.items():
        spec = dict(spec) if isinstance(spec, dict) else {"name": spec}
        if key in keys:
            spec.pop("role", None)
        else:
            spec.setdefault("role", "stuff")
        classes[key] = spec if len(spec) > 1 else spec["name"]
    draft.statistics = None


def _unpack_colour(value: int) -> list[int]:
    return list(value.to_bytes(3, "little"))


def _propose_names(
    statistics: MaskStatistics, class_files: list[ClassFile]
) -> tuple[dict[int, dict[str, str]], bool]:
    """Returns the candidate names of each value, and whether they may be off by one."""
    tables, may_be_shifted = [], False
    max_value = max((value for value in statistics.present_values if value != _VOID), default=0)
    for file in class_files:
        names = file.names
        if statistics.is_coloured:
            names = {int.from_bytes(bytes(rgb), "little"): n for rgb, n in file.colours.items()}
        elif not file.has_ids and not _BACKGROUND.fullmatch(normalize_class_name(names[0])):
            # A list may omit the background, so that its first line names the value 1.
            if max_value == len(names):
                may_be_shifted |= not statistics.is_zero_most_frequent
                names = {value + 1: name for value, name in names.items()}
            elif not _is_stuff(names[0], Vocabulary.load_seed()):
                may_be_shifted |= statistics.is_zero_most_frequent
        tables.append((file.path, names))
    return collect_candidate_names(tables), may_be_shifted


def _get_conventional_name(statistics: MaskStatistics, value: int) -> str | None:
    if value == 0:
        return "background"
    if statistics.is_coloured:
        return "void" if _unpack_colour(value) == _VOID_COLOUR else None
    # In a binary mask, or one of grey levels up to white, 255 is a class.
    others = [each for each in statistics.present_values if 0 < each < _VOID]
    return "void" if value == _VOID and others and max(others) < 60 else None


def _is_stuff(name: str, vocabulary: Vocabulary) -> bool:
    """`occluded_road` and `Road-flooded` are stuff; `road sign` and `water tank` are not."""
    if _BACKGROUND.fullmatch(normalize_class_name(name)) or is_ignore_class(name):
        return True
    stuff = _STUFF | {*vocabulary.stuff}
    words = [word for word in split_words(name) if word.isalpha() and word != "non"] or [name]
    while len(words) > 1 and re.fullmatch(r".{3,}ed|clear|damage", words[-1]):
        words.pop()
    suffixes = {" ".join(words[start:]) for start in range(len(words))}
    return any(text in stuff or text.removesuffix("s") in stuff for text in suffixes)


def _add_comments(draft: ManifestDraft, statistics: MaskStatistics) -> None:
    draft.comments["classes"] = (
        "a thing gets a box for each component, `role: stuff` none; "
        f"counted in {statistics.mask_count} masks"
    )
    for summary in draft.mask_classes:
        key = f"classes.{summary.key}"
        counts = f"{summary.component_count:,} components, {summary.pixel_fraction:.1%} of pixels"
        draft.comments[key] = counts + draft.comments.get(key, "")
