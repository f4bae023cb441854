"""Small corpora written from samples, without a build."""

import hashlib
import io
from collections import Counter

from PIL import Image, ImageDraw

from labelengine.core.records import ImageReference, Instance, Sample
from labelengine.corpus.index import CorpusIndex, Counts, SourceEntry
from labelengine.corpus.rows import EncodedImage, Row
from labelengine.corpus.shards import write_drops, write_shard
from labelengine.settings.data import TileSettings
from labelengine.stages.tile import get_tile_id, split_into_tiles

UNTILED = TileSettings(enabled=False)
TILED = TileSettings(size=200, above=200, overlap=0.25, empty_share=1)


def make_model_box(id, bbox, label, score, by="namer"):
    """A model-labelled box."""
    return Instance(
        id, bbox, None, 1, label, None, label, "proposer", by, box_score=0.875, label_score=score
    )


def make_sample(path, objects, source="farm", size=(320, 200)):
    image = ImageReference(path, "")
    return Sample(f"{source}/{path}", source, path, image, *size, objects=objects)


def make_rows(sample, tiles=UNTILED, split="train", image_format="JPEG"):
    """Red objects on green."""
    pixels = Image.new("RGB", (sample.width, sample.height), "green")
    for item in sample.objects:
        ImageDraw.Draw(pixels).rectangle(item.bbox, "red")
    rows = []
    for window, objects in split_into_tiles(sample, tiles)[0]:
        buffer = io.BytesIO()
        pixels.crop(window).save(buffer, image_format)
        x0, y0, x1, y1 = window
        rows.append(
            Row(
                *(get_tile_id(sample, window), sample.id, sample.source, split, None, None, None),
                EncodedImage(buffer.getvalue(), sample.path),
                hashlib.sha256(buffer.getvalue()).hexdigest(),
                *(x1 - x0, y1 - y0, x0, y0, sample.width, sample.height),
                objects,
                sample.complete_for,
            )
        )
    return rows


def write_corpus(
    directory, rows, captions=(), drops=(), paper=None, class_ids=None, **index_fields
):
    shards, sources = [], []
    for name in dict.fromkeys(item.source for item in [*rows, *drops]):
        for dataset, dataset_rows in (("uavde", rows), ("uavcap", captions)):
            for split in ("train", "val", "test"):
                shard_rows = [
                    row for row in dataset_rows if (row.source, row.split) == (name, split)
                ]
                if shard_rows:
                    shards.append(write_shard(shard_rows, dataset, directory / dataset / split))
        source_drops = [drop for drop in drops if drop.source == name]
        if source_drops:
            shards.append(write_drops(name, [source_drops], directory / "dropped"))
        counts = _count_rows([row for row in rows if row.source == name], source_drops)
        counts.captions = sum(row.source == name for row in captions)
        sources.append(SourceEntry(name, "fod", "MIT", True, True, None, None, paper or {}, counts))
        sources[-1].class_ids = (class_ids or {}).get(name, {})
    directory.mkdir(exist_ok=True)
    index = CorpusIndex(
        sources=sources, shards=shards, counts=_count_rows(rows, drops), **index_fields
    )
    (directory / "corpus.json").write_bytes(index.encode())
    return directory


def _count_rows(rows, drops):
    objects = [item for row in rows for item in row.objects]
    parent_count = len({row.parent_id for row in rows})
    images_dropped = Counter(drop.reason for drop in drops if drop.object_id is None)
    return Counts(
        images_read=parent_count + images_dropped.total(),
        images_kept=parent_count,
        rows=len(rows),
        objects_read=len(objects),
        objects=sum(not item.ignore for item in objects),
        ignored=sum(item.ignore for item in objects),
        images_dropped=dict(images_dropped),
        objects_dropped=dict(Counter(d.reason for d in drops if d.object_id is not None)),
        labels=dict(Counter(item.label for item in objects if not item.ignore)),
    )
