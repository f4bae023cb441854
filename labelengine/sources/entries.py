"""The result of listing a source."""

from collections.abc import Iterable

from msgspec import Struct

from labelengine.core.records import Drop
from labelengine.formats.base import Annotation
from labelengine.imaging.suffixes import VIDEO_SUFFIXES, get_suffix


class Entry(Struct, gc=False):
    """One image, video or table of embedded images, and its labels.

    Paths are relative to the source root.
    """

    path: str
    label_files: tuple[str, ...] = ()  # opened when the entry is read
    source_split: str | None = None
    sequence: str | None = None
    frame: int | None = None
    label_set: int = 0  # index into `Manifest.labels`
    annotation: Annotation | None = None  # parsed from a label file that covers many images
    class_spellings: tuple[str, ...] = ()  # see `choose_spellings`
    is_predicted: bool = False  # its label set is a model's output
    telemetry_file: str | None = None  # the SRT file beside a video
    members: list["Entry"] = []  # a video's labelled frames, or a table's embedded images
    container: str | None = None  # of a member: the path of that video or table
    index: int = 0  # of a member in its container

    @property
    def files(self) -> tuple[str, ...]:
        """All files that reading this entry opens."""
        return self.path, *self.label_files, *filter(None, [self.telemetry_file])

    @property
    def labelled(self) -> bool:
        return bool(self.label_files or self.members) or self.annotation is not None

    @property
    def is_video(self) -> bool:
        return self.container is None and get_suffix(self.path) in VIDEO_SUFFIXES

    @property
    def is_video_frame(self) -> bool:
        return get_suffix(self.container or "") in VIDEO_SUFFIXES


def expand_members(entries: Iterable[Entry]) -> list[Entry]:
    """Replaces each entry that has members with them."""
    return [member for entry in entries for member in entry.members or [entry]]


class Listing(Struct):
    entries: list[Entry] = []
    drops: list[Drop] = []
    warnings: list[str] = []
    # Labels whose image is missing. `path` is the label file, or the image name in a table.
    orphans: list[Entry] = []
