"""Pairs images with their label files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from labelengine.core.drop_reasons import AMBIGUOUS_LABELS
from labelengine.errors import LabelEngineError
from labelengine.formats.base import MaskFormat
from labelengine.formats.registry import get_format
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest import Manifest
from labelengine.manifest.patterns import compile_pattern, normalize_unicode
from labelengine.sources.entries import Entry
from labelengine.sources.layout import Fields, Layout

type _LabelFile = tuple[str, Fields]

# Class lists and split lists are stored among YOLO label files, with the same suffix.
_NON_LABEL_STEMS = re.compile(
    r"(.*[-_. ])?(class(es)?|labels|names|categories|label_?map|class_?(names|list))"
    r"|obj|readme.*|licen[cs]e|notes|(.*[-_. ])?(train|val|test)[a-z_-]*",
    re.IGNORECASE,
)


@dataclass
class Pairing:
    """The mutable state of pairing one source's images with labels."""

    manifest: Manifest
    layout: Layout
    images: list[Entry] = field(default_factory=list)
    videos: list[Entry] = field(default_factory=list)
    containers: list[Entry] = field(default_factory=list)  # tables of embedded images
    fields: dict[str, Fields] = field(default_factory=dict)  # by image path
    orphans: dict[object, Entry] = field(default_factory=dict)
    errors: dict[str, tuple[str, str]] = field(default_factory=dict)  # reason and detail, by path
    warnings: list[str] = field(default_factory=list)
    has_labels: bool = False

    def select_images(self, patterns: Sequence[str]) -> "Pairing":
        """A shallow copy with only the images that match `patterns`, if there are any."""
        if not patterns:
            return self
        paths = {path for path, _ in self.layout.iterate_matches(patterns)}
        return replace(self, images=[image for image in self.images if image.path in paths])

    def get_fields(self, image: Entry) -> Fields:
        """The fields that the image's pattern captured, and the implicit ones of its path."""
        path = normalize_unicode(image.path[len(self.layout.prefix) :])
        directory, slash, name = path.rpartition("/")
        implicit = {"folder": directory + slash, "name": name, "stem": name.rpartition(".")[0]}
        if image.sequence is not None:
            implicit["sequence"] = image.sequence
        return implicit | self.fields[image.path]

    def make_join_key(self, fields: Fields, names: Iterable[str]) -> tuple[str, ...]:
        """The values of `names`, independent of case, padding and percent-encoding."""
        key = []
        for name in names:
            value = fields.get(name, "")
            value = (
                (normalize_unicode(unquote(value)) if "%" in value else value).strip().casefold()
            )
            if name == "split":
                value = self.rename_split(value)
            key.append(value.lstrip("0") if name == "frame" else value)
        return tuple(key)

    def rename_split(self, split: str) -> str:
        split = split.lower()
        renames = self.manifest.splits.rename.items()
        return next((new for old, new in renames if old.lower() == split), split)

    def get_join_fields(self, label_fields: Iterable[str]) -> list[str]:
        """The names in `label_fields` that images have too."""
        image_fields = {"folder", "name", "stem"}
        image_fields.update(*(compile_pattern(pattern).fields for pattern in self.manifest.images))
        if self.manifest.sequence:
            image_fields.update(re.compile(self.manifest.sequence).groupindex)
        return [name for name in label_fields if name in image_fields]

    def group_images(self, names: Sequence[str]) -> dict[tuple[str, ...], list[Entry]]:
        groups: dict[tuple[str, ...], list[Entry]] = {}
        for image in self.images:
            groups.setdefault(self.make_join_key(self.get_fields(image), names), []).append(image)
        return groups

    def assign_split(self, entry: Entry, fields: Fields) -> Entry:
        if entry.source_split is None and "split" in fields:
            entry.source_split = self.rename_split(fields["split"])
        return entry


def pair_files(pairing: Pairing, label_set: int) -> None:
    """Pairs the files of a format that has one label file per image."""
    spec = pairing.manifest.labels[label_set]
    is_mask = isinstance(get_format(spec.format), MaskFormat)
    paired: set[str] = set()
    for pattern in spec.path:
        names = pairing.get_join_fields(compile_pattern(pattern).fields)
        images = pairing.group_images(names)
        is_unique_key = names and len(images) == len(pairing.images)
        if not {"stem", "name", "frame"} & set(names) and not is_unique_key:
            raise LabelEngineError(
                f"{pairing.manifest.name}: {spec.format} has a label file per image, so "
                f"labels.path '{pattern}' needs {{stem}} for the image's name."
            )
        files: dict[tuple[str, ...], list[_LabelFile]] = {}
        for file, fields in pairing.layout.iterate_matches([pattern]):
            if file not in paired and (not is_mask or get_suffix(file) in IMAGE_SUFFIXES):
                files.setdefault(pairing.make_join_key(fields, names), []).append((file, fields))
        for key, candidates in files.items():
            stem = candidates[0][0].rpartition("/")[2].rpartition(".")[0]
            if key in images:
                _pair_group(pairing, label_set, images[key], candidates, names)
                for file, _ in candidates:
                    paired.add(file)
                    pairing.orphans.pop(file, None)  # under an earlier pattern
            elif not _NON_LABEL_STEMS.fullmatch(stem):
                for file, fields in candidates:
                    orphan = Entry(file, (file,), label_set=label_set)
                    pairing.orphans.setdefault(file, pairing.assign_split(orphan, fields))
                pairing.has_labels = True


def _pair_group(
    pairing: Pairing,
    label_set: int,
    images: list[Entry],
    files: list[_LabelFile],
    names: Sequence[str],
) -> None:
    """Pairs `images` and `files` that have the same join key. Usually there is one of each."""
    pairing.has_labels = True
    if len(images) > 1 or len(files) > 1:
        # Names may differ only in case.
        exact: dict[tuple[str | None, ...], tuple[list[Entry], list[_LabelFile]]] = {}
        for image in images:
            key = tuple(map(pairing.get_fields(image).get, names))
            exact.setdefault(key, ([], []))[0].append(image)
        for file in files:
            exact.setdefault(tuple(map(file[1].get, names)), ([], []))[1].append(file)
        if len(exact) > 1 and all(all(group) for group in exact.values()):
            for group_images, group_files in exact.values():
                _pair_group(pairing, label_set, group_images, group_files, names)
            return
    # `a.jpg` and `a.png` are one image in two formats, but `north/a.jpg` and `south/a.jpg` are two.
    distinct_images = {image.path.rpartition(".")[0] for image in images}
    for image in images:
        if image.labelled:
            continue
        if len(distinct_images) > 1 or len(files) > 1:
            paths = [entry.path for entry in images[:3]] + [file for file, _ in files[:3]]
            pairing.errors[image.path] = (
                AMBIGUOUS_LABELS,
                f"{', '.join(paths)} do not pair one to one. Capture the directory that differs in "
                "both patterns, as in images/{part}/* and labels/{part}/{stem}.txt.",
            )
            continue
        image.label_files, image.label_set = (files[0][0],), label_set
        pairing.assign_split(image, files[0][1])
