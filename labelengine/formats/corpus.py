"""The UAVDE shards of a corpus, as a source of another corpus."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from labelengine.errors import BadFileError, LabelEngineError
from labelengine.formats.base import (
    Annotation,
    LabelOptions,
    Shape,
    Signature,
    TableFormat,
    TableRow,
)
from labelengine.formats.parquet import open_parquet, read_cell
from labelengine.formats.probe import FileProbe
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

_COLUMNS = ["image_id", "parent_id", "source", "sequence", "frame", "objects", "complete_for"]
_HUMAN_LABELLERS = (None, "source", "correction")


def read_corpus_shard(file: Location, spec: LabelSpec) -> list[TableRow]:
    with open_parquet(file) as parquet:
        if missing := set(_COLUMNS) - set(parquet.schema_arrow.names):
            raise ValueError(f"it is not a corpus shard: it has no column {min(missing)}")
        records = parquet.read(_COLUMNS).to_pylist()
    return [_parse_row(record, index) for index, record in enumerate(records)]


def _parse_row(record: dict[str, Any], index: int) -> TableRow:
    shapes = [_parse_shape(item) for item in record["objects"]]
    annotation = Annotation(shapes, complete_for=tuple(record["complete_for"]))
    row = TableRow(annotation, record["image_id"], embedded_index=index)
    if record["image_id"] != record["parent_id"]:
        row.sequence = record["parent_id"]  # the tiles of one image overlap, so they share a split
    if record["sequence"] is not None:
        row.sequence, row.frame = f"{record['source']}/{record['sequence']}", record["frame"]
    return row


def _parse_shape(item: dict[str, Any]) -> Shape:
    polygon = tuple(item["polygon"]) if item["polygon"] else None
    shape = Shape(item["label"], tuple(item["bbox"]), item["ignore"], item["box_by"], polygon)
    if item["label_by"] not in _HUMAN_LABELLERS:
        shape.label_by, shape.score = item["label_by"], item["label_score"]
    return shape


def _read_verified_image(file: Location, index: int) -> bytes:
    """Corruption stops the build, since the corpus can be repaired."""
    with suppress(BadFileError):
        content = read_cell(file, index, "image.bytes") or b""
        if hashlib.sha256(content).hexdigest() == read_cell(file, index, "sha256"):
            return content
    raise LabelEngineError(
        f"{file}: the image in row {index} does not match its checksum. Run `labelengine verify` "
        "on that corpus, and then rebuild it."
    )


def _detect_corpus_shard(probe: FileProbe) -> Iterator[LabelOptions]:
    with open_parquet(probe.file) as parquet:
        names = set(parquet.schema_arrow.names)
    if names >= set(_COLUMNS):
        yield {}


CORPUS = TableFormat(
    read_corpus_shard,
    signature=Signature((".parquet",), _detect_corpus_shard),
    read_image=_read_verified_image,
)
