"""Reads Parquet files whose `image` column embeds the image files."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from labelengine.formats.files import MAX_TABLE_BYTES, report_errors
from labelengine.storage import Location, get_file_stat

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq


@contextmanager
def open_parquet(file: Location) -> Iterator["pq.ParquetFile"]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with report_errors(file), file.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, page_checksum_verification=True)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise ValueError(f"it is not a readable Parquet file ({error})") from error


def has_values(parquet: "pq.ParquetFile", column: str) -> bool:
    """False if `column` is absent, or its statistics show only nulls."""
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    indices = [index for index, each in enumerate(parquet.schema) if each.path == column]
    chunks = (group.column(index) for group in groups for index in indices)
    return any(not c.statistics or c.statistics.null_count != c.num_values for c in chunks)


def read_cell(file: Location, index: int, column: str) -> Any:
    """Returns one value of the row at `index`. `column` may be `struct.field`."""
    stat = get_file_stat(file)
    version = stat.size, stat.mtime_ns, stat.etag
    for group, row_count in enumerate(_count_group_rows(file, version)):
        if index < row_count:
            return _read_group(file, version, group, column)[index].as_py()
        index -= row_count
    return None


@functools.lru_cache(maxsize=4)
def _count_group_rows(file: Location, version: object) -> list[int]:
    with open_parquet(file) as parquet:
        metadata = parquet.metadata
        return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


@functools.lru_cache(maxsize=2)  # rows are read in file order
def _read_group(file: Location, version: object, group: int, column: str) -> "pa.ChunkedArray":
    with open_parquet(file) as parquet:
        if parquet.metadata.row_group(group).total_byte_size > MAX_TABLE_BYTES:
            raise ValueError(f"a row group is larger than {MAX_TABLE_BYTES // 2**20:,} MiB")
        return parquet.read_row_group(group, [column]).flatten().column(0)
