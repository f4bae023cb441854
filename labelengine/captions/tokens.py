"""Tokenises a caption, and finds the class names in it."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from labelengine.vocabulary import Vocabulary
from labelengine.vocabulary.words import get_base_form, inflect_head, split_words

_TOKEN = re.compile(r"\d{1,3}(?:,\d{3})+\b|\d+\.\d+|[^\W_]+|[.,;:!?()]")
SENTENCE_ENDS = frozenset(".!?")


def parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Before these, a class name is part of a compound: a car park, a drone view, a man-made lake.
_COMPOUND_ENDS = parse_word_set(
    "parking lot lane path route station terminal depot yard rack ramp walkway traffic canopy "
    "shadow roof door window wheel footage camera photo photograph image shot perspective made "
    "like lined sized shaped activity access area zone dealership garage factory shop store wash "
    "showroom market farm pasture pen shelter club school repair rental hangar tunnel"
)
_NOUNS_OR_VERBS = parse_word_set("park stop stand track trail line cover view")  # with an s, verbs
_COLLECTIVES = parse_word_set("group row line cluster pair pool train")
_PERSON_HYPONYMS = parse_word_set("child kid boy girl adult worker player individual rider driver")

Words = tuple[str, ...]


class Token(NamedTuple):
    word: str
    start: int
    end: int


class Noun(NamedTuple):
    name: str
    first: int  # token indices
    stop: int


class TokenizedText:
    def __init__(self, caption: str) -> None:
        self.caption = caption
        self.tokens = [
            Token("".join(split_words(match[0])) or match[0], match.start(), match.end())
            for match in _TOKEN.finditer(caption)
        ]

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> str:
        """The word at `index`, or "." if that is out of range."""
        return self.tokens[index].word if 0 <= index < len(self.tokens) else "."

    def is_followed_by_hyphen(self, index: int) -> bool:
        return 0 <= index < len(self) and self.caption.startswith("-", self.tokens[index].end)

    def find_sentence_start(self, index: int) -> int:
        while self[index - 1] not in SENTENCE_ENDS:
            index -= 1
        return index


def find_nouns(
    text: TokenizedText, vocabulary: Vocabulary, labels: Iterable[str]
) -> Iterator[Noun]:
    """The longest class name at each token. `labels` are the row's, and may be any text."""
    row_lexicon = dict(_generate_forms(vocabulary, labels))
    lexicon = _build_lexicon(vocabulary)
    max_length = max(4, *map(len, row_lexicon), 0)
    words = [get_base_form(token.word) for token in text.tokens]
    first = 0
    while first < len(words):
        for stop in range(min(first + max_length, len(words)), first, -1):
            span = tuple(words[first:stop])
            if name := row_lexicon.get(span) or lexicon.get(span):
                next_word = tuple(words[stop : stop + 1])
                is_modifier = text[stop - 1] == words[stop - 1] and next_word in lexicon
                if not _is_figurative(text, first, stop) and not (
                    is_modifier and span not in row_lexicon
                ):
                    yield Noun(name, first, stop)
                first = stop - 1
                break
        first += 1


def _is_figurative(text: TokenizedText, first: int, stop: int) -> bool:
    word, following = text[stop - 1], text[stop]
    if word == "drone" and {text[first - 1], text[first - 2]} & {"from", "by"}:
        return True
    if following == "s":  # a bird's-eye view
        return text[stop + 1] in ("eye", "view", "perspective", "camera")
    if following == "of":
        return stop - first == 1 and get_base_form(word) in _COLLECTIVES
    if following == "crossing":
        return word == "pedestrian" and text[stop + 1] not in ("a", "the")
    ends_compound = following in _NOUNS_OR_VERBS or get_base_form(following) in _COMPOUND_ENDS
    return text[first - 1] == "as" == following or (ends_compound and get_base_form(word) == word)


@functools.lru_cache(maxsize=4)
def _build_lexicon(vocabulary: Vocabulary) -> dict[Words, str]:
    person_forms: dict[Words, str] = {(word,): f"{word} person" for word in _PERSON_HYPONYMS}
    return person_forms | dict(_generate_forms(vocabulary, reversed(vocabulary.names)))


def _generate_forms(vocabulary: Vocabulary, names: Iterable[str]) -> Iterator[tuple[Words, str]]:
    for name in names:
        for text in (*vocabulary.get_aliases(name), name):
            singular_words = split_words(text)
            # Singularisation is ambiguous: `quiches` gives `quich`.
            for form in (
                (inflect_head(singular_words, is_plural=True), singular_words)
                if singular_words
                else ()
            ):
                words = tuple(map(get_base_form, form))
                yield words, name
                yield ("".join(words),), name
