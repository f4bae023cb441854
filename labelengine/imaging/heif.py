"""Decodes HEIC photos (ISO/IEC 23008-12) with FFmpeg's HEVC decoder.

PyAV exposes neither the tile grid nor the transformations and EXIF of an image item, so the
`meta` box is parsed here.
"""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator

import av
from PIL import Image

_ROTATIONS = (
    None,
    Image.Transpose.ROTATE_90,
    Image.Transpose.ROTATE_180,
    Image.Transpose.ROTATE_270,
)
_MIRRORS = (Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)
_COLORSPACES = {1: "ITU709", 5: "ITU601", 6: "ITU601", 9: "BT2020"}  # by matrix coefficients


class _ByteReader(io.BytesIO):
    def read_int(self, size: int) -> int:
        content = self.read(size)
        if len(content) < size:
            raise ValueError("a HEIF box is truncated")
        return int.from_bytes(content)

    def read_header(self) -> tuple[int, int]:
        """The version and flags of a full box."""
        return self.read_int(1), self.read_int(3)

    def iterate_boxes(self) -> Iterator[tuple[bytes, "_ByteReader"]]:
        while len(header := self.read(8)) == 8:
            size, box_type = struct.unpack(">I4s", header)
            size = self.read_int(8) - 16 if size == 1 else size - 8
            yield box_type, _ByteReader(self.read(size if 0 <= size < 2**62 else -1))


class HeifDecoder:
    """The primary image of a file. Raises ValueError or LookupError if it is malformed."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        meta = next(
            (box for kind, box in _ByteReader(content).iterate_boxes() if kind == b"meta"), None
        )
        if meta is None:
            raise ValueError("it has no HEIF meta box")
        meta.read_header()
        self._boxes = boxes = dict(meta.iterate_boxes())
        self._primary_id = boxes[b"pitm"].read_int(4 if boxes[b"pitm"].read_header()[0] else 2)
        self._item_types = dict(_parse_item_types(boxes[b"iinf"]))
        self._locations = dict(_parse_locations(boxes[b"iloc"]))
        self._properties = dict(_parse_properties(boxes[b"iprp"]))
        self._references = _parse_references(boxes.get(b"iref"))
        self.coded_size = self._get_coded_size(self._primary_id)
        self.size = self.coded_size
        for box_type, payload in self._properties[self._primary_id].items():
            if box_type == b"irot" and payload[0] % 2:
                self.size = self.size[1], self.size[0]
            elif box_type == b"clap":
                x0, y0, x1, y1 = _get_clean_aperture(payload, self.size)
                self.size = x1 - x0, y1 - y0

    def read_metadata(self) -> dict[str, bytes]:
        """EXIF and XMP of the primary image, under Pillow's `info` keys."""
        metadata = {}
        for item_id, item_type in self._item_types.items():
            if self._primary_id in self._references[b"cdsc", item_id]:
                content = self._read_item(item_id)
                if item_type == b"Exif":
                    metadata["exif"] = content[4 + int.from_bytes(content[:4]) :]
                elif item_type == b"mime":
                    metadata["xmp"] = content
        return metadata

    def decode(self) -> Image.Image:
        if self._item_types[self._primary_id] == b"grid":
            image = Image.new("RGB", self.coded_size)
            column_count = self._read_item(self._primary_id)[3] + 1
            for index, tile_id in enumerate(self._references[b"dimg", self._primary_id]):
                tile = self._decode_item(tile_id)
                row, column = divmod(index, column_count)
                image.paste(tile, (column * tile.width, row * tile.height))
        else:
            image = self._decode_item(self._primary_id)
        for box_type, payload in self._properties[self._primary_id].items():
            if box_type == b"irot" and (rotation := _ROTATIONS[payload[0] % 4]):
                image = image.transpose(rotation)
            elif box_type == b"imir":
                image = image.transpose(_MIRRORS[payload[0] % 2])
            elif box_type == b"clap":
                image = image.crop(_get_clean_aperture(payload, image.size))
        return image

    def _decode_item(self, item_id: int) -> Image.Image:
        if self._item_types[item_id] != b"hvc1":
            raise ValueError(f"its HEIF item type is {self._item_types[item_id]!r}, not HEVC")
        properties = self._properties[self._primary_id] | self._properties[item_id]
        codec = av.CodecContext.create("hevc", "r")
        codec.extradata, codec.thread_count = properties[b"hvcC"], 1
        frame = [*codec.decode(av.Packet(self._read_item(item_id))), *codec.decode(None)][0]
        width, height = self._get_coded_size(item_id)
        if frame.width < width or frame.height < height:
            raise ValueError("a HEVC frame is smaller than its stated size")
        color_range: int | str = frame.color_range
        colorspace = _COLORSPACES.get(frame.colorspace)
        if color := properties.get(b"nclx"):  # overrides the bitstream
            colorspace = _COLORSPACES.get(int.from_bytes(color[4:6]), colorspace)
            color_range = "JPEG" if color[6] & 0x80 else "MPEG"
        image = frame.to_image(
            src_colorspace=colorspace, src_color_range=color_range, dst_color_range="JPEG"
        )
        return image.crop((0, 0, width, height))

    def _get_coded_size(self, item_id: int) -> tuple[int, int]:
        extent = self._properties[item_id][b"ispe"]
        return int.from_bytes(extent[4:8]), int.from_bytes(extent[8:12])

    def _read_item(self, item_id: int) -> bytes:
        is_inline, extents = self._locations[item_id]
        content = self._boxes[b"idat"].getvalue() if is_inline else self._content
        total_size = sum(size or len(content) for _, size in extents)
        if total_size > len(content) or any(sum(extent) > len(content) for extent in extents):
            raise ValueError("the file is truncated")
        return b"".join(content[start : start + (size or len(content))] for start, size in extents)


def _parse_item_types(box: _ByteReader) -> Iterator[tuple[int, bytes]]:
    box.read_int(4 if box.read_header()[0] else 2)  # entry count
    for _, entry in box.iterate_boxes():
        item_id = entry.read_int(4 if entry.read_header()[0] > 2 else 2)
        yield item_id, entry.read(6)[2:]


def _parse_locations(box: _ByteReader) -> Iterator[tuple[int, tuple[bool, list[tuple[int, int]]]]]:
    """For each item: whether it is in the `idat` box, and each extent's offset and size."""
    version, _ = box.read_header()
    offset_size, length_size = divmod(box.read_int(1), 16)
    base_size, index_size = divmod(box.read_int(1), 16)
    id_size = 4 if version > 1 else 2
    for _ in range(box.read_int(id_size)):
        item_id = box.read_int(id_size)
        is_inline = version > 0 and box.read_int(2) % 16 == 1
        box.read_int(2)  # data reference index
        base_offset, extents = box.read_int(base_size), []
        for _ in range(min(box.read_int(2), 2**16 if length_size else 1)):
            box.read_int(index_size if version else 0)
            extents.append((base_offset + box.read_int(offset_size), box.read_int(length_size)))
        yield item_id, (is_inline, extents)


def _parse_properties(box: _ByteReader) -> Iterator[tuple[int, dict[bytes, bytes]]]:
    """For each item, its properties in order. A `colr` box is keyed by its colour type."""
    children = dict(box.iterate_boxes())
    properties = [
        (child.read(4) if box_type == b"colr" else box_type, child.read())
        for box_type, child in children[b"ipco"].iterate_boxes()
    ]
    associations = children[b"ipma"]
    version, flags = associations.read_header()
    index_size = 1 + flags % 2
    index_mask = 2 ** (8 * index_size - 1) - 1  # the top bit marks a property as essential
    for _ in range(associations.read_int(4)):
        item_id, count = associations.read_int(4 if version else 2), associations.read_int(1)
        indices = [associations.read_int(index_size) & index_mask for _ in range(count)]
        yield item_id, dict(properties[index - 1] for index in indices if index)


def _parse_references(box: _ByteReader | None) -> dict[tuple[bytes, int], list[int]]:
    """The referenced item ids, by reference type and referring item id."""
    references: dict[tuple[bytes, int], list[int]] = defaultdict(list)
    if box is not None:
        id_size = 4 if box.read_header()[0] else 2
        for reference_type, entry in box.iterate_boxes():
            item_id, count = entry.read_int(id_size), entry.read_int(2)
            references[reference_type, item_id] += [entry.read_int(id_size) for _ in range(count)]
    return references


def _get_clean_aperture(payload: bytes, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """`payload` has four fractions: width, height, and the centre's offset in x and y."""
    terms = struct.unpack(">IIIIiIiI", payload)
    width, height, dx, dy = (terms[index] / terms[index + 1] for index in range(0, 8, 2))
    if not (1 <= width <= size[0] and 1 <= height <= size[1]):
        raise ValueError("its clean aperture is outside the image")
    left, top = int(dx + (size[0] - width) / 2), int(dy + (size[1] - height) / 2)
    return left, top, left + round(width), top + round(height)
