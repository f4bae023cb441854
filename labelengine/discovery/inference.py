"""Drafts the manifest of a directory."""

import re

from labelengine.core.records import Kind
from labelengine.discovery.box_classes import name_box_classes
from labelengine.discovery.builtin_sources import match_builtin_source
from labelengine.discovery.class_files import ClassFile, read_class_files
from labelengine.discovery.corpus_source import match_corpus
from labelengine.discovery.directory import DirectoryListing, list_directory, summarize_files
from labelengine.discovery.draft import ManifestDraft
from labelengine.discovery.image_groups import classify_image_files
from labelengine.discovery.label_groups import LabelFileFinder, LabelFileGroup
from labelengine.discovery.label_sets import LabelSet, build_label_sets
from labelengine.discovery.layout import collapse_list, infer_layout
from labelengine.discovery.mask_classes import collect_mask_values, name_mask_classes
from labelengine.discovery.patterns import escape_pattern
from labelengine.discovery.sequences import infer_sequence_pattern
from labelengine.discovery.splits import find_split_lists
from labelengine.discovery.unparsed_files import describe_unparsed_files
from labelengine.errors import LabelEngineError
from labelengine.formats.registry import get_format
from labelengine.imaging.suffixes import get_suffix
from labelengine.manifest import ClassTable
from labelengine.manifest.patterns import normalize_unicode
from labelengine.sources.label_statistics import collect_label_statistics
from labelengine.sources.listing import scan_source
from labelengine.sources.tracks import FrameOffsetError
from labelengine.storage import Location, parse_source_root

_MIN_IMAGES_FOR_EMPTY_CHECK = 10


def draft_manifest(
    path: Location | str,
    name: str | None = None,
    label_format: str | None = None,
    kind: Kind | None = None,
) -> ManifestDraft:
    """`label_format` and `kind` override what is detected; with `kind="cod"`, labels are unused."""
    path = parse_source_root(path)
    if label_format:
        get_format(label_format := label_format.lower())
    listing = list_directory(path)
    default_name = path.stem if listing.is_single_file else path.name
    if path.is_file() and not listing.is_single_file:
        default_name = path.parent.name
    name = name or _sanitize_name(re.sub(r"(?i)\.zip$", "", default_name))
    draft = match_corpus(listing, name)
    if not (draft or label_format or kind == "cod"):
        draft = match_builtin_source(listing, name, is_labelled=True)
    if draft is None:
        draft = _infer_draft(listing, name, label_format, kind)
        if "labels" not in {*draft.values, *draft.placeholders}:
            draft = match_builtin_source(listing, name, is_labelled=False) or draft
    if kind:
        draft.values["kind"] = kind
    class_keys = draft.values.get("classes", ())
    if unnamed := [key for key in class_keys if f"classes.{key}" in draft.placeholders]:
        noun = "mask value" if draft.mask_classes else "class"
        draft.questions.append(f"No file names {noun} {', '.join(unnamed[:20])} unambiguously.")
    return draft


def _sanitize_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", normalize_unicode(text)).strip(".+-")[:80] or "dataset"


def _infer_draft(
    listing: DirectoryListing, name: str, label_format: str | None, kind: Kind | None
) -> ManifestDraft:
    image_files = classify_image_files(listing)
    photos, finder = image_files.photos, LabelFileFinder(listing, image_files, label_format)
    all_groups = [] if kind == "cod" else finder.find_groups()
    label_sets = build_label_sets(listing.root, all_groups)
    groups = label_sets[0].groups if label_sets else []
    draft = ManifestDraft(listing.root, {"name": name, **infer_layout(listing, photos, groups)})
    label_files = {file for group in all_groups for file in group.match.images_by_file}
    label_files |= {group.files[0] for group in all_groups if group.is_table}
    remaining = [file for file in listing.other_files if file not in label_files]
    class_files, draft.warnings = read_class_files(listing.root, remaining if groups else [])
    if split_lists := find_split_lists(listing.root, remaining, finder.index):
        patterns = {split: escape_pattern(file) for split, file in split_lists.items()}
        draft.values.setdefault("splits", {})["lists"] = patterns
    parsed = {*(file for group in all_groups for file in group.files), *finder.secondary_files}
    parsed |= {file for file in split_lists.values() if get_suffix(file) == ".json"}
    parsed |= {class_file.path for class_file in class_files}
    unparsed = (
        describe_unparsed_files(listing, image_files, finder, parsed) if kind != "cod" else []
    )
    if label_sets:
        draft.warnings += unparsed
        _select_label_set(draft, listing, photos, label_sets)
        _name_classes(draft, class_files)
    else:
        _handle_missing_labels(draft, listing, unparsed, label_format, kind)
    if unsupported := listing.find_unsupported_media():
        draft.warnings.append(
            f"Skipped unsupported file types: {summarize_files(unsupported)}. "
            "Convert to JPEG or MP4."
        )
    if image_files.previews:
        draft.notes.append(f"Skipped previews: {summarize_files(image_files.previews)}.")
    _configure_deduplication(draft, listing, photos, groups)
    _configure_labelling(draft, listing, groups, kind)
    return draft


def _handle_missing_labels(
    draft: ManifestDraft,
    listing: DirectoryListing,
    unparsed: list[str],
    label_format: str | None,
    kind: Kind | None,
) -> None:
    has_media = draft.values.keys() & {"images", "videos"}
    if not has_media or label_format or kind in ("fod", "fop"):
        missing = (
            f"{label_format or 'readable'} labels" if has_media else "images, videos or labels"
        )
        summary = f"Found no {missing} in {listing.root}. It contains:"
        raise LabelEngineError("\n".join([summary, listing.describe_files(), *unparsed]))
    if unparsed:
        draft.questions += [*unparsed, "If these are not labels, add the source with `--kind cod`."]
        draft.placeholders.add("labels")
        draft.comments["labels"] = f"{unparsed[0]} Or delete this line, and the models label all."
    else:
        draft.notes.append("There are no labels, so the models will label it.")


def _select_label_set(
    draft: ManifestDraft, listing: DirectoryListing, photos: list[str], label_sets: list[LabelSet]
) -> None:
    first = label_sets[0]
    draft.notes.append(f"Labels: {first.describe_groups()}.")
    for copy in first.copies:
        draft.notes.append(f"Skipped a copy of the same labels: {copy.describe_groups()}.")
    if len(label_sets) > 1:
        descriptions = "; ".join(each.describe_groups() for each in label_sets)
        draft.ask_for_labels(
            f"There are {len(label_sets)} label sets that differ: {descriptions}. Choose one.",
            "put one of the lines below here; `classes` are those of the first",
            [infer_layout(listing, photos, each.groups)["labels"] for each in label_sets],
        )
    if not first.image_count and (photos or listing.videos):
        draft.ask_for_labels(
            "No label belongs to any image here. Restore the original names of the images or "
            "videos, or export the labels together with them.",
            "these labels name images that are missing",
            draft.label_choices or [draft.values["labels"]],
        )


def _name_classes(draft: ManifestDraft, class_files: list[ClassFile]) -> None:
    try:
        listing = scan_source(draft.to_manifest())
    except FrameOffsetError as error:
        labels = draft.values["labels"]
        labels = labels if isinstance(labels, list) else [labels]
        choices = [
            collapse_list([spec | {"frame_offset": offset} for spec in labels])
            for offset in error.candidates
        ]
        draft.ask_for_labels(str(error), "put the line with the right offset here", choices)
        draft.values["labels"] = choices[0]
        listing = scan_source(draft.to_manifest())
    manifest = draft.to_manifest()
    if mask_statistics := collect_mask_values(manifest, listing):
        name_mask_classes(draft, mask_statistics, class_files)
    else:
        draft.statistics = collect_label_statistics(manifest, listing)
        name_box_classes(draft, draft.statistics, class_files)


def _configure_deduplication(
    draft: ManifestDraft, listing: DirectoryListing, photos: list[str], groups: list[LabelFileGroup]
) -> None:
    values, statistics = draft.values, draft.statistics
    has_tracks = any(g.is_track and g.images and not g.has_container for g in groups)
    if not has_tracks and (pattern := infer_sequence_pattern(listing.root, photos)):
        values["sequence"] = pattern
    if has_tracks and not any("{sequence}" in text for text in draft.to_manifest().images):
        values["sequence"] = r"(?P<frame>\d+)\D*$"
    tables_give_frames = statistics and any(each.frame is not None for each in statistics.images)
    has_frames = has_tracks or "sequence" in values or tables_give_frames
    if has_frames:
        reason = "the images are consecutive frames, so redundant ones are dropped"
    elif listing.videos:
        reason = "redundant video frames are dropped, and no still image is"
    else:
        reason = "the images are not consecutive frames, so only exact copies are dropped"
    values["dedup"], draft.comments["dedup"] = bool(has_frames or listing.videos), reason
    draft.notes.append(f"Deduplication is {'on' if values['dedup'] else 'off'}: {reason}.")


def _configure_labelling(
    draft: ManifestDraft, listing: DirectoryListing, groups: list[LabelFileGroup], kind: Kind | None
) -> None:
    values, comments = draft.values, draft.comments
    is_converted = bool(draft.mask_classes or (draft.statistics and draft.statistics.rotated))
    labelled_kind = "fop" if is_converted or values["dedup"] else "fod"
    values["kind"] = kind or (labelled_kind if groups else "cod")
    comments["kind"] = "fod: fully labelled; fop: labels need processing; cod: the models label it"
    values["license"], comments["license"] = "unknown", "shown on the dataset card"
    if groups:
        values["unlabelled"] = "cod" if listing.videos else "skip"
        comments["unlabelled"] = "images without labels: skip, cod (the models label them) or empty"
        values["complete"], comments["complete"] = _infer_completeness(draft, groups)
    if listing.videos:
        scope = "frames and images without labels" if groups else "the frames"
        draft.notes.append(f"Videos are sampled at `video.fps`, and the models label {scope}.")


def _infer_completeness(
    draft: ManifestDraft, groups: list[LabelFileGroup]
) -> tuple[bool | list[str], str]:
    """Returns the value of `complete`, and its comment."""
    statistics, manifest = draft.statistics, draft.to_manifest()
    if any(spec.format == "sot" for spec in manifest.labels):
        return False, "only the tracked object has a box"
    if predicted := [group.files[0] for group in groups if group.is_predicted]:
        draft.notes.append(
            f"Boxes with confidence scores, as in {predicted[0]}, are imported as model labels."
        )
        return False, "a model's predictions miss objects"
    comment = "every object of these classes has a box; false if some were omitted"
    if statistics is None:
        return True, comment
    labelled_count = sum(entry.labelled for entry in statistics.images)
    empty_count = statistics.empty_image_count
    # Labelling tools export the images that nobody has opened yet as empty.
    if labelled_count >= _MIN_IMAGES_FOR_EMPTY_CHECK and empty_count * 2 > labelled_count:
        reason = f"{empty_count:,} of {labelled_count:,} images have no box"
        draft.notes.append(
            f"{reason}, and may never have been labelled, so none counts as a negative. "
            "If they have no objects, set `complete: true`."
        )
        return False, f"{reason}; true if they are known to be empty"
    classes = ClassTable(manifest.classes)
    used_names = {spec.name for label in statistics.labels if (spec := classes[label])}
    used_things = [name for name in manifest.class_names if name in used_names]
    if len(used_things) < len(manifest.class_names) and not draft.placeholders:
        return used_things, "every object of these classes has a box; the others are never used"
    return True, comment
