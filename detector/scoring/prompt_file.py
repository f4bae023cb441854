"""A file that chooses the classes to score, and the prompt for each."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import msgspec

from labelengine.errors import LabelEngineError
from labelengine.manifest.classes import normalize_class_name
from labelengine.settings.yaml_files import read_yaml

_MAX_FILE_BYTES = 2**20
_CLASS_HEADERS = {"class", "classes", "classname", "name", "names", "label", "labels", "category"}
_PROMPT_HEADERS = {"prompt", "prompts", "text", "texts"}
_SEPARATOR = re.compile(r"[:=,;\t|]")
_PromptMapping = dict[str, str | None]


class _Row(NamedTuple):
    position: str
    cells: Sequence[str | None]
    separator: str = ":"


def index_class_spellings(classes: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Maps the normalised name and aliases of each class to the class."""
    spellings = {
        normalize_class_name(alias): name for alias, name in aliases.items() if name in classes
    }
    return spellings | {normalize_class_name(name): name for name in classes}


def read_prompt_file(
    path: Path, classes: Sequence[str], aliases: Mapping[str, str]
) -> dict[str, str]:
    """Maps each class to its prompt. The file may also name a class by a key of `aliases`."""
    spellings = index_class_spellings(classes, aliases)
    prompts: dict[str, str] = {}
    classes_by_prompt: dict[str, str] = {}
    for location, (first, *rest) in _read_entries(path, spellings):
        if (name := spellings.get(normalize_class_name(first))) is None:
            if normalize_class_name(first) in _CLASS_HEADERS and not prompts:
                continue
            raise LabelEngineError(
                f"{location}: '{first[:80]}' is not a class. Write `class` or `class: prompt`, or "
                f"start a comment with #. The classes are: {', '.join(classes)}."
            )
        if len(rest) > 1:
            raise LabelEngineError(
                f"{location} has more than two fields. Write one `class: prompt` per line."
            )
        is_alias = normalize_class_name(first) != normalize_class_name(name)
        text = rest[0] if rest else first if is_alias else name
        prompt_class = classes_by_prompt.setdefault(normalize_class_name(text), name)
        if (prompts.setdefault(name, text), prompt_class) != (text, name):
            raise LabelEngineError(
                f"{location} repeats a class or a prompt. Give each class one distinct prompt."
            )
    if not prompts:
        raise LabelEngineError(f"{path} names no class. Write `class: prompt` on each line.")
    return prompts


def _read_entries(path: Path, spellings: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Each entry's location and non-empty cells. A single line of classes is a list."""
    rows = []
    for position, cells, separator in _select_columns(_read_rows(path)):
        values = list(filter(None, (" ".join((cell or "").split()) for cell in cells)))
        if values and not values[0].startswith("#"):
            rows.append((f"{path}, {position}", values, separator))
    for location, values, separator in rows:
        matched_classes = {spellings.get(normalize_class_name(cell)) for cell in values} - {None}
        if len(rows) == 1 and separator in ",;" and len(matched_classes) == len(values):
            yield from ((location, [cell]) for cell in values)
        else:
            yield location, values


def _select_columns(rows: list[_Row]) -> list[_Row]:
    """If a header row names a class column and a prompt column, keeps only those two."""
    for number, row in enumerate(rows):
        names = [normalize_class_name(cell or "") for cell in row.cells]
        columns = [
            next((column for column, name in enumerate(names) if name in headers), -1)
            for headers in (_CLASS_HEADERS, _PROMPT_HEADERS)
        ]
        if min(columns) >= 0:
            return [
                _Row(position, [cell for column in columns for cell in cells[column : column + 1]])
                for position, cells, _ in rows[number + 1 :]
            ]
    return rows


def _read_rows(path: Path) -> list[_Row]:
    if not path.is_file():
        raise LabelEngineError(f"{path} is not a file. Give --prompts `source` or a file's name.")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise LabelEngineError(f"{path} is over 1 MB, too large for prompts. Check the name.")
    try:
        content = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".json":
            values = msgspec.json.decode(content, type=_PromptMapping | list[str])
        elif path.suffix.lower() in (".yaml", ".yml"):
            values = msgspec.convert(read_yaml(path), _PromptMapping)
        else:
            return list(starmap(_parse_line, enumerate(content.splitlines(), 1)))
    except UnicodeDecodeError as error:
        raise LabelEngineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (msgspec.DecodeError, csv.Error) as error:
        raise LabelEngineError(
            f"{path} cannot be read ({error}). Give each class one text."
        ) from error
    pairs = values if isinstance(values, dict) else dict.fromkeys(values)
    return [_Row(f"entry {number}", pair) for number, pair in enumerate(pairs.items(), 1)]


def _parse_line(number: int, line: str) -> _Row:
    """The first separator on a line is the only one, so a prompt may contain the others."""
    line = line.strip()
    separator_match = _SEPARATOR.search(line, line.find('"', 1) if line.startswith('"') else 0)
    separator = separator_match[0] if separator_match else ","
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return _Row(f"line {number}", cells, separator)
