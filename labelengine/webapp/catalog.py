"""An in-memory index of a corpus's images and boxes, without pixels."""

import bisect
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelengine.core.drop_reasons import EMPTY_TILE
from labelengine.core.records import Instance
from labelengine.corpus.columns import encode_categories, read_batches
from labelengine.corpus.index import Shard
from labelengine.corpus.schema import DROPPED
from labelengine.corrections.reviews import HUMAN_ORIGINS
from labelengine.errors import LabelEngineError
from labelengine.storage import Location

# `image` indexes the shard's images. `bbox` is in source image coordinates. Strings are codes.
BOX = np.dtype(
    [
        *((name, "i4") for name in ("image", "id", "label", "box_by", "label_by")),
        *(("bbox", "f4", 4), ("size", "f4"), ("score", "f4"), ("ignore", "?")),
    ]
)
FIRST_MODEL_CODE = len(HUMAN_ORIGINS) + 1  # in `Catalog.origins`
_FIELDS = ("id", "bbox", "label", "box_by", "label_by", "label_score", "ignore")
_ROW_COLUMNS = ["parent_id", "offset_x", "offset_y", "parent_width", "parent_height"]


@dataclass
class ShardIndex:
    """The tiles of a source image are consecutive rows, and are indexed as one image."""

    shard: Shard
    image_ids: list[str]
    row_starts: np.ndarray  # of each image, followed by the row count
    sizes: np.ndarray
    boxes: np.ndarray  # sorted by image
    # The pending edits that `boxes` includes, by image id.
    edit_ids: dict[str, list[str]] = field(default_factory=dict)

    def get_rows(self, image: int) -> range:
        return range(self.row_starts[image], self.row_starts[image + 1])

    def get_boxes(self, image: int) -> np.ndarray:
        start = bisect.bisect_left(self.boxes["image"], image)
        return self.boxes[start : bisect.bisect_right(self.boxes["image"], image, start)]


class Catalog:
    """Indexes shards in a background thread. Queries see the shards that are finished."""

    def __init__(self, corpus: Location, shards: list[Shard], previous: "Catalog | None") -> None:
        self.corpus = corpus
        human_codes = {name: code for code, name in enumerate([None, *HUMAN_ORIGINS])}
        self.labels: dict[str | None, int] = previous.labels if previous else {}
        self.origins: dict[str | None, int] = previous.origins if previous else human_codes
        self.shards: list[ShardIndex] = []
        self.images: dict[str, tuple[ShardIndex, int]] = {}
        self.captions: dict[str, list[tuple[Shard, int]]] = {}
        self.drops = DROPPED.empty_table()  # of entire images
        self.errors: list[str] = []
        self.is_complete = self._is_cancelled = False
        self._progress = threading.Condition()
        reusable = {item.shard: item for item in previous.shards} if previous else {}
        if previous:
            previous.close()
        self._thread = threading.Thread(
            target=self._index_all, args=(shards, reusable), daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._is_cancelled = True
        self._thread.join()

    def wait_for_images(self, count: int) -> None:
        with self._progress:
            self._progress.wait_for(lambda: self.is_complete or len(self.images) >= count)

    def find_image(self, image_id: str) -> tuple[ShardIndex, int] | None:
        """Blocks until `image_id` is indexed, or indexing ends."""
        with self._progress:
            self._progress.wait_for(lambda: self.is_complete or image_id in self.images)
        return self.images.get(image_id)

    def decode_boxes(self, boxes: np.ndarray) -> list[Instance]:
        labels, origins = list(self.labels), list(self.origins)
        return [
            Instance(
                object_id,
                tuple(bbox.tolist()),
                label=labels[label],
                box_by=origins[box_by] or "",
                label_by=origins[label_by],
                label_score=None if np.isnan(score) else score,
                ignore=ignore,
            )
            for _, object_id, label, box_by, label_by, bbox, _, score, ignore in boxes.tolist()
        ]

    def replace_boxes(self, index: ShardIndex, objects: Mapping[int, Iterable[Instance]]) -> None:
        """Replaces the boxes of the images that are the keys of `objects`."""
        rows = [
            (
                *(image, item.id, self.labels.setdefault(item.label, len(self.labels))),
                self.origins.setdefault(item.box_by, len(self.origins)),
                self.origins.setdefault(item.label_by, len(self.origins)),
                *(item.bbox, 0, np.nan if item.label_score is None else item.label_score),
                item.ignore,
            )
            for image, items in objects.items()
            for item in items
        ]
        unchanged = index.boxes[~np.isin(index.boxes["image"], list(objects))]
        boxes = np.concatenate([unchanged, _set_sizes(np.array(rows, BOX))])
        index.boxes = boxes[np.argsort(boxes["image"], kind="stable")]

    def _index_all(self, shards: list[Shard], reusable: dict[Shard, ShardIndex]) -> None:
        try:
            for shard in sorted(shards, key=lambda shard: shard.dataset != "uavde"):
                if self._is_cancelled:
                    break
                try:
                    self._add_shard(shard, reusable.get(shard))
                except LabelEngineError as error:
                    self.errors.append(str(error))
                with self._progress:
                    self._progress.notify_all()
        finally:
            with self._progress:
                self.is_complete = True
                self._progress.notify_all()

    def _add_shard(self, shard: Shard, index: ShardIndex | None) -> None:
        if shard.dataset == "uavde":
            index = index or self._index_boxes(shard)
            self.images.update((key, (index, n)) for n, key in enumerate(index.image_ids))
            self.shards.append(index)
        elif shard.dataset == "uavcap":
            table = pa.Table.from_batches(read_batches(self.corpus, shard, ["parent_id"]))
            for position, parent_id in enumerate(table["parent_id"].to_pylist()):
                self.captions.setdefault(parent_id, []).append((shard, position))
        else:
            is_image = pc.field("object_id").is_null() & (pc.field("reason") != EMPTY_TILE)
            batches = [batch.filter(is_image) for batch in read_batches(self.corpus, shard, None)]
            self.drops = pa.concat_tables([self.drops, pa.Table.from_batches(batches, DROPPED)])

    def _index_boxes(self, shard: Shard) -> ShardIndex:
        columns = _ROW_COLUMNS + [f"objects.list.element.{name}" for name in _FIELDS]
        table = pa.Table.from_batches(read_batches(self.corpus, shard, columns))
        parent_ids, x, y, width, height = (table[name].to_numpy() for name in _ROW_COLUMNS)
        is_first_tile = np.append(True, parent_ids[1:] != parent_ids[:-1])
        lists = table["objects"].combine_chunks()
        objects, rows = lists.flatten(), lists.value_parent_indices().to_numpy()
        boxes = np.zeros(len(objects), BOX)
        if len(objects):
            boxes["image"] = (np.cumsum(is_first_tile) - 1)[rows]
            boxes["label"] = encode_categories(objects.field("label"), self.labels)
            for name in ("box_by", "label_by"):
                boxes[name] = encode_categories(objects.field(name), self.origins)
            for name, column in (("id", "id"), ("score", "label_score"), ("ignore", "ignore")):
                boxes[name] = objects.field(column).to_numpy(zero_copy_only=False)
            corners = objects.field("bbox").flatten().to_numpy().reshape(-1, 4)
            boxes["bbox"] = corners + np.stack([x, y, x, y], axis=1)[rows]
            if not is_first_tile.all():
                boxes = _merge_tiles(boxes)
        return ShardIndex(
            shard,
            parent_ids[is_first_tile].tolist(),
            np.append(np.flatnonzero(is_first_tile), len(table)),
            np.stack([width, height], axis=1)[is_first_tile],
            _set_sizes(boxes),
        )


def _merge_tiles(parts: np.ndarray) -> np.ndarray:
    """Joins the parts of each object, as `stitch_rows` in images.py does."""
    parts = parts[np.lexsort((parts["id"], parts["image"]))]
    is_new_object = (np.diff(parts["image"]) != 0) | (np.diff(parts["id"]) != 0)
    starts = np.flatnonzero(np.append(True, is_new_object))
    boxes = parts[starts]
    boxes["bbox"][:, :2] = np.minimum.reduceat(parts["bbox"][:, :2], starts)
    boxes["bbox"][:, 2:] = np.maximum.reduceat(parts["bbox"][:, 2:], starts)
    boxes["ignore"] = np.logical_and.reduceat(parts["ignore"], starts)
    return boxes


def _set_sizes(boxes: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = boxes["bbox"].T
    boxes["size"] = np.sqrt((x1 - x0) * (y1 - y0))
    return boxes
