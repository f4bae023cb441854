"""Shards as flat tables without image bytes, for data frames."""

import pyarrow as pa
import pyarrow.compute as pc

from labelengine.corpus.columns import read_batches
from labelengine.corpus.index import Shard
from labelengine.corpus.schema import OBJECT, SCHEMAS
from labelengine.storage import Location

_IMAGE_COLUMNS = ("image_id", "parent_id", "source", "split", "width", "height")


def read_table(corpus: Location, shard: Shard) -> pa.Table:
    names = SCHEMAS[shard.dataset].names
    columns = ["image.path" if name == "image" else name for name in names]
    return pa.Table.from_batches(read_batches(corpus, shard, columns)).select(names)


def to_image_table(rows: pa.Table) -> pa.Table:
    columns = {name: rows[name] for name in rows.column_names if name != "image"}
    columns["objects"] = pc.list_value_length(rows["objects"])
    return pa.table(columns | {"path": pc.struct_field(rows["image"], "path")})


def to_object_table(rows: pa.Table) -> pa.Table:
    objects, parents = pc.list_flatten(rows["objects"]), pc.list_parent_indices(rows["objects"])
    columns = {name: rows[name].take(parents) for name in _IMAGE_COLUMNS}
    fields = {name: pc.struct_field(objects, name) for name in OBJECT.names}
    bbox = fields.pop("bbox")
    corners = {name: pc.list_element(bbox, i) for i, name in enumerate(("x0", "y0", "x1", "y1"))}
    return pa.table(columns | {"object_id": fields.pop("id")} | corners | fields)
