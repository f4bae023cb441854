"""Lists a source's images and videos with their labels, without opening any image."""

import functools
import re
from collections import defaultdict

from labelengine.core.drop_reasons import LABELS_WITHOUT_IMAGE, NO_LABELS, NON_UTF8_FILE_NAME
from labelengine.core.records import Drop, make_sample_id
from labelengine.errors import LabelEngineError
from labelengine.formats.base import MaskFormat, TableFormat
from labelengine.formats.registry import get_format
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES, get_suffix
from labelengine.manifest import Manifest
from labelengine.manifest.classes import choose_spellings
from labelengine.manifest.patterns import normalize_unicode
from labelengine.sources.entries import Entry, Listing, expand_members
from labelengine.sources.file_tree import get_natural_sort_key, replace_surrogates
from labelengine.sources.labels import count_labels, iterate_annotations
from labelengine.sources.layout import (
    Fields,
    MissingSourceError,
    find_layout,
    get_label_patterns,
    make_layout_error,
)
from labelengine.sources.pairing import Pairing, pair_files
from labelengine.sources.splits import assign_splits
from labelengine.sources.tables import TableReader
from labelengine.sources.tracks import parse_frame_number

__all__ = ["Entry", "Listing", "MissingSourceError", "list_source", "scan_source"]

_SAMPLED_LABEL_FILES = 32


def list_source(manifest: Manifest) -> Listing:
    """The entries that a build reads, and a drop for every other image or label file."""
    listing = scan_source(manifest)
    entries, orphans = listing.entries, listing.orphans
    if not entries and not listing.drops:
        kind = "images or videos" if manifest.videos else "images"
        raise make_layout_error(manifest, kind, [*manifest.images, *manifest.videos])
    for spec in manifest.labels:
        if get_format(spec.format).numbered and not (manifest.classes or spec.single_class):
            raise LabelEngineError(
                f"{manifest.name}: {spec.format} labels hold numbers, not names. Name them in "
                "the manifest, as in `classes: {0: car, 1: person}`."
            )
    if orphans and not listing.drops and not any(entry.labelled for entry in entries):
        raise LabelEngineError(
            f"{manifest.name}: no label belongs to any image. The first labels are for "
            f"{orphans[0].path}, and the first image is {entries[0].path}. "
            "Change `images` or `labels.path` in the manifest."
        )
    listing.entries = []
    for entry in entries:
        if entry.labelled or entry.is_video or manifest.unlabelled != "skip":
            listing.entries.append(entry)
        else:
            detail = "Set `unlabelled` to empty or cod to keep such images."
            listing.drops.append(_make_drop(manifest, entry.path, NO_LABELS, detail))
    listing.drops += [_make_drop(manifest, entry.path, LABELS_WITHOUT_IMAGE) for entry in orphans]
    if skipped_count := len(entries) - len(listing.entries):
        listing.warnings.append(
            f"{skipped_count:,} of {len(entries):,} images have no labels and are skipped. "
            "With `unlabelled: cod` the models label them."
        )
    if orphans:
        listing.warnings.append(
            f"The images of {len(orphans):,} label files or records are missing, "
            f"such as that of {replace_surrogates(orphans[0].path)}."
        )
    images = expand_members(listing.entries)
    _inspect_labels(manifest, [image for image in images if image.labelled], images)
    return listing


def _inspect_labels(manifest: Manifest, labelled: list[Entry], entries: list[Entry]) -> None:
    """Stores in `entries` what one image's label file cannot tell about its source."""
    if not manifest.classes and (spellings := choose_spellings(count_labels(manifest, labelled))):
        for entry in labelled:
            entry.class_spellings = spellings
    # An empty or missing label file has no score, yet among predictions it is no ground truth.
    for label_set, spec in enumerate(manifest.labels):
        if manifest.complete and not isinstance(get_format(spec.format), MaskFormat):
            members = [entry for entry in labelled if entry.label_set == label_set]
            sample = members[:: max(1, len(members) // _SAMPLED_LABEL_FILES)]
            if any(annotation.predicted for annotation in iterate_annotations(manifest, sample)):
                for entry in entries:
                    entry.is_predicted |= entry.label_set == label_set or not entry.labelled


def scan_source(manifest: Manifest) -> Listing:
    """Every image and video, labelled or not, and in `orphans` the labels that have no image."""
    pairing = Pairing(manifest, find_layout(manifest))
    _find_images(pairing)
    pairing.videos = [
        _make_entry(pairing, path, fields | {"sequence": path})
        for path, fields in pairing.layout.iterate_matches(manifest.videos)
        if get_suffix(path) in VIDEO_SUFFIXES
    ]
    _find_telemetry_files(pairing, pairing.videos)
    for label_set, spec in enumerate(manifest.labels):
        label_format = get_format(spec.format)
        subset = pairing.select_images(spec.images)
        if isinstance(label_format, TableFormat):
            TableReader(subset, label_set, label_format).read_tables()
        else:
            pair_files(subset, label_set)
        pairing.has_labels |= subset.has_labels
    if manifest.labels and not pairing.has_labels:
        raise make_layout_error(manifest, "label files", get_label_patterns(manifest))
    entries = pairing.images + pairing.videos + pairing.containers
    orphans = list(pairing.orphans.values())
    assign_splits(pairing, entries + orphans)
    for entry in entries:
        for member in entry.members:
            member.source_split = entry.source_split
    _disambiguate_sequences(pairing.images)
    if len(pairing.images) < (manifest.official_images or 0):
        pairing.warnings.append(
            f"It has {len(pairing.images):,} images, and the official release "
            f"{manifest.official_images:,}. Check that every archive is extracted."
        )
    for entry in entries:
        if not entry.path.isascii() and replace_surrogates(entry.path) != entry.path:
            pairing.errors[entry.path] = (NON_UTF8_FILE_NAME, "Rename the file.")
    drops = [_make_drop(manifest, path, *error) for path, error in sorted(pairing.errors.items())]
    valid_entries = [entry for entry in entries if entry.path not in pairing.errors]
    return Listing(_sort_entries(valid_entries), drops, pairing.warnings, orphans)


def _find_images(pairing: Pairing) -> None:
    manifest, layout = pairing.manifest, pairing.layout
    masks = [spec for spec in manifest.labels if isinstance(get_format(spec.format), MaskFormat)]
    candidates = layout.exclude_matches([pattern for spec in masks for pattern in spec.path])
    regex = re.compile(manifest.sequence) if manifest.sequence else None
    for path, fields in candidates.iterate_matches(manifest.images):
        if get_suffix(path) not in IMAGE_SUFFIXES:
            continue
        if regex:
            text = normalize_unicode(path[len(layout.prefix) :]).rpartition(".")[0]
            if match := regex.search(text if "/" in regex.pattern else text.rpartition("/")[2]):
                fields |= {name: value for name, value in match.groupdict().items() if value}
        pairing.fields[path] = fields
        pairing.images.append(_make_entry(pairing, path, fields))


def _find_telemetry_files(pairing: Pairing, videos: list[Entry]) -> None:
    files = pairing.layout.files if videos else ()
    by_stem = {file[:-4].casefold(): file for file in files if get_suffix(file) == ".srt"}
    for video in videos:
        video.telemetry_file = by_stem.get(video.path.rpartition(".")[0].casefold())


def _make_entry(pairing: Pairing, path: str, fields: Fields) -> Entry:
    entry = pairing.assign_split(Entry(path), fields)
    if "sequence" in fields or "frame" in fields:
        # Without a sequence name, each directory of numbered frames is one sequence.
        entry.sequence = fields.get("sequence", path.rpartition("/")[0]).rstrip("/") or "."
        frame = fields.get("frame", "")
        if not entry.is_video:
            is_integer = frame.isdecimal() and len(frame) < 19
            entry.frame = int(frame) if is_integer else parse_frame_number(path)
    return entry


def _disambiguate_sequences(images: list[Entry]) -> None:
    """Splits a sequence by directory if two directories hold the same frame number of it."""
    directories: dict[str, dict[int | None, str]] = defaultdict(dict)
    ambiguous = set()
    for image in images:
        if image.sequence is not None and image.frame is not None:
            directory = image.path.rpartition("/")[0]
            if directories[image.sequence].setdefault(image.frame, directory) != directory:
                ambiguous.add(image.sequence)
    for image in images if ambiguous else ():
        if image.sequence in ambiguous:
            directory = image.path.rpartition("/")[0]
            is_in_path = f"/{image.sequence}/" in f"/{directory}/"
            image.sequence = (
                directory if is_in_path else f"{directory}/{image.sequence}".lstrip("/")
            )


def _sort_entries(entries: list[Entry]) -> list[Entry]:
    get_sequence_key = functools.cache(get_natural_sort_key)

    def get_key(entry: Entry) -> tuple[str, str, int, str, str]:
        sequence = entry.sequence or ""
        order = (-1, get_natural_sort_key(entry.path)) if entry.frame is None else (entry.frame, "")
        return get_sequence_key(sequence), sequence, *order, entry.path

    return sorted(entries, key=get_key)


def _make_drop(manifest: Manifest, path: str, reason: str, detail: str = "") -> Drop:
    image_id = make_sample_id(manifest.name, replace_surrogates(path))
    return Drop(manifest.name, image_id, None, "read", reason, replace_surrogates(detail))
