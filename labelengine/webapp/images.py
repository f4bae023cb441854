"""A source image as the web app shows it: its tiles joined, and its pending edits applied."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from PIL import Image

from labelengine.core.boxes import clip_box, get_enclosing_box, shift_box, shift_polygon
from labelengine.core.records import Box, Instance, Window
from labelengine.corpus.rows import Row
from labelengine.corrections.edits import apply_edit
from labelengine.corrections.merge import generate_object_ids
from labelengine.corrections.reviews import Edit
from labelengine.imaging.decoding import encode_jpeg, load_image
from labelengine.storage import compute_digest

_MAX_RENDERED_TILES = 64
_BACKGROUND = "#2a303a"


@dataclass
class SourceImage:
    id: str
    size: tuple[int, int]
    objects: list[Instance]
    complete_for: list[str]
    rows: list[Row] = field(default_factory=list)  # without pixels; none if the image was dropped

    @property
    def revision(self) -> str:
        return compute_digest(self.objects, self.complete_for)

    def apply_edits(self, edits: Iterable[Edit]) -> None:
        new_ids = generate_object_ids(self.objects)
        for edit in edits:
            if edit.size == self.size:
                self.objects = apply_edit(self.objects, edit, new_ids)
                self.complete_for = sorted({*self.complete_for, *(edit.complete_for or ())})

    def find_gaps(self) -> list[Window]:
        """Rectangles that cover all that no stored tile shows."""
        windows = np.array([get_window(row) for row in self.rows] + [(0, 0, *self.size)])
        xs, ys = np.unique(windows[:, 0::2]), np.unique(windows[:, 1::2])
        is_gap = np.ones((len(ys) - 1, len(xs) - 1), np.int8)
        for x0, y0, x1, y1 in windows[:-1]:
            is_gap[slice(*ys.searchsorted([y0, y1])), slice(*xs.searchsorted([x0, x1]))] = 0
        return [
            (int(xs[start]), int(ys[line]), int(xs[stop]), int(ys[line + 1]))
            for line, cells in enumerate(is_gap)
            for start, stop in np.flatnonzero(np.diff(cells, prepend=0, append=0)).reshape(-1, 2)
        ]


def get_window(row: Row) -> Window:
    return row.offset_x, row.offset_y, row.offset_x + row.width, row.offset_y + row.height


def stitch_rows(rows: list[Row]) -> SourceImage:
    """An object is the union of its parts. Tiling sets `ignore` on some parts, but not on all."""
    objects: dict[int, Instance] = {}
    for row in rows:
        for part in row.objects:
            bbox, ignore = shift_box(part.bbox, row.offset_x, row.offset_y), part.ignore
            polygon = part.polygon and shift_polygon(part.polygon, row.offset_x, row.offset_y)
            visible = part.visible
            if other := objects.get(part.id):
                bbox, ignore = get_enclosing_box(bbox + other.bbox), ignore and other.ignore
                visible = max(visible, other.visible)
            objects[part.id] = replace(
                part, bbox=bbox, polygon=polygon, visible=visible, ignore=ignore
            )
    first = rows[0]
    size = first.parent_width, first.parent_height
    return SourceImage(first.parent_id, size, list(objects.values()), first.complete_for, rows)


def render_window(
    tiles: Sequence[Window], read_tile: Callable[[int], bytes], window: Box, max_size: int
) -> bytes:
    """A JPEG of `window`, at most `max_size` pixels long, composed from the tiles that cover it."""
    x0, y0, x1, y1 = window
    scale = min(1, max_size / max(x1 - x0, y1 - y0))

    def scale_box(box: Box) -> Window:
        left, top, right, bottom = (value * scale for value in shift_box(box, -x0, -y0))
        return (
            round(left),
            round(top),
            max(round(left) + 1, round(right)),
            max(round(top) + 1, round(bottom)),
        )

    canvas = Image.new("RGB", scale_box(window)[2:], _BACKGROUND)
    parts = [(index, part) for index, tile in enumerate(tiles) if (part := clip_box(tile, window))]
    containing = [(index, part) for index, part in parts if part == window]
    for index, part in containing[:1] or parts[:_MAX_RENDERED_TILES]:
        tile = tiles[index]
        width, height = tile[2] - tile[0], tile[3] - tile[1]
        min_size = math.ceil(scale * min(width, height))
        image = load_image(read_tile(index), use_exif=False, min_side=min_size)
        ratios = [image.width / width, image.height / height] * 2
        source = np.minimum(
            np.multiply(shift_box(part, -tile[0], -tile[1]), ratios), image.size * 2
        )
        left, top, right, bottom = scale_box(part)
        size = right - left, bottom - top
        resized = image.resize(size, Image.Resampling.BILINEAR, tuple(source), reducing_gap=2)
        canvas.paste(resized, (left, top))
    return encode_jpeg(canvas, 85)
