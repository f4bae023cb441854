"""Suspected label errors, and the cache file through which the web app gets them."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from labelengine.core.records import Box
from labelengine.storage import Location, compute_digest, get_cache_directory
from labelengine.storage.cache_files import read_cache_file, write_cache_file

type ErrorKind = Literal["missing", "wrong_class", "bad_box", "spurious"]

_MAX_CACHED = 2000


class Suspect(Struct):
    image_id: str
    kind: ErrorKind
    bbox: Box  # in the row: the stored box, or for `missing` the detection
    score: float
    label: str | None  # of the stored box
    object_id: int | None
    parent_id: str
    parent_bbox: Box  # `bbox` in the source image
    suggested_label: str | None = None
    suggested_bbox: Box | None = None  # in the source image
    rank: int = 0


def save_suspects(corpus: Location, suspects: list[Suspect]) -> None:
    write_cache_file(_get_cache_path(corpus), suspects[:_MAX_CACHED])


def load_suspects(corpus: Location) -> list[Suspect]:
    try:
        suspects: list[Suspect] = read_cache_file(_get_cache_path(corpus), list[Suspect])
    except (FileNotFoundError, msgspec.DecodeError):
        return []
    return suspects


def _get_cache_path(corpus: Location) -> Path:
    """Outside the corpus, which may be read-only."""
    return get_cache_directory() / "suspects" / compute_digest(str(corpus.resolve()))
