"""Whether a score is zero-shot, and the base and novel classes of the RT-OVAD paper."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from detector.data.image_hashes import ImageIdentity, TrainingImages
from detector.data.prompts import get_concept
from detector.models.artifact import ModelCard
from detector.scoring.prompt_file import index_class_spellings
from detector.settings.training import parse_prompts
from labelengine.errors import LabelEngineError
from labelengine.manifest.classes import normalize_class_name
from labelengine.vocabulary import Vocabulary

# The paper's appendix, in the manifests' names. Every other class of a source is a base class.
NOVEL_CLASSES = {
    "dior": "airport, basketball court, running track, wind turbine",
    "dota-1.0": "tennis court, helicopter, soccer field, swimming pool",
    "dota-1.5": "basketball court, helicopter, running track, swimming pool",
    "xview": "helicopter, bus, pickup truck, box truck, maritime vessel, "
    "motorboat, barge, reach stacker, mobile crane, scraper or tractor, excavator, "
    "shipping container lot",
}
NOVEL_CLASSES["lae-dior"] = NOVEL_CLASSES["dior"]

# Built-in sources that contain each other's images, tiled or encoded differently.
_OVERLAPPING_SOURCES = (
    ("dota", "lae-dota", "lae-1m", "lae-80c"),
    ("dior", "lae-dior", "lae-1m", "lae-80c"),
    ("xview", "lae-1m", "lae-80c"),
    ("uavdt-mot", "uavdt-sot"),
)
_SPLIT_WORDS = {"train", "training", "trainval", "val", "valid", "validation", "test", "holdout"}


class TrainingOverlap(Struct):
    """The overlap between a target and the model's training data."""

    sources: list[str]
    images: int
    classes: list[str]  # by name or by alias


def find_training_overlap(
    card: ModelCard,
    training_images: TrainingImages,
    sources: Sequence[str],
    identities: Sequence[ImageIdentity],
    classes: Sequence[str],
) -> TrainingOverlap:

    vocabulary = Vocabulary.load_seed()
    trained_concepts = {get_concept(vocabulary, name) for name in (*card.labels, *card.aliases)}
    return TrainingOverlap(
        [
            name
            for name in sorted(card.sources)
            if any(_is_same_dataset(name, source) for source in sources)
        ],
        int(training_images.contains(identities).sum()),
        [name for name in classes if get_concept(vocabulary, name) in trained_concepts],
    )


def _is_same_dataset(first: str, second: str) -> bool:
    """Whether the names suggest one dataset. An ambiguous case counts as not zero-shot."""
    return _has_same_prefix(first, second) or any(
        any(_has_same_prefix(first, name) for name in group)
        and any(_has_same_prefix(second, name) for name in group)
        for group in _OVERLAPPING_SOURCES
    )


def _has_same_prefix(first: str, second: str) -> bool:
    """True for `visdrone` and `VisDrone2019-DET-val`, or `farm-train` and `farm-test`."""
    short, long = sorted(map(_get_dataset_words, (first, second)), key=len)
    return long[: max(1, len(short))] == short


def _get_dataset_words(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W\d_]+", name.lower()) if word not in _SPLIT_WORDS]


def resolve_novel_classes(
    sources: Sequence[str],
    classes: Sequence[str],
    aliases: Mapping[str, str],
    requested: str | None,
) -> list[str]:
    """The target's names for the novel classes: those `requested`, else the paper's."""
    if requested is None:
        paper_classes = {n for source in sources for n in NOVEL_CLASSES.get(source, "").split(", ")}
        if novel := [name for name in classes if name in paper_classes]:
            return novel
        raise LabelEngineError(
            f"None of these classes is novel in the paper's splits of {', '.join(NOVEL_CLASSES)}. "
            'Name the novel classes with --novel "a,b".'
        )
    spellings = index_class_spellings(classes, aliases)
    names = parse_prompts(requested)
    if unknown := [name for name in names if normalize_class_name(name) not in spellings]:
        raise LabelEngineError(
            f"The novel class '{unknown[0]}' is not among the target's: {', '.join(classes)}."
        )
    selected = {spellings[normalize_class_name(name)] for name in names}
    return [name for name in classes if name in selected]
