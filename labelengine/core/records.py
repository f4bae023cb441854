"""The records that stages exchange. Boxes are float pixel x0, y0, x1, y1, far edge exclusive."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

Box = tuple[float, float, float, float]
Window = tuple[int, int, int, int]
Kind = Literal["fod", "fop", "cod"]
Split = Literal["train", "val", "test"]


class Instance(Struct, array_like=True, gc=False):
    """One box: the fields of the corpus's `objects` column, in the same order."""

    id: int
    bbox: Box
    polygon: tuple[float, ...] | None = None  # x, y, x, y, ...
    visible: float = 1.0
    label: str | None = None
    source_label: str | None = None
    raw_label: str | None = None
    box_by: str = "source"
    label_by: str | None = "source"
    box_score: float | None = None
    label_score: float | None = None
    ignore: bool = False


class ImageReference(Struct, frozen=True, gc=False):
    """The file that holds a sample's pixels, and the transform that makes them upright."""

    file: str  # relative to the source root, or to the work directory if `extracted`
    sha256: str  # of that file
    extracted: bool = False  # a video frame, saved in the work directory
    use_exif: bool = True  # whether labels refer to the image after its EXIF rotation
    border: int = 0  # pixels cropped from each edge
    is_copyable: bool = field(default=False, name="plain")  # into a shard, without re-encoding
    decoder_version: int = 0  # raised for a file type whose decoded pixels change

    @property
    def key(self) -> str:
        """Identifies the pixels, independently of the file's path."""
        key = f"{self.sha256}:{int(self.use_exif)}:{self.border}"
        return f"{key}:{self.decoder_version}" if self.decoder_version else key


class FlightMetadata(Struct, frozen=True, gc=False):
    """The corpus columns of the same names."""

    captured_at: datetime | None = None  # naive, in the camera's local time
    altitude_m: float | None = None
    gimbal_pitch_deg: float | None = None  # -90 is straight down
    latitude: float | None = None
    longitude: float | None = None


class Sample(Struct, gc=False):
    """One source image or video frame with its labels, in upright, border-free coordinates."""

    id: str  # see `make_sample_id`
    source: str
    path: str  # of the image or video: a POSIX path relative to the source root
    image: ImageReference = field(name="picture")
    width: int
    height: int
    phash: bytes = b""  # the perceptual hash
    source_split: str | None = None
    sequence: str | None = None
    frame: int | None = None
    objects: list[Instance] = []
    complete_for: list[str] = []
    labelled: bool = True  # False if the source has no annotation for this image
    find_objects: bool = False  # whether models add the objects that have no box
    flight: FlightMetadata | None = None


class Drop(Struct, array_like=True, gc=False):
    """An image or box that was read and not written: one row of `dropped/`."""

    source: str
    image_id: str
    object_id: int | None
    stage: str
    reason: str  # see `drop_reasons`
    detail: str = ""


def make_sample_id(source: str, path: str, video_frame: int | None = None) -> str:
    return f"{source}/{path}" if video_frame is None else f"{source}/{path}#{video_frame}"
