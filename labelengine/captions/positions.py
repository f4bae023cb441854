"""Parses the positions in a caption, and attaches each to its mention."""

from labelengine.captions.mentions import Mention
from labelengine.captions.regions import GridRegion
from labelengine.captions.tokens import SENTENCE_ENDS, TokenizedText, parse_word_set
from labelengine.vocabulary.words import get_base_form

_COLUMNS = {"left": 0, "leftmost": 0, "right": 2, "rightmost": 2}
_ROWS = {"top": 0, "upper": 0, "topmost": 0, "bottom": 2, "lower": 2, "bottommost": 2}
_CENTRES = parse_word_set("center centre middle central centrally centered centred")
_POSITIONS = _COLUMNS.keys() | _ROWS.keys() | _CENTRES
_REGION_NOUNS = parse_word_set(
    "hand corner side edge part portion half area section region quadrant third end"
)
_IMAGE_NOUNS = parse_word_set("image frame picture photo photograph scene view shot")
_NON_POSITION_NOUNS = parse_word_set(
    "lane turn down view bank shoulder floor level deck line island median wing"
)
_MOTION_VERBS = parse_word_set(
    "moving moves heading heads facing faces turning turns pointing traveling"
)
_HEDGES = parse_word_set("mostly mainly primarily largely predominantly")
_CLAUSE_STARTS = SENTENCE_ENDS | parse_word_set("; while whereas but")
_SUBJECT_STARTS = parse_word_set("a an one two three several some many is are there")


def attach_positions(text: TokenizedText, mentions: list[Mention]) -> None:
    noun_indices = {index for mention in mentions for index in range(mention.noun, mention.stop)}
    stop = 0
    for first in range(len(text)):
        if first < stop or first in noun_indices or text[first] not in _POSITIONS:
            continue
        stop = first
        while text[stop] in _POSITIONS and stop not in noun_indices:
            stop += 1
        words = [text[index] for index in range(first, stop)]
        if _is_position(text, first, stop):
            while get_base_form(text[stop]) in _REGION_NOUNS:
                stop += 1
            _attach_position(text, mentions, words, first, stop)


def _is_position(text: TokenizedText, first: int, stop: int) -> bool:
    """True for `on the left`; false for `right next to`, `the left lane`, `heading to the left`."""
    index = first - 1 - (text[first - 1] in ("far", "very", "extreme"))
    preceding = [text[index - offset] for offset in range(3)]
    if (
        get_base_form(text[stop]) in _NON_POSITION_NOUNS
        or "not" in preceding
        or preceding[1] == "from"
    ):
        return False
    if not _MOTION_VERBS.isdisjoint(preceding) and preceding[1] not in ("on", "in", "at", "along"):
        return False
    return (
        stop - first > 1
        or preceding[0] in ("the", "at", "in")
        or text[first] in ("centrally", "centered", "centred")
        or (text[first] in _COLUMNS and text[stop] == "of")
    )


def _attach_position(
    text: TokenizedText, mentions: list[Mention], words: list[str], first: int, stop: int
) -> None:
    landmark = None
    if text[stop] == "of":
        after = stop + 1 + (text[stop + 1] in ("the", "this"))
        after += text[after] == "aerial"
        if text[after] in _IMAGE_NOUNS:
            stop = after + 1
        else:  # relative to another object, which can be validated only if that has boxes
            landmark = next((m for m in mentions if stop < m.first <= stop + 2), None)
            if landmark is None or words not in (["left"], ["right"]) or text[stop - 1] != words[0]:
                return
            stop = landmark.stop
    subject = _find_subject(text, mentions, first, stop)
    if subject is None:
        return
    if landmark:
        (subject.left_of if words == ["left"] else subject.right_of).append(landmark.name)
    else:
        subject.regions.append(_parse_region(words))
        subject.is_majority |= any(text[index] in _HEDGES for index in range(first - 4, first))


def _parse_region(words: list[str]) -> GridRegion:
    default = None if _CENTRES.isdisjoint(words) else 1
    return GridRegion(
        next((_COLUMNS[word] for word in words if word in _COLUMNS), default),
        next((_ROWS[word] for word in words if word in _ROWS), default),
    )


def _find_subject(
    text: TokenizedText, mentions: list[Mention], first: int, stop: int
) -> Mention | None:
    """The nearest mention before token `first` in its clause, or else the next one."""
    start, end = first, stop
    while not _is_clause_start(text, start - 1):
        start -= 1
    while not _is_clause_start(text, end):
        end += 1
    before = [mention for mention in mentions if start <= mention.noun < first]
    after = [mention for mention in mentions if stop <= mention.noun < end]
    is_fronted = text[first - 3] in ("and", ",") and text[stop] in _SUBJECT_STARTS
    if after and (is_fronted or not before):
        return after[0]
    return before[-1] if before else None


def _is_clause_start(text: TokenizedText, index: int) -> bool:
    return text[index] in _CLAUSE_STARTS or (
        text[index] in ("and", "with") and text[index - 1] == ","
    )
