"""English tokenisation, inflection and spelling for class names."""

import functools
import re
import unicodedata
from collections.abc import Sequence

WORD = re.compile(r"[^\W_]+")
PREPOSITIONS = frozenset({"at", "by", "for", "from", "in", "near", "of", "on", "under", "with"})
COLOURS = frozenset(
    {"beige", "black", "blue", "brown", "gray", "green", "maroon", "orange", "pink", "purple"}
    | {"red", "silver", "tan", "turquoise", "white", "yellow", "dark", "bright", "pale"}
)

# Inflection libraries turn caves into cafes and canoes into canos, which would merge or split
# names. These plurals also apply as suffixes: bookshelves, minibuses.
_PLURAL_ENDINGS = {
    "person": "people", "child": "children", "foot": "feet", "tooth": "teeth", "mouse": "mice",
    "goose": "geese", "calf": "calves", "shelf": "shelves", "wolf": "wolves", "leaf": "leaves",
    "knife": "knives", "wharf": "wharves", "bus": "buses", "cactus": "cacti", "taxi": "taxis",
    "ski": "skis", "walrus": "walruses", "campus": "campuses", "canvas": "canvases",
    "volcano": "volcanoes", "tomato": "tomatoes", "potato": "potatoes", "buffalo": "buffaloes",
    "cargo": "cargoes", "magpie": "magpies", "avalanche": "avalanches",
    "niche": "niches", "pickaxe": "pickaxes", "lens": "lenses", "prairie": "prairies",
}  # fmt: skip
_SINGULAR_ENDINGS = {plural: singular for singular, plural in _PLURAL_ENDINGS.items()}
_INVARIANT_ENDINGS = (
    "craft",
    "sheep",
    "deer",
    "fish",
    "cattle",
    "bison",
    "moose",
    "series",
    "species",
)
_NOT_PLURAL = frozenset({"gas", "lens", "canvas", "atlas", "glasses", "specimen", "bitumen"})
_REGULAR_MAN_ENDINGS = ("human", "caiman", "ottoman", "talisman")
_AMERICAN_SPELLINGS = {
    "aeroplane": "airplane", "aluminium": "aluminum", "armoured": "armored", "centre": "center",
    "colour": "color", "coloured": "colored", "grey": "gray", "harbour": "harbor", "kerb": "curb",
    "licence": "license", "metre": "meter", "plough": "plow", "snowplough": "snowplow",
    "storey": "story", "theatre": "theater", "tyre": "tire", "unrecognised": "unrecognized",
}  # fmt: skip


def split_words(text: str) -> list[str]:
    """Lower-case words without punctuation."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@functools.lru_cache(maxsize=65_536)
def get_base_form(word: str) -> str:
    """A lower-case word in the singular, in American spelling, without accents."""
    letters = unicodedata.normalize("NFD", word)
    word = singularize("".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f"))
    return _AMERICAN_SPELLINGS.get(word, word)


def get_name_key(words: Sequence[str]) -> str:
    """Equal for names that differ in number, spacing or regional spelling."""
    return "".join(map(get_base_form, words))


def singularize(word: str) -> str:
    if word in _NOT_PLURAL or word.endswith(_INVARIANT_ENDINGS):
        return word
    for plural, singular in _SINGULAR_ENDINGS.items():
        if word.endswith(plural):
            return word.removesuffix(plural) + singular
    if word.endswith("men"):
        return word[:-3] + "man"
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("ches", "shes", "sses", "oxes", "exes")):
        return word[:-2]
    if word.endswith("s") and not word.endswith(("ss", "us", "is")) and len(word) > 2:
        return word[:-1]
    return word


def pluralize(word: str) -> str:
    if (
        word.endswith(_INVARIANT_ENDINGS)
        or singularize(word) != word
        or not (word.isascii() and word.isalpha())
    ):
        return word
    for singular, plural in _PLURAL_ENDINGS.items():
        if word.endswith(singular):
            return word.removesuffix(singular) + plural
    if word.endswith("man") and not word.endswith(_REGULAR_MAN_ENDINGS):
        return word[:-3] + "men"
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")


def find_head_index(words: Sequence[str]) -> int:
    """The index of the head noun: `truck` in `red truck with trailer`."""
    preposition_indices = (index for index, word in enumerate(words[1:-1]) if word in PREPOSITIONS)
    return next(preposition_indices, len(words) - 1)


def inflect_head(words: Sequence[str], is_plural: bool) -> list[str]:
    head = find_head_index(words)
    return [
        *words[:head],
        (pluralize if is_plural else singularize)(words[head]),
        *words[head + 1 :],
    ]
