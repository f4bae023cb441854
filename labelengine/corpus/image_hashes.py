"""The hashes of the source images behind a corpus's rows, one attachment per source."""

from typing import Literal

import msgspec
from msgspec import Struct

from labelengine.corpus.attachments import read_attachment
from labelengine.corpus.index import CorpusIndex
from labelengine.storage import Location

IMAGE_HASHES_PREFIX = "image_hashes/"


class ImageHashes(Struct, array_like=True, gc=False):
    """Identifies a source image before tiling, re-encoding and the removal of location tags."""

    sha256: str
    phash: bytes
    boxes_digest: bytes
    labelled: bool
    # Format 1 stored no hashes, so its upgrade may have computed them from a row or from tiles.
    origin: Literal["file", "row", "tiles"] = "file"
    address: tuple[str, int] | None = None  # of the uncorrected sample in the archived results


def read_image_hashes(
    corpus: Location, index: CorpusIndex, source: str | None = None
) -> dict[str, ImageHashes]:
    """Returns the hashes of `source`, or of all sources, by `parent_id`; none for format 1."""
    hashes: dict[str, ImageHashes] = {}
    for entry in index.sources:
        attachment = index.attachments.get(IMAGE_HASHES_PREFIX + entry.name)
        if attachment is not None and source in (None, entry.name):
            content = read_attachment(corpus, attachment)
            hashes |= msgspec.msgpack.decode(content, type=dict[str, ImageHashes])
    return hashes
