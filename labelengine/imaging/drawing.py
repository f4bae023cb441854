"""Draws boxes on images, and arranges images in contact sheets."""

import colorsys
import math
import zlib
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from labelengine.core.records import Box, Instance

type Color = tuple[int, int, int]
IGNORE_COLOR: Color = (150, 150, 150)


def get_label_color(label: str) -> Color:
    red, green, blue = colorsys.hls_to_rgb(zlib.crc32(label.encode()) % 360 / 360, 0.68, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_boxes(
    image: Image.Image, boxes: Iterable[tuple[Box, str, Color]], max_side: int | None = None
) -> Image.Image:
    """A copy of `image`, downscaled to fit `max_side`, with each box and its text."""
    scale = min(1, (max_side or math.inf) / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    canvas = image.resize(size, reducing_gap=2).convert("RGB")
    draw = ImageDraw.Draw(canvas)
    line_width = max(1, max(size) // 640)
    # Large images are also viewed zoomed in, so the font grows more slowly than the image.
    font = ImageFont.load_default(font_size := min(7 + 4 * line_width, 32))
    for box, text, color in boxes:
        x0, y0, x1, y1 = (value * scale for value in box)
        draw.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=color, width=line_width)
        position = x0, max(0, y0 - font_size - 3)
        draw.text(position, text, color, font, stroke_width=1, stroke_fill="black")
    return canvas


def draw_objects(
    image: Image.Image, objects: Iterable[Instance], max_side: int | None = None
) -> Image.Image:
    """Draws each object in its label's colour, and ignored objects in grey."""
    boxes = []
    for instance in objects:
        text = instance.label or ""
        boxes.append(
            (instance.bbox, text, IGNORE_COLOR if instance.ignore else get_label_color(text))
        )
    return draw_boxes(image, boxes, max_side)


def make_contact_sheet(
    images: Sequence[Image.Image], cell_size: int = 480, column_count: int = 3
) -> Image.Image:
    thumbnails = [ImageOps.contain(image, (cell_size, cell_size)) for image in images]
    column_count = max(1, min(column_count, len(images)))
    row_height = max((thumbnail.height for thumbnail in thumbnails), default=1) + 4
    row_count = max(1, math.ceil(len(images) / column_count))
    contact_sheet = Image.new(
        "RGB", (column_count * (cell_size + 4), row_count * row_height), "white"
    )
    for index, thumbnail in enumerate(thumbnails):
        row, column = divmod(index, column_count)
        contact_sheet.paste(thumbnail, (column * (cell_size + 4) + 2, row * row_height + 2))
    return contact_sheet
