"""Reads a TIFF or GeoTIFF as 8-bit RGB, one window at a time."""

import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image

from labelengine.core.records import Window
from labelengine.imaging.contrast import find_value_range, scale_to_uint8

MAX_BLOCK_BYTES = 2**30
_CACHE_BYTES = 384 * 2**20
_SAMPLED_PIXELS = 2**23
_STRIP_PIXELS = 2**23
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_ALPHA_TYPES = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_OPAQUE_VALUES = (1, 255, 65535)


type StreamOpener = Callable[[], IO[bytes]]

# It logs recoverable problems, such as a GDAL_NODATA value outside the sample type's range.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def open_raster(stream: IO[bytes], reopen: StreamOpener, max_pixels: int) -> "TiffRaster | None":
    """None for a TIFF of at most `max_pixels` that Pillow reads correctly."""
    with tifffile.TiffFile(stream, name="", is_ome=False) as tiff:
        page = tiff.pages.first
        return TiffRaster(page, reopen) if _needs_raster_decoder(page, max_pixels) else None


def _needs_raster_decoder(page: tifffile.TiffPage, max_pixels: int) -> bool:
    photometric = tifffile.PHOTOMETRIC
    is_jpeg = page.photometric == photometric.YCBCR and page.compression == 7
    if not (is_jpeg or page.photometric in (photometric.MINISBLACK, photometric.RGB)):
        return False
    if page.bitspersample == 1 or page.dtype is None or page.dtype.kind not in "uif":
        return False
    return (
        page.dtype != np.uint8
        or page.samplesperpixel != (1 if page.photometric == photometric.MINISBLACK else 3)
        or _GDAL_NODATA in page.tags
        or _GDAL_METADATA in page.tags
        or page.compression not in (1, 5, 7, 8, 32773, 32946)  # those of every Pillow build
        or page.imagewidth * page.imagelength > max_pixels
    )


class TiffRaster:
    """Decodes tiles or strips ("blocks") on demand, and keeps the latest in an LRU cache."""

    def __init__(self, page: tifffile.TiffPage, open_stream: StreamOpener) -> None:
        self._page, self._open_stream = page, open_stream
        self._decode_segment = page.decode  # created while the file is open
        self._dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
        self._plane_count, _, self.height, self.width, self._plane_bands = page.shaped
        # An uncompressed file may be one strip of any size, so its blocks are byte ranges.
        self._is_raw = page.compression == 1 and not page.is_tiled and page.bitspersample % 8 == 0
        self._segment_height = page.tilelength or min(page.rowsperstrip, self.height)
        self._block_width = page.tilewidth or self.width
        is_split = self._is_raw and self._segment_height * self.width > _STRIP_PIXELS
        self._block_height = 1 if is_split else self._segment_height
        block_samples = self._block_height * self._block_width * page.samplesperpixel
        if not 0 < block_samples * self._dtype.itemsize <= MAX_BLOCK_BYTES or page.imagedepth > 1:
            raise ValueError(f"a tile or strip is empty or exceeds {MAX_BLOCK_BYTES:,} bytes")
        self._column_count = math.ceil(self.width / self._block_width)
        self._segments_per_plane = math.ceil(self.height / self._segment_height)
        self._segments_per_plane *= self._column_count
        if len(page.dataoffsets) != self._segments_per_plane * self._plane_count:
            raise ValueError("the number of tiles or strips does not match the image size")
        self._nodata = float(page.tags.valueof(_GDAL_NODATA) or "nan")
        self._color_bands, self._alpha_band = _select_bands(page)
        self._jpeg_tables = page.jpegtables
        self.orientation = int(page.tags.valueof(ExifTags.Base.Orientation, 1))
        self.metadata = _read_metadata(page)
        is_rgb = page.dtype == np.uint8 and page.samplesperpixel == 3
        is_simple = (is_rgb or page.samplesperpixel == 1) and math.isnan(self._nodata)
        self.decoder_version = 0 if is_simple else 1  # 0: the same pixels as Pillow's
        self._value_range: tuple[float, float] | None = None
        self._is_calibrated = False
        self._cache: OrderedDict[tuple[int, int], NDArray[np.uint8]] = OrderedDict()

    def read_window(self, window: Window) -> Image.Image:
        """Pixels outside the raster are black, as in `Image.crop`."""
        x0, y0, x1, y1 = window
        height, width = self._block_height, self._block_width
        pixels = np.zeros((y1 - y0, x1 - x0, 3), np.uint8)
        with self._open_stream() as stream:
            self._calibrate(stream)
            for top in range(max(y0, 0) // height * height, min(y1, self.height), height):
                for left in range(max(x0, 0) // width * width, min(x1, self.width), width):
                    block = self._get_block(stream, top, left)
                    part = block[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
                    y, x = max(top - y0, 0), max(left - x0, 0)
                    pixels[y : y + part.shape[0], x : x + part.shape[1]] = part
        return Image.fromarray(pixels)

    def read_reduced(self, factor: int) -> Image.Image:
        """The full raster with each `factor` by `factor` square averaged."""
        image = Image.new("RGB", (math.ceil(self.width / factor), math.ceil(self.height / factor)))
        strip_height = max(1, _STRIP_PIXELS // (self.width * factor)) * factor
        for top in range(0, self.height, strip_height):
            strip = self.read_window((0, top, self.width, min(top + strip_height, self.height)))
            image.paste(strip.reduce(factor), (0, top // factor))
        self._cache.clear()
        return image

    def _get_block(self, stream: IO[bytes], top: int, left: int) -> NDArray[np.uint8]:
        block = self._cache.pop((top, left), None)
        if block is None:
            samples = self._read_block(stream, top, left)
            block = samples[..., self._color_bands]
            if self._value_range is not None:
                block = scale_to_uint8(block, self._value_range)
            if (hidden := self._find_hidden_pixels(samples)) is not None:
                block[hidden] = 0
        self._cache[top, left] = block
        block_bytes = self._block_height * self._block_width * len(self._color_bands)
        if len(self._cache) > max(1, _CACHE_BYTES // block_bytes):
            self._cache.popitem(last=False)
        return block

    def _read_block(self, stream: IO[bytes], top: int, left: int) -> NDArray[Any]:
        """All bands, shaped (height, width, bands), without the padding of edge tiles."""
        page = self._page
        height = min(self._block_height, self.height - top)
        width = min(self._block_width, self.width - left)
        segment_row, row_in_segment = divmod(top, self._segment_height)
        first_index = segment_row * self._column_count + left // self._block_width
        planes = []
        for index in range(first_index, len(page.dataoffsets), self._segments_per_plane):
            offset, size = page.dataoffsets[index], page.databytecounts[index]
            shape = height, width, self._plane_bands
            if not (offset and size):  # GDAL omits empty blocks from a sparse file
                fill = 0 if math.isnan(self._nodata) else self._nodata
                planes.append(np.full(shape, fill).astype(self._dtype))
            elif self._is_raw:
                row_bytes = width * self._plane_bands * self._dtype.itemsize
                stream.seek(offset + row_in_segment * row_bytes)
                content = stream.read(height * row_bytes)
                planes.append(np.frombuffer(content, self._dtype).reshape(shape))
            else:
                stream.seek(offset)
                content = stream.read(min(size, 2 * MAX_BLOCK_BYTES))
                if len(content) < size:
                    raise ValueError("the file is truncated")
                segment = self._decode_segment(content, index, jpegtables=self._jpeg_tables)[0]
                planes.append(np.asarray(segment)[0, :height, :width])
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)

    def _find_hidden_pixels(self, samples: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Pixels that are transparent, or `nodata` in every colour band."""
        hidden = None if self._alpha_band is None else samples[..., self._alpha_band] == 0
        if not math.isnan(self._nodata):
            with np.errstate(over="ignore"):
                is_nodata = (samples[..., self._color_bands] == self._nodata).all(axis=-1)
            hidden = is_nodata if hidden is None else hidden | is_nodata
        return hidden

    def _calibrate(self, stream: IO[bytes]) -> None:
        """Fixes the value range and the alpha band once, so that all windows agree."""
        if self._is_calibrated or (self._dtype == np.uint8 and self._alpha_band is None):
            return
        samples = np.concatenate(list(self._sample_pixels(stream)))
        if self._alpha_band is not None:
            # GDAL tags any fourth 8-bit band as alpha. Near infrared is seldom 0 or saturated.
            alpha = samples[:, self._alpha_band]
            if np.isin(alpha[alpha != 0], _OPAQUE_VALUES).sum() < np.count_nonzero(alpha) / 2:
                self._alpha_band = None
        if self._dtype != np.uint8:
            hidden = self._find_hidden_pixels(samples)
            values = (samples if hidden is None else samples[~hidden])[:, self._color_bands]
            with np.errstate(over="ignore"):
                self._value_range = find_value_range(values[values != self._nodata])
        self._is_calibrated = True

    def _sample_pixels(self, stream: IO[bytes]) -> Iterator[NDArray[Any]]:
        """Up to about a million pixels, from blocks all over the raster."""
        block_pixels = self._block_height * self._block_width
        block_count = math.ceil(self.height / self._block_height) * self._column_count
        sample_count = min(block_count, max(256, _SAMPLED_PIXELS // block_pixels))
        step = max(1, sample_count * block_pixels // 2**20) | 1
        # The golden-ratio sequence does not alias with the number of columns.
        positions = np.arange(sample_count) * (math.sqrt(5) - 1) / 2 % 1 * block_count
        for index in range(block_count) if sample_count == block_count else np.sort(positions):
            row, column = divmod(int(index), self._column_count)
            block = self._read_block(stream, row * self._block_height, column * self._block_width)
            yield block.reshape(-1, block.shape[-1])[::step].copy()


def _read_metadata(page: tifffile.TiffPage) -> dict[str, bytes]:
    """The XMP packet and the capture time, under Pillow's `info` keys."""
    exif = Image.Exif()
    camera_tags = page.tags.valueof(ExifTags.IFD.Exif) or {}
    captured_at = str(camera_tags.get("DateTimeOriginal", ""))
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: captured_at}
    return {"exif": exif.tobytes(), "xmp": page.tags.valueof(ExifTags.Base.XMLPacket, b"")}


def _select_bands(page: tifffile.TiffPage) -> tuple[list[int], int | None]:
    """The indices of the red, green and blue bands (or of one grey band), and of alpha."""
    indices: dict[str, int] = {}
    with suppress(ElementTree.ParseError, ValueError):
        items = ElementTree.fromstring(page.tags.valueof(_GDAL_METADATA) or "")
        # A description wins: writers leave the colour interpretation at its default.
        for role in ("colorinterp", "description"):
            for item in items.iterfind(f"Item[@role='{role}'][@sample]"):
                if 0 <= (index := int(item.attrib["sample"])) < page.samplesperpixel:
                    indices[(item.text or "").strip().lower()] = index
    first_extra = page.samplesperpixel - len(page.extrasamples)
    extras = enumerate(page.extrasamples, first_extra)
    alpha = next((index for index, kind in extras if kind in _ALPHA_TYPES), indices.get("alpha"))
    if {"red", "green", "blue"} <= indices.keys():
        return [indices["red"], indices["green"], indices["blue"]], alpha
    bands = [index for index in range(page.samplesperpixel) if index != alpha] or [0]
    return bands[:3] if len(bands) >= 3 else bands[:1], alpha
