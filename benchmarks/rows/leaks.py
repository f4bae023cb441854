"""Copies of hold-out images: recall by kind, false positives, and cost at a tenth of full size.

The hold-outs are 200 real images, and sheared versions of them up to `HOLDOUT_COUNT`. Feature
extraction is linear, and is timed on the distinct source images. The search repeats the unrelated
images' features up to `SOURCE_COUNT`.
"""

import itertools
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace
from PIL import Image, ImageOps

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import remove_directory, write_manifest

SOURCE_COUNT, HOLDOUT_COUNT, SCALE = 24_500, 2_000, 10
# (pattern, step)
HOLDOUT_FILES = (
    ("visdrone-sample/*-val/images/*", 1),
    ("waid/images/valid/*", 1),
    ("au-air/images/*", 8),
    ("icg-semantic-drone/original_images/*", 2),
    ("aeroscapes/JPEGImages/*", 14),
    ("simd/**/*.jpg", 2),
    ("dota/images/*", 1),
)
UNRELATED_FILES = (
    "visdrone-sample/*-train/images/*",
    "hit-uav/rotate_xml/JPEGImages/*",
    "cats-vehicles/images/*",
    "uav123-10fps/data_seq/*/*/*",
)
RANDOM = random.Random(0)


def crop_image(image: Image.Image) -> Image.Image:
    left, top, right, bottom = (round(RANDOM.uniform(0.02, 0.1) * n) for n in image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def cut_tile(image: Image.Image, size: int) -> Image.Image:
    width, height = (min(size, length // 2) for length in image.size)
    x, y = RANDOM.randint(0, image.width - width), RANDOM.randint(0, image.height - height)
    return image.crop((x, y, x + width, y + height))


TRANSFORMS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "rotated": lambda image: image.rotate(RANDOM.choice((90, 180, 270)), expand=True),
    "tilted": lambda image: image.rotate(RANDOM.uniform(5, 45), Image.Resampling.BILINEAR),
    "letterboxed": lambda image: ImageOps.pad(image, (640, 640), color="grey"),
    "cropped": crop_image,
    "cropped and stretched": lambda image: crop_image(image).resize((640, 640)),
    "tiled": lambda image: cut_tile(image, 640),
    "tiled at 256 px": lambda image: cut_tile(image, 256),
}


def prepare_inputs(directory: Path) -> None:
    from labelengine.imaging.video import sample_frames

    holdout, source = directory / "holdout/images", directory / "source/images"
    for path in holdout, *(source / kind for kind in (*TRANSFORMS, "video frames", "unrelated")):
        path.mkdir(parents=True)

    def save_image(image: Image.Image, path: Path) -> None:
        image.save(path.with_suffix(".jpg"), quality=RANDOM.randint(60, 95))

    paths = [p for glob, step in HOLDOUT_FILES for p in sorted(DATA_DIRECTORY.glob(glob))[::step]]
    for index, path in enumerate(paths):
        (holdout / f"{index}{path.suffix}").symlink_to(path)
        image = Image.open(path).convert("RGB")
        for kind, transform in TRANSFORMS.items():
            save_image(transform(image), source / kind / str(index))
        image = image.resize((1024, 540))
        for filler in range(len(paths) + index, HOLDOUT_COUNT, len(paths)):
            shear = RANDOM.uniform(0.5, 1)
            matrix = 0.45, shear, 0, 0, RANDOM.uniform(0.6, 1), 0
            sheared = image.transform(
                image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
            save_image(sheared, holdout / str(filler))
    (video,) = DATA_DIRECTORY.glob("video/*.mp4")
    (holdout / video.name).symlink_to(video)
    for number, frame in sample_frames(video, 7):
        save_image(
            crop_image(frame) if number % 2 else frame, source / "video frames" / str(number)
        )
    paths = [path for glob in UNRELATED_FILES for path in sorted(DATA_DIRECTORY.glob(glob))]
    for index, (path, transform) in enumerate(zip(paths, itertools.cycle(TRANSFORMS.values()))):
        (source / "unrelated" / f"{index}{path.suffix}").symlink_to(path)
        save_image(transform(Image.open(path)), source / "unrelated" / f"{index}-transformed")
    for path in holdout, source:
        write_manifest(path.parent)


def time_search(directory: Path, timer: Timer) -> Metrics:
    import cv2

    from labelengine.core.records import Sample
    from labelengine.deduplication.feature_cache import cache_features
    from labelengine.deduplication.holdouts import describe_holdouts, find_holdout_copies
    from labelengine.recipes.targets import resolve_targets
    from labelengine.settings import Settings
    from labelengine.sources.context import StageContext
    from labelengine.stages.read import read_source
    from labelengine.storage import ResultStore

    cv2.setNumThreads(1)
    settings, work_dir = Settings(), remove_directory(directory / "work")
    store, cpu_seconds = ResultStore(work_dir), {}

    def read_samples(name: str) -> tuple[list[Sample], StageContext]:
        (selection,) = resolve_targets([directory / name / "source.yaml"], None).sources
        context = StageContext(selection.manifest.root, work_dir, settings)
        return list(read_source(selection, settings, work_dir)), context

    @contextmanager
    def measure_cpu(step: str) -> Iterator[None]:
        start = time.process_time()
        yield
        cpu_seconds[step] = time.process_time() - start

    (holdouts, holdout_context), (samples, context) = map(read_samples, ("holdout", "source"))
    unrelated = itertools.cycle(sample for sample in samples if "/unrelated/" in sample.id)
    repeats = [replace(next(unrelated), id=str(n)) for n in range(SOURCE_COUNT - len(samples))]
    copies = {}
    with timer:
        with measure_cpu("holdouts"):
            store.write("holdouts", describe_holdouts(holdouts, holdout_context, has_files=True))
        with measure_cpu("features"):
            cache_features(samples, context)
        with measure_cpu("search"):
            for batch in itertools.batched(samples + repeats, 2048, strict=False):
                copies |= find_holdout_copies(
                    batch, context, ["holdouts"], settings.holdout.max_bits
                )
    (directory / "copies.json").write_text(json.dumps(copies, indent=0))
    return {
        "cpu_seconds": cpu_seconds,
        "totals": Counter(sample.path.split("/")[1] for sample in samples),
        "dropped": Counter(sample.path.split("/")[1] for sample in samples if sample.id in copies),
    }


def check_recall(metrics: dict[str, Metrics]) -> str:
    seconds, totals, dropped = (metrics["engine"][k] for k in ("cpu_seconds", "totals", "dropped"))
    feature_seconds = seconds["features"] / sum(totals.values())
    # The search compares every source partition with every hold-out index.
    projected = SCALE * (
        seconds["holdouts"] + feature_seconds * SOURCE_COUNT + SCALE * seconds["search"]
    )
    counts = ", ".join(f"{kind} {dropped.get(kind, 0)} of {totals[kind]}" for kind in totals)
    summary = (
        f"Dropped: {counts}. CPU time: {seconds['holdouts']:.0f} s for the hold-outs, "
        f"{feature_seconds * 1000:.0f} ms for a source image's features, {seconds['search']:.0f} s "
        f"for the search. Projected at {SCALE} times both counts: {projected / 3600:.1f} CPU hours."
    )
    required_kinds = totals.keys() - {"unrelated"}
    assert "unrelated" not in dropped, summary
    assert all(dropped.get(kind, 0) >= 0.98 * totals[kind] for kind in required_kinds), summary
    return summary


ROW = Benchmark(
    "leaks",
    f"{SOURCE_COUNT:,} images against {HOLDOUT_COUNT:,} hold-out images and a video",
    {"engine": Candidate("Hashes, local features and a geometric check, one core", time_search)},
    check_recall,
    prepare_inputs,
    rounds=1,
    needs_data=True,
)
