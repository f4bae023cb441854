"""Pillow images whose pixels come from other decoders, and only when they are needed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from PIL import Image

from labelengine.core.boxes import shift_box
from labelengine.core.drop_reasons import IMAGE_TOO_LARGE, UNDECODABLE_IMAGE
from labelengine.errors import BadFileError, LabelEngineError, raise_if_transient

if TYPE_CHECKING:
    from labelengine.imaging.heif import HeifDecoder
    from labelengine.imaging.tiff import TiffRaster

MAX_PIXELS = 32_768**2  # of an image in memory
_MAX_REDUCTION_FACTOR = 256  # bounds the rows that are in memory at once
EXIF_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def make_size_error(name: object, limit: int = MAX_PIXELS) -> BadFileError:
    detail = f"{name} has over {limit:,} pixels. Split it into smaller images."
    return BadFileError(IMAGE_TOO_LARGE, detail)


@contextmanager
def translate_errors(name: object, *error_types: type[Exception]) -> Iterator[None]:
    """Raises BadFileError for `error_types`. tifffile and its codecs raise almost any type."""
    try:
        yield
    except (LabelEngineError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise make_size_error(name) from error
    except error_types as error:
        raise_if_transient(error, name)
        cause = "not an image file" if isinstance(error, Image.UnidentifiedImageError) else error
        detail = f"{name} does not decode ({cause}). Copy or export it again."
        raise BadFileError(UNDECODABLE_IMAGE, detail) from error


class LazyImage(Image.Image):
    """An RGB image that is already oriented. `load` calls `_decode` once."""

    def __init__(self, size: tuple[int, int], name: object) -> None:
        super().__init__()
        self._mode, self._size, self._name = "RGB", size, name

    def load(self) -> Any:
        if self._im is None:
            with translate_errors(self._name, Exception):
                self.im = self._decode().im
        return super().load()

    def _decode(self) -> Image.Image:
        raise NotImplementedError


class HeifImage(LazyImage):
    format = "HEIF"

    def __init__(self, decoder: "HeifDecoder", name: object) -> None:
        super().__init__(decoder.size, name)
        self._decoder = decoder
        self.info.update(decoder.read_metadata().items())

    def _decode(self) -> Image.Image:
        return self._decoder.decode()


class RasterImage(LazyImage):
    """A TIFF whose `crop`, `draft` and `resize` never hold the full image in memory."""

    format = "TIFF"

    def __init__(self, raster: "TiffRaster", name: object) -> None:
        size = raster.width, raster.height
        super().__init__(size[::-1] if raster.orientation > 4 else size, name)
        self.raster = raster
        self.info.update(raster.metadata.items())
        self._transposition = EXIF_TRANSPOSITIONS.get(raster.orientation)
        self._factor = 1

    @property
    def is_windowed(self) -> bool:
        return self._im is None and self._factor == 1 and self._transposition is None

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> Any:
        """Like a JPEG's: reduces the image by an integer factor, but not below `size`."""
        if size is None or self._im is not None or self._factor > 1:
            return None
        width, height = self.size
        self._factor = factor = self._get_reduction_factor(size)
        self._size = -(-width // factor), -(-height // factor)
        return self.mode, (0, 0, width / factor, height / factor)

    def crop(self, box: tuple[float, float, float, float] | None = None) -> Image.Image:
        if box is None or not self.is_windowed:
            return super().crop(box)
        x0, y0, x1, y1 = map(round, box)
        if (x1 - x0) * (y1 - y0) > MAX_PIXELS:
            raise make_size_error(self._name)
        with translate_errors(self._name, Exception):
            return self.raster.read_window((x0, y0, x1, y1))

    def resize(  # type: ignore[override]
        self,
        size: tuple[int, int],
        resample: int | None = None,
        box: tuple[float, float, float, float] | None = None,
        reducing_gap: float | None = None,
    ) -> Image.Image:
        if not self.is_windowed:
            return super().resize(size, resample, box, reducing_gap)
        if box is not None and box != (0, 0, *self.size):
            x, y = math.floor(box[0]), math.floor(box[1])
            window = self.crop((x, y, math.ceil(box[2]), math.ceil(box[3])))
            return window.resize(size, resample, shift_box(box, -x, -y), reducing_gap)
        factor = self._get_reduction_factor((2 * size[0], 2 * size[1]))
        box = 0, 0, self.width / factor, self.height / factor
        with translate_errors(self._name, Exception):
            return self.raster.read_reduced(factor).resize(size, resample, box)

    def _get_reduction_factor(self, min_size: tuple[int, int]) -> int:
        factor = min(self.width // min_size[0], self.height // min_size[1])
        return max(1, min(factor, _MAX_REDUCTION_FACTOR))

    def _decode(self) -> Image.Image:
        if self.width * self.height > MAX_PIXELS:
            raise make_size_error(self._name)
        image = self.raster.read_reduced(self._factor)
        return image if self._transposition is None else image.transpose(self._transposition)
