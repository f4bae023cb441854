"""Validates a caption against the boxes, and links its phrases to them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from labelengine.captions.annotations import AnnotationSummary, LabelledObject
from labelengine.captions.counts import ZERO_COUNT
from labelengine.captions.mentions import Mention, find_mentions
from labelengine.captions.positions import attach_positions
from labelengine.captions.tokens import TokenizedText
from labelengine.corpus.rows import Phrase

VALIDATION_VERSION = 2
MAX_CHARACTERS = 4000
_MOVABLE_CLASSES = ("person", "animal", "vehicle", "boat", "aircraft")
_REPETITION = re.compile(r"\b(\w.{3,120}?)\1\1")


class ValidationResult(NamedTuple):
    contradictions: list[str]
    missing_labels: list[str]  # of the row, that the caption does not name
    phrases: list[Phrase]

    @property
    def violations(self) -> list[str]:
        return [
            *self.contradictions,
            *(f"it does not name {label}" for label in self.missing_labels),
        ]

    @property
    def passed(self) -> bool:
        return not self.violations


def validate_caption(
    caption: str, summary: AnnotationSummary, *, strict: bool = False
) -> ValidationResult:
    """`strict` is for a model that hallucinates: people, animals and vehicles then need a box, and
    phrases exclude adjectives. Violation texts enter retry prompts, and so cache keys."""
    if len(caption) > MAX_CHARACTERS:
        return ValidationResult(["it is too long"], [], [])
    text = TokenizedText(caption)
    labels = [*summary.complete_for, *(group.label for group in summary.groups)]
    mentions = find_mentions(text, summary.vocabulary, labels)
    attach_positions(text, mentions)
    explicit = [
        mention for mention in mentions if not mention.is_anaphor and mention.count != ZERO_COUNT
    ]
    violations = [
        violation for mention in mentions for violation in _find_contradictions(mention, summary)
    ]
    if strict:
        violations += [f"{m.name} has no box" for m in explicit if _is_missing_box(m.name, summary)]
    if _REPETITION.search(caption):
        violations.append("it repeats itself")
    return ValidationResult(
        list(dict.fromkeys(violations)),
        [
            group.label
            for group in summary.groups
            if not any(summary.is_same_class(mention.name, group.label) for mention in explicit)
        ],
        [
            phrase
            for mention in explicit
            if (phrase := _build_phrase(mention, text, summary, strict))
        ],
    )


def _is_missing_box(name: str, summary: AnnotationSummary) -> bool:
    is_movable = any(summary.vocabulary.subsumes(kind, name) for kind in _MOVABLE_CLASSES)
    return is_movable and not summary.get_candidates(name)


def _find_contradictions(mention: Mention, summary: AnnotationSummary) -> Iterator[str]:
    name, count = mention.name, mention.count
    boxes, is_complete = summary.get_candidates(name), summary.is_fully_labelled(name)
    if count == ZERO_COUNT:
        if summary.get_instances(name) and not mention.is_subset:
            yield f"it denies any {name}"
        elif not is_complete:
            yield f"it denies any {name}, which is not known"
        return
    if not boxes and is_complete:
        yield f"there is no {name}"
        return
    selects_one = mention.is_subset and count.maximum == 1 and boxes
    if count.is_numeric and not summary.is_countable(name) and not selects_one:
        yield f"it counts {name}, whose number is not known"
        return
    if not boxes:
        return
    located = _filter_by_regions(mention, boxes)
    if _is_misplaced(mention, boxes, summary):
        yield f"it misplaces {name}"
    elif is_complete and len(located) < count.minimum:
        yield f"it claims too many of {name}"
    elif not mention.is_subset and len(_get_certain_referents(mention, summary)) > count.maximum:
        yield f"it claims too few of {name}"


def _filter_by_regions(mention: Mention, boxes: list[LabelledObject]) -> list[LabelledObject]:
    if not mention.regions or mention.is_majority:
        return boxes
    return [
        box for box in boxes if any(region.may_contain(box.centre) for region in mention.regions)
    ]


def _get_certain_referents(mention: Mention, summary: AnnotationSummary) -> list[LabelledObject]:
    boxes = summary.get_instances(mention.name)
    if mention.left_of or mention.right_of:
        return []
    if not mention.regions or mention.is_majority:
        return boxes
    return [
        box
        for box in boxes
        if any(region.certainly_contains(box.centre) for region in mention.regions)
    ]


def _is_misplaced(
    mention: Mention, boxes: list[LabelledObject], summary: AnnotationSummary
) -> bool:
    ids_by_region = [
        {box.id for box in boxes if region.may_contain(box.centre)} for region in mention.regions
    ]
    if not all(ids_by_region) or (
        mention.is_majority and 2 * len(set().union(*ids_by_region)) < len(boxes)
    ):
        return True
    xs = [box.centre[0] for box in boxes]
    for landmarks, sign in ((mention.left_of, -1), (mention.right_of, 1)):
        for landmark in landmarks:
            others = [sign * box.centre[0] for box in summary.get_candidates(landmark)]
            if others and max(sign * x for x in xs) <= min(others):
                return True
    return False


def _build_phrase(
    mention: Mention, text: TokenizedText, summary: AnnotationSummary, strict: bool
) -> Phrase | None:
    """Adjectives join the phrase only where it is clear which boxes they describe.

    Otherwise `red car` would teach a detector that every car is red. A bare noun is linked to
    all its boxes, whatever position the caption gives, since the phrase excludes the position.
    """
    boxes, first = summary.get_instances(mention.name), mention.noun
    located = _filter_by_regions(mention, summary.get_candidates(mention.name))
    stated_count = (
        mention.count.minimum if mention.count.is_numeric or mention.count.minimum == 1 else None
    )
    is_specific = not strict and (mention.first < mention.noun or not boxes)
    if is_specific and len(located) == stated_count and (not boxes or set(located) <= set(boxes)):
        boxes, first = located, mention.first
    if not boxes:
        return None
    start, end = text.tokens[first].start, text.tokens[mention.stop - 1].end
    return Phrase(start, end, sorted(box.id for box in boxes))
