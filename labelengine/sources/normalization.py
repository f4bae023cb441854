"""Converts a label file's shapes to clipped, named instances."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from labelengine.core import drop_reasons
from labelengine.core.boxes import clip_box, shift_box, shift_polygon
from labelengine.core.drop_reasons import UNKNOWN_CLASS
from labelengine.core.records import Box, Drop, Instance
from labelengine.errors import LabelEngineError
from labelengine.formats.base import NO_BOX, Annotation, Shape
from labelengine.manifest import ClassSpec, ClassTable, Manifest
from labelengine.manifest.classes import ClassMap
from labelengine.sources.entries import Entry

IMPORTED = "imported"  # `box_by` and `label_by` of an unnamed model's predictions
_MIN_BOX_SIZE = 0.01  # pixels; a thinner box could have zero area in float32


class NormalizedAnnotation(NamedTuple):
    objects: list[Instance]
    complete_for: list[str]
    drops: list[Drop]


def normalize_annotation(
    manifest: Manifest,
    annotation: Annotation,
    image_id: str,
    size: tuple[int, int],
    entry: Entry | None = None,
) -> NormalizedAnnotation:
    """`size` is that of the oriented image with its border. An object's id is its shape's index."""
    entry = entry or Entry(image_id)
    label_spec = manifest.labels[entry.label_set] if entry.labelled else None
    min_score = label_spec.min_score if label_spec else 0
    classes = ClassTable(manifest.classes, entry.class_spellings)
    class_map, border = ClassMap(manifest.class_map), manifest.border
    shapes = _scale_shapes(annotation, size) if annotation.scaled else annotation.shapes
    width, height = size[0] - 2.0 * border, size[1] - 2.0 * border
    objects: list[Instance] = []
    drops: list[Drop] = []
    seen: set[tuple[object, ...]] = set()
    incomplete: set[str | None] = set(manifest.incomplete_classes)
    for index, shape in enumerate(shapes):
        label, polygon = shape.label, shape.polygon
        spec = None if label is None else classes[label]
        box: Box | None = shape.box
        if border:
            box = shift_box(shape.box, -border, -border)
            polygon = polygon and shift_polygon(polygon, -border, -border)
        if box and not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            box = clip_box(box, (0.0, 0.0, width, height))
        if box and (box[2] - box[0] < _MIN_BOX_SIZE or box[3] - box[1] < _MIN_BOX_SIZE):
            box = None
        name = class_map[spec.name] if spec and spec.role == "thing" else None
        key = name or label, box, polygon, shape.ignore
        reason = _get_drop_reason(shape, spec, name, box, key in seen)
        if reason == UNKNOWN_CLASS and label in manifest.refuse_labels:
            message = manifest.refuse_labels[label]
            raise LabelEngineError(f"{manifest.name}: {image_id} has the class {label}. {message}")
        if shape.score is not None and shape.score < min_score and not shape.label_by:
            reason = reason or drop_reasons.LOW_SCORE
        # The object may exist without a box: it has a point or a line, or label files disagree.
        if shape.box == NO_BOX or reason == drop_reasons.AMBIGUOUS_LABELS:
            incomplete.add(name)
        if reason or box is None:
            detail = describe_shape(shape)
            drops.append(Drop(manifest.name, image_id, index, "normalise", str(reason), detail))
            continue
        seen.add(key)
        source_label = (spec.raw or (spec.name if _is_class_id(label) else label)) if spec else None
        is_prediction = annotation.predicted or shape.score is not None
        label_by = shape.label_by or (IMPORTED if is_prediction else "source")
        objects.append(
            Instance(
                index,
                box,
                polygon,
                label=name,
                source_label=source_label,
                box_by=IMPORTED if is_prediction and not shape.label_by else shape.box_by,
                label_by=label_by if name else None,
                box_score=shape.score,
                label_score=shape.score,
                ignore=shape.ignore or name is None,
            )
        )
    # An unknown class may be a misspelling of any known class.
    has_unknown_class = any(drop.reason == UNKNOWN_CLASS for drop in drops)
    is_predicted = annotation.predicted or (entry.is_predicted and not shapes)
    if has_unknown_class or is_predicted or (label_spec and not label_spec.complete):
        return NormalizedAnnotation(objects, [], drops)
    names, complete = _get_complete_classes(manifest, classes, annotation)
    # A merged class is complete only if each of its members is.
    incomplete.update(class_map[name] for name in names - complete)
    complete_for = {class_map[name] for name in complete} - incomplete
    return NormalizedAnnotation(objects, sorted(filter(None, complete_for)), drops)


def describe_shape(shape: Shape) -> str:
    return f"{shape.label or 'region'} at {', '.join(f'{value:g}' for value in shape.box)}"


def _get_drop_reason(
    shape: Shape,
    spec: ClassSpec | None,
    name: str | None,
    clipped_box: Box | None,
    is_duplicate: bool,
) -> str | None:
    if shape.drop_reason:
        return shape.drop_reason
    if spec is None and shape.label is not None:
        return UNKNOWN_CLASS
    if spec is not None and spec.role == "stuff":
        return drop_reasons.STUFF_CLASS
    if spec is not None and spec.role == "thing" and name is None:
        return drop_reasons.UNMAPPED_CLASS
    if clipped_box is None:
        x0, y0, x1, y1 = shape.box
        has_area = min(x1 - x0, y1 - y0) >= _MIN_BOX_SIZE
        return drop_reasons.OUTSIDE_IMAGE if has_area else drop_reasons.EMPTY_BOX
    return drop_reasons.REPEATED_BOX if is_duplicate else None


def _is_class_id(label: str | None) -> bool:
    return label is not None and label.lstrip("-").isdigit()


def _scale_shapes(annotation: Annotation, size: tuple[int, int]) -> list[Shape]:
    declared_size = annotation.size or size
    scale_x, scale_y = scale = size[0] / declared_size[0], size[1] / declared_size[1]
    shapes = []
    for shape in annotation.shapes:
        x0, y0, x1, y1 = shape.box
        box = x0 * scale_x, y0 * scale_y, x1 * scale_x, y1 * scale_y
        polygon = shape.polygon and tuple(v * scale[i % 2] for i, v in enumerate(shape.polygon))
        shapes.append(replace(shape, box=box, polygon=polygon))
    return shapes


def _get_complete_classes(
    manifest: Manifest, classes: ClassTable, annotation: Annotation
) -> tuple[set[str], set[str]]:
    """The source's class names, and those whose instances all have a box in this image."""

    def look_up(labels: Iterable[str | None]) -> list[ClassSpec]:
        return [spec for label in set(labels) if label is not None and (spec := classes[label])]

    if not manifest.complete:
        return set(), set()
    present = look_up(shape.label for shape in annotation.shapes)
    # Without `classes`, only the classes that the label file names are known to be annotated.
    specs = manifest.classes.values() or [*present, *look_up(annotation.declared)]
    names = {spec.name for spec in specs if spec.role == "thing"}
    groups = {None, *(spec.group for spec in present)}
    complete = {spec.name for spec in specs if spec.role == "thing" and spec.group in groups}
    if annotation.complete_for is not None:
        complete = {spec.name for spec in look_up(annotation.complete_for) if spec.role == "thing"}
    if manifest.complete is not True:
        listed = set(manifest.complete)
        complete = complete & listed if manifest.classes else {s.name for s in look_up(listed)}
    return names, complete
