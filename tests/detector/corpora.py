"""Small corpora, written straight to shards, and settings that train on them quickly."""

import hashlib
import io
from collections import Counter, defaultdict
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw

from detector.data.prompts import PromptSampler
from detector.data.samples import TrainingSet
from detector.settings.training import resolve_train_settings
from detector.training.data import open_training_dataset
from labelengine.core.records import Instance
from labelengine.corpus.index import INDEX_FILE, CorpusIndex, Counts, SourceEntry
from labelengine.corpus.rows import EncodedImage, Row
from labelengine.corpus.shards import write_shard
from labelengine.vocabulary import Vocabulary

TINY_RT_OVAD = {
    "model": "rt-ovad",
    "text_encoder": "timm/vit_base_patch32_clip_224.openai",
    "rt_ovad": {
        "backbone": "test_resnet",
        "backbone_weights": None,
        "width": 64,
        "decoder_layers": 2,
        "queries": 30,
        "denoising": 20,
    },
}
NO_AUGMENTATION = {
    "augment": dict.fromkeys(
        ("mosaic", "scale", "translate", "zoom_out", "iou_crop", "multi_scale", "flip", "colour"), 0
    ),
    "prompts": {"synonyms": 0, "shorten": 0},
}


def make_row(name, objects, *, image=None, size=(96, 64), source="a", split="train", **fields):
    """`objects` are (box, label) or (box, label, ignore). By default each is white on black."""
    instances = [
        Instance(number, tuple(map(float, box)), label=label, ignore=bool(ignore and ignore[0]))
        for number, (box, label, *ignore) in enumerate(objects)
    ]
    if image is None:
        image = Image.new("RGB", size)
        for x0, y0, x1, y1 in (item.bbox for item in instances):
            ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), "white")
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    content, identity = buffer.getvalue(), f"{source}/{name}"
    fields.setdefault("complete_for", sorted({item.label for item in instances} - {None}))
    geometry = *image.size, 0, 0, *image.size
    pixels = EncodedImage(content, name), hashlib.sha256(content).hexdigest()
    return Row(
        identity, identity, source, split, None, None, None, *pixels, *geometry, instances, **fields
    )


def make_random_rows(count, labels, *, boxes=3, seed=0, **options):
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        corners = rng.integers(0, (76, 44), (boxes, 2))
        boxes_list = np.hstack([corners, corners + rng.integers(6, 20, (boxes, 2))]).tolist()
        objects = [
            (box, labels[(number * boxes + i) % len(labels)]) for i, box in enumerate(boxes_list)
        ]
        rows.append(make_row(f"{seed}-{number}.png", objects, **options))
    return rows


def write_corpus(directory, rows):
    def get_shard_key(row):
        return "uavcap" if row.caption else "uavde", row.split, row.source

    shards = [
        write_shard(group, dataset, directory / dataset / split)
        for (dataset, split, _), group in groupby(sorted(rows, key=get_shard_key), get_shard_key)
    ]
    labels = defaultdict(Counter)
    for row in rows:
        labels[row.source].update(item.label for item in row.objects if not item.ignore)
    sources = [
        SourceEntry(name, "fod", *[None] * 5, {}, Counts(labels=dict(counts)))
        for name, counts in labels.items()
    ]
    (directory / INDEX_FILE).write_bytes(CorpusIndex(sources=sources, shards=shards).encode())
    (directory / "vocabulary.json").write_bytes(Vocabulary.load_seed().encode())
    return directory


def make_training_set(directory, rows, *layers):
    settings = resolve_train_settings({"model": "cage-s"}, *layers)
    corpus = open_training_dataset(write_corpus(directory, rows), settings)
    prompt_sampler = PromptSampler(
        corpus.summarize(), Vocabulary.load_seed(), settings.prompts, settings.data.exclude
    )
    return TrainingSet(corpus, prompt_sampler, settings)


def zero_block(path):
    """Zeroes 4 KiB in the middle of a file, as a power failure can."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))
