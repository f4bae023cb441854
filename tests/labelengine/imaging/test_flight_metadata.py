import io
from datetime import datetime

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from labelengine.core.records import FlightMetadata
from labelengine.imaging.decoding import open_image
from labelengine.imaging.flight_metadata import Telemetry, read_flight_metadata
from labelengine.settings import Settings
from labelengine.sources.context import StageContext
from labelengine.sources.listing import list_source
from labelengine.sources.samples import read_entry
from tests.support.builds import write_video
from tests.support.source_trees import IMAGE, make_manifest, write_tree

TIME = datetime(2024, 5, 6, 7, 8, 9)
ATTRIBUTES = b'<a drone-dji:RelativeAltitude="+39.80" drone-dji:GimbalPitchDegree="-89.90"/>'
ELEMENTS = (
    b"<drone-dji:RelativeAltitude>+39.80</drone-dji:RelativeAltitude>"
    b"<drone-dji:GimbalPitchDegree>-89.90</drone-dji:GimbalPitchDegree>"
)


def read_metadata(content, keep_location=False):
    with open_image(content) as image:
        return read_flight_metadata(image, keep_location)


def make_photo(time="2024:05:06 07:08:09", gps=None, xmp=b""):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[IFD.Exif], exif[IFD.GPSInfo] = {Base.DateTimeOriginal: time}, gps or {}
    IMAGE.save(buffer, "JPEG", exif=exif, xmp=xmp)
    return buffer.getvalue()


@pytest.mark.parametrize("xmp", [ATTRIBUTES, ELEMENTS])
def test_exif_and_xmp(xmp):
    assert read_metadata(make_photo(xmp=xmp)) == FlightMetadata(TIME, 39.8, -89.9)


def test_a_multispectral_tiff_has_xmp_too():
    buffer, xmp_tag = io.BytesIO(), (700, "B", len(ATTRIBUTES), ATTRIBUTES)
    tifffile.imwrite(buffer, np.ones((8, 8), np.uint16), extratags=[xmp_tag])
    assert read_metadata(buffer.getvalue()) == FlightMetadata(None, 39.8, -89.9)


def test_the_position_is_read_only_with_keep_location():
    gps = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 0.0), GPS.GPSAltitude: 900.0}
    assert read_metadata(make_photo(gps=gps)) == FlightMetadata(TIME)
    assert read_metadata(make_photo(gps=gps), True) == FlightMetadata(
        TIME, None, None, -33.5, -70.25
    )


def test_placeholders_of_an_unset_clock_and_no_gps_fix_are_null():
    gps = {1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}
    assert read_metadata(make_photo("0000:00:00 00:00:00", gps), True) is None


def test_a_real_dji_photo(data):
    metadata = read_metadata(data / "unlabelled/dji-photos/DJI_0018.JPG", True)
    assert (metadata.captured_at, metadata.altitude_m) == (datetime(2016, 6, 23, 16, 31, 59), 39.8)
    assert (metadata.latitude, metadata.longitude) == pytest.approx((46.842607, -91.99456))


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        (
            '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2024-05-06 07:08:09.250\n[iso: 100] '
            "[latitude: 49.5] [longitude: -12.25] [rel_alt: 50.100 abs_alt: 650.300] "
            "[gb_yaw: 12.5 gb_pitch: -89.9 gb_roll: 0.0] </font>",
            FlightMetadata(TIME.replace(microsecond=250_000), 50.1, -89.9, 49.5, -12.25),
        ),
        (
            "2024-05-06 07:08:09,000,123\n[latitude : 49.5] [longtitude : 8.0] [altitude: 650.3]",
            FlightMetadata(TIME, None, None, 49.5, 8.0),
        ),
        (
            "HOME(8.1,49.2) 2024.05.06 07:08:09\nGPS(8.1,49.2,19) BAROMETER:60.4\nISO:100",
            FlightMetadata(TIME, 60.4),
        ),
        (
            "F/5.6, SS 400, GPS (8.1, 49.2, 15), D 9.70m, H 85.80m, H.S 3.00m/s, "
            "F.PRY (2.7°, -7.0°, 110.1°), G.PRY (-24.4°, 0.0°, 110.4°)",
            FlightMetadata(None, 85.8, -24.4),
        ),
        ("A subtitle with no telemetry.", None),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_dji_srt_dialects(cue, expected, line_end):
    text = f"\ufeff1\n00:00:00,000 --> 00:00:01,000\n{cue}\n\n".replace("\n", line_end)
    assert Telemetry(text, keep_location=True).get_metadata(0.5) == expected


def test_each_frame_gets_its_own_cue_from_the_file_beside_the_video(tmp_path):
    cues = (
        f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n"
        f"[latitude: 49.5] [longitude: 8.0] [rel_alt: {10 * n + 5}.0]\n\n"
        for n in range(2)
    )
    write_video(tmp_path / "DJI_1.MP4", [IMAGE] * 20, rate=4)
    manifest = make_manifest(write_tree(tmp_path, {"dji_1.SRT": "".join(cues)}))
    (entry,) = list_source(manifest).entries
    context = StageContext(tmp_path, tmp_path / ".work", Settings())
    samples, _ = read_entry(manifest, entry, "", context, extra_frames=[3])
    assert entry.files == ("DJI_1.MP4", "dji_1.SRT")
    assert [sample.frame for sample in samples] == [0, 3, 4, 8, 12, 16]
    altitudes = [sample.flight and sample.flight.altitude_m for sample in samples]
    assert altitudes == [5, 5, 15, 15, 15, None]
    assert samples[0].flight.latitude is None
