"""Capture time, height, gimbal pitch and position from EXIF, XMP and SRT telemetry."""

import bisect
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec.structs import astuple, replace
from PIL import ExifTags, Image

from labelengine.core.records import FlightMetadata

_NUMBER = r"([-+]?\d{1,6}(?:\.\d{1,20})?)(?![\d/])"
_DATETIME = re.compile(
    r"(\d{4})[-:./](\d\d?)[-:./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,6}))?"
)
_CUE_TIME = re.compile(r"(\d{1,4}):(\d\d):(\d\d)[,.](\d{1,3})[ \t]*-->[^\r\n]*")
_MAX_CUE_AGE_SECONDS = 2

# DJI writes XMP properties as attributes, and editors rewrite them as elements.
_XMP_VALUE = r"""(?:\s*=\s*["']|>)\s*""" + _NUMBER
_XMP_FIELDS = {
    "altitude_m": re.compile(r":RelativeAltitude" + _XMP_VALUE),
    "gimbal_pitch_deg": re.compile(r":GimbalPitchDegree" + _XMP_VALUE),
    "latitude": re.compile(r"drone-dji:(?:Gps)?Latitude" + _XMP_VALUE),
    "longitude": re.compile(r"drone-dji:(?:Gps)?Longt?itude" + _XMP_VALUE),  # DJI's spelling
}
# `altitude` and `abs_alt` are not heights above the take-off point. The order inside `GPS(a, b)`
# differs between models, so it gives no position.
_SRT_FIELDS = {
    "altitude_m": re.compile(r"(?:rel_alt\s?:|BAROMETER\s?[:(]|\bHb\s?:|\bH[ =])\s?" + _NUMBER),
    "gimbal_pitch_deg": re.compile(r"(?:gb_pitch\s?:|G\.PRY\s?\()\s?" + _NUMBER),
    "latitude": re.compile(r"latitude\s?:\s?" + _NUMBER),
    "longitude": re.compile(r"longt?itude\s?:\s?" + _NUMBER),
}


def read_flight_metadata(image: Image.Image, keep_location: bool) -> FlightMetadata | None:
    """Reads only the header of an open image. Malformed values are left out."""
    xmp = image.info.get("xmp") or b""
    text = xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)
    fields = _search_fields(text, _XMP_FIELDS)
    if "exif" in image.info or hasattr(image, "tag_v2"):
        with suppress(Exception):  # Pillow raises many types for malformed tags
            exif = image.getexif()
            camera_tags = exif.get_ifd(ExifTags.IFD.Exif)
            captured_at = camera_tags.get(ExifTags.Base.DateTimeOriginal)
            fields["captured_at"] = _parse_datetime(str(captured_at))
            fields |= _parse_gps_tags(exif.get_ifd(ExifTags.IFD.GPSInfo))
    return _make_metadata(fields, keep_location)


class Telemetry:
    """The cues of the SRT file that a drone writes beside a video."""

    def __init__(self, text: str, keep_location: bool) -> None:
        self._keep_location = keep_location
        parts = _CUE_TIME.split(text)[1:]
        self._cues = sorted(
            (int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}"), cue)
            for hours, minutes, seconds, fraction, cue in zip(*[iter(parts)] * 5, strict=True)
        )

    def get_metadata(self, seconds: float) -> FlightMetadata | None:
        """From the cue that is current `seconds` into the video."""
        # Cue times are rounded to milliseconds.
        index = bisect.bisect(self._cues, seconds + 0.002, key=lambda cue: cue[0]) - 1
        start, text = self._cues[max(index, 0)] if self._cues else (0, "")
        if abs(seconds - start) > _MAX_CUE_AGE_SECONDS:
            return None
        fields = _search_fields(text, _SRT_FIELDS) | {"captured_at": _parse_datetime(text)}
        return _make_metadata(fields, self._keep_location)


def _search_fields(text: str, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, Any]:
    return {
        name: float(match[1]) for name, regex in patterns.items() if (match := regex.search(text))
    }


def _parse_datetime(text: str) -> datetime | None:
    if match := _DATETIME.search(text):
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        microsecond = int((match[7] or "").ljust(6, "0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, microsecond)
    return None


def _parse_gps_tags(tags: Mapping[int, Any]) -> dict[str, float]:
    position: dict[str, float] = {}
    for name, tag in (
        ("latitude", ExifTags.GPS.GPSLatitude),
        ("longitude", ExifTags.GPS.GPSLongitude),
    ):
        if tag in tags:
            sign = -1 if str(tags.get(tag - 1)).startswith(("S", "W")) else 1  # its reference tag
            position[name] = sign * sum(float(part) / 60**n for n, part in enumerate(tags[tag]))
    return position


def _make_metadata(fields: Mapping[str, Any], keep_location: bool) -> FlightMetadata | None:
    metadata = FlightMetadata(**fields)
    latitude, longitude = metadata.latitude, metadata.longitude
    has_fix = latitude is not None and longitude is not None and (latitude, longitude) != (0, 0)
    if not (keep_location and has_fix and abs(latitude or 0) <= 90 and abs(longitude or 0) <= 180):
        metadata = replace(metadata, latitude=None, longitude=None)
    return metadata if any(value is not None for value in astuple(metadata)) else None
