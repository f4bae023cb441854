"""Files besides the shards that make a corpus complete without its work directory."""

import hashlib
from pathlib import Path

from labelengine.corpus.index import Attachment
from labelengine.corpus.integrity import make_damage_error
from labelengine.storage import Location, write_atomically

ATTACHMENT_DIRECTORY = "build"


def write_attachment(content: bytes, suffix: str, staging_dir: Path) -> Attachment:
    """Stages `content` under the file name of the result's `path`."""
    sha256 = hashlib.sha256(content).hexdigest()
    name = f"{sha256[:32]}.{suffix.removeprefix('.')}"
    write_atomically(staging_dir / name, content, sync=True)
    return Attachment(f"{ATTACHMENT_DIRECTORY}/{name}", sha256, len(content))


def read_attachment(corpus: Location, attachment: Attachment) -> bytes:
    try:
        content = (corpus / attachment.path).read_bytes()
    except OSError as error:
        raise make_damage_error(corpus, attachment, error) from error
    if hashlib.sha256(content).hexdigest() != attachment.sha256:
        raise make_damage_error(corpus, attachment, "SHA-256 mismatch")
    return content
