"""Parses what a caption claims about each class that it names."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from labelengine.captions.counts import ZERO_COUNT, CountRange, parse_count_ending_at
from labelengine.captions.regions import GridRegion
from labelengine.captions.tokens import (
    SENTENCE_ENDS,
    Noun,
    TokenizedText,
    find_nouns,
    parse_word_set,
)
from labelengine.vocabulary import Vocabulary
from labelengine.vocabulary.words import COLOURS, PREPOSITIONS, get_base_form, singularize

ADJECTIVES = COLOURS | parse_word_set(
    "light colored small large big tiny long tall short compact huge little wooden metal metallic "
    "concrete brick glass plastic old new modern parked moving stationary docked moored standing "
    "walking seated open empty damaged inflatable rectangular round circular striped residential"
)
LINKING_WORDS = PREPOSITIONS | parse_word_set(
    "to toward towards along alongside across beside behind between above below over through into "
    "onto around past next among inside outside within against down up is are was were be has have"
)
_NEGATORS = parse_word_set("no without neither nor devoid absence lack lacks")
_FUNCTION_WORDS = parse_word_set(
    ". , ; : ! ? ( ) a an the this that these those its their his her and or but while which where "
    "as there any"
)
_PHRASE_BOUNDARIES = LINKING_WORDS | _NEGATORS | _FUNCTION_WORDS
_SUBSET_MARKERS = parse_word_set("another other more additional second third remaining")
_INDEFINITE_PRONOUNS = parse_word_set("some most others another all each rest")
_PRONOUNS = parse_word_set("it they he she")
_MAX_MODIFIERS = 5


@dataclass
class Mention:
    name: str
    first: int  # index of its first token, including adjectives
    noun: int
    stop: int
    count: CountRange
    is_subset: bool = False  # `two of the cars` and `two red cars` allow further cars
    is_anaphor: bool = False  # `one` or `they`, referring to an earlier noun
    regions: list[GridRegion] = field(default_factory=list)
    is_majority: bool = False
    left_of: list[str] = field(default_factory=list)
    right_of: list[str] = field(default_factory=list)


def find_mentions(
    text: TokenizedText, vocabulary: Vocabulary, labels: Iterable[str]
) -> list[Mention]:
    """In caption order, with their counts."""
    nouns = list(find_nouns(text, vocabulary, labels))
    used_indices = {index for noun in nouns for index in range(noun.first, noun.stop)}
    noun_indices = frozenset(used_indices)
    mentions = []
    for noun in nouns:
        mention, start = _parse_mention(text, noun, noun_indices)
        if _is_negated(text, start, noun.stop, noun_indices):
            mention.count = ZERO_COUNT
        used_indices.update(range(start, noun.first))
        mentions.append(mention)
    anaphors = (
        _parse_anaphor(text, index, mentions)
        for index in range(len(text))
        if index not in used_indices
    )
    return sorted([*mentions, *filter(None, anaphors)], key=lambda mention: mention.noun)


def _parse_mention(
    text: TokenizedText, noun: Noun, noun_indices: frozenset[int]
) -> tuple[Mention, int]:
    """The mention, and the index of its first modifier or quantifier."""
    first = noun.first
    while first - 1 not in noun_indices and _is_adjective(text, first - 1, first < noun.first):
        first -= 1
    is_plural = any(
        singularize(text[index]) != text[index] for index in range(noun.first, noun.stop)
    )
    mention = Mention(noun.name, first, noun.first, noun.stop, CountRange(2 if is_plural else 1))
    mention.is_subset = first < noun.first
    index = first - 1
    if text[index] == "of" and singularize(text[index - 1]) == "piece":
        index -= 2
    for _ in range(_MAX_MODIFIERS):
        if text[index] in ("the", "these", "those") and text[index - 1] == "of":
            mention.is_subset, index = True, index - 2
        elif (
            text[index] == "of"
            and text[index - 1] != "one"
            and parse_count_ending_at(text, index - 1)
        ):
            index -= 1
        if index in noun_indices:
            break
        if parsed := parse_count_ending_at(text, index):
            mention.count, start = parsed
            mention.is_subset |= text[start - 1] in _SUBSET_MARKERS
            return mention, start
        if text[index] in _PHRASE_BOUNDARIES or singularize(text[index]) != text[index]:
            break
        mention.is_subset |= text[index] in _SUBSET_MARKERS
        index -= 1
    return mention, index + 1


def _is_adjective(text: TokenizedText, index: int, allow_conjunction: bool) -> bool:
    if allow_conjunction and text[index] in ("and", ","):  # a red and white boat
        return get_base_form(text[index - 1]) in ADJECTIVES
    return get_base_form(text[index]) in ADJECTIVES


def _is_negated(text: TokenizedText, start: int, stop: int, noun_indices: frozenset[int]) -> bool:
    """As in `no people, cars or boats`, `no sign of people` and `people are not visible`."""
    if text[stop] in ("is", "are") and (
        text[stop + 1] == "absent"
        or (text[stop + 1] in ("not", "nowhere") and text[stop + 2] in ("visible", "present", "to"))
    ):
        return True
    for index in range(start - 1, text.find_sentence_start(start) - 1, -1):
        word = text[index]
        if index in noun_indices:
            continue
        if word in _NEGATORS or word == "any":
            return True
        if word in _PHRASE_BOUNDARIES and word not in ("of", "or", ","):
            return False
    return False


def _parse_anaphor(text: TokenizedText, index: int, mentions: list[Mention]) -> Mention | None:
    """`one` in `two cars, one on the left`, or a pronoun that begins a sentence."""
    earlier = [mention for mention in mentions if mention.stop <= index]
    if not earlier:
        return None
    if text[index] in _PRONOUNS and text[index - 1] in SENTENCE_ENDS:
        start = text.find_sentence_start(index - 1)
        subject = next((mention for mention in earlier if mention.noun >= start), None)
        return subject and Mention(
            subject.name, index, index, index + 1, CountRange(), is_subset=True, is_anaphor=True
        )
    following = text[index + 1]
    parsed = parse_count_ending_at(text, index)
    is_partitive = following == "of" and text[index + 2] in ("them", "which", "these", "those")
    is_total = following in (".", ")") or (following, text[index + 2]) == ("in", "total")
    is_standalone = (following in LINKING_WORDS and following != "of") or following in ADJECTIVES
    if parsed and is_total and text[index - 1] in ("is", "are", ":", "(", ","):
        return Mention(earlier[-1].name, index, index, index + 1, parsed[0], is_anaphor=True)
    plurals = [mention for mention in earlier if mention.count.minimum > 1]
    if not plurals or not (parsed or text[index] in _INDEFINITE_PRONOUNS):
        return None
    if not (is_partitive or (is_standalone and not _is_followed_by_noun(text, index + 1))):
        return None
    count = parsed[0] if parsed else CountRange()
    return Mention(
        plurals[-1].name, index, index, index + 1, count, is_subset=True, is_anaphor=True
    )


def _is_followed_by_noun(text: TokenizedText, index: int) -> bool:
    """Distinguishes `two white lines` from `two white and one red`."""
    while text[index] in ADJECTIVES:
        index += 1
    return text[index] not in _PHRASE_BOUNDARIES
