"""`Corpus`: a corpus, or a selection of its rows, from Python."""

import copy
import os
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args, overload

import numpy as np
import pyarrow as pa
from PIL import Image

from labelengine.core.records import Split
from labelengine.corpus import tables
from labelengine.corpus.columns import encode_categories, read_batches
from labelengine.corpus.index import CorpusIndex, Dataset, Shard, read_index
from labelengine.corpus.publish import VOCABULARY_FILE
from labelengine.corpus.rows import Row
from labelengine.corpus.schema import SCHEMAS
from labelengine.corpus.shards import read_shard
from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.imaging.drawing import draw_objects, make_contact_sheet
from labelengine.storage import Location, parse_location
from labelengine.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

type Names = str | Collection[str] | None
type Range[T] = tuple[T | None, T | None]

_MATCH = -1  # a category code that `encode_categories` never assigns


class _ShardSelection(NamedTuple):
    shard: Shard
    positions: np.ndarray  # of the selected rows, ascending

    def where(self, mask: np.ndarray) -> "_ShardSelection":
        return _ShardSelection(self.shard, self.positions[mask[self.positions]])


class Corpus:
    """The rows of UAVDE (boxes) or UAVCAP (captions), in stored order.

    Opening reads only `corpus.json`. `filter` and `sample` return a new `Corpus` with fewer rows,
    and iteration holds one row group in memory.
    """

    def __init__(self, path: str | os.PathLike[str] | Location, dataset: Dataset = "uavde") -> None:
        self.path = parse_location(path).absolute()
        self.index: CorpusIndex = read_index(self.path)
        self.dataset = dataset
        _validate_names(dataset, get_args(Dataset), "dataset")
        shards = [shard for shard in self.index.shards if shard.dataset == dataset]
        self._selections = [_ShardSelection(shard, np.arange(shard.rows)) for shard in shards]

    def __repr__(self) -> str:
        return f"<Corpus {self.path}: {len(self):,} rows of {self.dataset}>"

    def __len__(self) -> int:
        return sum(len(selection.positions) for selection in self._selections)

    def __iter__(self) -> Iterator[Row]:
        for shard, positions in self._selections:
            yield from read_shard(self.path, shard, positions)

    @overload
    def __getitem__(self, key: int) -> Row: ...

    @overload
    def __getitem__(self, key: slice) -> Self: ...

    def __getitem__(self, key: int | slice) -> Row | Self:
        """One row, or for a slice a `Corpus`, which keeps the stored order."""
        if isinstance(key, slice):
            return self._take(np.sort(np.arange(len(self))[key]))
        [row] = self._take(np.array([range(len(self))[key]]))
        return row

    @property
    def sources(self) -> list[str]:
        """The sources that have rows in this selection."""
        return list(dict.fromkeys(shard.source for shard, _ in self._selections))

    @property
    def splits(self) -> list[Split]:
        """The splits that have rows in this selection."""
        present = {shard.split for shard, _ in self._selections}
        return [split for split in get_args(Split) if split in present]

    @property
    def vocabulary(self) -> Vocabulary:
        """The class names, with their aliases and broader names."""
        return Vocabulary.read(self.path / VOCABULARY_FILE)

    def filter(
        self,
        *,
        source: Names = None,
        split: Names = None,
        image_id: Names = None,
        label: Names = None,
        label_by: Names = None,
        box_by: Names = None,
        max_score: float | None = None,
        altitude_m: Range[float] | None = None,
        gimbal_pitch_deg: Range[float] | None = None,
        captured_at: Range[datetime | date | str] | None = None,
    ) -> Self:
        """The rows that meet every condition.

        `label`, `label_by`, `box_by` and `max_score` must all hold for one box that is not
        ignored; the row then keeps all of its boxes. Human labels have no score. A range is an
        inclusive `(minimum, maximum)`, with None for no bound, and never matches a null.
        """
        sources = _validate_names(source, [entry.name for entry in self.index.sources], "source")
        splits = _validate_names(split, get_args(Split), "split")
        selections = [
            selection
            for selection in self._selections
            if selection.shard.source in sources and selection.shard.split in splits
        ]
        if image_id is not None:
            codes: dict[str | None, int] = dict.fromkeys(_to_set(image_id), _MATCH)
            selections = [s.where(self._match_ids(s.shard, codes)) for s in selections]
        ranges: dict[str, Any] = {
            "altitude_m": altitude_m,
            "gimbal_pitch_deg": gimbal_pitch_deg,
            "captured_at": captured_at,
        }
        for column, bounds in ranges.items():
            if bounds is not None:
                bounds = _parse_range(column, bounds)
                selections = [
                    s.where(self._match_range(s.shard, column, *bounds)) for s in selections
                ]
        conditions = {"label": label, "label_by": label_by, "box_by": box_by}
        fields = {field: _to_set(names) for field, names in conditions.items() if names is not None}
        if fields or max_score is not None:
            selections = [
                s.where(self._match_boxes(s.shard, fields, max_score)) for s in selections
            ]
        return self._select(selections)

    def sample(self, count: int, seed: int = 0) -> Self:
        """`count` random rows, or all if there are fewer. The same seed gives the same rows."""
        random = np.random.default_rng(seed)
        return self._take(np.sort(random.choice(len(self), min(count, len(self)), replace=False)))

    def label_counts(self, *, ignored: bool = False) -> Counter[str | None]:
        """Boxes per label. With `ignored`, ignored boxes per label, where None is all classes."""
        counts: Counter[str | None] = Counter()
        for shard, positions in self._selections:
            for rows, boxes in self._read_boxes(shard, ["label"]):
                codes: dict[str | None, int] = {}
                mask = np.isin(rows, positions) & (_to_numpy(boxes.field("ignore")) == ignored)
                histogram = np.bincount(encode_categories(boxes.field("label"), codes)[mask])
                counts.update(dict(zip(codes, histogram.tolist(), strict=False)))
        return +counts

    def to_pandas(self, per: Literal["object", "image"] = "object") -> "pd.DataFrame":
        """One row per box or per image, without pixels. A box is the columns x0, y0, x1 and y1."""
        _validate_names(per, ("object", "image"), "row type")
        convert = tables.to_object_table if per == "object" else tables.to_image_table
        parts = [convert(SCHEMAS[self.dataset].empty_table())]
        for shard, positions in self._selections:
            parts.append(convert(tables.read_table(self.path, shard).take(positions)))
        return pa.concat_tables(parts).to_pandas()

    def dropped(self) -> "pd.DataFrame":
        """Each image and box of the entire corpus that was read but not written, and the reason."""
        shards = (shard for shard in self.index.shards if shard.dataset == "dropped")
        parts = [SCHEMAS["dropped"].empty_table()]
        parts += (tables.read_table(self.path, shard) for shard in shards)
        return pa.concat_tables(parts).to_pandas().astype({"object_id": "Int32"})

    @staticmethod
    def image(row: Row, *, boxes: bool = False, max_side: int | None = None) -> Image.Image:
        """A row's RGB image, optionally with its boxes drawn and downscaled to `max_side`."""
        image = load_image(row.image.bytes, use_exif=False)
        return draw_objects(image, row.objects if boxes else [], max_side)

    def draw(self, count: int = 6, *, seed: int = 0, side: int = 640) -> Image.Image:
        """A contact sheet of `sample(count, seed)` with boxes, in cells of `side` pixels."""
        images = [self.image(row, boxes=True, max_side=side) for row in self.sample(count, seed)]
        return make_contact_sheet(images, side)

    def _select(self, selections: list[_ShardSelection]) -> Self:
        corpus = copy.copy(self)
        corpus._selections = [selection for selection in selections if len(selection.positions)]
        return corpus

    def _take(self, indices: np.ndarray) -> Self:
        selections, start = [], 0
        for shard, positions in self._selections:
            in_shard = indices[(indices >= start) & (indices < start + len(positions))]
            selections.append(_ShardSelection(shard, positions[in_shard - start]))
            start += len(positions)
        return self._select(selections)

    def _match_ids(self, shard: Shard, codes: dict[str | None, int]) -> np.ndarray:
        batches = read_batches(self.path, shard, ["image_id"])
        return np.concatenate([encode_categories(b["image_id"], codes) == _MATCH for b in batches])

    def _match_range(self, shard: Shard, column: str, minimum: Any, maximum: Any) -> np.ndarray:
        batches = read_batches(self.path, shard, ["source", column])
        values = np.concatenate([_to_numpy(batch[column]) for batch in batches])
        return (values >= minimum) & (values <= maximum)  # null is NaN or NaT, and never matches

    def _match_boxes(
        self, shard: Shard, fields: dict[str, set[str]], max_score: float | None
    ) -> np.ndarray:
        row_mask = np.zeros(shard.rows, bool)
        for rows, boxes in self._read_boxes(shard, [*fields, "label_score"]):
            mask = ~_to_numpy(boxes.field("ignore"))
            for field, names in fields.items():
                codes: dict[str | None, int] = dict.fromkeys(names, _MATCH)
                mask &= encode_categories(boxes.field(field), codes) == _MATCH
            if max_score is not None:
                mask &= _to_numpy(boxes.field("label_score")) <= np.float32(max_score)
            row_mask[rows[mask]] = True
        return row_mask

    def _read_boxes(self, shard: Shard, fields: list[str]) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Batches of a shard's boxes, with the position of each box's row."""
        columns = [f"objects.list.element.{field}" for field in (*fields, "ignore")]
        start = 0
        for batch in read_batches(self.path, shard, columns):
            lists = batch.column("objects")
            if len(boxes := lists.flatten()):
                yield start + lists.value_parent_indices().to_numpy(), boxes
            start += len(batch)


def _to_numpy(column: pa.Array) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)


def _to_set(names: str | Collection[str]) -> set[str]:
    return {names} if isinstance(names, str) else set(names)


def _validate_names(names: Names, choices: Collection[str], noun: str) -> set[str]:
    """`names`, or every choice for None."""
    selected = _to_set(choices if names is None else names)
    if unknown := sorted(selected - set(choices)):
        raise LabelEngineError(
            f"There is no {noun} named '{unknown[0]}'. Choose from: {', '.join(choices)}."
        )
    return selected


def _parse_range(column: str, bounds: Any) -> tuple[Any, Any]:
    try:
        minimum, maximum = bounds
        if column == "captured_at":
            minimum = _parse_time(minimum or date.min, time.min)
            maximum = _parse_time(maximum or date.max, time.max)
        else:
            minimum = -np.inf if minimum is None else float(minimum)
            maximum = np.inf if maximum is None else float(maximum)
        if not minimum <= maximum:
            raise ValueError("the minimum exceeds the maximum")
    except (TypeError, ValueError) as error:
        raise LabelEngineError(
            f"{column}={bounds!r} is not a range ({error}). Pass (minimum, maximum), with None "
            "for no bound."
        ) from error
    return minimum, maximum


def _parse_time(value: datetime | date | str, default_time: time) -> np.datetime64:
    if isinstance(value, str):
        value = (datetime if len(value) > len("YYYY-MM-DD") else date).fromisoformat(value)
    if not isinstance(value, datetime):
        value = datetime.combine(value, default_time)
    if value.tzinfo is not None:
        raise ValueError("cameras record local time, without a time zone")
    return np.datetime64(value, "us")
