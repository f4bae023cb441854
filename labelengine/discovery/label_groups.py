"""Finds the label files that a reader accepts, and the images that each covers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse

from labelengine.discovery.directory import (
    LABEL_WORD,
    DirectoryListing,
    fold_case,
    get_parent,
    get_stem,
    sample_evenly,
    score_proximity,
    split_words,
)
from labelengine.discovery.format_detection import DetectedFormat, FormatDetector
from labelengine.discovery.image_groups import ImageFileGroups
from labelengine.discovery.image_index import ImageIndex, ImageMatch
from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation, ImageFormat, MaskFormat, TableFormat, TableRow
from labelengine.formats.frames import match_frames
from labelengine.formats.probe import FileProbe
from labelengine.imaging.suffixes import get_suffix
from labelengine.storage import get_file_stat

MISSING_PREFIX = "?"  # starts the key of an image that is not in the directory

_MAX_SAMPLED_FILES = 8
_MAX_TABLE_CANDIDATES = 100  # in a directory whose sampled files match no format
_PREDICTION_WORDS = {"pred", "predict", "prediction", "predictions", "results"}


@dataclass(eq=False)
class LabelFileGroup:
    """One table, or one directory of label files that each belong to an image."""

    format: DetectedFormat
    files: list[str]
    labels_by_image: dict[str, str | Annotation]  # a label file, or the image's rows of the table
    match: ImageMatch = field(default_factory=lambda: ImageMatch({}))
    is_track: bool = False  # a table that gives frame numbers, not image names
    has_container: bool = False  # its images are frames of a video, or embedded in the table
    is_predicted: bool = False  # its boxes have confidence scores

    @property
    def is_table(self) -> bool:
        return isinstance(self.format.reader, TableFormat)

    @property
    def is_mask(self) -> bool:
        return isinstance(self.format.reader, MaskFormat)

    @property
    def path(self) -> str:
        return self.files[0] if self.is_table else get_parent(self.files[0])

    @cached_property
    def images(self) -> list[str]:
        return [key for key in self.labels_by_image if not key.startswith(MISSING_PREFIX)]


class LabelFileFinder:
    def __init__(
        self, listing: DirectoryListing, image_files: ImageFileGroups, forced_format: str | None
    ) -> None:
        self._listing, self._image_files = listing, image_files
        self.detector = FormatDetector(forced_format)
        self.index = ImageIndex(image_files.photos)
        self._photos_by_directory: dict[str, list[str]] = defaultdict(list)
        for photo in image_files.photos:
            self._photos_by_directory[get_parent(photo)].append(photo)
        self._directories_by_component: dict[str, list[str]] = defaultdict(list)
        self._directories_by_ancestor: dict[str, list[str]] = defaultdict(list)
        for directory in self._photos_by_directory:
            components = directory.split("/") if directory else []
            for depth in range(len(components) + 1):
                self._directories_by_ancestor["/".join(components[:depth])].append(directory)
            for component in components:
                self._directories_by_component[fold_case(component)].append(directory)
        self.errors: dict[str, str] = {}  # by file: why the reader of its likeliest format failed
        self.secondary_files: list[str] = []

    def find_groups(self) -> list[LabelFileGroup]:
        forced = self.detector.forced_format
        is_mask_forced = forced is not None and isinstance(forced.reader, MaskFormat)
        groups = [
            self._match_files(forced or DetectedFormat(name, {}), files)
            for name, files in self._image_files.masks
            if forced is None or is_mask_forced
        ]
        candidates: dict[tuple[str, str], list[str]] = defaultdict(list)
        for file in () if is_mask_forced else self._listing.other_files:
            if forced or get_suffix(file) in self.detector.suffixes:
                candidates[get_parent(file), get_suffix(file)].append(file)
        unparsed = []
        for files in candidates.values():
            if parsed := self._parse_directory(files):
                groups += parsed
            else:
                unparsed.append(files)
        groups += self._infer_from_siblings(unparsed, groups)
        primary = _select_primary_groups(sorted(groups, key=lambda group: group.path))
        self.secondary_files = [file for group in {*groups} - {*primary} for file in group.files]
        return primary

    def _infer_from_siblings(
        self, unparsed: list[list[str]], groups: list[LabelFileGroup]
    ) -> list[LabelFileGroup]:
        """Files that are all empty or corrupt get the format of their suffix elsewhere."""
        formats = {get_suffix(g.files[0]): g.format for g in groups if g.format.is_per_image}
        inferred = []
        for files in unparsed:
            detected = formats.get(get_suffix(files[0]))
            if detected and (group := self._match_files(detected, files)).images:
                sample = sample_evenly(list(group.match.images_by_file), _MAX_SAMPLED_FILES)
                if all(self._is_empty(file) or file in self.errors for file in sample):
                    inferred.append(group)
        return inferred

    def _parse_directory(self, files: list[str]) -> list[LabelFileGroup]:
        """`files` share a directory and a suffix."""
        named = [file for file in files if self._has_image(file)]
        candidates = sample_evenly(named or files, 200)
        # The first non-empty file of each batch, since a stat is a request on S3.
        size = math.ceil(len(candidates) / _MAX_SAMPLED_FILES)
        batches = (candidates[start : start + size] for start in range(0, len(candidates), size))
        sample = (next(filterfalse(self._is_empty, batch), None) for batch in batches)
        formats = {file: self._detect(file) for file in sample if file}
        groups, remaining = [], files
        for detected in dict.fromkeys(each for matches in formats.values() for each in matches):
            annotations = list(self._read_sample(detected, formats))
            if annotations and len(annotations) * 2 >= sum(map(bool, formats.values())):
                group = self._match_files(detected, files)
                group.is_predicted = any(annotation.predicted for annotation in annotations)
                groups.append(group)
                remaining = [file for file in files if file not in group.match.images_by_file]
                if not group.images or len(remaining) > _MAX_TABLE_CANDIDATES:
                    return groups
                break
        if len(remaining) <= _MAX_TABLE_CANDIDATES or any(formats.values()):
            groups += filter(None, (self._read_table(f, formats.get(f)) for f in remaining))
        return groups

    def _has_image(self, file: str) -> bool:
        names_directory = fold_case(get_stem(file)) in self._directories_by_component
        return bool(self.index.find_by_stem(file)) and not names_directory

    def _is_empty(self, file: str) -> bool:
        return get_file_stat(self._listing.root / file).size < 5

    def _detect(self, file: str) -> list[DetectedFormat]:
        try:
            probe = FileProbe(self._listing.root / file, self._has_image(file))
            return self.detector.detect_formats(probe)
        except BadFileError as error:
            self.errors.setdefault(file, error.detail)
            return []

    def _read_sample(
        self, detected: DetectedFormat, formats: dict[str, list[DetectedFormat]]
    ) -> Iterator[Annotation]:
        for file, matches in formats.items():
            if detected in matches and isinstance(reader := detected.reader, ImageFormat):
                try:
                    yield reader.read(self._listing.root / file, detected.to_spec())
                except BadFileError as error:
                    self.errors.setdefault(file, error.detail)

    def _match_files(self, detected: DetectedFormat, files: list[str]) -> LabelFileGroup:
        match = self.index.match_files(files)
        # `7_gt.txt` is for `7.jpg`, but the thermal `7_T.txt` is not for the wide `7_W.jpg`.
        words = split_words(match.label_affix.prefix + match.label_affix.suffix)
        if detected.is_per_image and words and not any(map(LABEL_WORD.fullmatch, words)):
            match = ImageMatch({})
        labels: dict[str, str | Annotation] = {
            match.images_by_file.get(file) or _make_missing_key(file): file for file in files
        }
        return LabelFileGroup(detected, files, labels, match)

    def _read_table(self, file: str, formats: list[DetectedFormat] | None) -> LabelFileGroup | None:
        for detected in self._detect(file) if formats is None else formats:
            if not isinstance(reader := detected.reader, TableFormat):
                continue
            try:
                rows = list(reader.read(self._listing.root / file, detected.to_spec()))
            except BadFileError as error:
                self.errors.setdefault(file, error.detail)
                continue
            if not rows:
                self.errors[file] = ""  # it has this format, and labels nothing
                continue
            group = LabelFileGroup(detected, [file], {}, is_track=rows[0].image is None)
            group.is_predicted = any(row.annotation.predicted for row in rows)
            if group.is_track:
                self._match_track(group, rows, reader.counts_frames)
            else:
                group.labels_by_image = {self._find_image(file, r): r.annotation for r in rows}
                group.has_container = rows[0].embedded_index is not None
            return group
        return None

    def _find_image(self, file: str, row: TableRow) -> str:
        if row.embedded_index is not None:
            return f"{file}#{row.embedded_index}"
        images = (self.index.find_nearest(n, file) for n in (row.image, row.original_name) if n)
        return next(filter(None, images), None) or _make_missing_key(row.image or "")

    def _match_track(
        self, group: LabelFileGroup, rows: list[TableRow], counts_frames: bool
    ) -> None:
        """The keys only distinguish alternative tracks; the listing matches rows to frames."""
        file, labels = group.path, group.labels_by_image
        directory = self._find_frame_directory(file)
        images = [] if directory is None else self._photos_by_directory[directory]
        has_subsets = any(row.clip and row.clip.subset for row in rows)
        candidates = self._image_files.photos if has_subsets else images
        matches = match_frames(rows, file, candidates, self._listing.videos, counts_frames)
        for row, path, video_frame in matches or ():
            if path:
                labels[path if video_frame is None else f"{path}#{video_frame}"] = row.annotation
                group.has_container |= video_frame is not None
        if not labels:
            sequence = f"{get_parent(file)}/{get_stem(file).partition('_gt')[0]}"
            keys = images or [f"{MISSING_PREFIX}{sequence}#{row.frame}" for row in rows]
            labels |= dict.fromkeys(keys, Annotation())
            labels |= zip(keys, (row.annotation for row in rows), strict=False)

    def _find_frame_directory(self, file: str) -> str | None:
        """The image directory that has the track's name, or else the only one near it."""
        stem, parent = fold_case(get_stem(file)), get_parent(file)
        by_component = self._directories_by_component
        names = {stem, stem.rpartition("_")[0], stem.partition("_gt")[0]} - {""}
        if named := sorted({each for name in names for each in by_component.get(name, ())}):
            exact = set(by_component.get(stem, ()))
            return max(named, key=lambda each: (each in exact, score_proximity(parent, each)))
        while parent and parent not in self._directories_by_ancestor:
            parent = get_parent(parent)
        nearby = self._directories_by_ancestor.get(parent, [])
        is_generic = not any(map(str.isdigit, stem)) or len(self._photos_by_directory) == 1
        return nearby[0] if is_generic and len(nearby) == 1 else None


def _make_missing_key(name: str) -> str:
    return MISSING_PREFIX + fold_case(get_stem(name))


def _select_primary_groups(groups: list[LabelFileGroup]) -> list[LabelFileGroup]:
    """Drops a detector's output, instance masks and unpaired files, if better labels exist."""

    def is_secondary(group: LabelFileGroup) -> bool:
        words = set(split_words(group.path))
        if group.is_mask:
            return not words.isdisjoint({"object", "instance", "instances", "inst"})
        if group.is_track:
            return split_words(get_stem(group.path))[-1:] in (["det"], ["ignore"])
        return not words.isdisjoint(_PREDICTION_WORDS)

    groups = [group for group in groups if not is_secondary(group)] or groups
    human_labelled = {image for group in groups if not group.is_predicted for image in group.images}
    groups = [g for g in groups if not (g.is_predicted and human_labelled.intersection(g.images))]
    paired_formats = {group.format for group in groups if group.images}
    return [group for group in groups if not paired_formats or group.format in paired_formats]
