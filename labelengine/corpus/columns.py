"""Reads selected columns of a shard, in batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from labelengine.corpus.index import Shard
from labelengine.corpus.schema import FLIGHT_COLUMNS
from labelengine.corpus.shards import open_shard, translate_shard_errors
from labelengine.storage import Location

_BATCH_ROWS = 8192


def read_batches(
    corpus: Location, shard: Shard, columns: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """A flight metadata column in `columns` is null for a shard of format 1."""
    with translate_shard_errors(corpus, shard), open_shard(corpus, shard) as file:
        stored = file.schema_arrow.names
        absent = [name for name in columns or () if name in FLIGHT_COLUMNS and name not in stored]
        for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
            for name in absent:
                batch = batch.append_column(name, pa.nulls(len(batch), FLIGHT_COLUMNS[name]))
            yield batch


def encode_categories(column: pa.Array, codes: dict[str | None, int]) -> np.ndarray:
    """Each value's integer code in `codes`, to which new values are added."""
    encoded = column.dictionary_encode(null_encoding="encode")
    table = [codes.setdefault(text, len(codes)) for text in encoded.dictionary.to_pylist()]
    return np.array(table, np.int32)[encoded.indices.to_numpy()]
