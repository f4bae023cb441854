"""A run's prompt table, and the sampling of prompts for one training image."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from detector.data.batch import NEGATIVE, POSITIVE, RELATED
from detector.data.corpus import DatasetSummary
from detector.settings.training import PromptSettings, normalize_prompt
from labelengine.errors import LabelEngineError
from labelengine.vocabulary import Vocabulary
from labelengine.vocabulary.words import get_name_key, split_words

type IndexArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

_MAX_NAME_WORDS = 6


class Prompts(NamedTuple):
    texts: IndexArray  # rows of `PromptSampler.texts`
    concept_ids: IndexArray  # see `PromptSampler`
    roles: NDArray[np.int8]  # (boxes, prompts)


def get_concept(vocabulary: Vocabulary, name: str) -> str:
    """Equal for all spellings and aliases of a name."""
    return vocabulary.lookup(name) or get_name_key(split_words(name)) or name


class PromptSampler:
    """Every text maps to a concept: a label, or a category found only in captions (`vehicle`).

    Concept ids start with the labels.
    """

    def __init__(
        self,
        summary: DatasetSummary,
        vocabulary: Vocabulary,
        settings: PromptSettings,
        exclude: Sequence[str] = (),
    ) -> None:
        self.settings = settings
        self._vocabulary = vocabulary
        counts = sum(summary.labels.values(), Counter[str]())
        self._exclusions = self._resolve_exclusions(exclude, list(counts))
        self.excluded = sorted(n for n in counts if get_concept(vocabulary, n) in self._exclusions)
        self.labels = sorted(counts.keys() - set(self.excluded))
        if not self.labels:
            raise LabelEngineError(
                "No box is left to train on. Check the corpus, data.sources and data.exclude."
            )
        self._label_array = np.array(self.labels, object)
        self._source_labels = {
            source: np.isin(self.labels, list(source_counts))
            for source, source_counts in summary.labels.items()
        }
        self.label_counts = counts
        self._frequency = np.log1p([counts[label] for label in self.labels])

        phrases = {
            normalize_prompt(text): vocabulary.lookup(text)
            or vocabulary.find_hypernym(split_words(text))
            for text, labels in (() if settings.closed_set else sorted(summary.phrases))
            if not set(labels) <= set(self.excluded) and not self._mentions_excluded(text)
        }
        concepts = [get_concept(vocabulary, label) for label in self.labels]
        phrase_concepts = sorted(set(filter(None, phrases.values())) - set(concepts))
        self._concepts = np.array(concepts + phrase_concepts)
        concept_indices = {name: index for index, name in enumerate(concepts + phrase_concepts)}
        self._phrases = {text: concept_indices.get(name or "") for text, name in phrases.items()}
        self._relatives: dict[str, BoolArray] = {"": np.ones(len(self._concepts), bool)}
        self._synonyms: dict[str, BoolArray] = {}
        self._descendants: dict[str, list[int]] = {}  # a concept's id and its narrower concepts'
        for index, name in enumerate(self.labels + phrase_concepts):
            for ancestor in (get_concept(vocabulary, name), *vocabulary.broader(name)):
                self._descendants.setdefault(ancestor, []).append(index)

        names = [[label, *self._get_aliases(label)] for label in self.labels]
        self.texts = sorted({*map(normalize_prompt, chain(*names)), *phrases})
        self._rows = {text: row for row, text in enumerate(self.texts)}
        self._names = [[self._rows[normalize_prompt(text)] for text in group] for group in names]

    def get_related_mask(self, labels: NDArray[np.object_]) -> BoolArray:
        """(labels, concepts): True if equal, synonymous, broader or narrower. "" matches all."""
        names, inverse = np.unique(labels, return_inverse=True)
        rows = np.array([self._get_related_row(name) for name in names], bool)
        return rows.reshape(len(names), len(self._concepts))[inverse]

    def get_background_weights(self, complete_for: Sequence[str]) -> NDArray[np.float32]:
        """Each concept's weight as a negative in the image's unlabelled area."""
        complete = np.zeros(len(self._concepts), bool)
        for name in complete_for:
            if name not in self._synonyms:
                self._synonyms[name] = self._concepts == get_concept(self._vocabulary, name)
            complete |= self._synonyms[name]
        return np.where(complete, 1, self.settings.unsure_weight).astype(np.float32)

    def sample_prompts(
        self,
        labels: NDArray[np.object_],
        phrases: Sequence[tuple[str, BoolArray]],
        sources: Sequence[str],
        rng: Generator,
    ) -> Prompts:
        """Prompts for boxes with `labels`: their names, their phrases, then unrelated names."""
        label_indices = np.searchsorted(self._label_array, labels)
        related = self.get_related_mask(labels)
        max_prompts = len(self.labels) if self.settings.closed_set else self.settings.count
        selected: dict[int, tuple[int, BoolArray]] = {}  # by text

        def add_prompt(text: int, concept_id: int, box_mask: BoolArray) -> None:
            if text in selected:
                selected[text] = selected[text][0], selected[text][1] | box_mask
            elif len(selected) < max_prompts:
                selected[text] = concept_id, box_mask

        for label in rng.permutation(np.unique(label_indices)):
            add_prompt(self._sample_name(label, rng), label, label_indices == label)
        for text, box_mask in phrases:
            if box_mask.any() and normalize_prompt(text) in self._phrases:
                concept_id = self._phrases[normalize_prompt(text)]
                if concept_id is None or not related[box_mask, concept_id].all():
                    concept_id = int(label_indices[box_mask.argmax()])
                add_prompt(self._rows[normalize_prompt(text)], concept_id, box_mask)

        negatives = self._sample_negatives(related.sum(axis=0) == 0, sources, rng)
        negatives = negatives[: max_prompts - len(selected)]
        if not self.settings.closed_set and rng.random() < self.settings.shorten:
            # Attention and pooling make features depend on the list's length, so it must vary.
            negatives = negatives[: rng.integers(0 if selected else 1, len(negatives) + 1)]
        no_boxes = np.zeros(len(labels), bool)
        for label in negatives:
            add_prompt(self._sample_name(label, rng), label, no_boxes)

        texts = rng.permutation(list(selected))
        concept_ids = np.array([selected[text][0] for text in texts])
        positive = np.stack([selected[text][1] for text in texts], axis=1)
        roles = np.where(positive, POSITIVE, np.where(related[:, concept_ids], RELATED, NEGATIVE))
        return Prompts(texts, concept_ids, roles.astype(np.int8))

    def _sample_negatives(
        self, allowed: BoolArray, sources: Sequence[str], rng: Generator
    ) -> IndexArray:
        """The labels of `sources` in random order, then the others, weighted by frequency."""
        in_source = np.any([self._source_labels[source] for source in sources], axis=0)
        sort_keys = rng.exponential(size=len(in_source)) / np.where(in_source, 1, self._frequency)
        order = np.lexsort((sort_keys, ~in_source))
        return order[allowed[order]]

    def _sample_name(self, label: int, rng: Generator) -> int:
        names = self._names[label]
        if len(names) > 1 and rng.random() < self.settings.synonyms:
            return names[rng.integers(1, len(names))]
        return names[0]

    def _get_aliases(self, label: str) -> list[str]:
        if not self.settings.synonyms or self.settings.closed_set:
            return []
        concept = get_concept(self._vocabulary, label)
        if self.settings.exclusive and (self._concepts == concept).sum() > 1:
            return []  # an alias would name two classes
        return self._vocabulary.get_aliases(label)

    def _get_related_row(self, name: str) -> BoolArray:
        if name not in self._relatives:
            if self.settings.closed_set or (self.settings.exclusive and name in self.labels):
                row = np.zeros(len(self._concepts), bool)
                row[: len(self.labels)] = self._label_array == name
                row[len(self.labels) :] = self._get_vocabulary_row(name)[len(self.labels) :]
            else:
                row = self._get_vocabulary_row(name)
            self._relatives[name] = row
        return self._relatives[name]

    def _get_vocabulary_row(self, name: str) -> BoolArray:
        row = np.isin(self._concepts, self._vocabulary.broader(name))
        row[self._descendants.get(get_concept(self._vocabulary, name), [])] = True
        return row

    def _resolve_exclusions(self, exclude: Sequence[str], labels: Sequence[str]) -> set[str]:
        """A misspelt name would silently leak its class into a zero-shot run."""
        vocabulary = self._vocabulary
        known_concepts = {get_concept(vocabulary, name) for name in (*labels, *vocabulary.names)}
        if unknown := [
            name for name in exclude if get_concept(vocabulary, name) not in known_concepts
        ]:
            raise LabelEngineError(
                f"data.exclude names classes that the corpus does not know: {', '.join(unknown)}. "
                "Use the names in its vocabulary.json."
            )
        return {get_concept(vocabulary, name) for name in exclude}

    def _mentions_excluded(self, phrase: str) -> bool:
        words = normalize_prompt(phrase).split()
        return bool(self._exclusions) and any(
            get_concept(self._vocabulary, " ".join(words[start : start + length]))
            in self._exclusions
            for start in range(len(words))
            for length in range(1, _MAX_NAME_WORDS + 1)
        )
