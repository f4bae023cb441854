"""Lists a dataset directory, and compares the paths in it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from labelengine.errors import LabelEngineError
from labelengine.formats.frames import count_shared_components
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES, get_suffix
from labelengine.manifest.patterns import normalize_unicode
from labelengine.sources.archives import is_archive
from labelengine.sources.file_tree import describe_files, list_files
from labelengine.storage import Location, parse_source_root

CONTACT_SHEET_SUFFIX = ".preview.jpg"
CONTACT_SHEET_PATTERN = f"**/*{CONTACT_SHEET_SUFFIX}"
# Words that state a directory's role, and distinguish `north_images` from `north_labels`.
ROLE_WORD = (
    r"(?:jpeg)?images?|imgs?|frames?|photos?|labels?|lbls?|masks?|annotations?|annos?|gt(?:_\w+)?"
    r"|groundtruth\w*|txts?|xmls?|jsons?"
)
LABEL_WORD = re.compile(
    r"labels?|anns?|annos?|annots?|annotations?|gt|(ground)?truth|b?boxes|masks?"
)
_PROXY = re.compile(r"[ _.-]?(proxy|proxies|lrf|lrv)\b", re.IGNORECASE)
_DOCUMENTATION = re.compile(r"(.*/)?(readme|licen[cs]e)[^/]*|.*\.(md|pdf|html?|ya?ml)", re.I)
_UNSUPPORTED_MEDIA_SUFFIXES = {".dng", ".avif", ".jp2", ".ppm", ".insv", ".flv"}
_SPLIT_ALIASES = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}


@dataclass(frozen=True)
class DirectoryListing:
    """Paths are relative to `root`."""

    root: Location
    is_single_file: bool = False  # one image or video was given, not its directory
    images: list[str] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)
    # Corpora, contact sheets, proxy videos, and the siblings of a single file.
    excluded_files: list[str] = field(default_factory=list)

    def find_unsupported_media(self) -> list[str]:
        """Images and videos of unsupported types that have no supported copy."""
        stems = {file.rpartition(".")[0] for file in (*self.images, *self.videos)}
        media = (f for f in self.other_files if get_suffix(f) in _UNSUPPORTED_MEDIA_SUFFIXES)
        return [file for file in media if file.rpartition(".")[0] not in stems]

    def describe_files(self) -> str:
        return describe_files([*self.images, *self.videos, *self.other_files])


def list_directory(path: Location) -> DirectoryListing:
    """An image or video stands for itself, and any other file for its directory."""
    if not path.exists():
        raise LabelEngineError(f"{path} does not exist.")
    is_file = path.is_file()
    if is_file and is_archive(path.name):
        raise LabelEngineError(f"{path} is not a zip archive. Extract it, and pass the directory.")
    is_single_file = is_file and get_suffix(path.name) in IMAGE_SUFFIXES | VIDEO_SUFFIXES
    listing = DirectoryListing(path.parent if is_file else path, is_single_file)
    files = list_files(listing.root, [] if is_single_file else None)
    by_suffix = dict.fromkeys(IMAGE_SUFFIXES, listing.images)
    by_suffix |= dict.fromkeys(VIDEO_SUFFIXES, listing.videos)
    corpora = tuple(f"{get_parent(file)}/" for file in files if file.endswith("/corpus.json"))
    for file in files:
        is_output = file.startswith(corpora) or file.endswith(CONTACT_SHEET_SUFFIX)
        if is_output or (is_single_file and get_stem(file) != path.stem):
            listing.excluded_files.append(file)
        else:
            by_suffix.get(get_suffix(file), listing.other_files).append(file)
    originals = {fold_case(get_stem(file)) for file in listing.videos if not _PROXY.search(file)}
    for file in list(filter(_PROXY.search, listing.videos)):
        if fold_case(_PROXY.sub("", get_stem(file))) in originals:
            listing.videos.remove(file)
            listing.excluded_files.append(file)
    data_files = [file for file in listing.other_files if not _DOCUMENTATION.fullmatch(file)]
    if not (listing.images or listing.videos) and [*map(get_suffix, data_files)] == [".zip"]:
        archive = parse_source_root(listing.root / data_files[0])
        return list_directory(archive) if archive.is_dir() else listing
    return listing


def get_parent(path: str) -> str:
    return path.rpartition("/")[0]


def get_name(path: str) -> str:
    return path.rpartition("/")[2]


def get_stem(path: str) -> str:
    name = get_name(path)
    return name.rpartition(".")[0] or name


def fold_case(text: str) -> str:
    """Also undoes percent-encoding, which Label Studio applies to label file names."""
    return normalize_unicode(unquote(text)).casefold()


def split_words(text: str) -> list[str]:
    """`SegmentationClass/a_1` has the words segmentation, class, a and 1."""
    words = re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", text)
    return [word.casefold() for word in words]


def score_proximity(first: str, second: str) -> tuple[tuple[bool, float, float], int]:
    """Higher for directories that belong together: by shared words, then by shared parents."""
    first_words, second_words = get_identifying_words(first), get_identifying_words(second)
    similarity = (
        first_words == second_words,
        _compute_jaccard({*first_words}, {*second_words}),
        _compute_jaccard({*_split_path_words(first)}, {*_split_path_words(second)}),
    )
    return similarity, count_shared_components(first, second)


@functools.lru_cache(maxsize=2**16)
def get_identifying_words(path: str) -> tuple[str, ...]:
    """The words of `path` that name a flight or a split, and not a role."""
    return tuple(word for word in _split_path_words(path) if not re.fullmatch(ROLE_WORD, word))


@functools.lru_cache(maxsize=2**16)
def _split_path_words(path: str) -> list[str]:
    return [_SPLIT_ALIASES.get(word, word) for word in split_words(path.lower())]


def _compute_jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(1, len(first | second))


def sample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    if len(items) <= max_count:
        return list(items)
    return [items[index * len(items) // max_count] for index in range(max_count)]


def summarize_files(files: list[str]) -> str:
    return files[0] + (f" and {len(files) - 1:,} more" if len(files) > 1 else "")
