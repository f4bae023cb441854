"""Matches the frames of a track file to images or to a video, using what the file states."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from labelengine.errors import LabelEngineError
from labelengine.formats.base import Clip, TableRow

_LAST_NUMBER = re.compile(r"([0-9]{1,18})[^0-9]*$")
_CVAT_FRAME_STEM = re.compile(r"frame_[0-9]{6,18}")


class FrameMatch(NamedTuple):
    row: TableRow
    path: str | None  # None if the frame's image is missing
    video_frame: int | None = None  # from 0, if `path` is a video


def match_frames(
    rows: Sequence[TableRow],
    label_file: str,
    images: Sequence[str],
    videos: Sequence[str],
    counts_frames: bool,
) -> list[FrameMatch] | None:
    """Returns None if the file does not say more than the numbers in the images' names do."""
    default = Clip(video_offset=int(not counts_frames and all(row.frame for row in rows)))
    clips: dict[Clip, list[TableRow]] = defaultdict(list)
    for row in rows:
        clips[row.clip or default].append(row)
    matches: list[FrameMatch] = []
    subsets = [clip.subset.casefold() for clip in clips]
    for clip, clip_rows in clips.items():
        candidates = images
        if subset := clip.subset.casefold():
            candidates = [path for path in images if f"/{subset}/" in f"/{path.casefold()}"]
            candidates = candidates or (images if len({*subsets}) == 1 else [])
        if clip is not default:
            candidates = _select_nearest(candidates, label_file)
        is_alone = subsets.count(subset) == 1
        # A few still images beside a video are not its frames.
        has_frames = len(candidates) * 2 >= len(clip_rows)
        video = _find_video(clip, label_file, videos, len(clips) == 1 and not has_frames)
        video = video if clip.frame_count or not has_frames else None
        paths = None
        if candidates and clip.is_image_list:
            paths = _match_image_list(clip, clip_rows, label_file, candidates, is_alone)
        elif candidates and clip is not default:
            paths = _match_extracted_frames(clip, clip_rows, candidates, is_alone, bool(video))
        if paths is not None:
            matches += [FrameMatch(row, paths.get(row.frame or 0)) for row in clip_rows]
        elif video:
            matches += _match_video(clip, clip_rows, video)
        elif len(clips) == 1:
            return None
        else:
            matches += [FrameMatch(row, None) for row in clip_rows]
    return matches


def count_shared_components(first: str, second: str) -> int:
    pairs = zip(first.split("/"), second.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _select_nearest(paths: Sequence[str], label_file: str) -> list[str]:
    depths = [count_shared_components(path, label_file) for path in paths]
    max_depth = max(depths, default=0)
    return [path for path, depth in zip(paths, depths, strict=True) if depth == max_depth]


def _find_video(clip: Clip, label_file: str, videos: Sequence[str], accept_any: bool) -> str | None:
    """By the name that the file states, by the file's name, or as the only video near it."""
    label_path = PurePosixPath(label_file.casefold())
    stems = [PurePosixPath(clip.video_name.casefold()).stem, label_path.stem]
    stems += [label_path.stem.partition("_gt")[0], *reversed(label_path.parent.parts)]
    by_stem = defaultdict(list)
    for video in videos:
        by_stem[PurePosixPath(video.casefold()).stem].append(video)
    candidates = next((by_stem[stem] for stem in stems if stem in by_stem), None)
    if candidates is None and accept_any and not clip.video_name:
        # `flight_2.txt` is not for `flight_1.mp4`, but `annotations.xml` may be.
        candidates = [] if re.search(r"\d", label_path.stem) else list(videos)
    nearest = _select_nearest(candidates or [], label_file)
    return nearest[0] if len(nearest) == 1 else None


def _match_video(clip: Clip, rows: list[TableRow], video: str) -> Iterator[FrameMatch]:
    for row in rows:
        # Only a file that states its frame count distinguishes empty from unlabelled frames.
        if row.annotation.shapes or clip.frame_count:
            yield FrameMatch(row, video, (row.frame or 0) - clip.video_offset)


def _index_by_number(images: Sequence[str]) -> dict[int, str]:
    """Sorted. Empty unless each image's name has a distinct number."""
    matches = ((_LAST_NUMBER.search(PurePosixPath(path).stem), path) for path in images)
    by_number = dict(sorted((int(match[1]), path) for match, path in matches if match))
    return by_number if len(by_number) == len(images) else {}


def _match_extracted_frames(
    clip: Clip, rows: list[TableRow], images: Sequence[str], is_alone: bool, has_video: bool
) -> dict[int, str] | None:
    """Maps the frame numbers of a video task to images."""
    cvat_images = [path for path in images if _CVAT_FRAME_STEM.fullmatch(PurePosixPath(path).stem)]
    if not (by_number := _index_by_number(cvat_images or images)):
        return None
    has_all_rows = bool(cvat_images) and all(row.frame in by_number for row in rows)
    if not clip.frame_count:
        return by_number if has_all_rows else None
    first, frames = min(by_number), clip.get_frames(clip.frame_count)
    is_contiguous = first in (0, 1) and max(by_number) - first == len(by_number) - 1
    # FFmpeg counts from 1, even with CVAT's file names. CVAT's suffix is in upper case.
    is_from_ffmpeg = is_contiguous and first > clip.first_frame and by_number[first][-4:] != ".PNG"
    in_range = all(number in frames for number in by_number) and not is_from_ffmpeg
    if cvat_images and (in_range or not is_alone):
        return by_number
    if is_alone and len(by_number) == len(frames):
        return dict(zip(frames, by_number.values(), strict=True))
    if is_alone and is_contiguous and not has_video:  # extracted from the start of the video
        return {n - first + clip.video_offset: path for n, path in by_number.items()}
    return by_number if has_all_rows else None


def _match_image_list(
    clip: Clip, rows: list[TableRow], label_file: str, images: Sequence[str], is_alone: bool
) -> dict[int, str] | None:
    """Maps the frame numbers of an image task, which are positions, to images."""
    frames = clip.get_frames(clip.frame_count or len(images))
    # CVAT's MOT export has no frame count, and uses a name that is an integer as the frame.
    if not clip.frame_count and (
        all(PurePosixPath(path).stem.isdecimal() for path in images)
        or any((row.frame or 0) not in frames for row in rows)
    ):
        return None
    if is_alone and len(images) == len(frames):
        return dict(zip(frames, _sort_images(images, label_file), strict=True))
    by_number = _index_by_number(images)
    if is_alone and by_number and max(by_number) - min(by_number) == frames[-1] - frames[0]:
        offset = clip.first_frame - min(by_number)  # some images were deleted
        return {number + offset: path for number, path in by_number.items()}
    raise LabelEngineError(
        f"{label_file}: its tracks index a list of {len(frames):,} images by position, and "
        f"{len(images):,} images are present. Export the task as 'CVAT for images'."
    )


def _sort_images(images: Sequence[str], label_file: str) -> list[str]:
    """CVAT sorts lexicographically or naturally, and does not export which it did."""
    ordered = sorted(images)
    if ordered != sorted(images, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), path)):
        raise LabelEngineError(
            f"{label_file}: its frames index the images by position, and their order is ambiguous "
            "because their numbers are not zero-padded. Export the task as 'CVAT for images'."
        )
    return ordered
