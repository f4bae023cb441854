"""Resolves the frame numbers of a track file to images."""

import re
from collections.abc import Iterator

from labelengine.errors import LabelEngineError
from labelengine.formats.base import TableRow
from labelengine.formats.frames import match_frames
from labelengine.manifest import LabelSpec
from labelengine.sources.entries import Entry
from labelengine.sources.layout import Fields
from labelengine.sources.pairing import Pairing

_LAST_NUMBER = re.compile(r"([0-9]{1,18})[^0-9/]*$")


class FrameOffsetError(LabelEngineError):
    """`labels.frame_offset` is needed. `candidates` are its plausible values."""

    def __init__(self, message: str, candidates: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


def parse_frame_number(path: str) -> int | None:
    match = _LAST_NUMBER.search(path.rpartition("/")[2].rpartition(".")[0])
    return int(match[1]) if match else None


class FrameIndex:
    def __init__(self, pairing: Pairing, spec: LabelSpec, counts_frames: bool) -> None:
        self._pairing, self._spec, self._counts_frames = pairing, spec, counts_frames
        self._groups: dict[tuple[str, ...], dict[tuple[str, ...], list[Entry]]] = {}
        self.video_frames: dict[str, Entry] = {}  # those that rows matched, by path
        self._parts = {
            f"{directory}_{number}".lower(): (directory, first_frame)
            for directory, first_frames in spec.parts.items()
            for number, first_frame in enumerate(first_frames, 1)
        }

    def get_frames(self, fields: Fields) -> list[Entry]:
        """The images whose fields equal the track file's `fields`."""
        if part := self._parts.get(fields.get("sequence", "").lower()):
            fields = fields | {"sequence": part[0]}
        names = tuple(self._pairing.get_join_fields(fields))
        if names not in self._groups:
            self._groups[names] = self._pairing.group_images(names)
        return self._groups[names].get(self._pairing.make_join_key(fields, names), [])

    def match_rows(
        self, rows: list[TableRow], file: str, fields: Fields
    ) -> Iterator[tuple[TableRow, list[Entry]]]:
        """Each row that labels a frame, with its candidate images."""
        if not rows:
            return
        if self._spec.frame_offset is None and not self._parts:
            images = {image.path: image for image in self.get_frames(fields)}
            videos = {video.path: video for video in self._pairing.videos}
            matches = match_frames(rows, file, [*images], [*videos], self._counts_frames)
            for row, path, video_frame in matches or ():
                if path is not None and video_frame is not None:
                    yield row, [self._get_video_frame(videos[path], video_frame)]
                elif path or row.annotation.shapes:
                    yield row, [images[path]] if path else []
            if matches is not None:
                return
        by_number: dict[int, list[Entry]] = {}
        for image in self.get_frames(fields):
            number = parse_frame_number(image.path) if image.frame is None else image.frame
            if number is not None:
                by_number.setdefault(number, []).append(image)
        frames = [row.frame or 0 for row in rows]
        numbers = self._get_image_numbers(frames, sorted(by_number), file, fields)
        for row, number in zip(rows, numbers, strict=True):
            if row.annotation.shapes:
                yield row, by_number.get(number, [])

    def _get_video_frame(self, video: Entry, index: int) -> Entry:
        path = f"{video.path}#{index}"
        frame = Entry(path, sequence=video.sequence, frame=index, container=video.path, index=index)
        return self.video_frames.setdefault(path, frame)

    def _get_image_numbers(
        self, frames: list[int], available: list[int], file: str, fields: Fields
    ) -> list[int]:
        """For each of `frames`, the number in its image's file name."""
        offset = self._spec.frame_offset
        if part := self._parts.get(fields.get("sequence", "").lower()):
            offset = part[1]
        elif offset is None and self._counts_frames:
            if frames == list(range(len(available))):
                return available
            offset = available[0] if available else 1
            if offset > 1:
                raise FrameOffsetError(
                    f"{file} counts its frames, and the first image has the number {offset}. Set "
                    "`labels.frame_offset` to the number that the file's first frame would have.",
                    (0, offset) if min(frames) >= offset else (offset, 0),
                )
        elif offset is None and available[:1] == [0] and min(frames) > 0:
            raise FrameOffsetError(
                f"{file}: the images are numbered from 0, but the file has no frame 0. Set "
                "`labels.frame_offset` to -1 if its frame 1 is image 0, and otherwise to 0.",
                (-1, 0),
            )
        return [frame + (offset or 0) for frame in frames]
