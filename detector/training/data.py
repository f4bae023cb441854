"""A run's training rows, validation rows and prompts."""

from collections import Counter
from collections.abc import Iterator

from detector.data.corpus import CorpusDataset
from detector.data.holdout import choose_holdout
from detector.data.image_hashes import TrainingImages
from detector.data.prompts import PromptSampler
from detector.settings.training import TrainSettings
from labelengine.corpus.reader import Corpus
from labelengine.errors import LabelEngineError
from labelengine.storage import Location

_MAX_HOLDOUT_ROWS = 500


def open_training_dataset(corpus: str | Location, settings: TrainSettings) -> CorpusDataset:
    dataset = CorpusDataset(corpus, sources=settings.data.sources, captions=settings.data.captions)
    if not len(dataset):
        raise LabelEngineError(
            f"{corpus} has no rows in its `train` split for these sources. "
            "Map a split to `train` in the recipe, or check data.sources."
        )
    return dataset


class TrainingData:
    def __init__(self, corpus: str | Location, settings: TrainSettings) -> None:
        self.dataset = open_training_dataset(corpus, settings)
        self.rows = self.dataset.read_row_metadata()
        all_rows = Corpus(corpus).filter(source=settings.data.sources or None)
        self.validation = all_rows.filter(split="val")
        self._uses_holdout = settings.validation.holdout > 0 and not len(self.validation)
        if self._uses_holdout:
            self._hold_out(all_rows.filter(split="train"), settings.validation.holdout)
        if len(self.validation) > settings.validation.images:
            stride = -(-len(self.validation) // settings.validation.images)
            self.validation = self.validation[::stride]
        self.vocabulary = all_rows.vocabulary
        self.sampler = PromptSampler(
            self.dataset.summarize(), self.vocabulary, settings.prompts, settings.data.exclude
        )
        self.images = TrainingImages.from_identities([row.identity for row in self.rows])
        self.row_counts = Counter(row.source for row in self.rows)

    def _hold_out(self, training_rows: Corpus, fraction: float) -> None:
        # UAVCAP's rows follow UAVDE's, and repeat their images.
        detection_rows = self.rows[: len(training_rows)]
        holdout = choose_holdout(detection_rows, fraction, _MAX_HOLDOUT_ROWS)
        image_ids = [self.rows[index].image_id for index in holdout.validation]
        self.validation = training_rows.filter(image_id=image_ids)
        held_out = {row.parent_id for row in detection_rows}
        held_out -= {self.rows[index].parent_id for index in holdout.training}
        indices = [index for index, row in enumerate(self.rows) if row.parent_id not in held_out]
        self.dataset, self.rows = self.dataset.select(indices), [self.rows[i] for i in indices]

    def describe(self) -> Iterator[str]:
        for source, count in sorted(self.row_counts.items()):
            yield f"{source}: {count:,} rows"
        if self.sampler.excluded:
            yield f"Excluded: {', '.join(self.sampler.excluded)}"
        if not len(self.validation):
            if self._uses_holdout:
                yield (
                    "No image can be held out for validation: that needs human-labelled images "
                    "that are not near-duplicates of the others. The run keeps its last weights "
                    "and the default threshold."
                )
            return
        origin = "held out of `train`" if self._uses_holdout else "of `val`"
        yield f"Validating on {len(self.validation):,} rows {origin}."
        counts = self.validation.label_counts()
        if missing := [label for label in self.sampler.labels if not counts[label]]:
            listed = ", ".join(missing[:20]) + ", ..." * (len(missing) > 20)
            yield (
                f"No validation example of: {listed}. These classes are trained, but have no score "
                "or threshold of their own. Label them in more sequences."
            )
