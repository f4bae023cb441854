"""Writes Parquet shards, and reads them with checksum verification."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from labelengine.core.records import Drop, Split
from labelengine.corpus.index import Dataset, Shard
from labelengine.corpus.integrity import has_sha256, make_damage_error
from labelengine.corpus.rows import Row
from labelengine.corpus.schema import SCHEMAS, drops_to_table, rows_to_table, table_to_rows
from labelengine.errors import raise_if_transient
from labelengine.storage import (
    PARTIAL_SUFFIX,
    Location,
    download_file,
    get_download_path,
    hash_file,
    move_file,
)

ROW_GROUP_BYTES = 2 * 2**20
_IMAGE_BYTES = "image.bytes"
_READ_AHEAD_BYTES = 2**16  # small, so that reading the label columns from S3 skips the images


def write_shard(rows: Iterable[Row], dataset: Dataset, directory: Path) -> Shard | None:
    """Streams rows of one source and split into `directory`. None if there are no rows."""
    groups = _group_rows(rows)
    if (first_group := next(groups, None)) is None:
        return None
    tables = (rows_to_table(group, SCHEMAS[dataset]) for group in chain([first_group], groups))
    return _write_tables(tables, dataset, first_group[0].source, first_group[0].split, directory)


def write_drops(source: str, batches: Iterable[list[Drop]], directory: Path) -> Shard | None:
    tables = map(drops_to_table, filter(None, batches))
    return _write_tables(tables, "dropped", source, None, directory)


@contextmanager
def translate_shard_errors(corpus: Location, shard: Shard) -> Iterator[Location]:
    """Turns a failure to read `shard` into a `LabelEngineError`, and records the damage."""
    try:
        yield corpus / shard.path
    except (OSError, pa.ArrowException) as error:
        raise_if_transient(error, corpus / shard.path)
        if isinstance(error, MemoryError):
            raise
        with suppress(OSError):
            get_download_path(shard.sha256).unlink()
        raise make_damage_error(corpus, shard, error) from error


def open_shard(corpus: Location, shard: Shard, *, cache: bool = False) -> pq.ParquetFile:
    """A file that verifies each page it reads. Use it inside `translate_shard_errors`.

    With `cache`, a shard on S3 is read from a local copy, as long as the disk has space.
    """
    path = corpus / shard.path
    if cache and not isinstance(path, Path):
        path = download_file(path, shard.sha256, shard.bytes)
    source = path if isinstance(path, Path) else path.open("rb", _READ_AHEAD_BYTES)
    if shard.footer_sha256 is None:
        if not has_sha256(path, shard.sha256):
            raise OSError("SHA-256 mismatch")
    elif _hash_footer(path) != shard.footer_sha256:
        raise OSError("footer checksum mismatch")
    return pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)


def read_shard(
    corpus: Location, shard: Shard, positions: Iterable[int] | None = None, *, images: bool = True
) -> Iterator[Row]:
    """The rows at `positions`, or all, in stored order. It holds one row group at a time."""
    indices = np.arange(shard.rows) if positions is None else np.sort(np.fromiter(positions, int))
    with translate_shard_errors(corpus, shard), open_shard(corpus, shard) as file:
        columns = [name for name in file.schema_arrow.names if images or name != "image"]
        start = 0
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            selected = indices[slice(*indices.searchsorted([start, end]))] - start
            if len(selected):
                table = file.read_row_group(group, columns, use_threads=False)
                is_full_group = np.array_equal(selected, np.arange(end - start))
                yield from table_to_rows(table if is_full_group else table.take(selected))
            start = end


def _group_rows(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    size = 0
    for row in rows:
        group.append(row)
        size += len(row.image.bytes) + 100 * len(row.objects)
        if size >= ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _write_tables(
    tables: Iterable[pa.Table],
    dataset: Dataset | Literal["dropped"],
    source: str,
    split: Split | None,
    directory: Path,
) -> Shard | None:
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    small_columns = [name for name in _get_leaf_columns(SCHEMAS[dataset]) if name != _IMAGE_BYTES]
    row_count = 0
    try:
        with pq.ParquetWriter(
            temporary_path,
            SCHEMAS[dataset],
            compression=dict.fromkeys(small_columns, "zstd") | {_IMAGE_BYTES: "none"},
            use_dictionary=small_columns,
            write_statistics=["source", "image_id"],
            write_page_checksum=True,
        ) as writer:
            for table in tables:
                writer.write_table(table)
                row_count += len(table)
        if not row_count:
            return None
        sha256 = hash_file(temporary_path)
        # Synced here, because a build trusts a staged shard whose job has a stored result.
        move_file(temporary_path, file := directory / f"{sha256[:32]}.parquet")
    finally:
        temporary_path.unlink(missing_ok=True)
    path = "/".join(filter(None, (dataset, split, file.name)))
    size, footer_sha256 = file.stat().st_size, _hash_footer(file)
    return Shard(path, dataset, source, split, sha256, row_count, size, footer_sha256)


def _get_leaf_columns(schema: pa.Schema) -> list[str]:
    """Parquet's dotted names for the nested columns."""
    buffer = pa.BufferOutputStream()
    pq.write_metadata(schema, buffer)
    parquet_schema = pq.read_metadata(pa.BufferReader(buffer.getvalue())).schema
    return [parquet_schema.column(index).path for index in range(len(parquet_schema))]


def _hash_footer(path: Location) -> str:
    """Page checksums do not cover the footer, which ends with its length and `PAR1`."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 8))
        file.seek(max(0, size - 8 - int.from_bytes(file.read(4), "little")))
        return hashlib.sha256(file.read()).hexdigest()
