"""The Parquet columns of a corpus, and conversion between tables and records."""

import json
from collections.abc import Sequence

import msgspec
import pyarrow as pa
from msgspec.structs import asdict, astuple

from labelengine.core.records import Drop
from labelengine.corpus.rows import Row

OBJECT = pa.struct(
    [
        ("id", pa.int32()),
        ("bbox", pa.list_(pa.float32())),
        ("polygon", pa.list_(pa.float32())),
        ("visible", pa.float32()),
        ("label", pa.string()),
        ("source_label", pa.string()),
        ("raw_label", pa.string()),
        ("box_by", pa.string()),
        ("label_by", pa.string()),
        ("box_score", pa.float32()),
        ("label_score", pa.float32()),
        ("ignore", pa.bool_()),
    ]
)
PHRASE = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("objects", pa.list_(pa.int32()))])

# Added in format 2.
FLIGHT_COLUMNS = {
    "captured_at": pa.timestamp("us"),
    "altitude_m": pa.float64(),
    "gimbal_pitch_deg": pa.float64(),
    "latitude": pa.float64(),
    "longitude": pa.float64(),
}

# Makes `datasets` decode the `image` column.
_METADATA = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}

UAVDE = pa.schema(
    [
        ("image_id", pa.string()),
        ("parent_id", pa.string()),
        ("source", pa.string()),
        ("split", pa.string()),
        ("source_split", pa.string()),
        ("sequence", pa.string()),
        ("frame", pa.int64()),
        ("image", pa.struct([("bytes", pa.binary()), ("path", pa.string())])),
        ("sha256", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("offset_x", pa.int32()),
        ("offset_y", pa.int32()),
        ("parent_width", pa.int32()),
        ("parent_height", pa.int32()),
        ("objects", pa.list_(OBJECT)),
        ("complete_for", pa.list_(pa.string())),
        *FLIGHT_COLUMNS.items(),
    ],
    metadata=_METADATA,
)
UAVCAP = pa.schema(
    [*UAVDE, ("caption", pa.string()), ("caption_by", pa.string()), ("phrases", pa.list_(PHRASE))],
    metadata=_METADATA,
)
DROPPED = pa.schema(
    [
        ("source", pa.string()),
        ("image_id", pa.string()),
        ("object_id", pa.int32()),
        ("stage", pa.string()),
        ("reason", pa.string()),
        ("detail", pa.string()),
    ]
)
SCHEMAS = {"uavde": UAVDE, "uavcap": UAVCAP, "dropped": DROPPED}


def rows_to_table(rows: Sequence[Row], schema: pa.Schema) -> pa.Table:
    records = [
        asdict(row)
        | {
            "image": astuple(row.image),
            "objects": [astuple(item) for item in row.objects],
            "phrases": [astuple(phrase) for phrase in row.phrases],
        }
        for row in rows
    ]
    return pa.Table.from_pylist(records, schema)


def table_to_rows(table: pa.Table | pa.RecordBatch) -> list[Row]:
    """A table read without its `image` column gives rows with empty image bytes."""
    records = table.to_pylist()
    for record in records:
        record.setdefault("image", {"bytes": b"", "path": ""})
        record["objects"] = [tuple(item.values()) for item in record["objects"]]
    return msgspec.convert(records, list[Row])


def drops_to_table(drops: Sequence[Drop]) -> pa.Table:
    return pa.Table.from_pylist([asdict(drop) for drop in drops], DROPPED)
