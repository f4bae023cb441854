"""Names with their aliases and broader names, and the file `vocabulary.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from labelengine.errors import LabelEngineError
from labelengine.storage import Location
from labelengine.vocabulary.schema import VocabularyData
from labelengine.vocabulary.seed import read_seed
from labelengine.vocabulary.words import find_head_index, get_name_key, split_words


class Vocabulary:
    """Every method accepts any spelling or alias, and also unknown names."""

    def __init__(self, contents: VocabularyData) -> None:
        self.contents = contents
        self._terms = {term.name: term for term in contents.names}
        self._canonical_names: dict[str, str] = {}
        for term in contents.names:
            for text in (term.name, *term.aliases):
                self._canonical_names.setdefault(_get_lookup_key(text), term.same_as or term.name)
        self._lineages: dict[str, tuple[str, ...]] = {}

    @classmethod
    def load_seed(cls, path: Path | None = None) -> Self:
        """Loads the seed file at `path`, or the default one."""
        return cls(read_seed(path))

    @classmethod
    def read(cls, path: Location) -> Self:
        try:
            return cls(msgspec.json.decode(path.read_bytes(), type=VocabularyData))
        except (OSError, msgspec.DecodeError) as error:
            raise LabelEngineError(
                f"{path} cannot be read as a vocabulary ({error}). Run `labelengine build` to "
                "write it again."
            ) from error

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.contents), indent=1) + b"\n"

    @property
    def names(self) -> list[str]:
        return list(self._terms)

    @property
    def stuff(self) -> list[str]:
        """Backgrounds, which get no box."""
        return list(self.contents.stuff)

    @property
    def parts(self) -> list[str]:
        return list(self.contents.parts)

    def lookup(self, text: str) -> str | None:
        """The canonical name that `text` is a form or synonym of."""
        return self._canonical_names.get(_get_lookup_key(text))

    def find_hypernym(self, words: Sequence[str]) -> str | None:
        """The name that a compound ends in: `truck` for `red fire truck with ladder`."""
        end = find_head_index(words) + 1
        starts = range(1 if end == len(words) else 0, end)
        return next(
            filter(
                None,
                (self._canonical_names.get(get_name_key(words[start:end])) for start in starts),
            ),
            None,
        )

    def get_aliases(self, name: str) -> list[str]:
        """The synonyms of `name`."""
        canonical = self.lookup(name)
        texts = (
            [canonical, *self._terms[canonical].aliases]
            if canonical in self._terms and canonical
            else []
        )
        return [text for text in texts if text != name]

    def broader(self, name: str) -> list[str]:
        """All hypernyms of `name`, nearest first."""
        return list(self._get_lineage(name)[1:])

    def narrower(self, name: str) -> list[str]:
        """All direct and indirect hyponyms of `name`."""
        canonical = self.lookup(name)
        return [other for other in self._terms if canonical in self._get_lineage(other)[1:]]

    def subsumes(self, broad: str, name: str) -> bool:
        """Whether every `name` is a `broad`: the same name, a synonym or a hyponym."""
        return self._get_lineage(broad)[0] in self._get_lineage(name)

    def are_related(self, first: str, second: str) -> bool:
        """Whether the two are the same or synonyms, or one is broader than the other."""
        return self.subsumes(first, second) or self.subsumes(second, first)

    def _get_lineage(self, name: str) -> tuple[str, ...]:
        """The canonical name and all its hypernyms."""
        if name not in self._lineages:
            canonical = self.lookup(name)
            lineage = [canonical or _get_lookup_key(name)]
            if canonical is None and (hypernym := self.find_hypernym(split_words(name))):
                lineage.append(hypernym)
            for ancestor in lineage:  # breadth-first: the loop appends to the list
                parents = self._terms[ancestor].broader if ancestor in self._terms else []
                lineage.extend([parent for parent in parents if parent not in lineage])
            self._lineages[name] = tuple(lineage)
        return self._lineages[name]


def _get_lookup_key(text: str) -> str:
    return get_name_key(split_words(text)) or text
