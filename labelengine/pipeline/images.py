"""Loads any image or sample that a build read, including those that it dropped."""

import functools
from contextlib import suppress
from pathlib import Path

from PIL import Image

from labelengine.core.records import Sample
from labelengine.corpus.directory import resolve_work_dir
from labelengine.corpus.index import read_index
from labelengine.errors import LabelEngineError
from labelengine.pipeline.archive import open_result_store
from labelengine.pipeline.record import load_build_record
from labelengine.stages.batches import SampleMetadata, iter_metadata, load_samples
from labelengine.stages.source import SourceRecord
from labelengine.storage import Location


class SourceImages:
    """Looks up source images by id. Each method returns None for an unavailable image."""

    def __init__(self, corpus: Location, work_dir: Path | None = None) -> None:
        index = read_index(corpus)
        self._store = open_result_store(corpus, index, resolve_work_dir(corpus, work_dir))
        record = load_build_record(corpus, work_dir, index)
        self._records = record.sources + record.holdouts
        self._get_samples = functools.cache(self._load_metadata)

    def load_image(self, image_id: str, min_size: int | None = 256) -> Image.Image | None:
        """Decodes the upright image, reduced to no less than `min_size` unless that is None."""
        record, sample = self._find_sample(image_id)
        if record is None or sample is None or not record.root:
            return None
        with suppress(LabelEngineError, OSError):
            context = record.create_context(self._store.work_dir)
            context.check_unchanged(sample.image)
            return context.load_image(sample.image, min_size)
        return None

    def load_sample(self, image_id: str) -> Sample | None:
        """Returns the sample as it was read, with the source's boxes."""
        _, sample = self._find_sample(image_id)
        return next(load_samples(self._store, [sample.address])) if sample else None

    def _find_sample(self, image_id: str) -> tuple[SourceRecord | None, SampleMetadata | None]:
        for index, record in enumerate(self._records):
            if image_id.startswith(f"{record.name}/") and image_id in self._get_samples(index):
                return record, self._get_samples(index)[image_id]
        return None, None

    def _load_metadata(self, index: int) -> dict[str, SampleMetadata]:
        return {s.id: s for s in iter_metadata(self._store, self._records[index].batches)}
