"""Merges a model's free-text names into the vocabulary."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from labelengine.vocabulary.schema import Term
from labelengine.vocabulary.spelling import SpellingIndex
from labelengine.vocabulary.terms import Vocabulary
from labelengine.vocabulary.words import (
    COLOURS,
    find_head_index,
    get_name_key,
    inflect_head,
    split_words,
)

MAX_WORDS = 6
MAX_LETTERS = 60
_ARTICLES = frozenset({"a", "an", "the", "some", "one", "single"})
_TRANSIENT_ATTRIBUTES = COLOURS | {"parked", "moving", "small", "large", "big", "tiny", "colored"}
_UNCERTAINTY_WORDS = frozenset(
    {"or", "not", "cannot", "sorry", "maybe", "possibly", "unknown", "unclear", "unidentified"}
    | {"unidentifiable", "unrecognizable", "indistinct", "blurry", "blurred", "is", "are", "i"}
)


def extend_vocabulary(
    seed: Vocabulary,
    previous: Vocabulary | None,
    source_labels: Iterable[str],
    model_names: Mapping[str, int],
) -> tuple[Vocabulary, dict[str, str | None]]:
    """The corpus's vocabulary, and the label for each of `model_names`, given with their counts.

    None stands for stuff, a part or a non-answer. `source_labels` are added verbatim and never
    mapped. Names are resolved by `seed` alone or stored in `learned`, so only an edit to the seed
    can change an earlier label.
    """
    rules = _SeedRules(seed)
    names = _NewNameIndex()
    previous_labels = previous.contents.learned if previous else {}
    for text, name in previous_labels.items():
        if not rules.resolve_name(text.split())[0]:
            names.record_mapping(text.split(), name)
    labels = sorted(set(source_labels))
    for label in labels:
        names.add_name(split_words(label), label)

    mapping: dict[str, str | None] = {}
    # Frequent names come first, so that a rare misspelling never becomes the name.
    for text in sorted(model_names, key=lambda text: (-model_names[text], text)):
        words = _strip_leading(split_words(text), _ARTICLES)
        is_resolved, seed_label = rules.resolve_name(words)
        mapping[text] = seed_label if is_resolved else names.assign_label(words)
    return _assemble_vocabulary(seed, names.learned, labels), mapping


class _SeedRules:
    def __init__(self, seed: Vocabulary) -> None:
        self._seed = seed
        excluded = (*seed.stuff, *seed.parts, *seed.contents.non_answers)
        self._excluded_keys = {get_name_key(split_words(text)) for text in excluded}
        self._spellings = SpellingIndex()
        for term in seed.contents.names:
            for text in (term.name, *term.aliases):
                self._spellings.add_name(split_words(text), term.name)

    def resolve_name(self, words: list[str]) -> tuple[bool, str | None]:
        """Whether the seed resolves `words`, and the resulting label."""
        if not words or len(words) > MAX_WORDS or sum(map(len, words)) > MAX_LETTERS:
            return True, None
        # Colours are stripped first, since a green house is no greenhouse.
        forms = [
            _strip_leading(words, COLOURS),
            words,
            _strip_leading(words, _TRANSIENT_ATTRIBUTES),
        ]
        for form in forms:
            if name := self._seed.lookup(" ".join(form)):
                return True, name
        if self._is_excluded(words):
            return True, None
        name = self._spellings.find_name(forms[-1])
        return name is not None, name

    def _is_excluded(self, words: list[str]) -> bool:
        if (
            not _UNCERTAINTY_WORDS.isdisjoint(words)
            or words[0] == "no"
            or get_name_key(words) in self._excluded_keys
        ):
            return True
        if COLOURS.issuperset(words) or not any(map(str.isalpha, "".join(words))):
            return True
        # The longest known suffix decides: `dirt road` is excluded, `grass soccer field` is not.
        end = find_head_index(words) + 1
        for start in range(end):
            if self._seed.lookup(" ".join(words[start:end])):
                return False
            if get_name_key(words[start:end]) in self._excluded_keys:
                return True
        return False


class _NewNameIndex:
    """Names outside the seed. Matching is not transitive: misspellings are never match targets."""

    def __init__(self) -> None:
        self.learned: dict[str, str] = {}
        self._by_key: dict[str, str] = {}
        self._spellings = SpellingIndex()

    def add_name(self, words: Sequence[str], name: str) -> None:
        if get_name_key(words) not in self._by_key:
            self._by_key[get_name_key(words)] = name
            self._spellings.add_name(words, name)

    def record_mapping(self, words: Sequence[str], name: str) -> None:
        self.add_name(split_words(name), name)
        self._by_key.setdefault(get_name_key(words), name)
        self.learned[" ".join(words)] = name

    def assign_label(self, words: list[str]) -> str:
        stripped = _strip_leading(words, _TRANSIENT_ATTRIBUTES)
        name = (
            self.learned.get(" ".join(words))
            or self._by_key.get(get_name_key(words))
            or self._by_key.get(get_name_key(stripped))
            or self._spellings.find_name(stripped)
            or " ".join(inflect_head(stripped, is_plural=False))
        )
        self.record_mapping(words, name)
        return name


def _strip_leading(words: list[str], leading: frozenset[str]) -> list[str]:
    start = next((index for index, word in enumerate(words) if word not in leading), 0)
    return words[start:]


def _assemble_vocabulary(
    seed: Vocabulary, learned: dict[str, str], labels: list[str]
) -> Vocabulary:
    learned = dict(sorted(learned.items()))
    seed_names = set(seed.names)
    names = [*sorted(set(learned.values())), *labels]
    terms = {name: Term(name) for name in names if name not in seed_names}
    for text, name in learned.items():
        if text != name and name in terms:
            terms[name].aliases.append(text)
    unlinked = Vocabulary(replace(seed.contents, names=[*seed.contents.names, *terms.values()]))
    for term in terms.values():
        canonical = unlinked.lookup(term.name)
        if canonical != term.name:
            term.same_as = canonical
        elif hypernym := unlinked.find_hypernym(split_words(term.name)):
            term.broader = [hypernym]
    return Vocabulary(replace(unlinked.contents, learned=learned))
