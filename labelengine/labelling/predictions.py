"""Class probabilities over the vocabulary's hierarchy."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from labelengine.vocabulary import Vocabulary


@dataclass(frozen=True)
class ClassPrediction:
    """The prediction for one box. Background and abstention have the remaining probability."""

    probabilities: Mapping[str, float]  # each includes those of its subclasses
    raw_label: str | None = None  # the model's own output

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values(), default=0.0)

    def get_top_class(self, vocabulary: Vocabulary) -> str | None:
        """The class without abstention: descends the hierarchy by the highest probability."""
        name, options = None, list(self.probabilities)
        while options:
            top = max(options, key=lambda o: (self.probabilities[o], -len(vocabulary.broader(o))))
            name, options = top, [option for option in options if top in vocabulary.broader(option)]
            if name == self.raw_label:
                break
        return name

    def get_narrowest_class(self, min_probability: float, vocabulary: Vocabulary) -> str | None:
        return max(
            (name for name, value in self.probabilities.items() if value >= min_probability),
            key=lambda name: (len(vocabulary.broader(name)), self.probabilities[name], name),
            default=None,
        )


def propagate_to_hypernyms(
    probabilities: Mapping[str, float], vocabulary: Vocabulary
) -> dict[str, float]:
    """Adds each class's probability to its broader classes."""
    totals: dict[str, float] = defaultdict(float)
    for name, probability in probabilities.items():
        for ancestor in (name, *vocabulary.broader(name)):
            totals[ancestor] += probability
    return {name: min(1.0, total) for name, total in totals.items()}


def get_root_class(name: str, vocabulary: Vocabulary) -> str:
    return (vocabulary.broader(name) or [vocabulary.lookup(name) or name])[-1]


def load_seed_vocabulary(path: Path | None) -> Vocabulary:
    return _load_seed(path, path.stat().st_mtime_ns if path and path.exists() else 0)


@functools.cache
def _load_seed(path: Path | None, _mtime_ns: int) -> Vocabulary:
    return Vocabulary.load_seed(path)
