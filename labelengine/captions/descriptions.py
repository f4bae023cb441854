"""Describes a class with its count and position, for prompts and template captions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from labelengine.captions.annotations import ClassGroup
from labelengine.captions.regions import GridRegion, get_grid_cell
from labelengine.vocabulary.words import inflect_head, split_words

NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_UNCOUNTABLE = frozenset(
    {"rubbish", "litter", "trash", "garbage", "waste", "debris", "equipment", "furniture"}
    | {"machinery", "construction", "vegetation", "luggage", "plastic", "driftwood"}
)
_CONSONANT_SOUNDS = ("ua", "uni", "use", "uti", "eu", "ewe", "one")
_VOWEL_SOUNDS = ("a", "e", "i", "o", "u", "suv", "rv", "hour", "x ", "8")
MIN_COUNT_FOR_MANY = 10


@dataclass(frozen=True)
class Description:
    subject: str  # `three cars`
    is_plural: bool
    position: str  # `on the left`; empty if the objects are spread over the image
    is_majority: bool = False  # some objects are elsewhere

    def __str__(self) -> str:
        if not self.position:
            return f"{self.subject} spread across the image"
        return f"{self.subject}{', mostly' if self.is_majority else ''} {self.position}"


def describe_group(group: ClassGroup) -> Description:
    count = len(group.objects)
    cells = [get_grid_cell(item.centre) for item in group.objects]
    regions = [
        *cells,
        *(GridRegion(cell.column, None) for cell in cells if cell.column != 1),
        *(GridRegion(None, cell.row) for cell in cells if cell.row != 1),
    ]
    # Ties go to the earlier entry, so a cell is preferred to a row or column.
    region, region_count = Counter(regions).most_common(1)[0]
    subject = _format_subject(group)
    if region_count == count:
        return Description(subject, count > 1, str(region))
    if len(distinct := dict.fromkeys(map(str, cells))) == 2:
        return Description(subject, True, " and ".join(distinct))
    return Description(
        subject, True, str(region) if region_count > 0.6 * count else "", is_majority=True
    )


def _format_subject(group: ClassGroup) -> str:
    count = len(group.objects)
    words = split_words(group.label) or [group.label]
    if words[-1] in _UNCOUNTABLE:
        words = ["piece", "of", *words]
    noun = " ".join(inflect_head(words, is_plural=count > 1))
    if group.is_count_known:
        return f"{NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else count} {noun}"
    if count == 1:
        starts_with_vowel = noun.startswith(_VOWEL_SOUNDS) and not noun.startswith(
            _CONSONANT_SOUNDS
        )
        return f"{'an' if starts_with_vowel else 'a'} {noun}"
    return f"{'many' if count >= MIN_COUNT_FOR_MANY else 'several' if count > 2 else 'some'} {noun}"


def format_list(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
