"""Decodes video frames at a constant rate, one frame in memory at a time."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image

from labelengine.core.drop_reasons import UNDECODABLE_VIDEO
from labelengine.errors import BadFileError, raise_if_transient
from labelengine.storage import Location

# A playlist with a video's suffix would make FFmpeg open other files and URLs.
SAFE_OPEN_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf,h264,hevc",
    "protocol_whitelist": "file",
}
_ROTATIONS = {
    90: Image.Transpose.ROTATE_90,
    180: Image.Transpose.ROTATE_180,
    270: Image.Transpose.ROTATE_270,
}


class Frame(NamedTuple):
    number: int  # counted from 0
    seconds: float  # since the first frame
    image: Image.Image


def sample_frames(file: Location, fps: float) -> Iterator[tuple[int, Image.Image]]:
    return ((frame.number, frame.image) for frame in decode_frames(file, fps))


def decode_frames(
    file: Location, fps: float | None, indices: Collection[int] = ()
) -> Iterator[Frame]:
    """The first frame of every 1/`fps` seconds (all for `math.inf`), and those at `indices`.

    Raises BadFileError at corrupt data, after yielding the frames before it.
    """
    count, indices = 0, set(indices)
    last_index = math.inf if fps else max(indices, default=0)
    rate = Fraction(min(fps or 0, 1e9)).limit_denominator(1_000_000)
    try:
        with _open_container(file) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise _make_decode_error(file, "it has no video stream")
            stream.codec_context.thread_type = "AUTO"
            start: Fraction | None = None
            last_interval = -1 if fps else 0
            for count, frame in enumerate(container.decode(stream), 1):
                timestamp = _get_timestamp(frame, count - 1, stream)
                start = timestamp if start is None else start
                # Timestamps are rounded, so an interval starts one millisecond early.
                interval = int((timestamp - start + Fraction(1, 1000)) * rate)
                if (interval != last_interval or count - 1 in indices) and not frame.is_corrupt:
                    last_interval = interval
                    image = _convert_to_display_image(frame, stream)
                    yield Frame(count - 1, float(timestamp - start), image)
                if count > last_index:
                    break
            if not count:
                raise _make_decode_error(file, "it has no frames")
    except (av.FFmpegError, OSError) as error:
        raise_if_transient(error, file)
        position = f" after frame {count:,}" if count else ""
        raise _make_decode_error(file, f"{error.strerror}{position}") from error


def get_duration_seconds(file: Location) -> float:
    """The duration in the container's header, or 0."""
    try:
        with _open_container(file) as container:
            return (container.duration or 0) / av.time_base
    except (av.FFmpegError, OSError):
        return 0


@contextmanager
def _open_container(file: Location) -> Iterator[av.container.InputContainer]:
    with file.open("rb") as stream:
        source = file.absolute() if isinstance(file, Path) else stream
        with av.open(source, "r", options=SAFE_OPEN_OPTIONS) as container:
            yield container


def _get_timestamp(frame: av.VideoFrame, index: int, stream: av.VideoStream) -> Fraction:
    if frame.pts is not None and (base := frame.time_base):
        return Fraction(frame.pts * base.numerator, base.denominator)
    rate = stream.guessed_rate or Fraction(25)
    return Fraction(index * rate.denominator, rate.numerator)


def _convert_to_display_image(frame: av.VideoFrame, stream: av.VideoStream) -> Image.Image:
    """Applies the sample aspect ratio and the rotation, as a player does."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    image = frame.to_image(width=width, height=frame.height)
    rotation = _ROTATIONS.get(frame.rotation % 360)
    return image if rotation is None else image.transpose(rotation)


def _make_decode_error(file: Location, cause: str) -> BadFileError:
    detail = f"{file} does not decode ({cause}). Copy or export it again."
    return BadFileError(UNDECODABLE_VIDEO, detail)
