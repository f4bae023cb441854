"""Removes location metadata from an encoded image without recompressing its pixels.

Text and standard EXIF tags are kept unless they mention a position. Opaque blocks (maker notes,
vendor segments, previews, trailers) cannot be inspected, so they are always removed.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterator

from PIL import ExifTags, Image

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_LOCATION_TEXT = re.compile(
    rb"gps|geo|lat(?!e|io|f)|lon|lng|locat|position|coord|city|country|altitude|\d\.\d{4}", re.I
)
_EXIF_HEADER = b"Exif\0\0"
_XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
_STANDARD_TAGS = {tag.value for tag in ExifTags.Base}
# GPS, maker note, XMP, IPTC, Photoshop resources, DNG private data and sub-images.
_OPAQUE_TAGS = {0x8825, 0x927C, 0x02BC, 0x83BB, 0x8649, 0xC634, 0x014A}

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_JPEG_END, _JPEG_COMMENT = 0xD9, 0xFE
_JPEG_RENDERING_SEGMENTS = (b"\xe0JFIF\0", b"\xe0AVI1", b"\xe2ICC_PROFILE\0", b"\xeeAdobe")
_PNG_RENDERING_CHUNKS = re.compile(
    rb"[A-Z]...|tRNS|gAMA|cHRM|sRGB|iCCP|cICP|mDCV|cLLI|sBIT|bKGD|pHYs|tIME|acTL|fcTL|fdAT"
)
_WEBP_RENDERING_CHUNKS = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"ANIM", b"ANMF")
_WEBP_XMP_FLAG = 0b100
_TIFF_RENDERING_TAGS = (274, 34675, 42113)  # orientation, ICC profile, GDAL_NODATA
_TIFF_ENCODING_ATTRIBUTES = (
    *("photometric", "planarconfig", "extrasamples", "colormap", "bitspersample"),
    *("compression", "predictor", "subsampling", "jpegtables"),
)


def remove_location(content: bytes) -> bytes:
    """Returns `content` itself if it has nothing to remove or is not JPEG, PNG, WebP or TIFF."""
    if content.startswith(b"\xff\xd8"):
        cleaned = b"".join(_filter_jpeg(content))
    elif content.startswith(b"\x89PNG"):
        cleaned = b"".join(_filter_png(content))
    elif content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        cleaned = _filter_webp(content)
    elif content.startswith(TIFF_SIGNATURES):
        cleaned = _rewrite_tiff(content)
    else:
        return content
    return content if cleaned == content else cleaned


def _mentions_location(value: object) -> bool:
    text = value.encode(errors="replace") if isinstance(value, str) else value
    # Removing NUL bytes makes UTF-16 text searchable.
    return isinstance(text, bytes) and bool(_LOCATION_TEXT.search(text.replace(b"\0", b"")))


def _filter_exif(block: bytes) -> bytes:
    """`block` and the result are TIFF structures without the `Exif` header."""

    def filter_tags(tags: dict[int, object]) -> dict[int, object]:
        return {
            tag: value
            for tag, value in tags.items()
            if tag in _STANDARD_TAGS and tag not in _OPAQUE_TAGS and not _mentions_location(value)
        }

    exif, cleaned = Image.Exif(), Image.Exif()
    try:
        exif.load(block)
        main_tags, camera_tags = dict(exif), exif.get_ifd(ExifTags.IFD.Exif)
        cleaned.update(filter_tags(main_tags))
        kept_camera_tags = filter_tags(camera_tags)
        is_clean = len(cleaned) + len(kept_camera_tags) == len(main_tags) + len(camera_tags)
        # An embedded thumbnail can carry metadata segments of its own.
        if main_tags and is_clean and _EXIF_HEADER not in block and _XMP_HEADER not in block:
            return block
        kept_camera_tags.pop(ExifTags.IFD.Interop, None)
        cleaned[ExifTags.IFD.Exif] = kept_camera_tags
        return cleaned.tobytes().removeprefix(_EXIF_HEADER)
    except Exception:  # Pillow raises many types for malformed tags
        orientation, cleaned = cleaned.get(ExifTags.Base.Orientation), Image.Exif()
        cleaned[ExifTags.Base.Orientation] = orientation if orientation in range(1, 9) else 1
        return cleaned.tobytes().removeprefix(_EXIF_HEADER)


def _filter_jpeg(content: bytes) -> Iterator[bytes]:
    offset = 2
    yield content[:offset]
    while match := _JPEG_MARKER.search(content, offset):
        start, marker = match.start(), match[0][1]
        yield content[offset:start]  # entropy-coded data
        if marker == _JPEG_END:
            # Anything but padding after the end marker is an MPO preview or a vendor trailer.
            yield match[0] if content[start + 2 :].strip(b"\0\r\n \xff") else content[start:]
            return
        offset = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        payload = content[start + 4 : offset]
        if marker == 0xE1 and payload.startswith(_EXIF_HEADER):
            payload = _EXIF_HEADER + _filter_exif(payload.removeprefix(_EXIF_HEADER))
            if len(payload) + 2 < 2**16:
                yield match[0] + (len(payload) + 2).to_bytes(2) + payload
        elif marker == _JPEG_COMMENT or payload.startswith(_XMP_HEADER):
            if not _mentions_location(payload):
                yield content[start:offset]
        elif marker >> 4 != 0xE or (match[0][1:] + payload).startswith(_JPEG_RENDERING_SEGMENTS):
            yield content[start:offset]
    yield content[offset:]


def _filter_png(content: bytes) -> Iterator[bytes]:
    offset, chunk_type = 8, b""
    yield content[:offset]
    while chunk_type != b"IEND" and offset + 8 <= len(content):
        size, chunk_type = struct.unpack_from(">I4s", content, offset)
        chunk = content[offset : offset + size + 12]
        offset += size + 12
        if chunk_type == b"eXIf":
            body = chunk_type + _filter_exif(chunk[8:-4].removeprefix(_EXIF_HEADER))
            yield (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
        elif chunk_type == b"tEXt":
            # ImageMagick stores EXIF and XMP as hexadecimal text under "Raw profile type".
            if not (chunk[8:].startswith(b"Raw profile") or _mentions_location(chunk[8:-4])):
                yield chunk
        elif _PNG_RENDERING_CHUNKS.fullmatch(chunk_type):
            yield chunk


def _filter_webp(content: bytes) -> bytes:
    offset, body = 12, bytearray(b"WEBP")
    while offset + 8 <= len(content):
        chunk_type, size = struct.unpack_from("<4sI", content, offset)
        end = offset + 8 + size + size % 2
        if chunk_type in _WEBP_RENDERING_CHUNKS:
            body += content[offset:end]
        elif chunk_type == b"EXIF":
            block = _filter_exif(content[offset + 8 : offset + 8 + size].removeprefix(_EXIF_HEADER))
            body += chunk_type + struct.pack("<I", len(block)) + block + bytes(len(block) % 2)
        offset = end
    if body[4:8] == b"VP8X":
        body[12] &= ~_WEBP_XMP_FLAG
    return b"RIFF" + struct.pack("<I", len(body)) + body


def _rewrite_tiff(content: bytes) -> bytes:
    """Copies the first page's compressed segments into a file with only rendering tags."""
    import tifffile

    buffer = io.BytesIO()
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        extents = zip(page.dataoffsets, page.databytecounts, strict=True)
        tags = [tag for tag in page.tags if tag.code in _TIFF_RENDERING_TAGS]
        tifffile.imwrite(
            buffer,
            (content[offset : offset + size] for offset, size in extents),
            byteorder=tiff.byteorder,
            shape=page.shape,
            dtype=page.dtype,
            tile=page.tile,
            rowsperstrip=page.rowsperstrip or None,
            metadata=None,
            extratags=[tag.astuple() for tag in tags],
            **{name: getattr(page, name) for name in _TIFF_ENCODING_ATTRIBUTES},
        )
    return buffer.getvalue()
