"""Rows for the caption tests, 300 by 300 pixels, so that each third is 100."""

import hashlib

from PIL import Image

from labelengine.captions.annotations import AnnotationSummary
from labelengine.core.records import Instance
from labelengine.corpus.rows import EncodedImage, Row
from labelengine.imaging.decoding import encode_jpeg
from labelengine.vocabulary import Vocabulary

SEED = Vocabulary.load_seed()


def make_row(objects, complete_for=(), ignored=(), colour="grey"):
    """`objects` are a label and the x and y of its centre; `ignored` are labels or None."""
    objects = [
        Instance(index, (x - 5, y - 5, x + 5, y + 5), label=label)
        for index, (label, x, y) in enumerate(objects)
    ]
    objects += [
        Instance(100 + index, (0, 0, 9, 9), label=label, ignore=True)
        for index, label in enumerate(ignored)
    ]
    pixels = encode_jpeg(Image.new("RGB", (300, 300), colour))
    image, sha256 = EncodedImage(pixels, "a.jpg"), hashlib.sha256(pixels).hexdigest()
    name = f"s/{colour}.jpg"
    geometry = (300, 300, 0, 0, 300, 300)
    return Row(
        name,
        name,
        "s",
        "train",
        None,
        None,
        None,
        image,
        sha256,
        *geometry,
        objects,
        [*complete_for],
    )


def make_summary(objects, complete_for=(), ignored=(), pitch=None):
    row = make_row(objects, complete_for, ignored)
    row.gimbal_pitch_deg = pitch
    return AnnotationSummary(row, SEED)
