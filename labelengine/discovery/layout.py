"""Infers the manifest keys that locate a directory's images, labels and splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from labelengine.discovery.directory import (
    CONTACT_SHEET_PATTERN,
    CONTACT_SHEET_SUFFIX,
    DirectoryListing,
    fold_case,
    get_name,
    get_parent,
    get_stem,
)
from labelengine.discovery.format_detection import DetectedFormat
from labelengine.discovery.image_index import NO_AFFIX, find_affixes
from labelengine.discovery.label_groups import LabelFileGroup
from labelengine.discovery.patterns import (
    escape_pattern,
    infer_paired_patterns,
    infer_patterns,
    join_pattern,
)
from labelengine.discovery.splits import get_split
from labelengine.imaging.suffixes import get_suffix
from labelengine.manifest import parse_manifest
from labelengine.sources.layout import Layout
from labelengine.sources.listing import scan_source

type Groups = list[LabelFileGroup]


def infer_layout(listing: DirectoryListing, photos: list[str], groups: Groups) -> dict[str, Any]:
    """`groups` are those of one label set."""
    values = _build_layout(listing, photos, groups, per_directory=False)
    if not _reproduces_pairs(listing, values, groups):
        values = _build_layout(listing, photos, groups, per_directory=True)
    return values


def _build_layout(
    listing: DirectoryListing, photos: list[str], groups: Groups, per_directory: bool
) -> dict[str, Any]:
    renames = _infer_split_renames(groups)
    capture_split = renames is not None
    by_format: dict[DetectedFormat, Groups] = defaultdict(list)
    for group in groups:
        by_format[group.format].append(group)
    pairs = {
        detected: [
            *_infer_file_patterns(members, capture_split, per_directory),
            *_infer_table_patterns(members, capture_split),
        ]
        for detected, members in by_format.items()
    }
    images = [image for format_pairs in pairs.values() for image, _ in format_pairs]
    matched = set(_filter_files(photos, images))
    unmatched = [photo for photo in photos if photo not in matched]
    # Images with equal stems in two directories must not share a label file.
    has_equal_stems = len({fold_case(get_stem(photo)) for photo in photos}) < len(photos)
    needs_scopes = has_equal_stems and len(images) + bool(unmatched) > 1
    labels = []
    for detected, members in by_format.items():
        paths = [path for _, path in pairs[detected]]
        unpaired = _infer_unpaired_patterns(listing, members, paths)
        scopes = [
            {"images": image, "path": path} for image, path in pairs[detected] if needs_scopes
        ]
        if unscoped := collapse_list(unpaired if needs_scopes else paths + unpaired):
            scopes.append({"path": unscoped})
        labels += [{"format": detected.name, **scope, **detected.options} for scope in scopes]
    images += _infer_media_patterns(listing, unmatched, listing.images, capture_split)
    videos = _infer_media_patterns(listing, listing.videos, [], capture_split=True)
    included = {*photos, *listing.videos, *(file for group in groups for file in group.files)}
    excluded = [file for file in (*listing.images, *listing.excluded_files) if file not in included]
    exclusions = _infer_exclusions(_filter_files(excluded, images + videos), sorted(included))
    values: dict[str, Any] = {
        "images": collapse_list(images),
        "videos": collapse_list(videos),
        "exclude": collapse_list(exclusions),
        "labels": collapse_list(labels),
        "splits": renames and {"rename": renames},
    }
    return {key: value for key, value in values.items() if value}


def _reproduces_pairs(listing: DirectoryListing, values: dict[str, Any], groups: Groups) -> bool:
    """Whether the generalised patterns give each image the label file that was matched to it."""
    expected = {image: f for group in groups for f, image in group.match.images_by_file.items()}
    if len(set(map(get_parent, expected))) < 2:
        return True
    manifest = parse_manifest(values | {"name": "draft", "root": listing.root}, "", listing.root)
    actual = {entry.path: entry.label_files for entry in scan_source(manifest).entries}
    return all(actual.get(image) == (file,) for image, file in expected.items())


def collapse_list(items: Sequence[Any]) -> Any:
    """Removes duplicates, and unwraps a single item."""
    distinct = list({repr(item): item for item in items}.values())
    return distinct[0] if len(distinct) == 1 else distinct


def _filter_files(files: list[str], patterns: Sequence[str]) -> list[str]:
    return [file for file, _ in Layout(files).iterate_matches(patterns)]


def _infer_split_renames(groups: Groups) -> dict[str, str] | None:
    """For `valid/` beside `val.json`. None if the images' splits contradict their labels'."""
    renames = {}
    for group in groups:
        label_split = get_split(group.path)
        for image_split in set(map(get_split, set(map(get_parent, group.images)))):
            if image_split and label_split and image_split != label_split:
                if image_split[:3] != label_split[:3] or "trainval" in (image_split, label_split):
                    return None
                short, long = sorted((image_split, label_split), key=len)
                renames[long] = short
    return renames


def _infer_file_patterns(
    groups: Groups, capture_split: bool, per_directory: bool
) -> Iterator[tuple[str, str]]:
    """Yields image and label patterns for formats with one file per image."""
    directories_by_names: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for group in groups:
        match = group.match
        if not match.images_by_file:
            continue
        image_name, label_stem = "*", "{name}"
        if (affix := match.image_affix) != NO_AFFIX:
            image_name = f"{escape_pattern(affix.prefix)}{{stem}}{affix.suffix}.*"
        if not match.uses_full_name:
            label_stem = f"{match.label_affix.prefix}{{stem}}{match.label_affix.suffix}"
        label_name = label_stem + escape_pattern(get_suffix(group.files[0]))
        pairs = {(get_parent(i), get_parent(file)) for file, i in match.images_by_file.items()}
        directories_by_names[image_name, label_name] += sorted(pairs)
    for (image_name, label_name), directories in directories_by_names.items():
        is_sidecar = all(
            images == labels and not get_split(images) for images, labels in directories
        )
        if is_sidecar and len(directories) > 1 and not per_directory:
            yield f"**/{image_name}", f"{{folder}}/{label_name}"
            continue
        for batch in [[pair] for pair in directories] if per_directory else [directories]:
            for images, labels in infer_paired_patterns(batch, capture_split):
                yield join_pattern(images, image_name), join_pattern(labels, label_name)


def _infer_table_patterns(groups: Groups, capture_split: bool) -> Iterator[tuple[str, str]]:
    """For tracks, and for tables of one name that each belong to one image directory."""
    pairs_by_kind = defaultdict(list)
    name_counts = Counter(get_name(group.path) for group in groups)
    for group in groups:
        directories = {*map(get_parent, group.images)} if group.is_table else set()
        is_paired = group.is_track or name_counts[get_name(group.path)] > 1
        if len(directories) == 1 and is_paired and not group.has_container:
            kind = get_suffix(group.path), "sequence" if group.is_track else ""
            pairs_by_kind[kind].append((directories.pop(), group.path.rpartition(".")[0]))
    for (suffix, field), pairs in pairs_by_kind.items():
        for images, labels in infer_paired_patterns(pairs, capture_split, field):
            yield join_pattern(images, "*"), labels + suffix


def _infer_unpaired_patterns(
    listing: DirectoryListing, groups: Groups, paths: list[str]
) -> list[str]:
    """For tables that name their images, and for labels whose images are missing."""
    matched = set(_filter_files([group.files[0] for group in groups], paths))
    unpaired = [g for g in groups if not g.match.images_by_file and g.files[0] not in matched]
    label_files = {file for group in groups for file in group.files}
    patterns = []
    for suffix in sorted({get_suffix(group.files[0]) for group in unpaired}):
        members = [group.path for group in unpaired if get_suffix(group.files[0]) == suffix]
        files = (*listing.other_files, *listing.images, *listing.excluded_files)
        others = [file for file in files if get_suffix(file) == suffix and file not in label_files]
        if not unpaired[0].is_table:
            directories = infer_patterns(members, {*map(get_parent, others)} - {*members}, True)
            patterns += [join_pattern(each, f"{{stem}}{suffix}") for each in directories]
        else:
            suffix = suffix if suffix.startswith(".") else ""
            stems, avoid = ([f[: len(f) - len(suffix)] for f in fs] for fs in (members, others))
            patterns += [
                each + escape_pattern(suffix) for each in infer_patterns(stems, avoid, True)
            ]
    return patterns


def _infer_media_patterns(
    listing: DirectoryListing, files: list[str], other_files: list[str], capture_split: bool
) -> list[str]:
    """Patterns for `files` that avoid the other directories of `other_files`."""
    if listing.is_single_file:
        return list(map(escape_pattern, files))
    directories = set(map(get_parent, files))
    avoid = set(map(get_parent, other_files)) - directories
    patterns = infer_patterns(sorted(directories), avoid, capture_split)
    return [join_pattern(pattern, "*") for pattern in patterns]


def _infer_exclusions(excluded: list[str], included: list[str]) -> list[str]:
    """Prefers general patterns: entire directories, then name patterns, then single files."""
    included_names, excluded_names = defaultdict(list), defaultdict(list)
    for file in included:
        included_names[get_parent(file)].append(get_name(file))
    for file in excluded:
        if not file.endswith(CONTACT_SHEET_SUFFIX):
            excluded_names[get_parent(file)].append(get_name(file))
    entire = [directory for directory in excluded_names if directory not in included_names]
    patterns = [join_pattern(each, "*") for each in infer_patterns(entire, included_names, False)]
    for directory in sorted(excluded_names.keys() - entire):
        is_safe: dict[str, bool] = {}
        for name in excluded_names[directory]:
            for pattern in _generate_name_patterns(name):
                if pattern not in is_safe:
                    is_safe[pattern] = not _filter_files(included_names[directory], [pattern])
                if is_safe[pattern]:
                    break
        patterns += [join_pattern(escape_pattern(directory), p) for p in is_safe if is_safe[p]]
    has_sheets = any(file.endswith(CONTACT_SHEET_SUFFIX) for file in excluded)
    return patterns + [CONTACT_SHEET_PATTERN] * has_sheets


def _generate_name_patterns(name: str) -> Iterator[str]:
    suffix = escape_pattern(get_suffix(name))
    yield f"*{suffix}"
    for affix in find_affixes(fold_case(get_stem(name))):
        yield f"{affix.prefix}*{affix.suffix}{suffix}"
    yield re.sub(r"\d", "?", escape_pattern(name))
    yield escape_pattern(name)
