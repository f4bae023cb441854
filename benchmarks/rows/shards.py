"""A labelled source to Parquet: read, check the pixels, fingerprint, write."""

import hashlib
import io
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA_DIRECTORY, Benchmark, Candidate, Metrics, Timer
from benchmarks.inputs import VISDRONE_CLASSES, remove_directory, time_build, write_yolo_source

CORE_COUNT = len(os.sched_getaffinity(0))


def prepare_inputs(count: int, directory: Path) -> None:
    files = [
        *DATA_DIRECTORY.glob("cats-vehicles/images/*"),
        *DATA_DIRECTORY.glob("hit-uav/rotate_xml/JPEGImages/*"),
    ]
    write_yolo_source(directory, [file.read_bytes() for file in sorted(files)], count, max_boxes=10)
    (directory / "data.yaml").write_text(f"names: {VISDRONE_CLASSES}")


def time_subprocess(job: str, directory: Path, timer: Timer) -> Metrics:
    import pyarrow.dataset

    output_directory = remove_directory(directory / "peer")
    with timer:
        subprocess.run(
            [sys.executable, "-m", __name__, job, directory, output_directory], check=True
        )
    labels = pyarrow.dataset.dataset(list(output_directory.glob("*.parquet"))).to_table(["labels"])[
        "labels"
    ]
    remove_directory(output_directory)
    return {"rows": len(labels), "objects": sum(map(len, labels.to_pylist()))}


def generate_rows(items: list[tuple[str, list, list]]) -> Iterator[dict]:
    from PIL import Image

    from labelengine.imaging.perceptual_hash import compute_perceptual_hash

    for path, boxes, labels in items:
        content = Path(path).read_bytes()
        yield {
            "image": {"bytes": content, "path": path},
            "sha256": hashlib.sha256(content).hexdigest(),
            "phash": compute_perceptual_hash(Image.open(io.BytesIO(content))),
            "boxes": boxes,
            "labels": labels,
        }


def run_peer(directory: Path, output_directory: Path) -> None:
    import datasets
    import supervision

    datasets.disable_progress_bars()
    source = supervision.DetectionDataset.from_yolo(
        str(directory / "images"), str(directory / "labels"), str(directory / "data.yaml")
    )
    items = [
        (path, detections.xyxy.tolist(), [source.classes[index] for index in detections.class_id])
        for path, detections in source.annotations.items()
    ]
    rows = datasets.Dataset.from_generator(
        generate_rows,
        gen_kwargs={"items": items},
        cache_dir=str(output_directory / "cache"),
        num_proc=CORE_COUNT,
        fingerprint="benchmark",  # skips the hashing of `items`
    )
    rows.to_parquet(output_directory / "rows.parquet")


def write_baseline_shard(files: list[Path], target: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from PIL import Image

    contents, labels = [file.read_bytes() for file in files], []
    for file, content in zip(files, contents, strict=True):
        image = Image.open(io.BytesIO(content))
        image.draft("L", (image.width // 8, image.height // 8))
        image.load()
        labels.append((file.parents[1] / "labels" / f"{file.stem}.txt").read_text().splitlines())
    table = pa.table({"image": contents, "labels": labels})
    pq.write_table(table, target, compression="none", use_dictionary=False, write_statistics=False)


def run_baseline(directory: Path, output_directory: Path) -> None:
    output_directory.mkdir()
    files = sorted((directory / "images").iterdir())
    starts = range(0, len(files), 500)
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        parts = [files[start : start + 500] for start in starts]
        list(
            pool.map(
                write_baseline_shard,
                parts,
                [output_directory / f"{start}.parquet" for start in starts],
            )
        )


def check_counts(metrics: dict[str, Metrics]) -> str:
    counts = {(candidate["rows"], candidate["objects"]) for candidate in metrics.values()}
    assert len(counts) == 1, counts
    return "Every candidate wrote {:,} rows with {:,} boxes.".format(*counts.pop())


ROWS = [
    Benchmark(
        f"shards-{count}",
        f"Labelled source to shards, {count:,} JPEGs of 640 px, whole command, all cores",
        {
            "labelengine": Candidate("labelengine build", time_build),
            "peer": Candidate(
                "supervision, Pillow and datasets", partial(time_subprocess, "peer"), 2
            ),
            "baseline": Candidate(
                "Baseline: read, decode at 1/8, write", partial(time_subprocess, "baseline"), 0.67
            ),
        },
        check_counts,
        partial(prepare_inputs, count),
        needs_data=True,
    )
    for count in (2_000, 50_000)
]

if __name__ == "__main__":
    {"peer": run_peer, "baseline": run_baseline}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
