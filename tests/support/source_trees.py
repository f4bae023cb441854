"""Writes small datasets, and reads them as a build does."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from labelengine.formats.registry import get_format
from labelengine.manifest import LabelSpec, parse_manifest
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.listing import list_source
from labelengine.sources.samples import read_entry

SIZE = (200, 100)
BOX = (10, 20, 50, 60)
YOLO_BOX = "0.15 0.4 0.2 0.4"
CORNERS = "10 20 50 20 50 60 10 60"
IMAGE = Image.linear_gradient("L").resize(SIZE).convert("RGB")


def write_tree(root, files):
    """Each file's content is text, bytes, an image, a mask's array, or else JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            content = Image.fromarray(content)
        if isinstance(content, Image.Image):
            content.save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content)
            path.write_bytes(text.encode())
    return root


def make_voc(*objects, size=SIZE):
    width, height = size
    declared_size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{declared_size}{''.join(objects)}</annotation>"


def make_voc_object(name, box=BOX, extra=""):
    corners = make_xml_tags(**dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)))
    return f"<object><name>{name}</name>{extra}<bndbox>{corners}</bndbox></object>"


def make_xml_tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def make_coco(file_name, *objects, names=("car",), first_id=1, **image):
    """One image. An object is the fields that differ from `BOX` of the first class."""
    defaults = {"image_id": 0, "category_id": first_id, "bbox": [10, 20, 40, 40]}
    return {
        "images": [{"id": 0, "file_name": file_name, **image}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, first_id)],
        "annotations": [defaults | item for item in objects],
    }


def make_mask(value, background=0, box=BOX):
    """A value that is a colour gives an RGB mask."""
    pixels = np.full((*SIZE[::-1], *np.shape(value)), background, np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = value
    return pixels


class ReadResult(NamedTuple):
    samples: dict  # by path
    drops: list
    warnings: list

    @property
    def sample(self):
        (only,) = self.samples.values()
        return only

    @property
    def reasons(self):
        return [drop.reason for drop in self.drops]


def make_manifest(root, **values):
    named = {} if "extends" in values else {"name": "test"}
    return parse_manifest({"root": str(root), **named, **values}, "test.yaml", Path())


def read_source(root, **values):
    """`values` are the keys of a manifest."""
    manifest = make_manifest(root, **values)
    listing = list_source(manifest)
    context = StageContext(manifest.root, root / ".work", Settings())
    result = ReadResult({}, list(listing.drops), listing.warnings)
    for entry in listing.entries:
        samples, drops = read_entry(manifest, entry, "", context)
        result.samples.update({sample.path: sample for sample in samples})
        result.drops.extend(drops)
    return result


def read_single_image(root, label_format, content, image=IMAGE, spec=None, **values):
    """A source of the image `1.png` and one label file."""
    name = "1.png" if label_format.endswith("mask") else "1.labels"
    write_tree(root, {"images/1.png": image, f"labels/{name}": content})
    pattern = "labels/*" if is_table_format(label_format) else "labels/{stem}.*"
    labels = {"format": label_format, "path": pattern, **(spec or {})}
    return read_source(root, images="images/*", labels=labels, **values)


def parse_label_file(label_format, file, **spec):
    return get_format(label_format).read(file, LabelSpec(format=label_format, path="*", **spec))


def is_table_format(label_format):
    return hasattr(get_format(label_format), "counts_frames")


def get_boxes(sample):
    return [(item.label, tuple(round(v, 3) for v in item.bbox)) for item in sample.objects]
