"""Assigns each entry the split that its source defines."""

import re
from collections.abc import Iterator

from labelengine.formats.files import read_json, read_text
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest.patterns import normalize_unicode
from labelengine.sources.entries import Entry
from labelengine.sources.pairing import Pairing
from labelengine.storage import Location

MAX_SPLIT_LIST_BYTES = 256 * 2**20
_IMAGE_SUFFIX_PATTERN = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_FIRST_IMAGE = re.compile(rf".+?({_IMAGE_SUFFIX_PATTERN})(?=[\s,;]|$)", re.IGNORECASE)


def assign_splits(pairing: Pairing, entries: list[Entry]) -> None:
    """In order of precedence: `splits.lists`, `splits.sequences`, `{split}`, `splits.default`."""
    splits = pairing.manifest.splits
    by_sequence = {
        name.lower(): split for split, names in splits.sequences.items() for name in names
    }
    by_path: dict[str, str | None] = {}
    for split, patterns in splits.lists.items():
        for file, _ in pairing.layout.iterate_matches(patterns):
            for name in _read_split_list(pairing.manifest.root / file, split):
                for key in _get_lookup_keys(name):
                    # A key that two splits list is ambiguous, so a longer key must decide.
                    by_path[key] = split if by_path.get(key, split) == split else None
    if splits.lists and not by_path:
        pairing.warnings.append(
            "Its split lists are missing or empty, so its splits are unknown. Expected "
            f"{', '.join(patterns[0] for patterns in splits.lists.values() if patterns)}."
        )
    for entry in entries:
        keys = _get_lookup_keys(entry.path) if by_path else ()
        listed_split = next(filter(None, map(by_path.get, keys)), None)
        sequence_split = by_sequence.get(entry.sequence.lower()) if entry.sequence else None
        entry.source_split = listed_split or sequence_split or entry.source_split or splits.default


def _read_split_list(file: Location, split: str) -> Iterator[str]:
    if file.suffix.lower() == ".json":
        description = "a list of images per split"
        yield from read_json(file, dict[str, list[str]], description, MAX_SPLIT_LIST_BYTES).get(
            split, []
        )
        return
    for line in read_text(file, MAX_SPLIT_LIST_BYTES).splitlines():
        if line := line.replace('"', "").strip(",; \t"):
            image = _FIRST_IMAGE.match(line[:1000])  # a mask's path may follow
            yield image[0] if image else line


def _get_lookup_keys(path: str) -> list[str]:
    """The trailing components of `path` without the file suffix, longest first."""
    path = normalize_unicode(path).casefold().replace("\\", "/")
    if get_suffix(path) in IMAGE_SUFFIXES or get_suffix(path) in (".txt", ".xml", ".json"):
        path = path.rpartition(".")[0]
    parts = path.split("/")[-16:]
    return ["/".join(parts[start:]) for start in range(len(parts))]
