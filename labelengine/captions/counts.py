"""Parses the object counts in a caption."""

import math
from typing import NamedTuple

from labelengine.captions.descriptions import NUMBER_WORDS
from labelengine.captions.tokens import TokenizedText

_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBER_VALUES = {word: value for value, word in enumerate(NUMBER_WORDS)}
_NUMBER_VALUES |= {word: 20 + 10 * index for index, word in enumerate(_TENS)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000}
_EXACT_QUANTIFIERS = {
    "single": 1,
    "lone": 1,
    "solitary": 1,
    "sole": 1,
    "both": 2,
    "pair": 2,
    "trio": 3,
}
_VAGUE_QUANTIFIERS = {
    "couple": (2, 3), "few": (2, 15), "handful": (2, 15), "several": (2, math.inf),
    "multiple": (2, math.inf), "many": (4, math.inf), "numerous": (4, math.inf),
    "dozens": (20, math.inf), "hundreds": (150, math.inf), "thousands": (1500, math.inf),
}  # fmt: skip
_APPROXIMATORS = ("about", "approximately", "roughly", "around", "nearly", "almost")


class CountRange(NamedTuple):
    minimum: float = 1
    maximum: float = math.inf
    is_numeric: bool = False  # a number, unlike `a`, `several` or a plural


ZERO_COUNT = CountRange(0, 0, is_numeric=True)


def parse_count_ending_at(text: TokenizedText, last_index: int) -> tuple[CountRange, int] | None:
    """The count whose last token is at `last_index`, and the index of its first token."""
    word = text[last_index]
    if text.is_followed_by_hyphen(last_index):  # a two-story house
        return None
    if word in _VAGUE_QUANTIFIERS:
        return CountRange(*_VAGUE_QUANTIFIERS[word]), last_index
    if word in _EXACT_QUANTIFIERS:
        return CountRange(
            _EXACT_QUANTIFIERS[word], _EXACT_QUANTIFIERS[word], is_numeric=True
        ), last_index
    if not _is_number(word):
        return None
    first_index = last_index
    while _continues_number(text, first_index):
        first_index -= 2 if text[first_index - 1] == "and" else 1
    value = _parse_number([text[index] for index in range(first_index, last_index + 1)])
    previous_word = text[first_index - 1] if text[first_index - 1] != "a" else text[first_index - 2]
    if previous_word in _APPROXIMATORS and value > 4:
        return CountRange(value * 0.8, value * 1.2, is_numeric=True), first_index
    if previous_word in ("least", "over") or (
        previous_word == "than" and text[first_index - 2] == "more"
    ):
        return CountRange(value + (previous_word != "least"), is_numeric=True), first_index
    return CountRange(value, value, is_numeric=True), first_index


def _is_number(word: str) -> bool:
    return word in _NUMBER_VALUES or word in _SCALES or (word.isdecimal() and len(word) < 10)


def _continues_number(text: TokenizedText, index: int) -> bool:
    previous_word = text[index - 1]
    if previous_word == "and":
        return text[index - 2] in ("hundred", "thousand")
    return (
        previous_word in _SCALES
        or previous_word in _TENS
        or (text[index] in _SCALES and _is_number(previous_word))
    )


def _parse_number(words: list[str]) -> int:
    total = 0
    for word in words:
        if word in _SCALES:
            total = max(total, 1) * _SCALES[word]
        elif word != "and":
            total += int(word) if word.isdecimal() else _NUMBER_VALUES[word]
    return total
