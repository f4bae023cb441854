"""Reads the files that name classes: data.yaml, classes.txt, class_dict.csv and similar."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from labelengine.discovery.class_tables import ClassRow, parse_class_row, parse_class_table
from labelengine.discovery.directory import get_name
from labelengine.discovery.splits import get_split
from labelengine.errors import LabelEngineError, StorageError
from labelengine.formats.huggingface import find_class_label_names
from labelengine.imaging.drawing import Color
from labelengine.settings.yaml_files import parse_yaml_value, read_yaml
from labelengine.storage import Location

MAX_FILES = 200
MAX_BYTES = 2**20
_YAML_KEY = re.compile(rb"(?i)(^|[\r\n{,])\W{0,40}(names|classes|class_names)\W{0,9}:")
_FILE_NAME = re.compile(
    r".*\.(names|labels|pbtxt|ya?ml)|(notes|meta)\.json|readme\.md"
    r"|(.*[^a-z])?(class(es)?|labels?|names|categories|legend|palette|colou?rs?)"
    r"[ _-]?(map(ping)?|dict|list|names?|ids?)?([^a-z].*)?\.(txt|[ct]sv|json)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ClassFile:
    path: str
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[Color, str] = field(default_factory=dict)
    has_ids: bool = False  # the file states its ids; otherwise they are line indices


def is_class_file_name(path: str) -> bool:
    return _FILE_NAME.fullmatch(get_name(path)) is not None


def read_class_files(root: Location, candidates: list[str]) -> tuple[list[ClassFile], list[str]]:
    """Returns the class files, the outermost first, and the errors of malformed ones."""
    paths = sorted(filter(is_class_file_name, candidates), key=lambda path: path.count("/"))
    # One split of a YOLO export has its names in the parent directory.
    if get_split(root.name) and (root.parent / "data.yaml").is_file():
        paths.append("../data.yaml")
    files, errors = [], []
    for path in paths[:MAX_FILES]:
        try:
            files.append(read_class_file(root, path))
        except StorageError:
            raise
        except (LabelEngineError, OSError) as error:
            errors.append(str(error))
    return list(filter(None, files)), errors


def read_class_file(root: Location, path: str) -> ClassFile | None:
    """Returns None for a file that contains something else."""
    file = root.parent / path[3:] if path.startswith("../") else root / path
    if file.stat().st_size > MAX_BYTES:
        return None
    suffix = file.suffix.lower()
    try:
        if suffix in (".yaml", ".yml"):
            rows = _parse_yaml(file)
        else:
            text = file.read_text("utf-8-sig", "replace" if suffix == ".md" else "strict")
            parsers = {".json": _parse_json, ".pbtxt": _parse_pbtxt, ".md": _parse_dataset_card}
            rows = parsers.get(suffix, parse_class_table)(text)
    except UnicodeDecodeError as error:
        raise LabelEngineError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise LabelEngineError(f"{file} cannot be read as class names: {error}.") from error
    return _build_class_file(path, rows, file) if rows else None


def _build_class_file(path: str, rows: list[ClassRow], file: Location) -> ClassFile:
    has_ids = rows[0].class_id is not None
    # LabelMe's label lists start with a line for the value -1.
    first_id = -1 if rows[0].name.lower() == "__ignore__" else 0
    names: dict[int, str] = {}
    colours: dict[Color, str] = {}
    for index, row in enumerate(rows, first_id):
        class_id = index if row.class_id is None else row.class_id
        if names.setdefault(class_id, row.name) != row.name:
            raise LabelEngineError(
                f"{file} names id {class_id} both '{names[class_id]}' and '{row.name}'. Keep one."
            )
        if row.colour:
            colours.setdefault(row.colour, row.name)
    return ClassFile(path, names, colours, has_ids or first_id == -1)


def _parse_yaml(file: Location) -> list[ClassRow]:
    if not _YAML_KEY.search(file.read_bytes()):
        return []
    content = read_yaml(file)
    is_manifest = "root" in content and not {"labels", "extends"}.isdisjoint(content)
    return [] if is_manifest else _parse_class_names(_find_class_names(content))


def _parse_json(text: str) -> list[ClassRow]:
    content = json.loads(text)
    return _parse_class_names(_find_class_names(content) or content)


def _parse_dataset_card(text: str) -> list[ClassRow]:
    """A Hugging Face dataset card has the class names in its YAML front matter."""
    match = re.match(r"---\s*\n(.*?)\n---", text, re.DOTALL)
    if not match or "class_label" not in match[1]:
        return []
    return _parse_class_names(find_class_label_names(parse_yaml_value(match[1])))


def _find_class_names(content: object) -> Any:
    if not isinstance(content, Mapping):
        return None
    values = {str(key).lower(): value for key, value in content.items()}
    keys = ("names", "classes", "class_names", "categories", "labels")
    return next((values[key] for key in keys if key in values), None)


def _parse_class_names(value: Any) -> list[ClassRow]:
    """A list of names or of records, a mapping in either direction, or one line of names."""
    if isinstance(value, str):
        return parse_class_table(value) if "," in value else []
    if isinstance(value, Mapping):
        rows = [
            parse_class_row([key, *(item if isinstance(item, list) else [item])])
            for key, item in value.items()
        ]
        return rows if all(row.class_id is not None or row.colour for row in rows) else []
    if not isinstance(value, list):
        return []
    if all(isinstance(item, str | int | float) for item in value):
        return [ClassRow(str(item).strip()) for item in value]
    if all(isinstance(item, Mapping) and ("name" in item or "title" in item) for item in value):
        return [_parse_record(item) for item in value]
    return []


def _parse_record(record: Mapping[str, Any]) -> ClassRow:
    colour = record.get("color", [])
    cells = parse_class_row(
        [record.get("id", ""), *(colour if isinstance(colour, list) else [colour])]
    )
    return ClassRow(
        str(record.get("name", record.get("title"))).strip(), cells.class_id, cells.colour
    )


def _parse_pbtxt(text: str) -> list[ClassRow]:
    rows = []
    for item in re.findall(r"\{([^{}]*)\}", text):
        names = dict(re.findall(r"""\b(display_name|name)\s*:\s*["']([^"'\n]*)""", item))
        if names and (class_id := re.search(r"\bid\s*:\s*(\d+)", item)):
            rows.append(ClassRow(names.get("display_name") or names["name"], int(class_id[1])))
    return rows
