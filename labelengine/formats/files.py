"""Reads label files as text, JSON or XML, within size limits."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec

from labelengine.errors import LabelEngineError, raise_if_transient
from labelengine.formats.base import bad_labels
from labelengine.storage import Location

MAX_IMAGE_FILE_BYTES = 32 * 2**20
MAX_TABLE_BYTES = 2 * 2**30
MAX_XML_DEPTH = 64
_XML_CHUNK_BYTES = 2**16


@contextmanager
def report_errors(file: Location) -> Iterator[None]:
    """Converts ValueError, OSError and MemoryError to errors that name `file`."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise bad_labels(file, "it is not UTF-8 text", "Save it as UTF-8") from error
    except ValueError as error:
        raise bad_labels(file, str(error), "Correct it, or check `labels.format`") from error
    except MemoryError:
        # Not a BadFileError, which would be cached as a property of the file.
        raise LabelEngineError(
            f"{file}: out of memory while parsing it. Split it, or use a machine with more memory."
        ) from None
    except OSError as error:
        raise_if_transient(error, file)
        cause = f"it cannot be read ({error.strerror or error})"
        raise bad_labels(file, cause, "Copy it again") from error


def read_bytes(file: Location, limit: int) -> bytes:
    with report_errors(file):
        if file.stat().st_size > limit:
            raise bad_labels(file, f"it is larger than {limit // 2**20:,} MiB", "Split it")
        return file.read_bytes()


def _read_utf8(file: Location, limit: int) -> bytes:
    content = read_bytes(file, limit)
    if b"\0" in content:
        raise bad_labels(file, "it is not UTF-8 text", "Save it as UTF-8")
    return content


def read_text(file: Location, limit: int = MAX_IMAGE_FILE_BYTES) -> str:
    with report_errors(file):
        return _read_utf8(file, limit).decode("utf-8-sig")


def read_json[Document](file: Location, schema: type[Document], name: str, limit: int) -> Document:
    """`name` describes the expected format in errors."""
    with report_errors(file):
        return decode_json(_read_utf8(file, limit).removeprefix(codecs.BOM_UTF8), schema, name)


def decode_json[Document](content: bytes, schema: type[Document], name: str) -> Document:
    """Accepts numbers written as strings. Raises ValueError."""
    try:
        if b"NaN" in content:
            # Python writes NaN although JSON forbids it. Re-encoding turns it into null.
            content = msgspec.json.encode(json.loads(content))
        return msgspec.json.decode(content, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not {name} ({error})") from error
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_xml(file: Location, limit: int = MAX_IMAGE_FILE_BYTES) -> Element:
    """Returns the root element, with all tags in lower case and without namespaces."""
    with report_errors(file):
        content = read_bytes(file, limit)
        without_nulls = content.replace(b"\0", b"")  # so that the search covers UTF-16
        if b"<!ENTITY" in without_nulls or b"<!ATTLIST" in without_nulls:
            raise bad_labels(file, "it declares XML entities or defaults", "Expand them")
        try:
            return _parse_xml(file, content.lstrip())
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            hint = "Correct it, and save it as UTF-8"
            raise bad_labels(file, f"it is not XML ({error})", hint) from error


def _parse_xml(file: Location, content: bytes) -> Element:
    """Parses in chunks, so that deep nesting is rejected before it exhausts memory."""
    parser: Any = ElementTree.XMLPullParser(("start", "end"))
    depth = 0
    for start in range(0, len(content) + _XML_CHUNK_BYTES, _XML_CHUNK_BYTES):
        if chunk := content[start : start + _XML_CHUNK_BYTES]:
            parser.feed(chunk)
        else:
            parser.close()
        for event, element in parser.read_events():
            if event == "end":
                depth -= 1
                element.tag = element.tag.rpartition("}")[2].lower()
            elif (depth := depth + 1) > MAX_XML_DEPTH:
                cause = f"it is nested over {MAX_XML_DEPTH} levels deep"
                raise bad_labels(file, cause, "Export it again")
    return element
