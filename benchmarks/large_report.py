"""Measures the report of a corpus of UAVDE-2M's 245,000 images, generated in DIRECTORY.

    python benchmarks/large_report.py DIRECTORY [CORPUS]

Without CORPUS, the images are tiny, with 2.5 million boxes, 1,800 classes and 27 sources.
With it, they are those of that corpus, whose shards are listed repeatedly.
"""

import math
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from labelengine.core.records import Drop, Instance
from labelengine.corpus.index import CorpusIndex, Counts, SourceEntry, read_index
from labelengine.corpus.rows import EncodedImage, Row
from labelengine.corpus.shards import write_drops, write_shard
from labelengine.imaging.decoding import encode_jpeg
from labelengine.report import write_report

ROW_COUNT, SOURCE_COUNT, CLASS_COUNT, IMAGE_SIZE = 245_000, 27, 1800, 48


def generate_row(source: str, position: int, generator: np.random.Generator) -> Row:
    count = generator.poisson(10.2)
    corners = generator.uniform(0, IMAGE_SIZE / 2, (count, 2)).tolist()
    labels = (generator.zipf(1.3, count) % CLASS_COUNT).tolist()
    objects = [
        Instance(n, (x, y, 2 * x + 2, 2 * y + 2), label=f"class {label}", label_by="model")
        for n, ((x, y), label) in enumerate(zip(corners, labels, strict=True))
    ]
    for item in objects:
        item.label_score = generator.random()
    pixels = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), int(generator.integers(2**24)))
    image = EncodedImage(encode_jpeg(pixels), f"{position}.jpg")
    name = f"{source}/{image.path}"
    sizes = IMAGE_SIZE, IMAGE_SIZE, 0, 0, IMAGE_SIZE, IMAGE_SIZE
    return Row(name, name, source, "train", None, None, None, image, "", *sizes, objects, [])


def generate_corpus(directory: Path) -> None:
    generator, index = (
        np.random.default_rng(0),
        CorpusIndex(counts=Counts(images_read=2 * ROW_COUNT)),
    )
    for position, indices in enumerate(np.array_split(np.arange(ROW_COUNT), SOURCE_COUNT)):
        source = f"source-{position}"
        rows = [generate_row(source, row, generator) for row in indices.tolist()]
        drops = [
            Drop(source, f"{row.image_id}.next", None, "dedup", "redundant frame", row.image_id)
            for row in rows
        ]
        boxes = write_shard(rows, "uavde", directory / "uavde" / "train")
        index.shards += filter(None, [boxes, write_drops(source, [drops], directory / "dropped")])
        counts = Counts(2 * len(rows), len(rows), len(rows), 0, sum(len(r.objects) for r in rows))
        counts.images_dropped = {"redundant frame": len(drops)}
        index.sources.append(SourceEntry(source, "cod", None, None, None, None, None, {}, counts))
    (directory / "corpus.json").write_bytes(index.encode())


def repeat_corpus(corpus: Path, directory: Path) -> None:
    index = read_index(corpus)
    repeat_count = math.ceil(ROW_COUNT / index.counts.rows)
    index.shards = [shard for shard in index.shards for _ in range(repeat_count)]
    index.counts = sum([index.counts] * repeat_count, Counts())
    for entry in index.sources:
        entry.counts = sum([entry.counts] * repeat_count, Counts())
    directory.mkdir()
    for name in {shard.dataset for shard in index.shards}:
        (directory / name).symlink_to(corpus.resolve() / name)
    (directory / "corpus.json").write_bytes(index.encode())


def measure_report(directory: Path) -> None:
    start = time.process_time()
    report = write_report(directory, lambda _: Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE)))
    print(
        f"{time.process_time() - start:.1f} s of CPU time, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB peak memory, "
        f"a page of {report.stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    if (corpus / "corpus.json").exists():
        measure_report(corpus)
    else:
        repeat_corpus(Path(sys.argv[2]), corpus) if sys.argv[2:] else generate_corpus(corpus)
        subprocess.run([sys.executable, *sys.argv], check=True)  # excludes generation from the peak
