"""Reads an entry's labels without opening its image."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from labelengine.errors import BadFileError
from labelengine.formats.base import Annotation, ImageFormat, MaskFormat, mark_normalized_boxes
from labelengine.formats.registry import get_format
from labelengine.manifest import LabelSpec, Manifest
from labelengine.sources.entries import Entry


def read_labels(manifest: Manifest, entry: Entry) -> Annotation | None:
    """None if `entry` has no labels. Raises BadFileError for an invalid label file."""
    if not entry.labelled:
        return None
    spec = manifest.labels[entry.label_set]
    label_format = get_format(spec.format)
    if isinstance(label_format, MaskFormat):
        from labelengine.sources.masks import read_mask

        return read_mask(manifest.root / entry.label_files[0], label_format, spec, manifest.classes)
    if isinstance(label_format, ImageFormat):
        annotation = label_format.read(manifest.root / entry.label_files[0], spec)
        mark_normalized_boxes([annotation])
        return _rename_classes(annotation, spec)
    return entry.annotation and _rename_classes(entry.annotation, spec)


def iterate_annotations(manifest: Manifest, entries: Iterable[Entry]) -> Iterator[Annotation]:
    """Skips invalid label files, which reading the entry reports."""
    for entry in entries:
        with suppress(BadFileError):
            if annotation := read_labels(manifest, entry):
                yield annotation


def count_labels(manifest: Manifest, entries: Iterable[Entry]) -> Counter[str]:
    annotations = iterate_annotations(manifest, entries)
    return Counter(shape.label for each in annotations for shape in each.shapes if shape.label)


def _rename_classes(annotation: Annotation, spec: LabelSpec) -> Annotation:
    if spec.single_class is None and spec.class_pattern is None:
        return annotation

    def rename_class(label: str) -> str:
        match = re.search(spec.class_pattern or "", label)
        return spec.single_class or (match and match[0]) or label

    shapes = [
        shape if shape.label is None else replace(shape, label=rename_class(shape.label))
        for shape in annotation.shapes
    ]
    declared = tuple(map(rename_class, annotation.declared))
    return replace(annotation, shapes=shapes, declared=declared)
