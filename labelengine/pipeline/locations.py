"""`locations.json`: where a corpus's sources, hold-outs, local models and seed file are.

It is the only file of a corpus that holds paths, and `corpus.json` does not list it. Moving data
therefore changes no other file, and it can be left out of a shared copy.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from labelengine.errors import LabelEngineError
from labelengine.storage import Location, parse_source_root, write_atomically

LOCATIONS_FILE = "locations.json"


class _StoredLocation(Struct, omit_defaults=True):
    path: str  # a URL or an absolute path, with `~` for the home directory
    relative: str | None = None  # to the corpus, for when both are moved


def load_locations(corpus: Location) -> dict[str, str]:
    """Returns the absolute path or URL for each key."""
    return {key: _resolve_location(corpus, stored) for key, stored in _read_file(corpus).items()}


def save_locations(corpus: Location, locations: dict[str, str]) -> None:
    previous = _read_file(corpus)
    current = {
        key: _create_location(corpus, location, previous.get(key))
        for key, location in sorted(locations.items())
    }
    if current != previous:
        content = msgspec.json.format(msgspec.json.encode(current)) + b"\n"
        write_atomically(corpus / LOCATIONS_FILE, content, sync=True)


def _read_file(corpus: Location) -> dict[str, _StoredLocation]:
    """Without the file, sources are frozen until they are named again, so no row is lost."""
    with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        content = (corpus / LOCATIONS_FILE).read_bytes()
        return msgspec.json.decode(content, type=dict[str, _StoredLocation])
    return {}


def _resolve_location(corpus: Location, stored: _StoredLocation) -> str:
    if stored.relative is not None and isinstance(corpus, Path):
        location = os.path.normpath(corpus / stored.relative)
        if _exists(location):
            return location
    return os.path.expanduser(stored.path)  # noqa: PTH111 - a Path would break a URL


def _create_location(
    corpus: Location, location: str, previous: _StoredLocation | None
) -> _StoredLocation:
    if "://" in location:
        return _StoredLocation(location)
    if previous is not None and not _exists(location):
        return previous  # its relative path may become valid again
    path, home = Path(location).expanduser().absolute(), Path.home()
    is_in_home = path.is_relative_to(home)
    stored = _StoredLocation(f"~/{path.relative_to(home)}" if is_in_home else str(path))
    # A relative path that enters the home directory would contain the user's name.
    if isinstance(corpus, Path) and (corpus.is_relative_to(home) or not is_in_home):
        stored.relative = os.path.relpath(path, corpus)
    return stored


def _exists(location: str) -> bool:
    try:
        return parse_source_root(location).exists()
    except (OSError, LabelEngineError):
        return False
