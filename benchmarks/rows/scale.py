"""How time and memory grow with the input. These rows have no peer."""

import io
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer, run_labelengine
from benchmarks.inputs import remove_directory, time_build, write_manifest, write_yolo_source

COUNTS = (25_000, 250_000)
IMAGE_SIZE = 20_000


def write_small_images(directory: Path) -> None:
    images = []
    for file in sorted(DATA_DIRECTORY.glob("au-air/images/*")):
        Image.open(file).resize((192, 108)).save(buffer := io.BytesIO(), "JPEG")
        images.append(buffer.getvalue())
    for count in COUNTS:
        write_yolo_source(directory / str(count), images, count, max_boxes=10)


def build_small_images(count: int, directory: Path, timer: Timer) -> Metrics:
    return time_build(directory / str(count), timer)


def write_large_files(directory: Path) -> None:
    photo = Image.open(next(DATA_DIRECTORY.glob("unlabelled/dji-photos/*")))
    photo.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.NEAREST).save(
        buffer := io.BytesIO(), "JPEG"
    )
    write_yolo_source(directory / "image", [buffer.getvalue()], 1, max_boxes=1000)

    (directory / "video").mkdir()
    with av.open(directory / "video/flight.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=1, width=3840, height=2160)
        for step in range(120):
            frame = photo.crop((step, 0, step + 3840, 2160))
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    write_manifest(directory / "video")


def build_image(directory: Path, timer: Timer) -> Metrics:
    return time_build(directory / "image", timer)


def read_video(directory: Path, timer: Timer) -> Metrics:
    corpus = remove_directory(directory / "corpus")
    with timer:
        run_labelengine(
            "build", directory / "video/source.yaml", "--out", corpus, "--until", "read"
        )
    return {"frames": len(list(corpus.glob(".work/frames/*/*")))}


def match_holdouts(directory: Path, timer: Timer) -> Metrics:
    from labelengine.imaging.perceptual_hash import find_nearest_hashes

    generator = np.random.default_rng(0)
    hashes = [generator.bytes(32) for _ in range(245_000)]
    holdout_hashes = [generator.bytes(32) for _ in range(19_000)] + hashes[::245]
    with timer:
        return {"pairs": len(list(find_nearest_hashes(hashes, holdout_hashes, 32)))}


def check_row_counts(metrics: dict[str, Metrics]) -> str:
    assert [candidate["rows"] for candidate in metrics.values()] == list(COUNTS)
    return f"The larger corpus has {metrics[str(COUNTS[1])]['objects']:,} boxes."


def check_large_files(metrics: dict[str, Metrics]) -> str:
    assert (metrics["video"]["frames"], metrics["holdouts"]["pairs"]) == (120, 1000), metrics
    return (
        f"The image gave {metrics['image']['rows']} tiles; one decoded copy of it is "
        f"{4 * IMAGE_SIZE**2 / 1e9} GB. All 1,000 planted copies were found."
    )


ROWS = [
    Benchmark(
        "scale-images",
        "Many small images with ten boxes each, whole command",
        {str(n): Candidate(f"{n:,} images", partial(build_small_images, n)) for n in COUNTS},
        check_row_counts,
        write_small_images,
        rounds=1,
        needs_data=True,
    ),
    Benchmark(
        "scale-large",
        "Large inputs",
        {
            "image": Candidate(f"Building one image of {IMAGE_SIZE:,} px a side", build_image),
            "video": Candidate("Taking 120 frames from a 4K video", read_video),
            "holdouts": Candidate("245,000 hashes against 20,000", match_holdouts),
        },
        check_large_files,
        write_large_files,
        rounds=1,
        needs_data=True,
    ),
]
