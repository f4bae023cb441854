"""The recovery stage: reconstructs samples from published rows.

A frozen source has no other input. A format 1 corpus also gets its image hashes this way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import msgspec
from msgspec.structs import replace
from PIL import Image

from labelengine.core.boxes import compute_area, shift_box, shift_polygon
from labelengine.core.records import ImageReference, Instance, Sample, Window
from labelengine.corpus.image_hashes import ImageHashes
from labelengine.corpus.index import Shard
from labelengine.corpus.rows import Row
from labelengine.errors import LabelEngineError
from labelengine.execution.jobs import Job, JobGroup, execute_job
from labelengine.imaging.decoding import load_image
from labelengine.imaging.perceptual_hash import HASH_IMAGE_SIZE, compute_perceptual_hash
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.stages.base import BaseStage
from labelengine.stages.batches import Batch, BatchSummary, pack_batch, read_summary
from labelengine.stages.source import SourceState
from labelengine.stages.state import BuildState
from labelengine.storage import Location, compute_digest

VERSION = 1
_MAX_COMPOSITE_SIZE = 8192


class RecoveredBatch(Batch):
    hashes: dict[str, ImageHashes] = msgspec.field(default_factory=dict)


class _RecoveredHashes(BatchSummary):
    hashes: dict[str, ImageHashes] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class ShardContext(StageContext):
    """Reads pixels from the corpus at `root`. An image's `file` is SHARD_PATH#START:END."""

    shards: dict[str, Shard] = field(default_factory=dict)

    def load_image(self, image: ImageReference, min_side: int | None = None) -> Image.Image:
        return _compose_image(self._read_rows(image), min_side)

    def read_image_bytes(self, image: ImageReference) -> bytes:
        return self._read_rows(image)[0].image.bytes

    def check_unchanged(self, image: ImageReference) -> None:
        """Does nothing: reading a shard verifies its checksums."""

    def _read_rows(self, image: ImageReference) -> list[Row]:
        from labelengine.corpus.shards import read_shard

        path, _, span = image.file.partition("#")
        positions = range(*map(int, span.split(":")))
        return list(read_shard(self.root, self.shards[path], positions=positions))


class RecoverStage(BaseStage):
    name = "read"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._shards_by_key: dict[str, Shard] = {}

    def plan_jobs(self, state: BuildState) -> Iterator[JobGroup]:
        jobs = [job for source in state.sources for job in self._plan_source(source, state)]
        yield JobGroup(self.name, "cpu", jobs, "Reading shards")

    def apply_results(self, group: JobGroup, state: BuildState) -> None:
        for source, jobs in state.iter_source_jobs(group):
            for job in jobs:
                assert source.published is not None
                source.published.image_hashes |= state.store.read(job.key, _RecoveredHashes).hashes
                if source.is_frozen:
                    samples = read_summary(state.store, job.key).metadata
                    split = self._shards_by_key[job.key].split or "train"
                    source.samples += samples
                    source.splits |= {sample.id: split for sample in samples}

    def _plan_source(self, source: SourceState, state: BuildState) -> Iterator[Job]:
        published = source.published
        if published is None or not (source.is_frozen or source.is_named):
            return
        hashes = published.image_hashes = published.load_image_hashes()
        if hashes and not source.is_frozen:
            return
        hashes_digest = compute_digest(hashes)
        for shard in published.shards:
            is_lost = state.find_file(shard) is None
            if is_lost and source.is_frozen:
                raise LabelEngineError(
                    f"{state.corpus / shard.path} is missing or damaged, and the files of "
                    f"'{source.name}' are unavailable or have changed. Name that source among the "
                    f"targets, restore the shard, or use `--remove {source.name}`."
                )
            if shard.dataset == "uavde" and not is_lost:
                key = compute_digest("recover", VERSION, shard.sha256, hashes_digest)
                self._shards_by_key[key] = shard
                parent_ids = read_parent_ids(state.corpus, shard) if hashes else ()
                stored = {parent_id: hashes[parent_id] for parent_id in parent_ids}
                run = partial(_recover_shard, state.corpus, shard, stored)
                job = Job(key, source.name, shard.rows, run)
                if hashes and not (state.dry_run or self.is_complete(job, state)):
                    execute_job(job, state.store)  # it reads no pixels, so it needs no worker
                if not hashes or self.is_complete(job, state):
                    yield job


def read_parent_ids(corpus: Location, shard: Shard) -> set[str]:
    from labelengine.corpus.columns import read_batches

    batches = read_batches(corpus, shard, ["parent_id"])
    return {parent_id for batch in batches for parent_id in batch["parent_id"].to_pylist()}


def get_row_window(row: Row) -> Window:
    return row.offset_x, row.offset_y, row.offset_x + row.width, row.offset_y + row.height


def merge_rows(rows: list[Row], image: ImageReference | None = None) -> Sample:
    """Reconstructs the parent of `rows`, joining the parts of each object that tiling clipped."""
    parts: dict[int, list[Instance]] = {}
    for row in rows:
        x, y = row.offset_x, row.offset_y
        for item in row.objects:
            polygon = item.polygon and shift_polygon(item.polygon, x, y)
            part = replace(item, bbox=shift_box(item.bbox, x, y), polygon=polygon)
            parts.setdefault(item.id, []).append(part)
    first = rows[0]
    return Sample(
        first.parent_id,
        first.source,
        first.image.path,
        image or ImageReference("", first.sha256),
        first.parent_width,
        first.parent_height,
        source_split=first.source_split,
        sequence=first.sequence,
        frame=first.frame,
        objects=[_merge_parts(group) for group in parts.values()],
        complete_for=first.complete_for,
    )


def _merge_parts(parts: list[Instance]) -> Instance:
    first = parts[0]
    x0, y0, x1, y1 = zip(*(part.bbox for part in parts), strict=True)
    bbox = min(x0), min(y0), max(x1), max(y1)
    visible = min(1.0, first.visible * (compute_area(bbox) / compute_area(first.bbox)))
    return replace(first, bbox=bbox, visible=visible, ignore=all(part.ignore for part in parts))


def _is_full_image(row: Row) -> bool:
    return row.image_id == row.parent_id


def _compose_image(rows: list[Row], min_size: int | None) -> Image.Image:
    """Decodes the parent of `rows`. Tiles that were not written stay black."""
    first = rows[0]
    if _is_full_image(first):
        return load_image(first.image.bytes, min_side=min_size)
    width, height = first.parent_width, first.parent_height
    scale = min(1, _MAX_COMPOSITE_SIZE / max(width, height))
    canvas = Image.new("RGB", (max(1, round(width * scale)), max(1, round(height * scale))))
    for row in rows:
        x0, y0, x1, y1 = (round(value * scale) for value in get_row_window(row))
        canvas.paste(
            load_image(row.image.bytes).resize((max(1, x1 - x0), max(1, y1 - y0))), (x0, y0)
        )
    return canvas


def _recover_shard(
    corpus: Location, shard: Shard, stored: dict[str, ImageHashes]
) -> RecoveredBatch:
    from labelengine.corpus.shards import read_shard

    samples, hashes, position = [], {}, 0
    for parent_id, group in groupby(
        read_shard(corpus, shard, images=not stored), lambda r: r.parent_id
    ):
        rows = list(group)
        item = hashes[parent_id] = stored[parent_id] if stored else _compute_hashes(rows)
        file = f"{shard.path}#{position}:{position + len(rows)}"
        version = 0 if _is_full_image(rows[0]) else -1  # a composite shares no cached prediction
        sample = merge_rows(rows, ImageReference(file, item.sha256, decoder_version=version))
        sample.phash, sample.labelled = item.phash, item.labelled
        samples.append((sample, shard.bytes * len(rows) // shard.rows))
        position += len(rows)
    batch = pack_batch(samples, [])
    for metadata in batch.metadata:
        item = hashes[metadata.id]
        metadata.boxes_digest = item.boxes_digest = item.boxes_digest or metadata.boxes_digest
        metadata.model_labels = ()  # the rows already have the vocabulary's names
    return RecoveredBatch(batch.metadata, samples=batch.samples, hashes=hashes)


def _compute_hashes(rows: list[Row]) -> ImageHashes:
    phash = compute_perceptual_hash(_compose_image(rows, HASH_IMAGE_SIZE))
    objects = [item for row in rows for item in row.objects]
    labelled = not objects or any(item.box_by == "source" for item in objects)
    if _is_full_image(rows[0]):
        return ImageHashes(rows[0].sha256, phash, b"", labelled, "row")
    return ImageHashes(compute_digest([row.sha256 for row in rows]), phash, b"", labelled, "tiles")
