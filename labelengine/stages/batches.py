"""Samples between stages. The planner holds only their metadata; workers load the boxes."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from labelengine.core.records import Drop, ImageReference, Instance, Sample
from labelengine.storage import Location, ResultStore

type SampleAddress = tuple[str, int]  # a batch's key, and an index into it


class SampleMetadata(Struct, array_like=True, gc=False):
    """What planning needs of a sample. The field order is stored data."""

    id: str
    digest: bytes  # of the encoded sample
    boxes_digest: bytes
    image: ImageReference
    phash: bytes
    width: int
    height: int
    file_bytes: int
    source_split: str | None
    sequence: str | None
    object_count: int
    labels: tuple[str, ...]  # of the objects that are not ignored
    model_labels: tuple[str, ...]  # including imported predictions
    labelled: bool
    find_objects: bool
    batch: str = ""
    position: int = 0

    @property
    def address(self) -> SampleAddress:
        return self.batch, self.position


class BatchSummary(Struct):
    """A batch without its samples."""

    metadata: list[SampleMetadata] = field(default_factory=list, name="heads")
    drops: list[Drop] = []
    source_labels: list[str] = []


class Batch(BatchSummary):
    samples: list[Raw] = []


class _Samples(Struct):
    samples: list[Raw]


class _Drops(Struct):
    drops: list[Drop]


def pack_batch(samples: Iterable[tuple[Sample, int]], drops: list[Drop]) -> Batch:
    """Encodes `samples`, each paired with the size of its file in bytes."""
    batch = Batch(drops=drops)
    source_labels: set[str] = set()
    for sample, file_bytes in samples:
        encoded = msgspec.msgpack.encode(sample)
        batch.samples.append(Raw(encoded))
        batch.metadata.append(_create_metadata(sample, encoded, file_bytes))
        source_labels.update(
            sample.complete_for,
            (item.label for item in sample.objects if item.label and not has_model_label(item)),
        )
    batch.source_labels = sorted(source_labels)
    return batch


def has_model_label(item: Instance) -> bool:
    """False for the labels that a source's files state, which the vocabulary never renames."""
    return item.label_by not in ("source", "imported")


def read_summary(store: ResultStore, key: str) -> BatchSummary:
    summary = store.read(key, BatchSummary)
    for position, sample in enumerate(summary.metadata):
        sample.batch, sample.position = key, position
    return summary


def iter_metadata(store: ResultStore, keys: Iterable[str]) -> Iterator[SampleMetadata]:
    """Yields the metadata of those batches in `keys` that `store` contains."""
    for key in filter(store.contains, keys):
        yield from read_summary(store, key).metadata


def read_drops(store: ResultStore, key: str) -> list[Drop]:
    """Returns the `drops` field of any stage's result."""
    return store.read(key, _Drops).drops


def load_samples(store: ResultStore, addresses: Iterable[SampleAddress]) -> Iterator[Sample]:
    decoder = msgspec.msgpack.Decoder(Sample)
    for key, group in groupby(addresses, lambda address: address[0]):
        samples = store.read(key, _Samples).samples
        yield from (decoder.decode(samples[position]) for _, position in group)


def strip_root_from_drops(drops: list[Drop], root: Location) -> list[Drop]:
    """Makes the paths in `detail` relative to `root`, since a corpus is moved and shared."""
    return [replace(drop, detail=drop.detail.replace(f"{root}/", "")) for drop in drops]


def split_image_id(image_id: str) -> tuple[str, int | None]:
    """Returns the path in `image_id`, relative to its source's root, and any video frame index."""
    path = image_id.partition("/")[2]
    video_path, separator, frame = path.rpartition("#")
    return (video_path, int(frame)) if separator and frame.isdecimal() else (path, None)


def _create_metadata(sample: Sample, encoded: bytes, file_bytes: int) -> SampleMetadata:
    boxes = sorted((item.label or "", item.bbox) for item in sample.objects)
    return SampleMetadata(
        sample.id,
        hashlib.sha256(encoded).digest()[:16],
        hashlib.sha256(msgspec.msgpack.encode(boxes)).digest()[:8],
        sample.image,
        sample.phash,
        sample.width,
        sample.height,
        file_bytes,
        sample.source_split,
        sample.sequence,
        len(sample.objects),
        tuple(sorted({item.label for item in sample.objects if item.label and not item.ignore})),
        tuple(sorted({i.label for i in sample.objects if i.label and i.label_by != "source"})),
        sample.labelled,
        sample.find_objects,
    )
