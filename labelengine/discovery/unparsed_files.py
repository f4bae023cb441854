"""Reports files that look like labels but were not parsed, so that none is skipped silently."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator

from labelengine.discovery.directory import (
    LABEL_WORD,
    DirectoryListing,
    get_parent,
    sample_evenly,
    split_words,
    summarize_files,
)
from labelengine.discovery.image_groups import ImageFileGroups
from labelengine.discovery.label_groups import LabelFileFinder
from labelengine.formats.probe import TEXT_SUFFIXES, FileProbe
from labelengine.imaging.suffixes import get_suffix
from labelengine.sources.archives import is_archive
from labelengine.storage import Location

_BINARY_SUFFIXES = {
    *(".mat", ".npy", ".npz", ".pkl", ".h5", ".tfrecord", ".record", ".shp", ".gpkg", ".parquet"),
    *(".xls", ".xlsx", ".ods", ".gif", ".pgm"),
}
_DOCUMENT_SUFFIXES = {".xml", ".json", ".geojson", ".jsonl", ".ndjson", ".odgt", ".manifest"}
_GEOMETRY = re.compile(
    r"b(ounding)?[ _-]?box|x_?min|rectangle|polygon|shape_attributes|annotations?\W*[\[{]", re.I
)
_NUMBERS = re.compile(r"\d(?:[\s,;|()\[\]\"]{1,4}-?[\d.]{1,24}){3}")
_CALIBRATION = re.compile(r"P0: ")  # KITTI has one such file per image
_IMAGE_NAME = re.compile(r"\.(jpe?g|png|tiff?|bmp|webp)\b", re.IGNORECASE)
# Integers, unlike the coordinates in a list of geotags.
_IMAGE_AND_BOX = re.compile(_IMAGE_NAME.pattern + r"(?:[ ,;\t]{1,2}\d+){4}(?![.\d])", re.IGNORECASE)


def describe_unparsed_files(
    listing: DirectoryListing,
    image_files: ImageFileGroups,
    finder: LabelFileFinder,
    parsed: set[str],
) -> list[str]:
    """Returns one message for each directory and suffix with such files."""
    groups = defaultdict(list)
    for file in listing.other_files:
        if file not in parsed:
            groups[get_parent(file), get_suffix(file)].append(file)
    messages = [next(_describe_group(listing.root, files, finder), "") for files in groups.values()]
    if image_files.lossy_masks:
        messages.append(
            f"{summarize_files(image_files.lossy_masks)} seem to be masks, but JPEG compression "
            "or resizing has blurred their class values. Export them again as PNG."
        )
    return list(filter(None, messages))


def _describe_group(root: Location, files: list[str], finder: LabelFileFinder) -> Iterator[str]:
    yield from (finder.errors[file] for file in files if finder.errors.get(file))
    for file in sample_evenly([file for file in files if file not in finder.errors], 20):
        suffix = get_suffix(file)
        has_label_word = any(map(LABEL_WORD.fullmatch, split_words(file)))
        is_suspect = has_label_word or bool(finder.index.find_by_stem(file))
        if is_archive(file):
            if has_label_word or _contains_label_files(root / file):
                yield f"{file} may contain labels. Extract it."
            continue
        if suffix in (*TEXT_SUFFIXES, *_DOCUMENT_SUFFIXES):
            head = FileProbe(root / file).head
            if has_label_word and not head:
                yield f"{file} is empty. Export the labels again, or delete it."
            if not _has_boxes(head.replace("\0", ""), suffix, has_label_word, is_suspect):
                continue
            if "\0" in head:
                yield f"{summarize_files(files)}: not UTF-8 text. Save as UTF-8."
        elif suffix not in _BINARY_SUFFIXES or not (is_suspect or "record" in suffix):
            continue
        yield (
            f"{summarize_files(files)}: probably labels, but in an unsupported format. "
            "Export them as COCO, YOLO or Pascal VOC, or pass --format."
        )


def _has_boxes(text: str, suffix: str, has_label_word: bool, is_suspect: bool) -> bool:
    if _CALIBRATION.match(text):
        return False
    if _IMAGE_AND_BOX.search(text) or (
        suffix in TEXT_SUFFIXES and is_suspect and _NUMBERS.search(text)
    ):
        return True
    is_data = text.lstrip("\ufffd \r\n\t")[:1] in ("{", "[", "<") or _IMAGE_NAME.search(text)
    return bool(is_data and (_GEOMETRY.search(text) or (has_label_word and "json" in suffix)))


def _contains_label_files(archive: Location) -> bool:
    try:
        with archive.open("rb") as stream, zipfile.ZipFile(stream) as contents:
            suffixes = set(map(get_suffix, contents.namelist()))
    except (OSError, zipfile.BadZipFile):
        return False
    return not suffixes.isdisjoint({*TEXT_SUFFIXES, *_DOCUMENT_SUFFIXES})
