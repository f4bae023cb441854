"""For a dry run: processes a sample of a source's files, and extrapolates their cost."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from labelengine.core.records import Sample
from labelengine.core.windows import get_covering_windows
from labelengine.errors import LabelEngineError
from labelengine.execution.hardware import Hardware
from labelengine.execution.jobs import JobGroup
from labelengine.imaging.decoding import encode_jpeg
from labelengine.manifest import Manifest
from labelengine.recipes.download_plan import estimate_download
from labelengine.settings.data import TileSettings
from labelengine.sources.context import StageContext
from labelengine.sources.entries import Entry
from labelengine.sources.samples import FRAME_QUALITY, read_entry
from labelengine.stages.base import sum_forecast
from labelengine.stages.tile import create_rows, is_tiled, split_into_tiles
from labelengine.storage import FileStat, hash_file, hash_to_unit_interval

ROW_BYTES = 1000  # of a row's stored results and columns, without pixels
_MAX_TRIAL_COUNT = 24
_MAX_TRIAL_SECONDS = 1.5
_TRIAL_FRAME_COUNT = 2
# What the trials leave out: planning, Parquet encoding and the report.
_SECONDS_PER_IMAGE, _SECONDS_PER_BOX = 4e-4, 1e-5
# For a source without files. Measured on 420 VisDrone images.
_READ_MICROSECONDS_PER_PIXEL, _TILING_MICROSECONDS_PER_PIXEL = 0.003, 0.02
_BYTES_PER_TILE_PIXEL = 0.35


def forecast_entries(
    manifest: Manifest, entries: list[Entry], stats: dict[str, FileStat], context: StageContext
) -> Counter[str]:
    """Returns upper bounds of the work that the unread `entries` bring to each stage."""
    context = context.with_tiling(manifest.tiles)
    forecast: Counter[str] = Counter()
    for is_video, measure in ((False, _measure_image), (True, _measure_video)):
        group = [entry for entry in entries if entry.is_video == is_video]
        measured: Counter[str] = Counter()
        for entry in sample_items(group):
            with suppress(LabelEngineError, OSError):  # the build reports it
                measured.update(
                    measure(manifest, entry, context), file_bytes=stats[entry.path].size
                )
        forecast += extrapolate_work(measured, sum(stats[entry.path].size for entry in group))
    for entry in entries:
        image_count = _count_images(manifest, entry, context)
        is_unlabelled = not entry.labelled and (entry.is_video or manifest.unlabelled == "cod")
        forecast["images"] += image_count
        forecast["sequence_frames"] += image_count * (entry.sequence is not None)
        forecast["unlabelled_images"] += image_count * (is_unlabelled or manifest.find_objects)
    if manifest.vague_labels:  # a rare class can be absent from the sample
        min_count = math.ceil(forecast["images"] / _MAX_TRIAL_COUNT)
        forecast["vague_boxes"] = max(forecast["vague_boxes"], min_count)
    return forecast


def forecast_manifest(manifest: Manifest, tiles: TileSettings) -> Counter[str]:
    """Returns the work of a source without files, from its stated sizes and the paper's counts."""
    download, file_count = estimate_download([manifest]), manifest.official_images or 0
    if not file_count:
        return Counter()
    row_count = manifest.paper.get("images", file_count)
    image_count = min(file_count, row_count) if manifest.deduplicates else file_count
    pixels_per_image = download.pixel_count / file_count
    if manifest.tiles and manifest.image_size and is_tiled(*manifest.image_size, tiles):
        row_count = max(row_count, image_count)
        shard_bytes = row_count * tiles.size**2 * _BYTES_PER_TILE_PIXEL
        write_microseconds = image_count * pixels_per_image * _TILING_MICROSECONDS_PER_PIXEL
    else:
        row_count, write_microseconds = image_count, 0
        shard_bytes = download.download_bytes * image_count / file_count
    has_sequences = manifest.sequence or any("{sequence" in text for text in manifest.images)
    box_count = manifest.paper.get("instances", 0)
    return Counter(
        images=image_count,
        sequence_frames=file_count if has_sequences or manifest.videos else 0,
        unlabelled_images=image_count * manifest.find_objects,
        vague_boxes=box_count if manifest.vague_labels else 0,
        rows=row_count,
        boxes=box_count,
        shard_bytes=round(shard_bytes),
        read_microseconds=round(download.pixel_count * _READ_MICROSECONDS_PER_PIXEL),
        write_microseconds=round(write_microseconds),
    )


def sample_items[Item](items: Sequence[Item]) -> Iterator[Item]:
    """Yields evenly spaced `items` in a shuffled order, until the CPU time limit."""
    step = max(1, len(items) // _MAX_TRIAL_COUNT)
    deadline = time.process_time() + _MAX_TRIAL_SECONDS
    for index in sorted(range(0, len(items), step), key=hash_to_unit_interval):
        yield items[index]
        if time.process_time() > deadline:
            return


def extrapolate_work(measured: Mapping[str, int], file_bytes: int) -> Counter[str]:
    factor = file_bytes / (measured.get("file_bytes") or 1)
    return Counter({quantity: round(value * factor) for quantity, value in measured.items()})


def estimate_cpu_seconds(group: JobGroup, measured_quantity: str, hardware: Hardware) -> float:
    seconds = (
        sum_forecast(group, measured_quantity) / 1e6
        + group.image_count * _SECONDS_PER_IMAGE
        + sum_forecast(group, "boxes") * _SECONDS_PER_BOX
    )
    return seconds / hardware.core_count


def measure_writing(sample: Sample, context: StageContext) -> Counter[str]:
    start_time, settings = time.process_time(), context.settings.tiles
    if sample.find_objects:  # the models may find an object in every tile
        sample = replace(sample, complete_for=["any"])
        settings = settings.model_copy(update={"empty_share": 1})
    rows = create_rows(sample, split_into_tiles(sample, settings)[0], "train", context)
    sizes = [(len(row.image.bytes), len(row.objects)) for row in rows]
    return Counter(
        rows=len(sizes),
        shard_bytes=sum(byte_count for byte_count, _ in sizes),
        boxes=sum(box_count for _, box_count in sizes),
        write_microseconds=_get_elapsed_microseconds(start_time),
    )


def _measure_image(manifest: Manifest, entry: Entry, context: StageContext) -> Counter[str]:
    if entry.members:  # reading a table would extract its images, and a dry run writes nothing
        size, count = (context.root / entry.path).stat().st_size, len(entry.members)
        return Counter(rows=count, shard_bytes=size, frame_bytes=size)
    read_entry(manifest, entry, "", context)  # warms up imports and the page cache
    start_time = time.process_time()
    samples, _ = read_entry(manifest, entry, hash_file(context.root / entry.path), context)
    work = Counter(read_microseconds=_get_elapsed_microseconds(start_time))
    for sample in samples:
        vague_count = sum(item.label in manifest.vague_labels for item in sample.objects)
        work.update(measure_writing(sample, context), vague_boxes=vague_count)
    return work


def _measure_video(manifest: Manifest, entry: Entry, context: StageContext) -> Counter[str]:
    from labelengine.imaging.video import sample_frames

    frames = sample_frames(context.root / entry.path, context.settings.video.fps)
    _, frame = next(frames)
    start_time = time.process_time()
    decoded_count = sum(1 for _ in islice(frames, _TRIAL_FRAME_COUNT))
    decode_time = _get_elapsed_microseconds(start_time) // max(1, decoded_count)
    start_time = time.process_time()
    frame_bytes = len(encode_jpeg(frame, FRAME_QUALITY))
    encode_time = _get_elapsed_microseconds(start_time)
    tile_count, area_ratio = _measure_tiles(*frame.size, context.settings.tiles)
    work_per_frame = {
        "read_microseconds": decode_time + 2 * encode_time,
        "frame_bytes": frame_bytes,
        "rows": tile_count,
        "shard_bytes": frame_bytes * area_ratio,
        "write_microseconds": 2 * encode_time * area_ratio * (tile_count > 1),
    }
    frame_count = _count_images(manifest, entry, context)
    return Counter({key: round(value * frame_count) for key, value in work_per_frame.items()})


def _measure_tiles(width: int, height: int, settings: TileSettings) -> tuple[int, float]:
    """Returns the tile count, and the ratio of the tiles' total area to the image's."""
    if not is_tiled(width, height, settings):
        return 1, 1
    windows = get_covering_windows(width, height, settings.size, settings.overlap)
    return len(windows), sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in windows) / (width * height)


def _count_images(manifest: Manifest, entry: Entry, context: StageContext) -> int:
    if not entry.is_video or (entry.members and manifest.unlabelled != "cod"):
        return len(entry.members) or 1
    from labelengine.imaging.video import get_duration_seconds

    seconds = get_duration_seconds(manifest.root / entry.path)
    return len(entry.members) + math.ceil(seconds * context.settings.video.fps)


def _get_elapsed_microseconds(start_time: float) -> int:
    return round((time.process_time() - start_time) * 1e6)
