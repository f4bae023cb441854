"""A manifest as discovery proposes it, and its YAML text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from labelengine.discovery.directory import CONTACT_SHEET_PATTERN
from labelengine.manifest import FILL_IN, Manifest, parse_manifest
from labelengine.sources.label_statistics import LabelStatistics, collect_label_statistics
from labelengine.sources.layout import Layout
from labelengine.sources.listing import scan_source
from labelengine.storage import Location, get_relative_path, parse_source_root

_KEY_ORDER = (
    *("extends", "name", "kind", "license", "commercial", "redistribution", "citation", "root"),
    *("images", "videos", "exclude", "labels", "splits", "sequence", "dedup", "tiles"),
    *("unlabelled", "complete", "official_images", "paper", "target_classes", "classes"),
)
_MAX_LINE_LENGTH = 100


@dataclass(frozen=True)
class MaskClassStatistics:
    key: str
    component_count: int
    pixel_fraction: float


@dataclass
class ManifestDraft:
    """`values` form a valid manifest; the keys in `placeholders` are written as FILL_IN."""

    root: Location
    values: dict[str, Any]
    comments: dict[str, str] = field(default_factory=dict)  # by key, or by `classes.KEY`
    placeholders: set[str] = field(default_factory=set)
    label_choices: list[Any] = field(default_factory=list)  # candidate values of `labels`
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # the user must resolve these first
    mask_classes: list[MaskClassStatistics] = field(default_factory=list)
    statistics: LabelStatistics | None = None

    def to_manifest(self) -> Manifest:
        """Uses the likeliest label set, and ids for unknown class names."""
        return parse_manifest(self.values | {"root": self.root}, str(self.root), self.root)

    def get_label_statistics(self) -> LabelStatistics:
        if self.statistics is None:
            manifest = self.to_manifest()
            self.statistics = collect_label_statistics(manifest, scan_source(manifest))
        return self.statistics

    def ask_for_labels(self, question: str, comment: str, choices: list[Any]) -> None:
        self.questions.append(question)
        self.placeholders.add("labels")
        self.comments["labels"], self.label_choices = comment, choices

    def exclude_contact_sheet(self, sheet: Path) -> None:
        """A contact sheet inside the dataset must not become one of its images."""
        sheet, root = sheet.resolve(), self.root.resolve()
        if sheet.is_relative_to(str(root)):
            manifest, layout = self.to_manifest(), Layout([get_relative_path(sheet, root)])
            if layout.exclude_matches(manifest.exclude).has_match(manifest.images):
                patterns = [*manifest.exclude, CONTACT_SHEET_PATTERN]
                self.values["exclude"] = patterns if manifest.exclude else CONTACT_SHEET_PATTERN

    def to_yaml(self, output_directory: Path) -> str:
        """`root` is relative if it lies inside `output_directory`."""
        root, base = str(self.root), parse_source_root(output_directory)
        if Path(root).is_relative_to(str(base)):
            root = get_relative_path(self.root, base)
            root = f"./{root}" if root.startswith("~") else root
        values = self.values | {"root": root}
        keys = [key for key in _KEY_ORDER if key in values or key in self.placeholders]
        return "".join(
            f"{line}\n" for key in keys for line in self._format_key(key, values.get(key))
        )

    def _format_key(self, key: str, value: Any) -> Iterator[str]:
        comment = self.comments.get(key)
        if key in self.placeholders:
            yield _append_comment(f"{key}: {FILL_IN}", comment)
            yield from (f"# {key}: {_format_inline(choice)}" for choice in self.label_choices)
        elif key == "classes":
            yield _append_comment("classes:", comment)
            for name, spec in value.items():
                if f"classes.{name}" in self.placeholders:
                    spec = {**spec, "name": FILL_IN} if isinstance(spec, Mapping) else FILL_IN
                is_id = name.isascii() and name.isdecimal() and name == str(int(name))
                line = f"  {name if is_id else _format_inline(name)}: {_format_inline(spec)}"
                yield _append_comment(line, self.comments.get(f"classes.{name}"))
        elif (
            len(line := f"{key}: {_format_inline(value)}") <= _MAX_LINE_LENGTH or type(value) is str
        ):
            yield _append_comment(line, comment)
        else:
            yield _append_comment(f"{key}:", comment)
            if isinstance(value, Mapping):
                yield from (f"  {name}: {_format_inline(item)}" for name, item in value.items())
            else:
                yield from (f"  - {_format_inline(item)}" for item in value)


def _format_inline(value: Any) -> str:
    """Returns one line of YAML, whatever characters `value` contains."""
    has_control_character = re.search(r"\\[nrxu]", repr(value))
    text = yaml.safe_dump(
        [value],
        default_style='"' if has_control_character else None,
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=2**30,
    )
    return text.strip()[1:-1]


def _append_comment(line: str, comment: str | None) -> str:
    if not comment:
        return line
    return f"{line}  # {''.join(c if c.isprintable() else ' ' for c in comment)}"
