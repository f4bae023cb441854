"""Creates small sources, and reads a corpus without the product's code."""

import json
import zlib

import av
import numpy as np
import pyarrow.parquet as pq
import yaml
from PIL import Image

from labelengine.core.records import Instance
from labelengine.corpus.index import read_index
from labelengine.corrections.edits import save_edits
from labelengine.corrections.reviews import BoxChange, Edit


def make_image(seed, size=(160, 120)):
    """A smooth random image that differs for each `seed`."""
    noise = np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (9, 12, 3))
    return Image.fromarray(noise.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def make_source(directory, name, count=6, size=(160, 120), **manifest):
    """A YOLO source with a car and a person in each image; returns its manifest's path."""
    root = directory / name
    (root / "images").mkdir(parents=True)
    (root / "labels").mkdir()
    for index in range(count):
        make_image((name, index), size).save(root / "images" / f"{index:03}.jpg", quality=90)
        (root / "labels" / f"{index:03}.txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.3 0.1 0.1\n")
    values = {
        "name": name,
        "images": "images/*",
        "labels": {"format": "yolo", "path": "labels/{stem}.txt"},
        "classes": ["car", "person"],
    }
    return write_yaml(directory / f"{name}.yaml", values | manifest)


def write_video(path, frames, rate):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate, options={"qmax": "2"})
        stream.codec_context.width, stream.codec_context.height = frames[0].size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def write_yaml(path, values):
    path.write_text(yaml.safe_dump(values))
    return path


def read_index_json(corpus):
    return json.loads((corpus / "corpus.json").read_text())


def list_shard_paths(corpus, dataset="uavde", source=None):
    shards = read_index_json(corpus)["shards"]
    return [s["path"] for s in shards if s["dataset"] == dataset and source in (None, s["source"])]


def read_corpus_rows(corpus, dataset="uavde", source=None):
    paths = list_shard_paths(corpus, dataset, source)
    return [row for path in paths for row in pq.read_table(corpus / path).to_pylist()]


def read_image_drops(corpus, source=None):
    """Returns the reason and detail of each dropped image, by its id."""
    drops = read_corpus_rows(corpus, "dropped", source)
    return {d["image_id"]: (d["reason"], d["detail"]) for d in drops if d["object_id"] is None}


def save_edit(corpus, image_id, label="boat", bbox=(100, 80, 130, 110), **options):
    """Saves what the web app saves when a user draws one box, and returns the edit's id."""
    row = next(row for row in read_corpus_rows(corpus) if row["parent_id"] == image_id)
    box = Instance(0, bbox, label=label, box_by="correction", label_by="correction")
    size = row["parent_width"], row["parent_height"]
    edit_id = options.pop("id", label)
    changes = [] if "undoes" in options else [BoxChange(None, box)]
    save_edits(corpus, [Edit(edit_id, image_id, size, changes, **options)])
    return edit_id


def assert_verifies(corpus):
    from labelengine.corpus.verify import verify_corpus

    assert list(verify_corpus(corpus, read_index(corpus))) == []
