"""Checks a corpus against its index: every file, image, box and count."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import asdict, replace

from labelengine.core.drop_reasons import EMPTY_TILE
from labelengine.corpus.card import read_card_shards
from labelengine.corpus.index import INDEX_FILE, Attachment, CorpusIndex, Counts, Shard
from labelengine.corpus.integrity import record_damage
from labelengine.corpus.publish import CARD_FILE, VOCABULARY_FILE, find_unlisted_files
from labelengine.corpus.rows import Row
from labelengine.corpus.schema import FLIGHT_COLUMNS, SCHEMAS, table_to_rows
from labelengine.corpus.shards import open_shard
from labelengine.errors import BadFileError, LabelEngineError
from labelengine.imaging.decoding import open_image
from labelengine.storage import Location, hash_file
from labelengine.vocabulary import Vocabulary

_TOLERANCE_PX = 0.01  # for float32 rounding
_THREAD_COUNT = 4
# Dropped boxes have no rows from which to recount them.
_UNCHECKED_COUNTS = ("objects_read", "objects_dropped")


@dataclass
class _ShardSummary:
    error: str | None = None
    image_ids: list[str] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    ids_by_sha256: dict[str, str] = field(default_factory=dict)


def verify_corpus(
    corpus: Location, index: CorpusIndex, on_shard: Callable[[Shard], None] = lambda _: None
) -> Iterator[str]:
    """One message per error, and at most one per shard. `on_shard` reports progress.

    Damaged files are recorded in the corpus, so that the next build rewrites them.
    """
    yield from _check_vocabulary(corpus, index)
    yield from _check_card(corpus, index)
    for path in find_unlisted_files(corpus, index):
        if path.endswith(".parquet") and not path.startswith("."):
            yield f"{corpus / path} is extra: {INDEX_FILE} does not list it."
    for attachment in dict.fromkeys(index.attachments.values()):
        if error := _check_file(corpus, attachment):
            yield f"{corpus / attachment.path} {error}."

    image_ids: dict[str, set[str]] = defaultdict(set)
    counts: dict[str, Counts] = defaultdict(Counts)
    damaged_sources: set[str] = set()
    leaks = _LeakFinder()
    threads = ThreadPoolExecutor(_THREAD_COUNT)
    try:
        summaries = threads.map(partial(_check_shard, corpus), index.shards)
        for shard, summary in zip(index.shards, summaries, strict=True):
            error, seen_ids = summary.error, image_ids[shard.dataset]
            if error is None and (duplicates := seen_ids.intersection(summary.image_ids)):
                error = f"repeats {min(duplicates)}"
            seen_ids.update(summary.image_ids)
            counts[shard.source] += summary.counts
            leaks.add(str(shard.split), summary.ids_by_sha256)
            if error is not None:
                damaged_sources.add(shard.source)
                yield f"{corpus / shard.path} ({shard.source}) {error}."
            on_shard(shard)
    finally:
        threads.shutdown(cancel_futures=True)
    yield from leaks.describe()
    if not damaged_sources and (orphans := image_ids["uavcap"] - image_ids["uavde"]):
        yield f"{min(orphans)} has a caption, but no row in {corpus / 'uavde'}."
    for message in _check_counts(index, counts, damaged_sources):
        yield f"{corpus / INDEX_FILE} has inconsistent counts: {message}."


class _LeakFinder:
    """Finds rows whose image bytes also occur in another split."""

    def __init__(self) -> None:
        self._ids_by_split: dict[str, dict[str, str]] = defaultdict(dict)

    def add(self, split: str, ids_by_sha256: dict[str, str]) -> None:
        self._ids_by_split[split].update(ids_by_sha256)

    def describe(self) -> Iterator[str]:
        for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
            first_ids, second_ids = self._ids_by_split[first], self._ids_by_split[second]
            if copies := first_ids.keys() & second_ids.keys():
                example = min(copies, key=first_ids.__getitem__)
                yield (
                    f"`{first}` and `{second}` contain copies of the same images ({len(copies):,}),"
                    f" such as {first_ids[example]} and {second_ids[example]}. Rebuild their "
                    "sources with dedup.enabled=true."
                )


def _check_vocabulary(corpus: Location, index: CorpusIndex) -> Iterator[str]:
    try:
        Vocabulary.read(path := corpus / VOCABULARY_FILE)
        if index.vocabulary_sha256 not in (None, hash_file(path)):
            yield f"{path} has changed since it was written."
    except (LabelEngineError, OSError) as error:
        yield str(error)


def _check_card(corpus: Location, index: CorpusIndex) -> Iterator[str]:
    card = corpus / CARD_FILE
    expected = {shard.path for shard in index.shards if shard.dataset != "dropped"}
    if (listed := read_card_shards(card)) is None:
        yield f"{card} is missing, or lacks the YAML header that lists the shards."
    elif sorted(listed) != sorted(expected):
        yield f"{card} lists other shards than {INDEX_FILE} does."


def _check_counts(
    index: CorpusIndex, actual_counts: dict[str, Counts], damaged_sources: set[str]
) -> Iterator[str]:
    for name in sorted(set(actual_counts) - {source.name for source in index.sources}):
        yield f"it lists shards of '{name}', but no such source"
    for source in index.sources:
        if source.name not in damaged_sources:
            counts = actual_counts[source.name]
            counts = replace(
                counts, images_read=counts.images_kept + sum(counts.images_dropped.values())
            )
            for key, stated, actual in _compare_counts(source.counts, counts):
                if key not in _UNCHECKED_COUNTS:
                    yield f"'{source.name}' has {key} {stated}, and its shards have {actual}"
    total = sum((source.counts for source in index.sources), Counts())
    for key, stated, actual in _compare_counts(index.counts, total):
        yield f"the total of {key} is {stated}, and that of the sources is {actual}"


def _compare_counts(stated: Counts, actual: Counts) -> Iterator[tuple[str, str, str]]:
    for (key, left), right in zip(asdict(stated).items(), asdict(actual).values(), strict=True):
        if isinstance(left, int):
            if left != right:
                yield key, f"{left:,}", f"{right:,}"
        elif names := [name for name in left | right if left.get(name, 0) != right.get(name, 0)]:
            yield key, f"{left.get(names[0], 0):,} for '{names[0]}'", f"{right.get(names[0], 0):,}"


def _check_file(corpus: Location, file: Shard | Attachment) -> str | None:
    try:
        if hash_file(corpus / file.path) == file.sha256:
            return None
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    is_recorded = record_damage(corpus, file)
    return "has changed since it was written" + ("" if is_recorded else ", and must be deleted")


def _check_shard(corpus: Location, shard: Shard) -> _ShardSummary:
    if error := _check_file(corpus, shard):
        return _ShardSummary(error)
    schema = SCHEMAS[shard.dataset]
    if shard.footer_sha256 is None:  # format 1
        schema = pa.schema(column for column in schema if column.name not in FLIGHT_COLUMNS)
    try:
        with open_shard(corpus, shard) as file:
            size = (corpus / shard.path).stat().st_size
            if (file.metadata.num_rows, size) != (shard.rows, shard.bytes):
                return _ShardSummary(f"does not have the rows and bytes that {INDEX_FILE} states")
            if not file.schema_arrow.equals(schema):
                return _ShardSummary(f"does not have the columns of {shard.dataset}")
            return _count_drops(file) if shard.dataset == "dropped" else _check_rows(file, shard)
    except (OSError, pa.ArrowException, msgspec.ValidationError) as error:
        return _ShardSummary(f"cannot be read ({error})")


def _count_drops(file: pq.ParquetFile) -> _ShardSummary:
    reasons: Counter[str] = Counter()
    for batch in file.iter_batches(columns=["object_id", "reason"]):
        reasons.update(drop["reason"] for drop in batch.to_pylist() if drop["object_id"] is None)
    del reasons[EMPTY_TILE]
    return _ShardSummary(counts=Counts(images_dropped=reasons))


def _check_rows(file: pq.ParquetFile, shard: Shard) -> _ShardSummary:
    summary = _ShardSummary()
    parent_ids: set[str] = set()
    labels: Counter[str] = Counter()
    box_count = model_caption_count = 0
    for group in range(file.num_row_groups):
        for row in table_to_rows(file.read_row_group(group, use_threads=False)):
            if error := _check_row(row, shard):
                return _ShardSummary(f"has a row, {row.image_id}, {error}")
            summary.image_ids.append(row.image_id)
            parent_ids.add(row.parent_id)
            labels.update(item.label for item in row.objects if item.label and not item.ignore)
            box_count += len(row.objects)
            model_caption_count += row.caption_by != "template"
            # Unrelated images have identical empty tiles, as in a nodata margin.
            if shard.dataset == "uavde" and (row.objects or row.image_id == row.parent_id):
                summary.ids_by_sha256[row.sha256] = row.image_id
    row_count = len(summary.image_ids)
    if len(set(summary.image_ids)) < row_count:
        return _ShardSummary("repeats an image id")
    if shard.dataset == "uavcap":
        summary.counts = Counts(captions=row_count, model_captions=model_caption_count)
    else:
        summary.counts = Counts(
            images_kept=len(parent_ids),
            rows=row_count,
            objects=labels.total(),
            ignored=box_count - labels.total(),
            labels=labels,
        )
    return summary


def _check_row(row: Row, shard: Shard) -> str | None:
    if (row.source, row.split) != (shard.source, shard.split):
        return "of another source or split"
    if hashlib.sha256(row.image.bytes).hexdigest() != row.sha256:
        return "whose image does not match its hash"
    try:
        with open_image(row.image.bytes) as image:
            if image.size != (row.width, row.height):
                return "whose image has another size"
            image.draft("L", (1, 1))
            image.load()
    except BadFileError:
        return "whose image does not decode"
    if not (
        0 <= row.offset_x <= row.parent_width - row.width
        and 0 <= row.offset_y <= row.parent_height - row.height
    ):
        return "that lies outside its parent"
    max_x, max_y = row.width + _TOLERANCE_PX, row.height + _TOLERANCE_PX
    for item in row.objects:
        x0, y0, x1, y1 = item.bbox
        if not (0 <= x0 < x1 <= max_x and 0 <= y0 < y1 <= max_y):
            return f"whose box {item.id} is empty or outside the image"
        if item.label is None and not item.ignore:
            return f"whose box {item.id} has no label"
    object_ids = {item.id for item in row.objects}
    if len(object_ids) < len(row.objects):
        return "with two boxes of one id"
    if shard.dataset == "uavcap" and not row.caption:
        return "with no caption"
    for phrase in row.phrases:
        is_in_caption = 0 <= phrase.start < phrase.end <= len(row.caption or "")
        if not (is_in_caption and object_ids.issuperset(phrase.objects)):
            return "with a phrase that matches neither caption nor boxes"
    return None
