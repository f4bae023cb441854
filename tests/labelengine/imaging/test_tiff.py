import io
import tracemalloc

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from labelengine.errors import BadFileError
from labelengine.imaging import decoding, tiff
from labelengine.imaging.decoding import decode_thumbnail, load_image, open_image
from tests.support.source_trees import BOX, get_boxes, make_mask, read_single_image

RGB = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)
LAYOUTS = [
    {},
    {"rowsperstrip": 1, "compression": "lzw", "predictor": True},
    {"rowsperstrip": 9, "planarconfig": "separate"},
    {"tile": (32, 16), "compression": "zstd"},
    {"tile": (16, 16), "planarconfig": "separate", "compression": "zlib", "bigtiff": True},
]


def encode_tiff(pixels, nodata=None, metadata=None, extratags=(), **options):
    if options.get("planarconfig") == "separate":
        pixels = np.moveaxis(pixels, -1, 0)
    elif pixels.ndim == 3:
        options = {"photometric": "rgb", "planarconfig": "contig"} | options
    tags = [(code, "s", 0, text) for code, text in [(42113, nodata), (42112, metadata)] if text]
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, extratags=[*tags, *extratags], metadata=None, **options)
    return buffer.getvalue()


def decode_pixels(pixels, **options):
    return np.asarray(load_image(encode_tiff(pixels, **options)))


@pytest.fixture(scope="module")
def windowed():
    """Treats every TIFF as an orthomosaic."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_MAX_EAGER_TIFF_PIXELS", 100)
        patch.setattr(tiff, "_STRIP_PIXELS", 1000)
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "gain"), [("<u2", 16), (">u2", 257), ("i2", 9), ("f4", 1 / 500)])
def test_high_bit_depth_rgb_is_stretched(layout, dtype, gain):
    pixels = (RGB.astype(float) * gain).astype(dtype)
    assert np.array_equal(decode_pixels(pixels, photometric="rgb", **layout), RGB)


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", "-9999"), ("f4", "nan"), ("f4", "-3.40282346638529e+38"), ("u2", "65535"), ("u2", "0")],
)
def test_nodata_is_black_and_excluded_from_the_stretch(dtype, nodata):
    pixels = (RGB[..., 0] + 1000.0).astype(dtype)
    pixels[:20] = float(nodata)
    actual = decode_pixels(pixels, nodata=nodata)
    assert not actual[:20].any()
    assert np.array_equal(actual[20:, :, 1], RGB[20:, :, 0])


def test_extra_bands_are_ignored():
    pixels = np.dstack([RGB, np.full((70, 90, 2), 4000)]).astype(np.uint16)
    assert np.array_equal(decode_pixels(pixels, photometric="minisblack"), RGB)


@pytest.mark.parametrize("role", ["description", "colorinterp"])
def test_named_bands_are_put_in_rgb_order(role):
    names = enumerate(["Blue", "Green", "Red", "NIR"])
    items = "".join(f'<Item name="X" sample="{n}" role="{role}">{name}</Item>' for n, name in names)
    pixels = np.dstack([RGB[..., ::-1], RGB[..., 0]])
    metadata = f"<GDALMetadata>{items}</GDALMetadata>"
    assert np.array_equal(decode_pixels(pixels, photometric="minisblack", metadata=metadata), RGB)


def test_near_infrared_tagged_as_alpha_does_not_darken_the_image():
    pixels = np.dstack([RGB, RGB[::-1, :, 0]])
    assert np.array_equal(decode_pixels(pixels, extrasamples=["unassalpha"]), RGB)


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 255), ("u2", 65535), ("f4", 255)])
def test_transparent_margins_are_black(dtype, opaque):
    pixels = np.dstack([RGB, np.full((70, 90), opaque)]).astype(dtype)
    pixels[:50] = [opaque, opaque, opaque, 0]
    actual = decode_pixels(pixels, extrasamples=["unassalpha"])
    assert not actual[:50].any()
    assert np.array_equal(actual[50:], RGB[50:])


def test_a_sixteen_bit_mask_keeps_its_class_values(tmp_path):
    content = encode_tiff(make_mask(1) * np.uint16(1000), nodata="0")
    classes = {0: {"name": "ground", "role": "stuff"}, 1000: "car"}
    result = read_single_image(tmp_path, "index-mask", content, classes=classes)
    assert get_boxes(result.sample) == [("car", BOX)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(orientation):
    expected = Image.fromarray(RGB)
    expected.getexif()[0x0112] = orientation
    actual = decode_pixels(RGB.astype(np.uint16), extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(actual, ImageOps.exif_transpose(expected))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_truncated_file_is_a_bad_file(layout):
    content = encode_tiff(RGB.astype(np.uint16), photometric="rgb", **layout)
    with pytest.raises(BadFileError, match="does not decode"), open_image(content[:-40]) as image:
        decode_thumbnail(image, 16)


@given(st.sampled_from(LAYOUTS), st.tuples(*[st.integers(-20, 100)] * 2, *[st.integers(1, 99)] * 2))
def test_windows_equal_crops_of_the_full_image(windowed, layout, window):
    x, y, width, height = window
    box = x, y, x + width, y + height
    image = load_image(encode_tiff(RGB.astype(np.uint16) * 16, photometric="rgb", **layout))
    assert image.is_windowed
    assert np.array_equal(image.crop(box), Image.fromarray(RGB).crop(box))


def test_resizing_by_window_approximates_resizing_in_memory(windowed):
    smooth = Image.fromarray(RGB[:4, :4]).resize((403, 301), Image.Resampling.BICUBIC)
    image = load_image(encode_tiff(np.asarray(smooth), tile=(64, 64)))
    for box in (None, (100.5, 50.25, 120.5, 65.75)):
        actual, expected = (np.asarray(i.resize((40, 30), box=box), float) for i in (image, smooth))
        assert np.abs(actual - expected).mean() < (0.2 if box else 1.5)


def test_an_orthomosaic_of_40000_pixels_a_side_is_cropped_in_little_memory(tmp_path):
    tile = np.asarray(Image.fromarray(RGB).resize((512, 512)))
    tiles = (tile if index in (0, 79 * 70 + 60) else None for index in range(79**2))
    shape = {"shape": (40_000, 40_000, 3), "dtype": "u1", "tile": (512, 512)}
    tifffile.imwrite(tmp_path / "a.tif", tiles, compression="zlib", photometric="rgb", **shape)
    tracemalloc.start()
    image = load_image(tmp_path / "a.tif")
    crop = image.crop((60 * 512 - 100, 70 * 512, 61 * 512, 71 * 512))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert image.size == (40_000, 40_000) and peak_bytes < 2**24
    assert np.array_equal(np.asarray(crop)[:, 100:], tile)
    with pytest.raises(BadFileError, match="over 1,073,741,824 pixels"):
        image.load()
