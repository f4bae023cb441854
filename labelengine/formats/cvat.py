"""CVAT XML, both "for images" and "for video", of a job, a task or a project."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from labelengine.formats.base import (
    NO_BOX,
    Annotation,
    Clip,
    LabelOptions,
    Shape,
    Signature,
    TableFormat,
    TableRow,
    convert_corners,
    convert_ellipse,
    convert_xywh,
    make_polygon_shape,
)
from labelengine.formats.files import MAX_TABLE_BYTES, read_xml, report_errors
from labelengine.formats.probe import FileProbe
from labelengine.formats.rotation import make_rotated_shape
from labelengine.formats.rows import numbers, parse_flag, parse_integer, parse_label
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

MAX_TASK_FRAMES = 2_000_000
MAX_PROJECT_FRAMES = 10_000_000

type _Tasks = dict[str | None, tuple[Element, int]]


def read_cvat(file: Location, spec: LabelSpec) -> list[TableRow]:
    root = read_xml(file, MAX_TABLE_BYTES)
    with report_errors(file):
        if root.tag != "annotations":
            raise ValueError(f"its root is <{root.tag}>, not <annotations>")
        images, tasks = root.findall("image"), _parse_tasks(root)
        rows = [_parse_image(image) for image in images]
        _number_video_frames(root, tasks, images, rows)
        tracks_by_task = defaultdict(list)
        for track in root.findall("track"):
            task_id = track.get("task_id") if track.get("task_id") in tasks else None
            tracks_by_task[task_id, track.get("subset", "")].append(track)
        for (task_id, subset), tracks in tracks_by_task.items():
            rows += _parse_tracks(tracks, _parse_clip(root, tasks, task_id, subset))
    return rows


def _parse_image(image: Element) -> TableRow:
    shapes = [_parse_shape(item, item.get("label", "")) for item in image if item.tag != "tag"]
    width, height = numbers([image.get("width", "0"), image.get("height", "0")])
    (name,) = _get_attributes(image, "name")
    # A project's images are exported to one directory per subset.
    path = f"{subset}/{name}" if (subset := image.get("subset")) else name
    return TableRow(Annotation(shapes, (width, height)), path)


def _number_video_frames(
    root: Element, tasks: _Tasks, images: list[Element], rows: list[TableRow]
) -> None:
    """Identifies the images of video tasks by frame, since the export may omit their files."""
    keys = [(image.get("task_id"), image.get("subset", "")) for image in images]
    clips = {key: _parse_clip(root, tasks, *key) for key in set(keys)}
    matches = [re.fullmatch(r"frame_([0-9]{6,18})", image.get("name", "")) for image in images]
    if all(matches) and all(clip.frame_count and not clip.is_image_list for clip in clips.values()):
        for row, key, match in zip(rows, keys, filter(None, matches), strict=True):
            row.image, row.frame, row.clip = None, int(match[1]), clips[key]


def _parse_tasks(root: Element) -> _Tasks:
    """Maps each task's id to its metadata and its frame offset; the id is None outside a project.

    In a project, the tasks of one subset are numbered consecutively.
    """
    tasks: _Tasks = {}
    offsets: Counter[str | None] = Counter()
    for task in root.findall("meta/project/tasks/task"):
        subset, (start, step, count) = task.findtext("subset"), _parse_frame_range(task)
        tasks[task.findtext("id")] = task, offsets[subset]
        offsets[subset] += start + step * (count or 0)
    if sum(_parse_frame_range(task)[2] or 0 for task, _ in tasks.values()) > MAX_PROJECT_FRAMES:
        raise ValueError(f"its tasks have over {MAX_PROJECT_FRAMES:,} frames")
    for task in [*root.findall("meta/task"), *root.findall("meta/job")]:
        tasks[None] = task, 0
    return tasks


def _parse_frame_range(task: Element) -> tuple[int, int, int | None]:
    """Returns the start frame, the step and the frame count."""
    step = re.search(r"step\s*=\s*([1-9]\d{0,8})", task.findtext("frame_filter") or "")
    count = parse_integer(task.findtext("size") or "0")
    if not 0 <= count <= MAX_TASK_FRAMES:
        raise ValueError(f"a task has {count:,} frames; the limit is {MAX_TASK_FRAMES:,}")
    start = parse_integer(task.findtext("start_frame") or "0")
    return start, int(step[1]) if step else 1, count or None


def _parse_clip(root: Element, tasks: _Tasks, task_id: str | None, subset: str) -> Clip:
    if task_id not in tasks and None not in tasks:
        return Clip(subset=subset)
    task, offset = tasks.get(task_id) or tasks[None]
    start, step, count = _parse_frame_range(task)
    video_name = task.findtext("source") or root.findtext("meta/source") or ""
    is_image_list = task.findtext("mode") == "annotation"
    return Clip(offset + start, step, count, is_image_list, subset, video_name, offset)


def _parse_tracks(tracks: list[Element], clip: Clip) -> list[TableRow]:
    frames: dict[int, list[Shape]] = defaultdict(list)
    tracked_frames: set[int] = set()
    for track in tracks:
        elements = [element for element in track if element.tag != "attribute"]
        track_frames = [parse_integer(_get_attributes(each, "frame")[0]) for each in elements]
        visible_count = 0
        for frame, element in zip(track_frames, elements, strict=True):
            if not parse_flag(element.get("outside")):
                frames[frame].append(_parse_shape(element, track.get("label", "")))
                visible_count += 1
        # A shape drawn on a single frame is exported as a track that is `outside` on the next
        # frame, which says nothing about that frame.
        if visible_count > 1:
            tracked_frames.update(track_frames)
    if tracked_frames and clip.frame_count:
        # Between the first and last tracked frame, a frame without shapes has no objects.
        first, last = min(tracked_frames), max(tracked_frames)
        for frame in clip.get_frames(clip.frame_count):
            if first <= frame <= last:
                frames.setdefault(frame, [])
    return [TableRow(Annotation(frames[frame]), frame=frame, clip=clip) for frame in sorted(frames)]


def _parse_shape(element: Element, label: str) -> Shape:
    label = parse_label(label)
    radians = math.radians(numbers([element.get("rotation", "0")])[0])
    if element.tag == "box":
        x0, y0, x1, y1 = numbers(_get_attributes(element, "xtl", "ytl", "xbr", "ybr"))
        return make_rotated_shape(label, convert_corners(x0, y0, x1, y1), radians)
    if element.tag == "ellipse":
        x, y, radius_x, radius_y = numbers(_get_attributes(element, "cx", "cy", "rx", "ry"))
        return Shape(label, convert_ellipse(x, y, radius_x, radius_y, radians))
    if element.tag == "mask":
        x, y, width, height = numbers(_get_attributes(element, "left", "top", "width", "height"))
        return Shape(label, convert_xywh(x, y, width, height), box_by="mask")
    if element.tag == "polygon":
        points = numbers(re.split("[,;]", _get_attributes(element, "points")[0].strip("; ")))
        if len(points) % 2:
            raise ValueError("a <polygon> has an odd number of values")
        return Shape(label, make_polygon_shape(label, points).box, box_by="mask")
    return Shape(label, NO_BOX)  # points, lines and skeletons


def _get_attributes(element: Element, *names: str) -> list[str]:
    try:
        return [element.attrib[name] for name in names]
    except KeyError as error:
        raise ValueError(f"a <{element.tag}> has no {error.args[0]}") from None


def _detect_cvat(probe: FileProbe) -> Iterator[LabelOptions]:
    head = probe.head.lower()
    if re.search(r"<annotations\b", head) and not re.search(r"<object\b", head):
        yield {}


CVAT = TableFormat(read_cvat, counts_frames=True, signature=Signature((".xml",), _detect_cvat))
