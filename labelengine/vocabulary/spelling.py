"""Finds the name that another misspells, in constant time."""

from collections.abc import Iterator, Sequence

from labelengine.vocabulary.words import get_base_form

# Shorter words one letter apart are usually different classes: car and cart, trailer and trawler.
_MIN_LENGTH_FOR_EDIT = 8
_MIN_LENGTH_FOR_TRANSPOSITION = 6
_VOWELS = "aeiouy"


class SpellingIndex:
    """Matches names one edit apart within a long word, excluding its first and last letter."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._deletions: dict[str, str] = {}

    def add_name(self, words: Sequence[str], name: str) -> None:
        self._names.setdefault(_join_base_forms(words), name)
        for prefix, word, suffix in _find_long_words(words):
            for deletion in _generate_deletions(word):
                self._deletions.setdefault(prefix + deletion + suffix, name)

    def find_name(self, words: Sequence[str]) -> str | None:
        for prefix, word, suffix in _find_long_words(words):
            for variant in (*_generate_deletions(word), *_generate_substitutions(word)):
                if name := self._names.get(prefix + variant + suffix):
                    return name
        return self._deletions.get(_join_base_forms(words))


def _join_base_forms(words: Sequence[str]) -> str:
    return "".join(f"{get_base_form(word)} " for word in words)


def _find_long_words(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    for index, word in enumerate(map(get_base_form, words)):
        if len(word) >= _MIN_LENGTH_FOR_TRANSPOSITION and word.isascii() and word.isalpha():
            yield _join_base_forms(words[:index]), word, " " + _join_base_forms(words[index + 1 :])


def _generate_deletions(word: str) -> Iterator[str]:
    if len(word) > _MIN_LENGTH_FOR_EDIT:
        yield from (word[:index] + word[index + 1 :] for index in range(1, len(word) - 1))


def _generate_substitutions(word: str) -> Iterator[str]:
    """Transpositions of adjacent letters, and vowel substitutions."""
    for index in range(1, len(word) - 2):
        yield word[:index] + word[index + 1] + word[index] + word[index + 2 :]
    if len(word) > _MIN_LENGTH_FOR_EDIT:
        for index in range(1, len(word) - 1):
            if word[index] in _VOWELS:
                yield from (word[:index] + vowel + word[index + 1 :] for vowel in _VOWELS)
