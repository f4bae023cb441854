"""Recognises a built-in source by a distinctive path, and then validates its layout."""

import re
from collections.abc import Iterator
from typing import Any

from labelengine.discovery.class_files import read_class_files
from labelengine.discovery.directory import DirectoryListing, sample_evenly, summarize_files
from labelengine.discovery.draft import ManifestDraft
from labelengine.discovery.layout import collapse_list
from labelengine.discovery.mask_classes import collect_mask_values, count_declared_classes
from labelengine.errors import LabelEngineError
from labelengine.formats.registry import get_format
from labelengine.manifest import ClassTable, Manifest, get_builtin_path
from labelengine.manifest.patterns import compile_pattern
from labelengine.settings.yaml_files import read_yaml
from labelengine.sources.listing import scan_source
from labelengine.storage import Location

# Searched for in each path, including the root's name. A source's name is a signature only if it
# is not a common word.
_PATH_SIGNATURES = {
    "aeroscapes": r"aeroscapes|/Visualizations/\d{6}_\d{3}\.png$",
    "afo": r"/6categories/",
    "au-air": r"au-?_?air|/frame_2019\d{10}_xx?_\d{7}\.jpg$",
    "carpk": r"carpk",
    "cattle": r"/dataset1_annotation\.txt$",
    "codrone": r"codrone",
    "dac-sdc": r"dac[-_ ]?sdc",
    "denseuav": r"denseuav",
    "det-fly": r"det[-_ ]?fly",
    "dior": r"\bdior\b|/JPEGImages-trainval/",
    "dota-2.0": r"(labelTxt-v|annotations/version)2\.0/",
    "dota-1.5": r"(labelTxt-v|annotations/version)1\.5/",
    "dota-1.0": r"(labelTxt.*|annotations/version1\.0)/P\d{4}\b",
    "dronevehicle": r"dronevehicle|/(train|val|test)(img|label)r/",
    "era": r"/SingleFrames/(Tra|Test)/",
    "flame3": r"flame ?-?3|/Fire/RGB/Raw/",
    "floodnet": r"floodnet",
    "icg-semantic-drone": r"semantic[-_ ]drone|/label_images_semantic/\d{3}\.png$",
    "ladd": r"\bladd\b|lacmus",
    "lae-80c": r"/LAE-80C-benchmark\.json$",
    "rescuenet": r"rescuenet",
    "seadronessee": r"seadronessee",
    "simd": r"\bsimd\b",
    "sues-200": r"/drone_view_512/",
    "uav123": r"/anno/UAV123",
    "uavdt-mot": r"/M\d{4}_gt_whole\.txt$",
    "uavdt-sot": r"/S\d{4}/img\d{6}\.jpg$",
    "uavod-10": r"uavod",
    "uavvaste": r"uavvaste|/train_val_test_distribution_file\.json$",
    "udd": r"/UDD6/",
    "university-1652": r"/gallery_drone/",
    "visdrone": r"VisDrone2019-DET",
    "xview": r"/xView_train\.geojson$",
}
_MAX_SAMPLED_FILES = 2000


def match_builtin_source(
    listing: DirectoryListing, name: str, is_labelled: bool
) -> ManifestDraft | None:
    """`is_labelled` selects the built-in sources with labels, or those without."""
    samples = (sample_evenly(f, _MAX_SAMPLED_FILES) for f in (listing.images, listing.other_files))
    paths = "\n".join(f"/{listing.root.name}/{file}" for files in samples for file in files)
    for source, signature in () if listing.is_single_file else _PATH_SIGNATURES.items():
        if re.search(signature, paths, re.IGNORECASE | re.MULTILINE):
            for draft in _generate_drafts(listing.root, source, name):
                try:
                    has_labels = bool(draft.to_manifest().labels)
                    if has_labels == is_labelled and _matches_directory(draft, listing):
                        return draft
                except LabelEngineError:
                    continue
    return None


def _generate_drafts(root: Location, source: str, name: str) -> Iterator[ManifestDraft]:
    """Yields `root` as the entire source, and then as a subdirectory of it, such as a split."""
    values = {"extends": source, "name": name}
    manifest = ManifestDraft(root, values).to_manifest()
    yield ManifestDraft(root, dict(values))
    labels = [spec.model_dump(mode="json", exclude_defaults=True) for spec in manifest.labels]
    for spec in labels:
        for key in spec.keys() & {"path", "ignore_path"}:
            spec[key] = _strip_top_directory(spec[key], root.name)
    if labels := [spec for spec in labels if spec["path"]]:
        images = _strip_top_directory(list(manifest.images), root.name) or list(manifest.images)
        layout = {"images": images, "labels": collapse_list(labels)}
        yield ManifestDraft(root, values | layout | {"official_images": None, "paper": {}})


def _strip_top_directory(patterns: list[str], name: str) -> Any:
    """The patterns whose first component matches `name`, without that component."""
    parts = (pattern.removeprefix("**/").partition("/") for pattern in patterns)
    return collapse_list(
        [rest for top, _, rest in parts if rest and compile_pattern(top).match(name) is not None]
    )


def _matches_directory(draft: ManifestDraft, directory: DirectoryListing) -> bool:
    """Whether the source's labels are present and use its classes."""
    manifest = draft.to_manifest()
    listing = scan_source(manifest)
    if manifest.labels and directory.images:
        if not any(entry.labelled for entry in listing.entries):
            return False
    elif not (listing.entries or listing.orphans):
        return False
    if mask_statistics := collect_mask_values(manifest, listing):
        draft.values["classes"] = _read_builtin_classes(draft.values["extends"])
        if not count_declared_classes(draft, mask_statistics):
            return False
    elif manifest.labels and not _uses_declared_classes(draft, manifest):
        return False
    if _has_conflicting_class_file(directory, manifest):
        return False
    title = f"{draft.values['extends']} ({manifest.description}; licence: {manifest.license})"
    draft.notes.append(f"This is the built-in source {title}.")
    draft.comments["extends"] = "layout, classes, licence and citation are inherited"
    used = {path for entry in listing.entries for path in (entry.path, *entry.label_files)}
    if unused := [file for file in (*directory.images, *directory.videos) if file not in used]:
        draft.notes.append(f"Skipped files outside its layout: {summarize_files(unused)}.")
    draft.notes.append(f"Deduplication is {'on' if manifest.deduplicates else 'off'} for it.")
    return True


def _has_conflicting_class_file(directory: DirectoryListing, manifest: Manifest) -> bool:
    """A class file in the directory is stronger evidence than a matching path."""
    if not any(get_format(spec.format).numbered for spec in manifest.labels):
        return False
    classes = ClassTable(manifest.classes)
    class_files, _ = read_class_files(directory.root, directory.other_files)
    return bool(class_files) and not any(
        sum(classes[name] is not None for name in file.names.values()) * 2 >= len(file.names)
        for file in class_files
    )


def _read_builtin_classes(source: str) -> dict[str, Any]:
    path = get_builtin_path(source)
    assert path is not None
    return {str(key): spec for key, spec in read_yaml(path)["classes"].items()}


def _uses_declared_classes(draft: ManifestDraft, manifest: Manifest) -> bool:
    counts, classes = draft.get_label_statistics().label_counts, ClassTable(manifest.classes)
    declared_count = sum(n for label, n in counts.items() if label is None or classes[label])
    return declared_count > 0.95 * counts.total()
