"""Parses the rows and numbers of text label files, as editors and spreadsheets save them."""

import re
from collections.abc import Callable, Sequence

from labelengine.formats.base import MAX_NUMBER, bad_labels
from labelengine.formats.files import MAX_IMAGE_FILE_BYTES, read_text, report_errors
from labelengine.storage import Location

_NUMERIC = re.compile(r"[-+]?([\d.,]*\d(e[-+]?\d+)?|nan)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d?\.\d{3}")  # no image is 100,000 px wide
_FIELD_WITH_POINT = re.compile(r'(?<![^;|"\s])[-+]?\d*\.\d+(?![^;|"\s])')


def parse_rows[Parsed](
    file: Location,
    parse: Callable[[list[str]], Parsed],
    headers: tuple[str, ...] = (),
    limit: int = MAX_IMAGE_FILE_BYTES,
    keep_empty: bool = False,
) -> list[Parsed]:
    """Calls `parse` with the fields of each row; its ValueError becomes an error with the line.

    Skips empty rows, comments, lines that start with one of `headers`, and titles above the first
    row. One bad row fails the file, since the other rows would be taken for all of its objects.
    With `keep_empty`, an empty row below the first is passed to `parse` as an empty list.
    """
    parsed: list[Parsed] = []
    title_line = None
    skipped_prefixes = ("#", *headers)
    with report_errors(file):
        text = read_text(file, limit)
        reject_ambiguous_points(file, text)
        for line_number, line in enumerate(text.replace('"', "").splitlines(), 1):
            line = line.strip().rstrip(",; \t")
            if not (line or (keep_empty and parsed)):
                continue
            if line.lower().startswith(skipped_prefixes) and not _SPREADSHEET_ERROR.match(line):
                continue
            fields = split_row(line)
            if not parsed and _is_title(fields):
                title_line = title_line or line_number
                continue
            try:
                parsed.append(parse(fields))
            except ValueError as error:
                hint = "Correct the line, or check `labels.format`"
                raise bad_labels(file, str(error), hint, line_number) from error
    if title_line and not parsed:
        hint = "Empty the file if there are no objects, or check `labels.format`"
        raise bad_labels(file, "there is text but no row of numbers", hint, title_line)
    return parsed


def reject_ambiguous_points(file: Location, text: str) -> None:
    """Raises if every point in `text` could be a thousands separator, as in `1.406;119`.

    Only spreadsheets group digits with points, and they do so only in locales whose
    delimiter is not a comma.
    """
    if not any(delimiter in text for delimiter in ";\t|"):
        return
    first = None
    for match in _FIELD_WITH_POINT.finditer(text):
        if not _THOUSANDS_POINT.fullmatch(match[0]):
            return
        first = first or match
    if first:
        cause = f"the point in '{first[0]}' may mark thousands or decimals"
        hint = f"Write {first[0].replace('.', '')} or {first[0]}0"
        raise bad_labels(file, cause, hint, len(text[: first.end()].splitlines()))


def split_row(line: str) -> list[str]:
    if ";" in line:
        return line.split(";")
    if "|" in line:
        return line.split("|")
    words = line.split()
    # In "0 0,5 0,5 0,1 0,1" the commas are decimal separators.
    if "," in line and (len(words) < 4 or ", " in line or ",\t" in line):
        return line.split(",")
    return line.split("\t") if "\t\t" in line and " " not in line else words


def _is_title(fields: list[str]) -> bool:
    numeric = [bool(_NUMERIC.fullmatch(field.strip())) for field in fields]
    return not numeric[0] and sum(numeric) < 3


def parse_number(text: str | None) -> float:
    text = (text or "").strip().replace("\N{MINUS SIGN}", "-")
    try:
        value = float(text)
    except ValueError:
        if _THOUSANDS_COMMA.fullmatch(text):
            raise ValueError(f"the comma in '{text}' may mark thousands or decimals") from None
        if not _DECIMAL_COMMA.fullmatch(text):
            raise ValueError(f"'{text[:40]}' is not a number") from None
        value = float(text.replace(",", "."))
    if not abs(value) < MAX_NUMBER:
        raise ValueError(f"'{text[:40]}' is not a finite number below {MAX_NUMBER:g}")
    return value


def numbers(fields: Sequence[str]) -> list[float]:
    try:
        values = list(map(float, fields))
        if sum(map(abs, values)) < MAX_NUMBER:  # false for NaN too
            return values
    except ValueError:
        pass
    return [parse_number(field) for field in fields]


def parse_integer(text: str | None) -> int:
    value = parse_number(text)
    if not value.is_integer():
        raise ValueError(f"'{text}' is not an integer")
    return int(value)


def parse_label(text: str) -> str:
    """Returns a class name unchanged, and an id in canonical form: `03` and `3.0` are `3`."""
    if len(text) == 1 and text != " ":
        return text
    text = text.strip()
    if not text:
        raise ValueError("a box has no class")
    if text.isdigit() and text[0] != "0":
        return text
    return str(parse_integer(text)) if _NUMERIC.fullmatch(text) and text[-1].isdigit() else text


def parse_flag(text: str | None) -> bool:
    """Parses a flag such as `difficult`, which tools write as a number or a word."""
    word = (text or "").strip().lower()
    return word in ("true", "yes") or (bool(_NUMERIC.fullmatch(word)) and parse_number(word) != 0)
