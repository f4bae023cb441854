"""The schema of `vocabulary.json`."""

from msgspec import Struct


class Term(Struct):
    name: str
    aliases: list[str] = []
    broader: list[str] = []  # direct hypernyms only
    same_as: str | None = None  # set if `name` is a source's synonym of another term


class VocabularyData(Struct):
    names: list[Term]
    stuff: list[str] = []
    parts: list[str] = []
    non_answers: list[str] = []
    learned: dict[str, str] = {}  # labels of the model outputs that the seed does not resolve
