"""Downloads one file, with retries and resumption."""

import hashlib
import re
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx

from labelengine import __version__
from labelengine.errors import LabelEngineError
from labelengine.storage import PARTIAL_SUFFIX

type ProgressCallback = Callable[[int, int | None], None]  # completed bytes, total bytes

RETRY_DELAYS = (1.0, 4.0, 15.0)  # seconds; reset whenever bytes arrive
_TRANSIENT_STATUS_CODES = frozenset({408, 429, 500, 502, 503, 504})
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


class _TransientError(Exception):
    """The same request may succeed later."""


def download_file(
    url: str, target: Path, checksums: Mapping[str, str], progress: ProgressCallback | None = None
) -> None:
    """Creates `target` atomically. `checksums` maps `sha256` or `md5` to hex."""
    if target.exists():
        if problem := _describe_checksum_mismatch(target, checksums):
            raise LabelEngineError(f"{target} {problem}. Delete it and fetch again.")
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + PARTIAL_SUFFIX)
    _transfer_with_retries(url, partial, progress)
    _get_validator_path(partial).unlink(missing_ok=True)
    if problem := _describe_checksum_mismatch(partial, checksums):
        partial.unlink()
        raise LabelEngineError(
            f"The file at {url} {problem}, so it was deleted. Fetch again; if this repeats, the "
            "publisher has changed the file: download and extract it manually."
        )
    partial.replace(target)


def _transfer_with_retries(url: str, partial: Path, progress: ProgressCallback | None) -> None:
    # Byte ranges refer to the encoded body, so the server must not compress it.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"labelengine/{__version__}"}
    delays, max_size = list(RETRY_DELAYS), _get_file_size(partial)
    with httpx.Client(headers=headers, follow_redirects=True, timeout=60) as client:
        while True:
            try:
                return _transfer_once(client, url, partial, progress)
            except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.TooManyRedirects) as error:
                raise LabelEngineError(f"{url} cannot be downloaded ({error}).") from error
            except (httpx.HTTPError, _TransientError) as error:
                if _get_file_size(partial) > max_size:
                    delays, max_size = list(RETRY_DELAYS), _get_file_size(partial)
                if not delays:
                    raise LabelEngineError(
                        f"{url} could not be downloaded ({str(error) or type(error).__name__}). "
                        "Fetch again later: the download resumes."
                    ) from error
                time.sleep(delays.pop(0))


def _transfer_once(
    client: httpx.Client, url: str, partial: Path, progress: ProgressCallback | None
) -> None:
    validator_path = _get_validator_path(partial)
    validator = validator_path.read_text() if validator_path.exists() else ""
    # Without a validator, the tail of a changed file could be appended to the partial file.
    offset = _get_file_size(partial) if validator else 0
    headers = {"Range": f"bytes={offset}-", "If-Range": validator} if offset else {}
    with client.stream("GET", url, headers=headers) as response:
        if offset and response.status_code == 416:
            if response.headers.get("Content-Range") == f"bytes */{offset}":
                return
            validator_path.unlink()
            raise _TransientError("the file on the server has changed")
        _validate_response(response, url)
        start, total = _parse_byte_range(response)
        if start and (start != offset or _get_validator(response) not in ("", validator)):
            validator_path.unlink(missing_ok=True)
            raise _TransientError("the server sent another byte range than requested")
        require_free_space(partial.parent, (total or 0) - offset, url)
        with partial.open("ab" if start else "wb") as file:
            if not start:
                validator_path.write_text(_get_validator(response))
            for chunk in response.iter_raw():
                file.write(chunk)
                if progress:
                    progress(file.tell(), total)
    if total is not None and _get_file_size(partial) != total:
        raise _TransientError("the transfer ended early")


def _validate_response(response: httpx.Response, url: str) -> None:
    status = f"{response.status_code} {response.reason_phrase}"
    if response.status_code in _TRANSIENT_STATUS_CODES:
        raise _TransientError(f"HTTP {status}")
    if response.status_code not in (200, 206):
        raise LabelEngineError(f"{url} returns {status}. The file has moved or needs an account.")
    if response.headers.get("Content-Type", "").lower().startswith("text/html"):
        raise LabelEngineError(
            f"{url} returns a web page, not the file. Open it in a browser: it may ask you to sign "
            "in or to agree to terms."
        )


def _parse_byte_range(response: httpx.Response) -> tuple[int, int | None]:
    """The body's offset in the file, and the file's size."""
    if response.status_code == 200:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    match = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if match is None:
        raise _TransientError("the response has no valid Content-Range")
    return int(match[1]), None if match[2] == "*" else int(match[2])


def _get_validator(response: httpx.Response) -> str:
    etag = response.headers.get("ETag", "")
    is_strong = etag and not etag.startswith("W/")  # If-Range needs a strong ETag
    return etag if is_strong else response.headers.get("Last-Modified", "")


def _get_validator_path(partial: Path) -> Path:
    return partial.with_suffix(".version" + PARTIAL_SUFFIX)


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _describe_checksum_mismatch(path: Path, checksums: Mapping[str, str]) -> str | None:
    for algorithm, expected in checksums.items():
        with path.open("rb") as file:
            actual = hashlib.file_digest(file, algorithm).hexdigest()
        if actual != expected.lower():
            return f"has the {algorithm} checksum {actual} instead of {expected}"
    return None


def require_free_space(directory: Path, size: int, operation: object) -> None:
    free_bytes = shutil.disk_usage(directory).free
    if size > free_bytes:
        raise LabelEngineError(
            f"{operation} needs {size / 1e9:,.1f} GB, and {directory} has "
            f"{free_bytes / 1e9:,.1f} GB free. Free up space, or choose another --data-root."
        )
