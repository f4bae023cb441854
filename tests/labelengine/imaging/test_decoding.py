import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from labelengine.errors import BadFileError
from labelengine.imaging.decoding import decode_thumbnail, get_oriented_size, load_image, open_image
from labelengine.imaging.perceptual_hash import (
    HASH_IMAGE_SIZE,
    compute_perceptual_hash,
    find_nearest_hashes,
)
from labelengine.imaging.video import sample_frames
from tests.support.builds import make_image, write_video


def encode_image(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def get_mean_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_size_pixels_and_thumbnail_agree_on_orientation(kind, orientation):
    stored = make_image("turned")
    stored.getexif()[0x0112] = orientation
    oriented = ImageOps.exif_transpose(stored)
    content = encode_image(stored, kind, exif=stored.getexif())
    assert get_mean_difference(load_image(content), oriented) < 8
    with open_image(content) as image:
        assert get_oriented_size(image) == oriented.size
        small = decode_thumbnail(image, HASH_IMAGE_SIZE).convert("L")
    assert get_mean_difference(small, oriented.convert("L").resize(small.size)) < 8


def test_sixteen_bits_keep_their_contrast():
    ramp = np.linspace(20_000, 24_000, 64 * 64).reshape(64, 64).astype(np.uint16)
    grey = np.asarray(load_image(encode_image(Image.fromarray(ramp), "TIFF")))
    assert (grey.min(), grey.max()) == (0, 255)
    assert grey.mean() == pytest.approx(127.5, abs=2)


def test_a_truncated_jpeg_fails_thumbnail_decoding():
    content = encode_image(make_image("cut", (640, 480)), "JPEG")
    with (
        pytest.raises(BadFileError, match="does not decode"),
        open_image(content[: len(content) * 9 // 10]) as image,
    ):
        decode_thumbnail(image, HASH_IMAGE_SIZE)


def test_an_image_past_the_limit_is_refused_from_its_header():
    content = encode_image(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 40_000, 40_000) + content[24:29]
    with pytest.raises(BadFileError, match="Split it"):
        load_image(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_uniform_images_match_nothing():
    hashes = [
        compute_perceptual_hash(Image.new("L", (64, 64), 9)),
        compute_perceptual_hash(make_image(1)),
    ]
    assert list(find_nearest_hashes(hashes, hashes, 32)) == [(1, 1, 0)]


@pytest.mark.parametrize(("fps", "numbers"), [(1, [0, 24, 48]), (0.5, [0, 48]), (99, range(60))])
def test_frames_are_sampled_at_a_constant_rate(tmp_path, fps, numbers):
    greys = [Image.new("RGB", (64, 48), (4 * number,) * 3) for number in range(60)]
    write_video(tmp_path / "clip.mp4", greys, rate=24)
    frames = dict(sample_frames(tmp_path / "clip.mp4", fps))
    assert list(frames) == list(numbers)
    assert all(abs(np.mean(image) - 4 * number) < 3.5 for number, image in frames.items())
