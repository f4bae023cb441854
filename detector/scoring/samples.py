"""The labelled images that a model is scored on, from a corpus or straight from a source."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from detector.data.image_hashes import ImageIdentity
from labelengine.core import drop_reasons
from labelengine.core.records import Instance, Sample
from labelengine.core.windows import get_covering_windows
from labelengine.corpus.image_hashes import read_image_hashes
from labelengine.corpus.index import INDEX_FILE
from labelengine.corpus.reader import Corpus
from labelengine.deduplication.splits import get_declared_split
from labelengine.errors import BadFileError, LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.imaging.perceptual_hash import compute_perceptual_hash
from labelengine.manifest import Manifest
from labelengine.recipes.targets import Recipe, SourceSelection, resolve_targets
from labelengine.settings import Settings
from labelengine.settings.data import TileSettings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry
from labelengine.sources.samples import read_entry
from labelengine.storage import Location, hash_file, parse_location

ALL_SPLITS = "all"


class EvaluationSample(NamedTuple):
    image: Image.Image
    objects: Sequence[Instance]
    complete_for: Collection[str]
    identity: ImageIdentity
    name: str  # the image id: the source's name, and the file's path in it
    reload_image: Callable[[], Image.Image]


@dataclass(frozen=True)
class EvaluationSubset:
    """The samples of one source. They are prompted with that source's classes."""

    source: str
    split: str
    classes: list[str]
    count: int  # of files, including unreadable ones
    samples: Iterable[EvaluationSample]
    aliases: dict[str, str] = field(default_factory=dict)  # source label to class
    left_out: Counter[str] = field(default_factory=Counter)  # by reason; updated by `samples`


@contextmanager
def open_target(
    target: str | Location, split: str | None, data_root: Path | None
) -> Iterator[list[EvaluationSubset]]:
    """Without `split`: the validation split, else the test split, else everything."""
    requested = split and split.lower()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if (parse_location(target) / INDEX_FILE).is_file():
            subsets, names = _load_corpus_split(Corpus(target), requested)
        elif _needs_build(recipe := resolve_targets([target], data_root), target):
            from labelengine.pipeline.build import build_labelled_corpus

            corpus = Path(temporary_directory, "corpus")
            build_labelled_corpus([str(target)], corpus, data_root=data_root)
            subsets, names = _load_corpus_split(Corpus(corpus), requested)
        else:
            subsets, names = _load_source_subsets(recipe, requested)
        if not names:
            raise LabelEngineError(
                f"{target} has no labelled image. Inspect it with `labelengine check`."
            )
        if not subsets:
            choices = ", ".join(sorted(names | {ALL_SPLITS}))
            raise LabelEngineError(
                f"{target} has no labelled split '{split}'. Choose from: {choices}."
            )
        yield subsets


def _needs_build(recipe: Recipe, target: str | Location) -> bool:
    """Only the build's stages give a recipe's corrections, hold-outs, splits and class names.

    A built-in name that only lists the parts of one benchmark is read in place, like a source.
    """
    is_recipe_file = bool(recipe.declared_source_names) and parse_location(target).is_file()
    return is_recipe_file or bool(recipe.settings or recipe.holdouts or recipe.corrections)


def _load_corpus_split(
    corpus: Corpus, requested: str | None
) -> tuple[list[EvaluationSubset], set[str]]:
    """Returns the subsets and the names of all splits. A source's own split name also works."""
    names = set[str](corpus.splits)
    requested = requested or _get_default_split(names)
    if requested in names:
        corpus = corpus.filter(split=requested)
    elif requested != ALL_SPLITS:
        rows = corpus.to_pandas("image").dropna(subset="source_split")
        source_splits = rows["source_split"].str.lower()
        names.update(source_splits)
        corpus = corpus.filter(image_id=list(rows["image_id"][source_splits == requested]))
    return load_corpus_subsets(corpus), names


def load_corpus_subsets(corpus: Corpus) -> list[EvaluationSubset]:
    classes = {entry.name: sorted(entry.counts.labels) for entry in corpus.index.sources}
    subsets = []
    for source in corpus.sources:
        rows = corpus.filter(source=source)
        samples, split = _read_corpus_samples(rows, source), " + ".join(rows.splits)
        subsets.append(EvaluationSubset(source, split, classes[source], len(rows), samples))
    return subsets


def _read_corpus_samples(corpus: Corpus, source: str) -> Iterator[EvaluationSample]:
    def load_row_image(index: int) -> Image.Image:
        return corpus.image(corpus[index])

    parent_hashes = read_image_hashes(corpus.path, corpus.index, source)
    for index, row in enumerate(corpus):
        image = corpus.image(row)
        identifiers, phashes = [row.parent_id, row.sha256], _compute_phashes(image)
        if hashes := parent_hashes.get(row.parent_id):
            identifiers.append(hashes.sha256)
            phashes.append(hashes.phash)
        identity, reload = ImageIdentity(identifiers, phashes), partial(load_row_image, index)
        yield EvaluationSample(image, row.objects, row.complete_for, identity, row.image_id, reload)


def _compute_phashes(image: Image.Image) -> list[bytes]:
    """Of the image and its default tiles: a run on a format 1 corpus has only its rows' hashes."""
    tiles = TileSettings()
    windows = [(0, 0, *image.size)]
    if max(image.size) > 2 * tiles.size:
        windows += get_covering_windows(*image.size, tiles.size, tiles.overlap)
    return [compute_perceptual_hash(image.crop(window)) for window in windows]


def _get_default_split(present: Collection[str]) -> str:
    return next((name for name in ("val", "test") if name in present), ALL_SPLITS)


def _load_source_subsets(
    recipe: Recipe, requested: str | None
) -> tuple[list[EvaluationSubset], set[str]]:
    """Returns the subsets and the names of all splits.

    `requested` is a source split, such as `test-dev`, or else the split that a build would assign.
    """
    listings = [(selection, _list_labelled_entries(selection)) for selection in recipe.sources]

    def get_source_split(_: SourceSelection, entry: Entry) -> str:
        return (entry.source_split or ALL_SPLITS).lower()

    def get_built_split(selection: SourceSelection, entry: Entry) -> str:
        return get_declared_split(entry.source_split, selection.splits)

    def list_splits(get_split: Callable[[SourceSelection, Entry], str]) -> set[str]:
        return {get_split(selection, entry) for selection, entries in listings for entry in entries}

    names = list_splits(get_source_split)
    get_split = get_source_split if requested in names else get_built_split
    requested = requested or _get_default_split(list_splits(get_built_split))
    subsets = []
    for selection, entries in listings:
        if selected := [
            entry for entry in entries if requested in (get_split(selection, entry), ALL_SPLITS)
        ]:
            split_names = " + ".join(
                sorted({get_source_split(selection, entry) for entry in selected})
            )
            subsets.append(_load_source_subset(selection.manifest, split_names, selected))
    return subsets, names


def _list_labelled_entries(selection: SourceSelection) -> list[Entry]:
    unlabelled_is_empty = selection.manifest.unlabelled == "empty"
    images = [entry for entry in selection.list_entries().entries if not entry.is_video]
    return [entry for entry in images if entry.labelled or unlabelled_is_empty]


def _load_source_subset(
    manifest: Manifest, split: str, entries: Sequence[Entry]
) -> EvaluationSubset:
    root, left_out = manifest.root, Counter[str]()
    context = StageContext(root, Path(), Settings())  # only videos use the work directory

    def read_samples() -> Iterator[Sample]:
        for entry in entries:
            samples, drops = read_entry(manifest, entry, hash_file(root / entry.path), context)
            left_out.update(
                drop.reason for drop in drops if drop.reason != drop_reasons.STUFF_CLASS
            )
            yield from (sample for sample in samples if sample.labelled)

    def decode_samples(samples: Iterable[Sample]) -> Iterator[EvaluationSample]:
        for sample in samples:
            reference = sample.image
            file = root / reference.file
            load = partial(load_image, file, use_exif=reference.use_exif, border=reference.border)
            try:
                image = load()
            except BadFileError as error:
                left_out[error.reason] += 1
                continue
            phashes = [sample.phash, *_compute_phashes(image)]
            identity = ImageIdentity([sample.id, reference.sha256], phashes)
            yield EvaluationSample(
                image, sample.objects, sample.complete_for, identity, sample.id, load
            )

    samples: Iterable[Sample] = read_samples()
    classes = manifest.class_names
    if not manifest.classes:  # then the label files name them
        samples = list(samples)
        classes = sorted(
            {item.label for sample in samples for item in sample.objects if item.label}
        )
    aliases = {
        alias: spec.name
        for key, spec in manifest.classes.items()
        for alias in (key, spec.raw)
        if alias and not alias.isdigit()
    }
    return EvaluationSubset(
        manifest.name, split, classes, len(entries), decode_samples(samples), aliases, left_out
    )
