"""`labelengine detect`"""

import itertools
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from flows.cli.console import stderr
from flows.cli.options import AsJson
from labelengine.errors import BadFileError, LabelEngineError

if TYPE_CHECKING:
    from detector.inference.detections import Detections
    from detector.inference.media import Frame

Fraction = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]


def command(
    run: Path,
    path: Path,
    /,
    *,
    prompts: str | None = None,
    out: Path | None = None,
    format: Literal["json", "coco", "yolo"] = "json",
    threshold: Fraction = None,
    iou: Fraction = None,
    labels: Literal["best", "all"] | None = None,
    size: int | None = None,
    tile: int | None = None,
    fps: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=1000))] = None,
    as_json: AsJson = False,
) -> None:
    """Find objects in images or video, and write annotated copies and detections.json.

    Parameters
    ----------
    run
        A run directory, its model.safetensors, or an exported .onnx file.
    path
        An image, a video, or a directory of them.
    prompts
        What to find, separated by commas. Default: the labels that the model was trained on.
    out
        A new or empty directory. Default: detections, or else detections-2 and so on.
    format
        coco also writes coco.json; yolo also writes labels/ and classes.txt.
    threshold
        The minimum score, from 0 to 1. Default: the run's per-class thresholds, else 0.25.
    iou
        The NMS threshold: of two boxes that overlap more, only the better one is kept.
    labels
        Report an object under its best prompt (the default), or under all that fit.
    size
        The longer side that images are scaled to. Default: as in training.
    tile
        Also search tiles of this many pixels; 0 for none. Default: as in the training corpus.
    fps
        Frames taken per second of video. Default: all.
    """
    from detector.inference.media import RESULTS_DIRECTORY, RESULTS_FILE, list_media_files
    from detector.inference.predictor import Detector
    from detector.inference.results import write_results
    from detector.inference.tiles import validate_tile_size
    from labelengine.storage import parse_local_path

    out = out and parse_local_path(out, "--out")
    files = list_media_files(path)
    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise LabelEngineError(f"{out} is not an empty directory. Choose another --out.")
    names = (RESULTS_DIRECTORY + f"-{number}" * (number > 1) for number in itertools.count(1))
    out = out or next(directory for directory in map(Path, names) if not directory.exists())
    validate_tile_size(tile)
    multi_label = None if labels is None else labels == "all"
    detector = Detector(run, prompts, size=size, iou=iou, multi_label=multi_label)

    failed: list[Path] = []
    out.mkdir(parents=True, exist_ok=True)
    frames = ((frame, frame.image) for frame in _read_frames(files, fps, failed))
    records = _save_copies(detector.detect_many(frames, threshold=threshold, tile=tile), files, out)
    image_count, counts = write_results(records, out, detector.prompts, format)
    if as_json:
        with (out / RESULTS_FILE).open() as results:
            shutil.copyfileobj(results, sys.stdout)
    summary = ", ".join(f"{label} {count:,}" for label, count in counts.most_common())
    summary = summary or "nothing with a score over the threshold"
    images = "1 image" if image_count == 1 else f"{image_count:,} images or frames"
    stderr.print(f"Found {summary} in {images}. Wrote {out}")
    if failed:
        raise LabelEngineError(
            f"{len(failed):,} of {len(files):,} files did not decode: see above."
        )


def _read_frames(files: Iterable[Path], fps: float | None, failed: list[Path]) -> Iterator["Frame"]:
    """A bad file is added to `failed` and skipped."""
    from detector.inference.media import read_frames

    for file in files:
        try:
            yield from read_frames(file, fps)
        except BadFileError as error:
            stderr.print(str(error), style="yellow")
            failed.append(file)


def _save_copies(
    results: Iterable[tuple["Frame", "Detections"]], files: dict[Path, Path], out: Path
) -> Iterator[dict[str, Any]]:
    """Writes the annotated copies, and yields each frame's record."""
    from detector.inference.media import open_frame_writer
    from detector.inference.results import to_record

    groups = itertools.groupby(results, lambda result: result[0].file)
    with stderr.status("") as status:
        for number, (file, file_results) in enumerate(groups, start=1):
            with open_frame_writer(out / files[file]) as save:
                for frame, detections in file_results:
                    save(frame._replace(image=detections.draw(frame.image)))
                    suffix = "" if frame.number is None else f", frame {frame.number:,}"
                    status.update(f"File {number:,} of {len(files):,}{suffix}")
                    yield to_record(files[file], frame, detections)
