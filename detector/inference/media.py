"""Reads the images and video frames under a path, and writes annotated copies."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from natsort import natsorted
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import load_image
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from labelengine.imaging.video import SAFE_OPEN_OPTIONS, sample_frames

RESULTS_DIRECTORY, RESULTS_FILE = "detections", "detections.json"
_ALL_FRAMES_FPS = 1e6
_JPEG_MAX_SIZE = 65_500


class Frame(NamedTuple):
    file: Path
    number: int | None  # in a video, from 0
    image: Image.Image  # upright RGB


def list_media_files(path: Path) -> dict[Path, Path]:
    """Maps each image and video at or under `path` to its relative path.

    Skips hidden files and the output directories of earlier runs.
    """
    if path.is_file():
        return {path: Path(path.name)}
    if not path.is_dir():
        raise LabelEngineError(f"{path} does not exist. Pass an image, a video or a directory.")
    results = {file.parent for file in path.rglob(f"{RESULTS_DIRECTORY}*/{RESULTS_FILE}")}
    names = [
        file.relative_to(path)
        for file in path.rglob("*")
        if file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
        and file.is_file()
        and results.isdisjoint(file.parents)
    ]
    visible_names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    if not visible_names:
        raise LabelEngineError(f"{path} contains no image or video. Pass another directory.")
    return {path / name: name for name in natsorted(visible_names)}


def read_frames(file: Path, fps: float | None) -> Iterator[Frame]:
    """Raises BadFileError, for a video after yielding the frames before the error."""
    if file.suffix.lower() in VIDEO_SUFFIXES:
        for number, image in sample_frames(file, fps or _ALL_FRAMES_FPS):
            yield Frame(file, number, image)
    else:
        yield Frame(file, None, load_image(file))


@contextmanager
def open_frame_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Saves one file's frames at `path`, as an image or as a video with the same timing."""
    with ExitStack() as stack:
        write_video_frame: Callable[[Frame], None] | None = None

        def write(frame: Frame) -> None:
            nonlocal write_video_frame
            if frame.number is None:
                fits_jpeg = max(frame.image.size) <= _JPEG_MAX_SIZE
                suffixes = (".jpg", ".jpeg", ".png") if fits_jpeg else (".png",)
                frame.image.save(get_unused_path(path, suffixes), quality=92)
                return
            write_video_frame = write_video_frame or stack.enter_context(
                _open_video_writer(get_unused_path(path, (".mp4",)), frame)
            )
            write_video_frame(frame)

        yield write


@contextmanager
def _open_video_writer(path: Path, first: Frame) -> Iterator[Callable[[Frame], None]]:
    with av.open(first.file.absolute(), options=SAFE_OPEN_OPTIONS) as source:
        guessed_rate = source.streams.video[0].guessed_rate or 25
    rate = Fraction(guessed_rate.numerator, guessed_rate.denominator)
    with av.open(path.absolute(), "w") as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = (
            length + length % 2 for length in first.image.size
        )
        stream.codec_context.pix_fmt = "yuv420p"

        def write(frame: Frame) -> None:
            video_frame = av.VideoFrame.from_image(frame.image)
            video_frame.pts, video_frame.time_base = frame.number, 1 / rate
            container.mux(stream.encode(video_frame))

        try:
            yield write
        finally:
            container.mux(stream.encode())


def get_unused_path(path: Path, suffixes: tuple[str, ...]) -> Path:
    """Another format keeps its old suffix too, so `a.tif` and `a.jpg` stay two files."""
    while path.suffix.lower() not in suffixes or path.exists():
        path = path.with_name(path.name + suffixes[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
