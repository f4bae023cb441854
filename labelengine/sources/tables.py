"""Assigns the rows of tables (label files that cover many images) to images."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from labelengine.core.drop_reasons import AMBIGUOUS_LABELS
from labelengine.errors import BadFileError, LabelEngineError
from labelengine.formats.base import Annotation, TableFormat, TableRow, mark_normalized_boxes
from labelengine.manifest.classes import normalize_class_name
from labelengine.manifest.patterns import normalize_unicode
from labelengine.sources.entries import Entry
from labelengine.sources.layout import Fields
from labelengine.sources.pairing import Pairing
from labelengine.sources.tracks import FrameIndex

type MatchScore = tuple[int, int]


class _RowMatch(NamedTuple):
    score: MatchScore
    file: str
    fields: Fields
    row: TableRow
    pattern_index: int


class ImageNameIndex:
    """Resolves an image name in a table, even if its directory or suffix is outdated."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._by_suffix: dict[str, list[Entry]] = {}
        self._directory_names: set[str] = set()
        for image in pairing.images:
            parts = _split_path(image.path)
            self._directory_names.update(parts[-2:-1])
            for key in _get_path_suffixes(parts):
                self._by_suffix.setdefault(key, []).append(image)

    def find_images(self, name: str, table: str, fields: Fields) -> tuple[list[Entry], MatchScore]:
        """The best matches for `name`, and their score."""
        parts = _split_path(name)
        images: list[Entry] = []
        for key in _get_path_suffixes(parts):
            images = images or [
                image
                for image in self._by_suffix.get(key, ())
                if not fields or self._has_equal_fields(self._pairing.get_fields(image), fields)
            ]
        if len(parts) > 1 and parts[-2] in self._directory_names:
            # The directory exists, so the same file name in another directory is another image.
            images = [i for i in images if _split_path(i.path)[-2:-1] in ([parts[-2]], [])]
        tokens = _tokenize_path(table)
        scores = [_score_match(parts, tokens, image.path) for image in images]
        best = max(scores, default=(0, 0))
        return [image for image, score in zip(images, scores, strict=True) if score == best], best

    def _has_equal_fields(self, image: Fields, table: Fields) -> bool:
        names = [name for name in table if name in image and name not in ("stem", "name")]
        return self._pairing.make_join_key(image, names) == self._pairing.make_join_key(
            table, names
        )


def _split_path(path: str) -> list[str]:
    return normalize_unicode(path).strip().casefold().replace("\\", "/").split("/")


def _get_path_suffixes(parts: list[str]) -> list[str]:
    """The trailing components of a path, longest first; then the same without the extension."""
    *directories, name = parts[-4:]
    return [
        "/".join([*directories[start:], last])
        for last in (name, name.rpartition(".")[0])
        for start in range(len(directories) + 1)
    ]


def _tokenize_path(path: str) -> set[str]:
    return set(re.split(r"[\W_]+", path.casefold()))


def _score_match(name_parts: list[str], table_tokens: set[str], path: str) -> MatchScore:
    """The number of equal trailing components, then of tokens shared with the table's path."""
    equal_count = 0
    for actual, expected in zip(reversed(_split_path(path)), reversed(name_parts), strict=False):
        if actual != expected:
            break
        equal_count += 1
    return equal_count, len(table_tokens & _tokenize_path(path.rpartition("/")[0]))


class TableReader:
    """Reads the tables of one label set into the images that have no labels yet."""

    def __init__(self, pairing: Pairing, label_set: int, table_format: TableFormat) -> None:
        self._pairing, self._label_set, self._format = pairing, label_set, table_format
        self._spec = pairing.manifest.labels[label_set]
        self._name_index: ImageNameIndex | None = None
        self._frame_index = FrameIndex(pairing, self._spec, table_format.counts_frames)
        self._best_matches: dict[str, _RowMatch] = {}  # by image path
        self._table_labels: dict[str, set[str]] = {}  # by file
        self._embedded_names = {image.path for image in pairing.images}

    def read_tables(self) -> None:
        pairing = self._pairing
        for pattern_index, pattern in enumerate(self._spec.path):
            for file, fields in pairing.layout.iterate_matches([pattern]):
                pairing.has_labels = True
                if file not in self._table_labels:
                    self._read_table(file, fields, pattern_index)
        frames = list(self._frame_index.video_frames.values())
        for image in pairing.images + frames:
            if (match := self._best_matches.get(image.path)) and not image.labelled:
                self._assign_row(image, match.fields, match.row)
        # An earlier label set takes precedence for the entire video.
        videos = {video.path: video for video in pairing.videos if not video.members}
        for frame in frames:
            if video := videos.get(frame.container or ""):
                video.members.append(frame)
                video.source_split = video.source_split or frame.source_split
        for file, fields in pairing.layout.iterate_matches(self._spec.ignore_path):
            self._read_ignore_regions(file, fields)

    def _parse_rows(self, file: str, fields: Fields) -> list[TableRow]:
        try:
            rows = list(self._format.read(self._pairing.manifest.root / file, self._spec))
        except BadFileError as error:
            # If the file covers one sequence, only that sequence is dropped.
            frames = self._frame_index.get_frames(fields) if "sequence" in fields else None
            if not frames:
                raise
            for image in frames:
                self._pairing.errors[image.path] = (error.reason, error.detail)
            return []
        annotations, manifest = [row.annotation for row in rows], self._pairing.manifest
        mark_normalized_boxes(annotations)
        labels = {shape.label for each in annotations for shape in each.shapes if shape.label}
        self._table_labels[file] = set(map(normalize_class_name, labels))
        if manifest.complete and self._spec.complete and not manifest.classes:
            # Not the table's category list: an unused category may never have been annotated.
            used_labels = tuple(sorted(labels))
            for annotation in annotations:
                annotation.declared = used_labels
        return rows

    def _match_rows(
        self, file: str, fields: Fields
    ) -> list[tuple[TableRow, Sequence[Entry], MatchScore]]:
        rows = self._parse_rows(file, fields)
        if rows and rows[0].embedded_index is not None:
            self._add_container(file, fields, rows)
            return []
        by_frame = self._frame_index.match_rows([r for r in rows if r.image is None], file, fields)
        matches: list[tuple[TableRow, Sequence[Entry], MatchScore]] = [
            (row, images, (0, 0)) for row, images in by_frame
        ]
        for row in rows:
            if row.image is not None:
                self._name_index = self._name_index or ImageNameIndex(self._pairing)
                images, score = self._name_index.find_images(row.image, file, fields)
                if not images and row.original_name:
                    images, score = self._name_index.find_images(row.original_name, file, fields)
                matches.append((row, images, score))
        return matches

    def _add_container(self, file: str, fields: Fields, rows: list[TableRow]) -> None:
        container = self._pairing.assign_split(Entry(file, label_set=self._label_set), fields)
        for row in rows:
            name, index = row.image or "", row.embedded_index or 0
            # Names repeat across splits, and an image's id must be unique.
            name = f"{file}/{index}/{name}" if name in self._embedded_names else name
            self._embedded_names.add(name)
            member = Entry(name, container=file, index=index)
            container.members.append(self._assign_row(member, fields, row))
        self._pairing.containers.append(container)

    def _read_table(self, file: str, fields: Fields, pattern_index: int) -> None:
        for row, images, score in self._match_rows(file, fields):
            if not images:
                self._add_orphan(file, fields, row)
            elif len(images) == 1:
                self._keep_best_match(images[0], _RowMatch(score, file, fields, row, pattern_index))
            elif row.image is None:
                raise LabelEngineError(
                    f"{file}: frame {row.frame} could be {images[0].path} or {images[1].path}. "
                    "Put {sequence} in both `images` and `labels.path`."
                )
            else:
                detail = (
                    f"{file} names {row.image}, which matches {images[0].path} and "
                    f"{images[1].path}. Narrow `images`, or capture {{split}} in it and in "
                    "`labels.path`."
                )
                for image in images:
                    self._pairing.errors[image.path] = (AMBIGUOUS_LABELS, detail)

    def _keep_best_match(self, image: Entry, match: _RowMatch) -> None:
        best = self._best_matches.setdefault(image.path, match)
        if best is match:
            return
        is_same_file = best.file == match.file
        if is_same_file and _split_path(best.row.image or "") == _split_path(match.row.image or ""):
            # Some tables divide a crowded image's boxes between several records.
            best.row.annotation.shapes += match.row.annotation.shapes
        elif match.score != best.score:
            worse, self._best_matches[image.path] = sorted([best, match], key=lambda m: m.score)
            self._add_orphan(worse.file, worse.fields, worse.row)
        elif is_same_file:
            names = f"{best.row.image} and {match.row.image}"
            detail = f"{match.file} has both {names}. Restore their directories."
            self._pairing.errors[image.path] = (AMBIGUOUS_LABELS, detail)
        # An earlier pattern takes precedence, and consecutive parts of a track overlap by a frame.
        elif best.pattern_index == match.pattern_index and not self._spec.parts:
            self._merge_tables(best, match)

    def _merge_tables(self, first: _RowMatch, second: _RowMatch) -> None:
        """Tables of disjoint classes complement each other. Otherwise the first one is used."""
        target, other = first.row.annotation, second.row.annotation
        is_complementary = (
            self._table_labels[first.file].isdisjoint(self._table_labels[second.file])
            and (target.scaled, target.predicted) == (other.scaled, other.predicted)
            and (target.size == other.size or not target.scaled)
        )
        boxes = {(shape.label, shape.box) for shape in target.shapes}
        target.shapes += [
            shape if is_complementary else replace(shape, drop_reason=AMBIGUOUS_LABELS)
            for shape in other.shapes
            if (shape.label, shape.box) not in boxes
        ]
        if is_complementary:
            target.declared += other.declared

    def _add_orphan(self, file: str, fields: Fields, row: TableRow) -> Entry:
        key: object = file, row.image, row.frame
        if row.image is None and fields:
            key = self._label_set, *sorted(fields.items()), row.frame
        if orphan := self._pairing.orphans.get(key):
            if orphan.annotation is not None and row.image is not None:
                orphan.annotation.shapes += row.annotation.shapes
            return orphan
        path = row.image or f"{file}#{row.frame}"
        orphan = Entry(path, sequence=fields.get("sequence"), frame=row.frame)
        self._pairing.orphans[key] = self._assign_row(orphan, fields, row)
        return orphan

    def _assign_row(self, entry: Entry, fields: Fields, row: TableRow) -> Entry:
        entry.annotation, entry.label_set = row.annotation, self._label_set
        if entry.sequence is None and row.sequence is not None:
            entry.sequence, entry.frame = row.sequence, row.frame
        return self._pairing.assign_split(entry, fields)

    def _read_ignore_regions(self, file: str, fields: Fields) -> None:
        for row, images, _ in self._match_rows(file, fields):
            for shape in row.annotation.shapes:
                shape.label = None
            empty_row = TableRow(Annotation(), row.image, row.frame)
            # Ignore regions alone do not make a frame labelled.
            for image in images or [self._add_orphan(file, fields, empty_row)]:
                if image.annotation is not None and image.label_set == self._label_set:
                    image.annotation.shapes += row.annotation.shapes
