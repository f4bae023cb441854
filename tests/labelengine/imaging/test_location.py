import io
import random
import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from labelengine.imaging.decoding import encode_jpeg, load_image
from labelengine.imaging.location import remove_location

IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
SECRET = b"46.842607"
XMP = b'<x:xmpmeta><rdf:Description drone-dji:GpsLatitude="+' + SECRET + b'"/></x:xmpmeta>'


def encode_image(image_format, image=IMAGE, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def make_exif(gps=True, camera_tags=None):
    exif = Image.Exif()
    exif[Base.Make], exif[Base.Orientation] = "DJI", 6
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2024:05:06 07:08:09", **(camera_tags or {})}
    if gps:
        exif[IFD.GPSInfo] = {GPS.GPSLatitude: (46.0, 50.0, 33.0), GPS.GPSMapDatum: SECRET.decode()}
    return exif.tobytes()


def make_png_text(key, text, compressed=False):
    info = PngImagePlugin.PngInfo()
    info.add_text(key, text, zip=compressed)
    return {"pnginfo": info}


def insert_segment(marker, payload):
    content = encode_image("JPEG")
    return content[:2] + struct.pack(">BBH", 255, marker, len(payload) + 2) + payload + content[2:]


CARRIERS = {
    **{name: encode_image(name, exif=make_exif()) for name in ("JPEG", "PNG", "WEBP", "TIFF")},
    "progressive": encode_image("JPEG", exif=make_exif(), progressive=True, restart_marker_rows=1),
    "JPEG XMP": encode_image("JPEG", xmp=XMP),
    "WebP XMP": encode_image("WEBP", xmp=XMP),
    "TIFF XMP": encode_image("TIFF", tiffinfo={700: XMP}, compression="tiff_lzw"),
    "PNG XMP": encode_image("PNG", **make_png_text("XML:com.adobe.xmp", XMP.decode())),
    "comment": encode_image("JPEG", comment=SECRET),
    "maker note": encode_image("JPEG", exif=make_exif(False, {Base.MakerNote: SECRET})),
    "user comment": encode_image("JPEG", exif=make_exif(False, {Base.UserComment: SECRET})),
    "malformed EXIF": insert_segment(0xE1, b"Exif\0\0garbage" + SECRET),
    "vendor segment": insert_segment(0xE1, b"FLIR\0" + SECRET),
    "IPTC": insert_segment(0xED, b"Photoshop 3.0\0" + SECRET),
    "MPO preview": encode_image("JPEG") + encode_image("JPEG", exif=make_exif()),
    "PNG trailer": encode_image("PNG") + SECRET,
}


@pytest.mark.parametrize("name", CARRIERS)
def test_the_position_is_removed_and_the_pixels_are_identical(name):
    content = CARRIERS[name]
    cleaned = remove_location(content)
    assert SECRET in content and SECRET not in cleaned
    assert not Image.open(io.BytesIO(cleaned)).getexif().get_ifd(IFD.GPSInfo)
    assert np.array_equal(load_image(cleaned), load_image(content))
    assert remove_location(cleaned) is cleaned


@pytest.mark.parametrize(
    ("key", "compressed"), [("Comment", True), ("Raw profile type xmp", False)]
)
def test_encoded_png_text_is_removed(key, compressed):
    content = encode_image("PNG", **make_png_text(key, SECRET.hex(), compressed))
    assert key not in Image.open(io.BytesIO(remove_location(content))).text


def test_camera_tags_and_the_colour_profile_are_kept():
    content = encode_image("JPEG", exif=make_exif(), icc_profile=b"profile")
    image = Image.open(io.BytesIO(remove_location(content)))
    assert (image.getexif()[Base.Make], image.info["icc_profile"]) == ("DJI", b"profile")
    assert image.getexif().get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2024:05:06 07:08:09"


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_a_file_without_location_is_returned_unchanged(image_format):
    content = encode_image(image_format, exif=make_exif(gps=False))
    assert remove_location(content) is content


def test_re_encoding_copies_no_metadata():
    content = encode_image("JPEG", exif=make_exif(), xmp=XMP, comment=SECRET)
    assert SECRET not in encode_jpeg(load_image(content))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_malformed_exif_block_never_raises_or_keeps_a_gps_directory():
    rng, exif = random.Random(0), make_exif()
    for _ in range(300):
        payload = bytearray(exif)
        payload[rng.randrange(6, len(payload))] = rng.randrange(256)
        cleaned = Image.open(io.BytesIO(remove_location(insert_segment(0xE1, payload))))
        assert IFD.GPSInfo not in cleaned.getexif()


def test_a_real_dji_photo_loses_its_position_and_preview(data):
    content = (data / "unlabelled/dji-photos/DJI_0018.JPG").read_bytes()
    cleaned = remove_location(content)
    image = Image.open(io.BytesIO(cleaned))
    assert (image.format, "xmp" in image.info) == ("JPEG", False)
    assert IFD.GPSInfo not in image.getexif()
    assert cleaned[-(2**20) :] in content
