"""AU-AIR JSON: one record per image, with named box fields."""

from msgspec import Struct, field

from labelengine.formats.base import Annotation, Number, Shape, TableFormat, TableRow, convert_xywh
from labelengine.formats.files import MAX_TABLE_BYTES, read_json
from labelengine.formats.probe import make_json_signature
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location


class _Box(Struct, gc=False):
    top: Number
    left: Number
    height: Number
    width: Number
    category: int = field(name="class")


class _Record(Struct, gc=False):
    image_name: str
    bbox: list[_Box]


class _Document(Struct):
    categories: list[str]
    annotations: list[_Record]


def read_auair(file: Location, spec: LabelSpec) -> list[TableRow]:
    document = read_json(file, _Document, "AU-AIR JSON", MAX_TABLE_BYTES)
    names = dict(enumerate(map(str.strip, document.categories)))

    def parse_shape(box: _Box) -> Shape:
        label = names.get(box.category) or str(box.category)
        return Shape(label, convert_xywh(box.left, box.top, box.width, box.height, spec.origin))

    return [
        TableRow(Annotation(list(map(parse_shape, record.bbox))), record.image_name)
        for record in document.annotations
    ]


AU_AIR = TableFormat(read_auair, signature=make_json_signature("image_name", "bbox", "categories"))
