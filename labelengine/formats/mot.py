"""Multi-object tracks: one file per sequence, and one row for each object in each frame."""

from collections.abc import Iterator

from labelengine.formats.base import (
    DEFAULT_CLASS_ID,
    Annotation,
    Clip,
    LabelOptions,
    Shape,
    TableFormat,
    TableRow,
    mark_predictions,
)
from labelengine.formats.columns import ColumnLayout
from labelengine.formats.files import MAX_TABLE_BYTES, report_errors
from labelengine.formats.probe import Rows, is_class, is_number, make_row_signature, parse_or_nan
from labelengine.formats.rows import parse_integer, parse_rows
from labelengine.manifest.labels import LabelSpec
from labelengine.storage import Location

# As in MOTChallenge and VisDrone's videos.
_COLUMNS = ("frame", "_", "x", "y", "w", "h", "score", "class", "_", "_")


def read_mot(file: Location, spec: LabelSpec) -> list[TableRow]:
    columns = spec.columns or _COLUMNS
    with report_errors(file):
        if "frame" not in columns:
            raise ValueError("`labels.columns` must contain frame")
        layout, frame_column = ColumnLayout(columns, spec), columns.index("frame")

    def parse_row(fields: list[str]) -> tuple[Shape, int]:
        return layout.parse_shape(fields), parse_integer(fields[frame_column])

    frames: dict[int, Annotation] = {}
    for shape, frame in parse_rows(file, parse_row, limit=MAX_TABLE_BYTES):
        frames.setdefault(frame, Annotation()).shapes.append(shape)
    mark_predictions(list(frames.values()))
    # CVAT writes labels.txt beside the file, and numbers the exported images from 1.
    is_cvat_export = (file.parent / "labels.txt").is_file()
    clip = Clip(first_frame=1, is_image_list=True, video_offset=1) if is_cvat_export else None
    return [TableRow(annotation, frame=frame, clip=clip) for frame, annotation in frames.items()]


def _detect_mot(rows: Rows) -> Iterator[LabelOptions]:
    width = len(rows[0])
    is_numeric = all(len(row) == width and all(map(is_number, row)) for row in rows)
    if not (6 <= width <= 10 and is_numeric and _are_track_rows(rows)):
        return
    if width >= 8 and all(is_class(row[7]) for row in rows):
        yield {}
    else:
        has_scores = width > 6 and any(0 < parse_or_nan(row[6]) < 1 for row in rows)
        columns = [*_COLUMNS[: 6 + has_scores], *["_"] * (width - 6 - has_scores)]
        yield {"columns": columns, "single_class": DEFAULT_CLASS_ID}


def _are_track_rows(rows: Rows) -> bool:
    """Whether rows start with a frame and a track id, a nearly unique pair, and then a box."""
    values = [list(map(parse_or_nan, row[:6])) for row in rows]
    is_valid = all(
        frame.is_integer() and track_id.is_integer() and min(frame, width, height) >= 0
        for frame, track_id, _, _, width, height in values
    )
    pairs = [(frame, track_id) for frame, track_id, *_ in values if track_id >= 0]
    return is_valid and len(set(pairs)) > 0.9 * len(pairs) - 1


MOT = TableFormat(read_mot, signature=make_row_signature(_detect_mot, is_track=True))
