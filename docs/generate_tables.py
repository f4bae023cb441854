"""Rewrites the settings tables of the docs from the settings classes.

python docs/generate_tables.py
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from detector.settings.training import resolve_train_settings
from labelengine.settings import Settings
from labelengine.settings.models import MODEL_SETS

DOCS = Path(__file__).parent
_GENERATED_BLOCK = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def iter_fields(settings: BaseModel, prefix: str = "") -> Iterator[tuple[str, object, str]]:
    """The dotted key, value and description of each setting."""
    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name), BaseModel):
            yield from iter_fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value, field.description or ""


def _format_value(value: object) -> str:
    if value is None or value in ((), [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value, default=str)}`"


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    first, *rest = (f"| {line} |\n" for line in lines)
    return "".join([first, "|---" * len(header) + "|\n", *rest])


def _make_build_table() -> str:
    rows = (
        (f"`{key}`", _format_value(value), text) for key, value, text in iter_fields(Settings())
    )
    return _format_table(("Key", "Default", "Meaning"), rows)


def _make_model_table() -> str:
    roles = dict.fromkeys(role for models in MODEL_SETS.values() for role in models)
    rows = (
        (f"`{role}`", *(_format_value(models.get(role)) for models in MODEL_SETS.values()))
        for role in roles
    )
    return _format_table(("Role", *(f"`{name}`" for name in MODEL_SETS)), rows)


def _make_training_table() -> str:
    presets = {
        "No `--model`": {},
        "CAGE, YOLO-World": {"model": "cage-s"},
        "RT-OVAD": {"model": "rt-ovad"},
    }
    columns = [iter_fields(resolve_train_settings(overrides)) for overrides in presets.values()]
    rows = []
    for fields in zip(*columns, strict=True):
        key, _, description = fields[0]
        rows.append((f"`{key}`", *(_format_value(value) for _, value, _ in fields), description))
    return _format_table(("Key", *presets, "Meaning"), rows)


TABLES: dict[str, Callable[[], str]] = {
    "build settings": _make_build_table,
    "model sets": _make_model_table,
    "training settings": _make_training_table,
}


def update_tables(page: str) -> str:
    return _GENERATED_BLOCK.sub(lambda match: match[1] + TABLES[match[2]]() + match[3], page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        if (updated := update_tables(page := path.read_text())) != page:
            path.write_text(updated)
