"""Reads a seed file, which users may edit."""

import graphlib
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from labelengine.errors import LabelEngineError
from labelengine.settings.base import Section, validate_model
from labelengine.settings.yaml_files import read_yaml
from labelengine.vocabulary.schema import Term, VocabularyData
from labelengine.vocabulary.words import get_name_key, split_words

DEFAULT_SEED_PATH = Path(__file__).with_name("seed.yaml")


def _split_commas(value: object) -> object:
    """`a, b` without brackets is a list too."""
    if isinstance(value, str):
        return [text.strip() for text in value.split(",") if text.strip()]
    return value


_StringList = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]


class _ClassEntry(Section):
    aliases: _StringList = ()
    broader: _StringList = ()


class _SeedFile(Section):
    things: dict[str, Annotated[_ClassEntry, BeforeValidator(lambda value: value or {})]]
    stuff: _StringList = ()
    parts: _StringList = ()
    non_answers: _StringList = ()


def read_seed(path: Path | None) -> VocabularyData:
    path = path or DEFAULT_SEED_PATH
    values = read_yaml(path, text_only=True)
    if "things" not in values:
        raise LabelEngineError(f"{path} has no `things`. For an example, see {DEFAULT_SEED_PATH}.")
    file = validate_model(_SeedFile, values, str(path))
    entries = _index_entries(file, path)
    terms = []
    for name, definition in file.things.items():
        broader = [entries.get(get_name_key(split_words(text)), "") for text in definition.broader]
        for text, entry in zip(definition.broader, broader, strict=True):
            if entry not in file.things:
                raise LabelEngineError(
                    f"{path}: '{text}', broader than '{name}', is not among `things`. Add it."
                )
        terms.append(Term(name, list(definition.aliases), broader))
    try:
        graphlib.TopologicalSorter({term.name: term.broader for term in terms}).prepare()
    except graphlib.CycleError as error:
        raise LabelEngineError(
            f"{path}: broader names form a cycle ({', '.join(error.args[1])}). Remove one."
        ) from error
    return VocabularyData(terms, list(file.stuff), list(file.parts), list(file.non_answers))


def _index_entries(file: _SeedFile, path: Path) -> dict[str, str]:
    """Maps each name and alias to its entry, which must be unique."""
    groups: dict[str, tuple[str, ...]] = {
        name: (name, *definition.aliases) for name, definition in file.things.items()
    }
    groups |= {"`stuff`": file.stuff, "`parts`": file.parts, "`non_answers`": file.non_answers}
    entries: dict[str, str] = {}
    for entry, texts in groups.items():
        for text in texts:
            key = get_name_key(split_words(text))
            if not key:
                raise LabelEngineError(f"{path}: '{text}' under {entry} has no letters. Remove it.")
            if entries.setdefault(key, entry) != entry:
                raise LabelEngineError(
                    f"{path}: '{text}' is listed under both {entries[key]} and {entry}. Keep one."
                )
    return entries
