"""A source's classes, and their lookup by the id or name in a label file."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from labelengine.manifest.patterns import ensure_list, normalize_unicode
from labelengine.settings.base import Section

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
ColorChannel = Annotated[int, Field(ge=0, le=255)]


class ClassSpec(Section):
    name: ClassName = Field(description="The label in the corpus; a good text prompt")
    raw: str | None = Field(None, description="The source's own name, if it differs from the key")
    role: Literal["thing", "stuff", "ignore"] = Field(
        "thing", description="`stuff` gets no box; `ignore` gives a region that is not scored"
    )
    vague: bool = Field(False, description="The classifier may assign its objects a narrower class")
    group: str | None = Field(None, description="Limits completeness to images with this group")
    colour: tuple[ColorChannel, ColorChannel, ColorChannel] | None = Field(
        None, description="In an RGB mask"
    )
    join_px: int = Field(0, ge=0, le=1000, description="Largest gap within one mask object")
    cut_by: Annotated[tuple[str, ...], BeforeValidator(ensure_list)] = Field(
        (), description="Mask components that touch one object of these classes are one object"
    )
    join_small: bool = Field(False, description="Merge small mask components into large ones")
    min_px: int | None = Field(None, ge=0, description="Replaces `labels.min_px` for this class")

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if value is None or (isinstance(value, Mapping) and value.get("name", "") is None):
            raise ValueError("this class has no name yet. Fill it in")
        return {"name": value} if isinstance(value, str | int | float) else value


def normalize_class_name(name: str) -> str:
    """Equal for spellings that differ in case, spaces, hyphens and underscores."""
    name = normalize_unicode(name).casefold()
    return re.sub(r"[\s_-]+", "", name) if any(map(str.isalpha, name)) else name


def clean_class_name(name: str) -> str:
    """NFC, with single ordinary spaces."""
    return " ".join(normalize_unicode(name).split())


def choose_spellings(label_counts: Mapping[str, int]) -> tuple[str, ...]:
    """For each name that has several spellings: the most frequent, in lower case."""
    groups: dict[str, Counter[str]] = {}
    for label, count in sorted(label_counts.items()):
        groups.setdefault(normalize_class_name(label), Counter())[clean_class_name(label)] += count
    return tuple(group.most_common(1)[0][0].lower() for group in groups.values() if len(group) > 1)


class ClassMap(dict[str, str | None]):
    """`class_map[name]` is the new name, or None for a dropped class. Ignores spelling."""

    def __init__(self, pairs: Mapping[str, str | None]) -> None:
        super().__init__()
        self.pairs = dict(pairs)
        # Another spelling of a target is the target.
        self._targets: dict[str, str | None] = {
            normalize_class_name(n): n for n in pairs.values() if n
        }
        self._targets |= {normalize_class_name(name): target for name, target in pairs.items()}

    def __missing__(self, name: str) -> str | None:
        self[name] = self._targets.get(normalize_class_name(name), name) if self.pairs else name
        return self[name]


class ClassTable(dict[str, ClassSpec | None]):
    """`table[label]` is the class for an id or name in a label file, or None if it is unknown.

    If `classes` is empty, every name is a class, but a bare number is not. A variant of one of
    `spellings` gets that spelling.
    """

    def __init__(self, classes: Mapping[str, ClassSpec], spellings: Iterable[str] = ()) -> None:
        super().__init__(classes)
        self._declared = classes
        self._spellings = {normalize_class_name(name): name for name in spellings}
        self._index: dict[str, ClassSpec] = {}

    def __missing__(self, label: str) -> ClassSpec | None:
        if self._declared:
            spec = self._get_index().get(normalize_class_name(label))
        elif any(map(str.isalpha, label)) and len(label) <= 200:
            name = self._spellings.get(normalize_class_name(label)) or clean_class_name(label)
            spec = ClassSpec(name=name)
        else:
            spec = None
        self[label] = spec
        return spec

    def _get_index(self) -> dict[str, ClassSpec]:
        if not self._index:
            specs = self._declared.values()
            self._index = {
                normalize_class_name(spec.name): spec for spec in specs if not spec.name.isdigit()
            }
            self._index |= {normalize_class_name(spec.raw): spec for spec in specs if spec.raw}
            self._index |= {normalize_class_name(key): spec for key, spec in self._declared.items()}
        return self._index
