"""Decodes any supported image file to oriented 8-bit RGB."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from labelengine.imaging.contrast import find_value_range, scale_to_uint8
from labelengine.imaging.lazy_images import (
    EXIF_TRANSPOSITIONS,
    MAX_PIXELS,
    HeifImage,
    LazyImage,
    RasterImage,
    make_size_error,
    translate_errors,
)
from labelengine.imaging.location import TIFF_SIGNATURES
from labelengine.storage import Location

# Pillow refuses images above twice its limit, and only warns below that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
# Allocating memory for each photo costs a sixth of tiling it, so up to 128 MB is reused.
Image.core.set_blocks_max(8)

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_HIGH_BIT_DEPTH_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_MAX_EAGER_TIFF_PIXELS = 2**26
_MAX_RASTER_PIXELS = 131_072**2


@contextmanager
def open_image(file: Location | bytes, *, raw: bool = False) -> Iterator[Image.Image]:
    """Opens lazily. Any failure to open or decode inside the block raises BadFileError.

    With `raw`, a TIFF keeps its sample values, as a mask must, instead of becoming 8-bit RGB.
    """
    name = "The image" if isinstance(file, bytes) else file
    with translate_errors(name, OSError, SyntaxError, ValueError), _open_stream(file) as stream:
        header = stream.read(12)
        stream.seek(0)
        image: Image.Image | None = None
        if header[4:8] == b"ftyp":
            image = _open_heif(stream, name)
        elif header.startswith(TIFF_SIGNATURES) and not raw:
            image = _open_raster(stream, file, name)
        yield Image.open(stream, "r", _FORMATS) if image is None else image


def _open_stream(file: Location | bytes) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


def _open_heif(stream: IO[bytes], name: object) -> HeifImage:
    from labelengine.imaging.heif import HeifDecoder

    with translate_errors(name, Exception):
        decoder = HeifDecoder(stream.read())
        if math.prod(decoder.coded_size) > MAX_PIXELS:
            raise make_size_error(name)
        return HeifImage(decoder, name)


def _open_raster(stream: IO[bytes], file: Location | bytes, name: object) -> RasterImage | None:
    """None if Pillow reads this TIFF correctly."""
    from labelengine.imaging.tiff import open_raster

    with translate_errors(name, Exception):
        raster = open_raster(stream, partial(_open_stream, file), _MAX_EAGER_TIFF_PIXELS)
        if raster is None:
            return None
        limit = _MAX_RASTER_PIXELS if raster.orientation == 1 else MAX_PIXELS
        if raster.width * raster.height > limit:
            raise make_size_error(name, limit)
        return RasterImage(raster, name)


def get_orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8."""
    if isinstance(image, LazyImage):
        return 1
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # Pillow would decode the file to look for EXIF after the pixel data
    value = image.getexif().get(ExifTags.Base.Orientation, 1)
    return value if value in range(1, 9) else 1


def get_oriented_size(image: Image.Image, use_exif: bool = True) -> tuple[int, int]:
    # Pillow applies a TIFF's orientation itself, also to its size.
    is_transposed = use_exif and image.format != "TIFF" and get_orientation(image) > 4
    return (image.height, image.width) if is_transposed else image.size


def is_copyable(image: Image.Image) -> bool:
    """Whether any decoder gives the same oriented 8-bit pixels for this file as `decode_image`."""
    return (
        image.format in ("JPEG", "MPO", "PNG")
        and image.mode in ("RGB", "L", "P", "RGBA", "LA", "1")
        and get_orientation(image) == 1
        and not (image.has_transparency_data and _has_transparent_pixels(image))
    )


def load_image(
    file: Location | bytes, *, use_exif: bool = True, border: int = 0, min_side: int | None = None
) -> Image.Image:
    """Oriented RGB pixels. With `min_side`, the image may be downscaled, but not below it.

    An orthomosaic is returned undecoded: see `RasterImage`.
    """
    with open_image(file) as image:
        return decode_image(image, use_exif=use_exif, border=border, min_side=min_side)


def decode_image(
    image: Image.Image, *, use_exif: bool = True, border: int = 0, min_side: int | None = None
) -> Image.Image:
    """`load_image` for a file that is already open."""
    is_large = math.prod(image.size) > _MAX_EAGER_TIFF_PIXELS
    if is_large and isinstance(image, RasterImage) and min_side is None and not border:
        return image
    full_width = image.width
    needs_transposition = use_exif and get_orientation(image) != 1
    if min_side is not None:
        image.draft("RGB", (min_side, min_side))
    margin = round(border * image.width / full_width)
    image.load()
    if needs_transposition:
        ImageOps.exif_transpose(image, in_place=True)
    if margin:
        image = image.crop((margin, margin, image.width - margin, image.height - margin))
    return _convert_to_rgb(image)


def decode_thumbnail(
    image: Image.Image, size: int, *, use_exif: bool = True, border: int = 0
) -> Image.Image:
    """Decodes all of an open file to an oriented square of `size` pixels, in RGB or greyscale."""
    width, height = image.size
    orientation = get_orientation(image) if use_exif and image.format != "TIFF" else 1
    draft = image.draft("L", (size + 2 * border * size // min(width, height),) * 2)
    image.load()
    scale = draft[1][2] / width if draft else 1
    box = (border * scale, border * scale, (width - border) * scale, (height - border) * scale)
    if image.mode not in ("L", "RGB") or image.has_transparency_data:
        # Pillow cannot average these modes without converting the full image first.
        sample_size = min(width - 2 * border, 16 * size), min(height - 2 * border, 16 * size)
        image = _convert_to_rgb(image.resize(sample_size, Image.Resampling.NEAREST, box))
        box = (0, 0, *sample_size)
    thumbnail = image.resize((size, size), Image.Resampling.BILINEAR, box, reducing_gap=3)
    return thumbnail.transpose(EXIF_TRANSPOSITIONS[orientation]) if orientation > 1 else thumbnail


def encode_jpeg(image: Image.Image, quality: int = 95) -> bytes:
    """Writes no metadata: by default Pillow would copy the source's comment."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, comment=b"")
    return buffer.getvalue()


def _has_transparent_pixels(image: Image.Image) -> bool:
    with_alpha = image if image.mode in ("RGBA", "LA") else image.convert("LA")
    return with_alpha.getchannel("A").getextrema() != (255, 255)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in _HIGH_BIT_DEPTH_MODES:
        return _stretch_contrast(image).convert("RGB")
    if image.has_transparency_data:
        # Orthophotos have arbitrary colours under their transparent margins.
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        composite = Image.new("RGB", image.size)
        composite.paste(rgba, mask=rgba)
        return composite
    return image if image.mode == "RGB" else image.convert("RGB")


def _stretch_contrast(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    step = max(1, int((values.size / 1e6) ** 0.5))
    return Image.fromarray(scale_to_uint8(values, find_value_range(values[::step, ::step])))
