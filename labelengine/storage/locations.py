"""Parses the paths and URLs that users and stored records give."""

import os
import re
from pathlib import Path
from typing import cast

from labelengine.errors import LabelEngineError
from labelengine.storage.fsspec_path import FsspecPath, Location

# `Path("s3://bucket")` collapses the two slashes.
_S3_URL = re.compile(r"s3a?:/+(?P<bucket>[^/]*)(?P<key>.*)", re.IGNORECASE | re.DOTALL)
_URL = re.compile(r"[a-z][a-z0-9+]+:/", re.IGNORECASE)


def parse_location(
    value: str | os.PathLike[str] | Location, base: Location | None = None
) -> Location:
    """A local path with `~` expanded, or an `s3://` URL. A relative path is joined to `base`."""
    if isinstance(value, FsspecPath):
        return value
    text = os.fspath(value)
    if url := _S3_URL.fullmatch(text):
        from labelengine.storage.s3 import S3Path  # botocore is slow to import

        if not re.fullmatch(r"[\w.-]+", url["bucket"]):
            raise LabelEngineError(f"{text} has no valid bucket name. Use s3://BUCKET/PREFIX.")
        return S3Path(f"s3://{url['bucket']}", url["key"])
    if _URL.match(text):
        raise LabelEngineError(f"{text}: unsupported URL scheme. Use a local path or an s3:// URL.")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser raises for ~unknown
    return path if base is None or path.is_absolute() else base / path


def parse_local_path(value: str | os.PathLike[str], name: str) -> Path:
    """For the option or parameter `name`, which does not accept a URL."""
    if _URL.match(text := os.fspath(value)):
        raise LabelEngineError(f"{name} must be a local path, but {text} is a URL.")
    return cast(Path, parse_location(text))


def parse_source_root(
    value: str | os.PathLike[str] | Location, base: Location | None = None
) -> Location:
    """Like `parse_location`, but absolute, and with a zip archive as a read-only directory."""
    root = parse_location(value, base)
    if isinstance(root, Path):
        root = Path(os.path.abspath(root))  # noqa: PTH100 - Path.resolve follows symlinks
    for archive in (root, *root.parents):
        if archive.suffix.lower() == ".zip" and archive.is_file():
            from labelengine.storage.archives import ZipPath

            return ZipPath(archive, get_relative_path(root, archive))
    return root


def get_relative_path(location: Location, root: Location) -> str:
    """`location.relative_to(root)` as a POSIX string, for any two kinds of location."""
    return Path(str(location)).relative_to(str(root)).as_posix()
