"""Selects the rows that the teacher of `--self-train` trains on, and writes them as a corpus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from labelengine.corpus.attachments import write_attachment
from labelengine.corpus.image_hashes import IMAGE_HASHES_PREFIX
from labelengine.corpus.index import INDEX_FILE, CorpusIndex, Counts, Shard
from labelengine.corpus.publish import publish_corpus
from labelengine.corpus.rows import Row
from labelengine.corrections.reviews import is_human_labelled
from labelengine.errors import LabelEngineError
from labelengine.pipeline.inputs import BuildInputs
from labelengine.pipeline.teacher import Teacher
from labelengine.stages.replacement import get_image_hashes
from labelengine.stages.rewrite import count_parent_rows
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import compute_digest
from labelengine.vocabulary import extend_vocabulary

_NO_HUMAN_LABELS = (
    "--self-train needs human-labelled images in `train`, and this build has none. Add a labelled "
    "source, or build without --self-train and correct some images with `labelengine view`."
)


@dataclass
class TeacherCorpus:
    """`state` is that of a build whose labelling stages were skipped."""

    state: BuildState

    def describe_teacher(self, settings: Mapping[str, Any]) -> tuple[Teacher, int]:
        """Returns the teacher that `settings` would train, and its number of rows."""
        digests: list[str] = []
        classes: set[str] = set()
        for source, shard in self._iter_shards():
            for row in self._iter_rows(source, shard, images=False):
                digests.append(
                    compute_digest(row.image_id, row.sha256, row.objects, row.complete_for)
                )
                classes.update(item.label for item in row.objects if item.label and not item.ignore)
        if not classes:
            raise LabelEngineError(_NO_HUMAN_LABELS)
        parameters = {section: settings[section] for section in settings if section != "machine"}
        key = compute_digest(digests, parameters, self.state.seed_vocabulary.encode())
        return Teacher(key, sorted(classes), dict(settings)), len(digests)

    def write_corpus(self, teacher: Teacher, directory: Path) -> None:
        from labelengine.corpus.shards import read_shard, write_shard

        if (directory / INDEX_FILE).exists():
            return
        state, staging_dir = self.state, directory.with_name("staging")
        index, counts = CorpusIndex(fingerprint=teacher.key), dict[str, Counts]()
        for source, original in self._iter_shards():
            if shard := write_shard(self._iter_rows(source, original), "uavde", staging_dir):
                index.shards.append(shard)
                staged = msgspec.structs.replace(shard, path=Path(shard.path).name)
                for _, rows in groupby(
                    read_shard(staging_dir, staged, images=False), lambda r: r.parent_id
                ):
                    counts[source.name] = counts.get(source.name, Counts()) + count_parent_rows(
                        list(rows)
                    )
        for source in (source for source in state.sources if source.name in counts):
            index.sources.append(
                msgspec.structs.replace(source.record.entry, counts=counts[source.name])
            )
            index.counts += counts[source.name]
            # The run identifies its training images by these, so that calibration can avoid them.
            hashes = {sample.id: get_image_hashes(sample) for sample in source.samples}
            attachment = write_attachment(msgspec.msgpack.encode(hashes), "msgpack", staging_dir)
            index.attachments[IMAGE_HASHES_PREFIX + source.name] = attachment
        vocabulary, _ = extend_vocabulary(state.seed_vocabulary, None, teacher.classes, {})
        files = {file.path: staging_dir / Path(file.path).name for file in index.files}
        publish_corpus(directory, index, vocabulary.encode(), files)

    def _iter_shards(self) -> Iterator[tuple[SourceState, Shard]]:
        for source in self.state.sources:
            for shard in source.shards:
                if (shard.dataset, shard.split) == ("uavde", "train"):
                    yield source, shard

    def _iter_rows(self, source: SourceState, shard: Shard, images: bool = True) -> Iterator[Row]:
        """Omits imported predictions, and a frozen source's model labels."""
        from labelengine.corpus.shards import read_shard

        has_predictions = any(sample.model_labels for sample in source.samples)
        rows = read_shard(*self.state.locate_shard(shard), images=images)
        for _, group in groupby(rows, lambda row: row.parent_id):
            tiles = list(group)
            objects = [item for row in tiles for item in row.objects]
            if all(map(is_human_labelled, objects)) and (objects or not has_predictions):
                yield from tiles


def may_have_human_labels(source: SourceState) -> bool:
    record = source.record
    return bool(record.corrections or record.manifest is None or record.manifest.get("labels"))


def check_human_labels(inputs: BuildInputs) -> None:
    """Fails before any image is decoded."""
    if not any(map(may_have_human_labels, inputs.sources)):
        raise LabelEngineError(_NO_HUMAN_LABELS)
