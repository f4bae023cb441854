"""Shards to augmented training batches, in one process, with `cage-s`'s default transforms.

The peers stream the same shards through `datasets`, into our code for placing, colouring and
prompting. One reads four rows for each mosaic. The other shares rows among mosaics, as we do.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer, run_labelengine
from benchmarks.inputs import write_yolo_source
from detector.data.batch import Batch, collate_samples
from detector.data.corpus import CorpusDataset, Example
from detector.data.placement import ImagePyramid
from detector.data.prompts import PromptSampler
from detector.data.sampler import MOSAIC_BLOCK_SIZE, StepBatchSampler
from detector.data.samples import MosaicTile, TrainingSet
from detector.settings.training import resolve_train_settings
from labelengine.vocabulary import Vocabulary

IMAGES, STEPS, BATCH = 800, 5, 32
SOURCES = ("visdrone-det", "au-air", "uavvaste", "seadronessee", "aeroscapes", "hit-uav")


def prepare_corpus(directory: Path) -> None:
    files = [
        file for name in SOURCES for file in sorted((DATA_DIRECTORY / name).rglob("*.jpg"))[:4]
    ]
    write_yolo_source(directory, [file.read_bytes() for file in files], IMAGES, max_boxes=100)
    options = "--set", "captions.count=0", "--set", "tiles.enabled=false"
    run_labelengine("build", directory / "source.yaml", "--out", directory / "corpus", *options)


def make_training_set(directory: Path) -> TrainingSet:
    settings = resolve_train_settings({"model": "cage-s", "batch_size": BATCH})
    rows = CorpusDataset(directory / "corpus")
    vocabulary = Vocabulary.read(rows.directory / "vocabulary.json")
    prompt_sampler = PromptSampler(rows.summarize(), vocabulary, settings.prompts)
    return TrainingSet(rows, prompt_sampler, settings)


def measure(batches: Iterator[Batch], timer: Timer) -> Metrics:
    next(batches)  # fills the peer's shuffle buffer
    with timer:
        results = [(b.images.shape, int(b.box_mask.sum())) for b in islice(batches, STEPS)]
    return {"shapes": [shape for shape, _ in results], "boxes": sum(count for _, count in results)}


def run_product(directory: Path, timer: Timer) -> Metrics:
    samples = make_training_set(directory)
    order = StepBatchSampler(samples.settings, IMAGES, range(STEPS + 1))
    return measure((collate_samples([samples[key] for key in keys]) for keys in order), timer)


def to_mosaic_tile(row: dict) -> MosaicTile:
    objects, image = row["objects"], row["image"]
    example = Example(
        **{key: row[key] for key in ("image_id", "source", "width", "height", "complete_for")},
        encoded=b"",
        boxes=np.array([item["bbox"] for item in objects], np.float32).reshape(-1, 4),
        labels=np.array([item["label"] for item in objects], object),
        ignore=np.array([item["ignore"] for item in objects], bool),
        caption=None,
        phrases=[],
    )
    return MosaicTile(example, ImagePyramid(image, min(image.size)).render)


def group_new_rows(rows: Iterator[MosaicTile], _: Generator) -> Iterator[list[MosaicTile]]:
    while True:
        yield list(islice(rows, 4))


def group_shared_rows(rows: Iterator[MosaicTile], rng: Generator) -> Iterator[list[MosaicTile]]:
    while block := list(islice(rows, MOSAIC_BLOCK_SIZE)):
        for tile in block:
            yield [tile, *(block[number] for number in rng.integers(len(block), size=3))]


def run_streaming(mosaics: Callable, directory: Path, timer: Timer) -> Metrics:
    os.environ |= {"HF_HOME": str(directory / "cache"), "HF_HUB_OFFLINE": "1"}
    import datasets

    samples, rng = make_training_set(directory), np.random.default_rng(0)
    stream = datasets.load_dataset(
        str(directory / "corpus"), "uavde", split="train", streaming=True
    )
    rows = map(to_mosaic_tile, stream.shuffle(seed=0, buffer_size=2 * MOSAIC_BLOCK_SIZE))
    composed = (
        samples.compose_sample(tiles, samples.settings.image_size, rng)
        for tiles in mosaics(rows, rng)
    )
    return measure(
        (collate_samples(list(islice(composed, BATCH))) for _ in range(STEPS + 1)), timer
    )


def check_results(metrics: dict[str, Metrics]) -> str:
    actual, expected = metrics["ours"], metrics["sharing"]
    assert actual["shapes"] == expected["shapes"] == [[BATCH, 640, 640, 3]] * STEPS
    assert actual["boxes"] > 0.85 * expected["boxes"], "our batches hold fewer boxes"
    return (
        f"Batches of the same shape, with {actual['boxes']:,} boxes against "
        f"{expected['boxes']:,} in other random mosaics. Ours are fully shuffled; the peer's "
        "within a buffer."
    )


ROW = Benchmark(
    "batches",
    f"Shards to training batches: {STEPS * BATCH} mosaics of 640 px, one process",
    {
        "ours": Candidate("TrainingSet", run_product),
        "datasets": Candidate(
            "`datasets` streaming, four rows a mosaic",
            partial(run_streaming, group_new_rows),
            target=2,
        ),
        "sharing": Candidate(
            "`datasets` streaming, rows shared", partial(run_streaming, group_shared_rows), target=2
        ),
    },
    check_results,
    prepare_corpus,
    needs_data=True,
)
