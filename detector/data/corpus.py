"""Random access to the rows of a corpus, with only an index in memory."""

import copy
import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from detector.data.image_hashes import ImageIdentity
from labelengine.core.records import Split
from labelengine.corpus.image_hashes import read_image_hashes
from labelengine.corpus.index import Shard, read_index
from labelengine.corpus.shards import open_shard, translate_shard_errors
from labelengine.deduplication.splits import get_group
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.imaging.perceptual_hash import HASH_IMAGE_SIZE, compute_perceptual_hash
from labelengine.storage import Location, parse_location

_OBJECT = "objects.list.element."
_ROW_COLUMNS = ["image_id", "image.bytes", "width", "height", "complete_for"]
_ROW_COLUMNS += [_OBJECT + name for name in ("id", "bbox", "label", "ignore")]
_CAPTION_COLUMNS = ["caption", "phrases"]
_LABEL_COLUMNS = [_OBJECT + "label", _OBJECT + "ignore"]
_METADATA_COLUMNS = ["image_id", "parent_id", "sha256", "sequence", "frame", "width", "height"]
_METADATA_COLUMNS += [
    "parent_width",
    "parent_height",
    _OBJECT + "box_score",
    _OBJECT + "label_score",
]


@dataclass(frozen=True)
class Example:
    """One row, with its pixels still encoded. The arrays hold one entry per object."""

    image_id: str

    source: str
    encoded: bytes
    width: int
    height: int
    boxes: NDArray[np.float32]
    labels: NDArray[np.object_]  # "" where an ignore region covers every class
    ignore: NDArray[np.bool_]
    complete_for: list[str]
    caption: str | None
    phrases: list[tuple[str, NDArray[np.bool_]]]  # the text, and which objects it names

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def decode_image(self, min_side: int | None = None) -> Image.Image:
        return load_image(self.encoded, use_exif=False, min_side=min_side)


class DatasetItem(TypedDict):
    image_id: str
    image: Tensor  # uint8, (3, height, width)
    boxes: Tensor  # (n, 4): pixel x0, y0, x1, y1
    labels: list[str]
    ignore_boxes: Tensor
    complete_for: list[str]
    caption: str | None


class DatasetSummary(NamedTuple):
    labels: dict[str, Counter[str]]  # by source
    phrases: set[tuple[str, tuple[str, ...]]]  # each text, with the labels of its objects


class RowMetadata(NamedTuple):
    image_id: str
    parent_id: str
    source: str
    group: str  # the sequence, or else the source image
    frame: int | None
    size: tuple[int, int]
    parent_size: tuple[int, int]
    label_counts: dict[str, int]
    is_human_labelled: bool
    identity: ImageIdentity


class CorpusDataset(Dataset[DatasetItem]):
    """A map-style torch dataset over one split of a corpus, without augmentation.

    `sources` limits it to those sources. With `captions`, UAVCAP's rows follow UAVDE's.
    """

    def __init__(
        self,
        corpus: str | Location,
        split: Split = "train",
        *,
        sources: Sequence[str] = (),
        captions: bool = False,
    ) -> None:
        self.directory = parse_location(corpus).resolve()
        self.index = index = read_index(self.directory)
        available = sorted({shard.source for shard in index.shards})
        if unknown := sorted(set(sources) - set(available)):
            raise LabelEngineError(
                f"{corpus} has no source '{unknown[0]}'. Choose from: {', '.join(available)}."
            )
        self.shards = [
            shard
            for dataset in (("uavde", "uavcap") if captions else ("uavde",))
            for shard in index.shards
            if (shard.dataset, shard.split) == (dataset, split)
            and (not sources or shard.source in sources)
        ]
        self._starts = np.cumsum([0, *(shard.rows for shard in self.shards)])

        self._rows = np.arange(self._starts[-1])

    def __len__(self) -> int:
        return len(self._rows)

    def select(self, indices: Sequence[int]) -> Self:
        """The dataset of the rows at `indices`, which must be ascending."""
        selection = copy.copy(self)
        selection._rows = self._rows[list(indices)]
        return selection

    def __getitem__(self, index: int) -> DatasetItem:
        example = self.read_example(index)
        return DatasetItem(
            image_id=example.image_id,
            image=torch.from_numpy(np.array(example.decode_image())).permute(2, 0, 1),
            boxes=torch.from_numpy(example.boxes[~example.ignore]),
            labels=example.labels[~example.ignore].tolist(),
            ignore_boxes=torch.from_numpy(example.boxes[example.ignore]),
            complete_for=example.complete_for,
            caption=example.caption,
        )

    def read_example(self, index: int) -> Example:
        shard_index, offset = _locate_row(self._starts, self._rows[index])
        shard = self.shards[shard_index]
        columns = _ROW_COLUMNS + (_CAPTION_COLUMNS if shard.dataset == "uavcap" else [])
        with translate_shard_errors(self.directory, shard):
            file, group_starts = _open_cached(self.directory, shard, os.getpid())
            group, offset = _locate_row(group_starts, offset)
            table = file.read_row_group(group, columns, use_threads=False)
        row = {name: table[name][offset] for name in table.column_names}
        objects = row["objects"].values
        caption = row["caption"].as_py() if "caption" in row else None
        ids = objects.field("id").to_numpy()
        return Example(
            image_id=row["image_id"].as_py(),
            source=shard.source,
            encoded=row["image"]["bytes"].as_py(),
            width=row["width"].as_py(),
            height=row["height"].as_py(),
            boxes=objects.field("bbox").flatten().to_numpy().reshape(-1, 4),
            labels=objects.field("label").fill_null("").to_numpy(zero_copy_only=False),
            ignore=objects.field("ignore").to_numpy(zero_copy_only=False),
            complete_for=row["complete_for"].as_py(),
            caption=caption,
            phrases=[
                ((caption or "")[phrase["start"] : phrase["end"]], np.isin(ids, phrase["objects"]))
                for phrase in (row["phrases"].as_py() if caption else [])
            ],
        )

    def summarize(self) -> DatasetSummary:
        """Label counts and phrases, from one pass that reads no pixels."""
        labels: dict[str, Counter[str]] = {}
        phrases = set()
        for shard, table in self._read_tables([*_LABEL_COLUMNS, _OBJECT + "id", *_CAPTION_COLUMNS]):
            objects = pc.list_flatten(table["objects"]).combine_chunks()
            names = objects.field("label").filter(pc.invert(objects.field("ignore"))).drop_null()
            counts = {item["values"]: item["counts"] for item in names.value_counts().to_pylist()}
            labels.setdefault(shard.source, Counter()).update(counts)
            if shard.dataset == "uavcap":
                phrases |= _collect_phrases(table)
        return DatasetSummary(labels, phrases)

    def read_row_metadata(self) -> list[RowMetadata]:
        """Reads pixels only of a format 1 corpus, which stores no perceptual hashes."""
        parent_hashes = read_image_hashes(self.directory, self.index)
        rows: list[RowMetadata] = []
        for shard, table in self._read_tables([*_METADATA_COLUMNS, *_LABEL_COLUMNS]):
            for row in table.to_pylist():
                identifiers = [row["parent_id"], row["sha256"]]
                if hashes := parent_hashes.get(row["parent_id"]):
                    identity = ImageIdentity([*identifiers, hashes.sha256], [hashes.phash])
                else:
                    image = self.read_example(len(rows)).decode_image(HASH_IMAGE_SIZE)
                    identity = ImageIdentity(identifiers, [compute_perceptual_hash(image)])
                rows.append(_to_row_metadata(row, shard.source, identity))
        return rows

    def read_image_sizes(self) -> NDArray[np.int64]:
        """(rows, 2): width and height."""
        tables = [table for _, table in self._read_tables(["width", "height"])]
        return np.vstack([np.column_stack([table["width"], table["height"]]) for table in tables])

    def read_box_sizes(self) -> NDArray[np.float64]:
        """(boxes, 2): width and height, as fractions of the row's longer side."""
        sizes = []
        for _, table in self._read_tables(["width", "height", _OBJECT + "bbox", *_LABEL_COLUMNS]):
            objects = pc.list_flatten(table["objects"]).combine_chunks()
            boxes = objects.field("bbox").flatten().to_numpy().reshape(-1, 4)
            counts = pc.list_value_length(table["objects"]).to_numpy()
            longer_sides = np.maximum(table["width"], table["height"]).repeat(counts)
            is_kept = ~objects.field("ignore").to_numpy(zero_copy_only=False)
            sizes.append(((boxes[:, 2:] - boxes[:, :2]) / longer_sides[:, None])[is_kept])
        return np.vstack(sizes)

    def _read_tables(self, columns: list[str]) -> Iterator[tuple[Shard, pa.Table]]:
        """The selected rows of each shard. Parquet skips the columns that a shard lacks."""
        bounds = self._rows.searchsorted(self._starts)
        for index, shard in enumerate(self.shards):
            offsets = self._rows[bounds[index] : bounds[index + 1]] - self._starts[index]
            with translate_shard_errors(self.directory, shard):
                table = _open_cached(self.directory, shard, os.getpid())[0].read(columns)
            if len(offsets):
                yield shard, table.take(offsets)


@functools.lru_cache(maxsize=512)
def _open_cached(corpus: Location, shard: Shard, pid: int) -> tuple[pq.ParquetFile, NDArray]:
    """The file and each row group's first row. `pid` keeps forked workers from sharing a file."""
    file = open_shard(corpus, shard, cache=True)
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return file, np.cumsum([0, *sizes])


def _to_row_metadata(row: dict, source: str, identity: ImageIdentity) -> RowMetadata:
    objects = row["objects"]
    labels = [item["label"] for item in objects if item["label"] and not item["ignore"]]
    return RowMetadata(
        image_id=row["image_id"],
        parent_id=row["parent_id"],
        source=source,
        group=get_group(source, row["parent_id"], row["sequence"]),
        frame=row["frame"],
        size=(row["width"], row["height"]),
        parent_size=(row["parent_width"], row["parent_height"]),
        label_counts=dict(Counter(labels)),
        is_human_labelled=all((o["box_score"], o["label_score"]) == (None, None) for o in objects),
        identity=identity,
    )


def _locate_row(starts: NDArray[np.int64], offset: int) -> tuple[int, int]:
    index = int(np.searchsorted(starts, offset, side="right")) - 1
    return index, offset - int(starts[index])


def _collect_phrases(table: pa.Table) -> set[tuple[str, tuple[str, ...]]]:
    phrases = set()
    for row in table.to_pylist():
        labels_by_id = {item["id"]: item["label"] for item in row["objects"]}
        for phrase in row["phrases"]:
            labels = sorted(set(filter(None, map(labels_by_id.get, phrase["objects"]))))
            phrases.add((row["caption"][phrase["start"] : phrase["end"]], tuple(labels)))
    return phrases
