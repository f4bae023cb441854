"""Finds the images that label files belong to, by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from labelengine.discovery.directory import (
    fold_case,
    get_identifying_words,
    get_name,
    get_parent,
    get_stem,
    sample_evenly,
    score_proximity,
)
from labelengine.formats.label_studio import UPLOAD_PREFIX

_MAX_SAMPLED_FILES = 24
_MAX_IMAGE_AFFIXES = 9
# Such as `_mask` or `_gtFine_labelIds`, and `mask_` or `img`.
_SUFFIX_PATTERNS = [re.compile(rf"(?:[_. -][a-z]+){{{count}}}$") for count in (1, 2, 3)]
_PREFIX_PATTERN = re.compile(r"[a-z]+(?:[_. -](?=.)|(?=\d))")


@dataclass(frozen=True)
class Affix:
    """The text around the part of a stem that an image and its label file share."""

    prefix: str = ""
    suffix: str = ""

    def strip_from(self, stem: str) -> str | None:
        """`stem` must be case-folded."""
        if self.prefix.startswith("?") and (match := UPLOAD_PREFIX.match(stem)):
            return stem[match.end() :]
        if stem.startswith(self.prefix) and stem.endswith(self.suffix):
            return stem[len(self.prefix) : len(stem) - len(self.suffix)] or None
        return None


NO_AFFIX = Affix()


@dataclass(frozen=True)
class ImageMatch:
    images_by_file: dict[str, str]
    label_affix: Affix = NO_AFFIX
    image_affix: Affix = NO_AFFIX
    uses_full_name: bool = False  # as in `a.jpg.json` for `a.jpg`


def find_affixes(stem: str) -> Iterator[Affix]:
    for pattern in _SUFFIX_PATTERNS:
        if match := pattern.search(stem):
            yield Affix(suffix=match[0])
    if match := _PREFIX_PATTERN.match(stem):
        yield Affix(prefix=match[0])
    if match := UPLOAD_PREFIX.match(stem):
        yield Affix(prefix="?" * 8 + match[0][8:])  # a pattern, since each file has another id


class ImageIndex:
    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_directory: dict[str, dict[str, str]] = defaultdict(dict)  # and then by stem
        for image in images:
            stem = fold_case(get_stem(image))
            self._by_stem[stem].append(image)
            self._by_directory[get_parent(image)].setdefault(stem, image)
        # These avoid a scan of all directories, where thousands of them hold the same names.
        self._directories_by_words: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._directories_by_name: dict[str, list[str]] = defaultdict(list)
        self._affixes = [NO_AFFIX]
        for directory, stems in self._by_directory.items():
            self._directories_by_words[get_identifying_words(directory)].append(directory)
            self._directories_by_name[fold_case(get_name(directory))].append(directory)
            counts = Counter(a for stem in sample_evenly([*stems], 8) for a in find_affixes(stem))
            self._affixes += [a for a, _ in counts.most_common(2) if a not in self._affixes]
            del self._affixes[_MAX_IMAGE_AFFIXES:]

    def find_by_stem(self, file: str) -> list[str]:
        """The images that `file` could be named after."""
        stem = fold_case(get_stem(file))
        return self._by_stem.get(stem) or self._by_stem.get(get_stem(stem), [])

    def find_nearest(self, name: str, table: str) -> str | None:
        """The image that `name` refers to in the file `table`."""
        name = name.replace("\\", "/")
        stem = fold_case(get_stem(name))
        stem = stem if stem in self._by_stem else fold_case(get_name(name))
        images = self._by_stem.get(stem)
        if not images or len(images) == 1:
            return images[0] if images else None
        expected = f"{table.rpartition('.')[0]}/{get_parent(name)}"
        parent_name = fold_case(get_name(get_parent(name)))
        same_name = self._directories_by_name.get(parent_name, []) if "/" in name else []
        same_words = self._directories_by_words.get(get_identifying_words(expected), [])
        directories = (
            self._filter_directories(same_name, [stem])
            or self._filter_directories([get_parent(table)], [stem])
            or self._filter_directories(same_words, [stem])
            or list(map(get_parent, images))
        )
        nearest = max(directories, key=lambda directory: score_proximity(expected, directory))
        return self._by_directory[nearest][stem]

    def _filter_directories(self, directories: list[str], stems: list[str]) -> list[str]:
        """Those that contain an image with one of `stems`."""
        return [d for d in directories if any(s in self._by_directory.get(d, ()) for s in stems)]

    def match_files(self, files: list[str]) -> ImageMatch:
        """`files` share a directory. `images_by_file` is empty if none has an image."""
        stems = [fold_case(get_stem(file)) for file in sample_evenly(files, _MAX_SAMPLED_FILES)]
        if all("." in stem and get_stem(stem) in self._by_stem for stem in stems):
            pairs = self._pair_files(files, NO_AFFIX, NO_AFFIX, uses_full_name=True)
            names = ((get_name(image), get_stem(file)) for file, image in pairs.items())
            if pairs and all(fold_case(name) == fold_case(stem) for name, stem in names):
                return ImageMatch(pairs, uses_full_name=True)
        counts = Counter(affix for stem in stems for affix in find_affixes(stem))
        common = [affix for affix, count in counts.items() if count * 2 > len(stems)]
        for image_affix in self._affixes:
            for label_affix in (NO_AFFIX, *common):
                # Equal affixes give the same pairs as no affixes.
                is_redundant = label_affix == image_affix != NO_AFFIX
                if not is_redundant and (
                    pairs := self._pair_files(files, label_affix, image_affix)
                ):
                    return ImageMatch(pairs, label_affix, image_affix)
        return ImageMatch({})

    def _pair_files(
        self, files: list[str], label_affix: Affix, image_affix: Affix, uses_full_name: bool = False
    ) -> dict[str, str]:
        image_stems = {}
        for file in files:
            stem = fold_case(get_stem(file))
            shared = label_affix.strip_from(get_stem(stem) if uses_full_name else stem)
            if (
                shared
                and (stem := image_affix.prefix + shared + image_affix.suffix) in self._by_stem
            ):
                image_stems[file] = stem
        if not image_stems:
            return {}
        parent, stems = get_parent(files[0]), sample_evenly([*image_stems.values()], 24)
        same_words = self._directories_by_words.get(get_identifying_words(parent), [])
        directories = self._filter_directories(same_words, stems) or [
            get_parent(image) for stem in stems for image in self._by_stem[stem]
        ]
        nearest = max(sorted({*directories}), key=lambda each: score_proximity(parent, each))
        nearest_images = self._by_directory[nearest]
        # Outside the nearest directory, only a unique name identifies an image.
        return {
            file: nearest_images.get(stem) or self._by_stem[stem][0]
            for file, stem in image_stems.items()
            if stem in nearest_images or len(self._by_stem[stem]) == 1
        }
