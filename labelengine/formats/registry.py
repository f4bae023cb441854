"""Label formats by name: the built-in ones, and those that other packages register."""

import functools
from importlib.metadata import EntryPoint, entry_points

from labelengine.errors import LabelEngineError
from labelengine.formats.base import Format

ENTRY_POINT_GROUP = "labelengine.formats"

# In the order in which discovery tries them: specific signatures precede general ones.
_BUILTIN_FORMATS = {
    "labelme": "labelme:LABELME",
    "xview": "xview:XVIEW",
    "au-air": "auair:AU_AIR",
    "coco": "coco:COCO",
    "label-studio": "label_studio:LABEL_STUDIO",
    "via": "via:VIA",
    "createml": "createml:CREATEML",
    "corpus": "corpus:CORPUS",
    "huggingface": "huggingface:HUGGINGFACE",
    "cvat": "cvat:CVAT",
    "voc": "voc:VOC",
    "csv": "csv_boxes:CSV",
    "cattle": "cattle:CATTLE",
    "kitti": "kitti:KITTI",
    "yolo-pose": "yolo:YOLO_POSE",
    "yolo": "yolo:YOLO",
    "dota": "dota:DOTA",
    "visdrone": "columns:VISDRONE",
    "corner-text": "columns:CORNER_TEXT",
    "sot": "sot:SOT",
    "mot": "mot:MOT",
    "index-mask": "masks:INDEX_MASK",
    "rgb-mask": "masks:RGB_MASK",
    "polygon-xml": "voc:VOC",
    "rotated-xml": "voc:VOC",
    "yolo-obb": "yolo:YOLO",
    "yolo-polygon": "yolo:YOLO",
}


def list_format_names() -> list[str]:
    """In detection order, with the formats of other packages first."""
    plugin_names = entry_points(group=ENTRY_POINT_GROUP).names - _BUILTIN_FORMATS.keys()
    return [*sorted(plugin_names), *_BUILTIN_FORMATS]


@functools.cache
def get_format(name: str) -> Format:
    if name in _BUILTIN_FORMATS:
        return EntryPoint(name, f"{__package__}.{_BUILTIN_FORMATS[name]}", ENTRY_POINT_GROUP).load()
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            label_format = entry_point.load()
        except (ImportError, AttributeError) as error:
            raise LabelEngineError(
                f"the format '{name}' ({entry_point.value}) does not load: {error}. "
                "Reinstall its package."
            ) from error
        if not isinstance(label_format, Format):
            raise LabelEngineError(
                f"the format '{name}' ({entry_point.value}) must be an ImageFormat, a TableFormat "
                "or a MaskFormat of labelengine.formats.base."
            )
        return label_format
    names = ", ".join(sorted(list_format_names()))
    raise LabelEngineError(f"'{name}' is not a label format. Use one of {names}.")
