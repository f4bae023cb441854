"""The keys of a manifest."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from labelengine.core.records import Kind
from labelengine.manifest.classes import ClassMap, ClassName, ClassSpec, normalize_class_name
from labelengine.manifest.labels import LabelSpec, Regex
from labelengine.manifest.patterns import Patterns, PatternText, ensure_list, normalize_unicode
from labelengine.settings.base import LocationField, Section
from labelengine.storage import Location, compute_digest, parse_source_root

READ_VERSION = 2
_PATTERN_KEYS = {"path", "images", "ignore_path"}  # their effect is in the entries

UnlabelledPolicy = Literal["skip", "empty", "cod"]


class DownloadFile(Section):
    url: str = Field(pattern=r"^https?://", description="A direct link that needs no login")
    name: str | None = Field(None, description="File name; default: the URL's last component")
    into: str = Field("", description="Destination directory under `root`")
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$", description="Expected checksum")
    md5: str | None = Field(None, pattern=r"^[0-9a-f]{32}$", description="Expected checksum")


class Download(Section):
    files: tuple[DownloadFile, ...] = Field((), description="The files that `fetch` downloads")
    instructions: str = Field("", description="Manual download steps")
    size_gb: float | None = Field(None, ge=0, le=1e6, description="The published download size")


class Splits(Section):
    lists: dict[str, Patterns] = Field({}, description="Per split, the files that list its images")
    sequences: dict[str, tuple[str, ...]] = Field({}, description="Per split, its sequences")
    rename: dict[str, str] = Field({}, description="Renames the values of `{split}`")
    default: str | None = Field(None, description="The split of all other images")


class Manifest(Section):
    name: str = Field(description="Names the source in ids and shards")
    kind: Kind = Field(description="Selects defaults; `cod` without `labels`, else `fod`")
    root: LocationField = Field(description="Relative to the manifest, or else to the data root")
    description: str = Field("", description="One line on what the images show")
    license: str = Field("unknown", description="An SPDX id, or the terms in a few words")
    commercial: bool | None = Field(None, description="Whether the terms allow commercial use")
    redistribution: bool | None = Field(None, description="Whether the terms allow sharing changes")
    citation: str = Field("", description="The credit that the dataset card gives")
    homepage: str = Field("", description="The publisher's page")
    paper: dict[str, int] = Field({}, description="Its counts in Table 1 of the UAVDE-2M paper")
    official_images: int | None = Field(None, ge=1, description="Images in a complete copy")
    image_size: tuple[PositiveInt, PositiveInt] | None = Field(None, description="Typical size")
    download: Download = Field(default_factory=Download, description="How to get the files")

    images: Patterns = Field((), description="The images; default without `videos`: all of both")
    videos: Patterns = Field((), description="Videos to sample frames from")
    exclude: Patterns = Field((), description="Files that are not part of the source")
    refuse: dict[PatternText, str] = Field({}, description="Files of another release, with errors")
    refuse_labels: dict[str, str] = Field({}, description="Labels of another release, with errors")
    labels: Annotated[tuple[LabelSpec, ...], BeforeValidator(ensure_list)] = Field(
        (), description="A label set; of several, the first that covers an image wins"
    )
    classes: dict[str, ClassSpec] = Field(
        {}, description="By id, mask value or name in label files"
    )
    class_map: dict[ClassName, ClassName | None] = Field({}, description="New names; null drops")
    incomplete_classes: tuple[str, ...] = Field((), description="Exceptions to `complete`")
    sequence: Regex | None = Field(None, description="Captures `sequence` and `frame` in a path")
    splits: Splits = Field(default_factory=Splits, description="The source's own splits")
    complete: bool | tuple[str, ...] = Field(description="Classes whose instances all have a box")
    unlabelled: UnlabelledPolicy = Field(description="How to treat an image that has no labels")
    find_objects: bool = Field(description="Also run the models on labelled images")
    target_classes: Annotated[tuple[ClassName, ...], BeforeValidator(ensure_list)] = Field(
        (), description="Models label only these classes in this source"
    )
    dedup: bool | None = Field(None, description="Deduplicate sequences; default: unless FOD")
    tiles: bool = Field(True, description="False disables tiling for this source")
    border: int = Field(0, ge=0, description="Pixels to crop from each edge")
    use_exif: bool | None = Field(None, description="Labels refer to the EXIF-rotated image")

    @model_validator(mode="before")
    @classmethod
    def _apply_kind_defaults(cls, raw_values: Any) -> Any:
        if not isinstance(raw_values, Mapping):
            return raw_values
        values = {key: value for key, value in raw_values.items() if value is not None}
        has_labels = bool(values.get("labels"))
        kind = values["kind"] = str(values.get("kind", "fod" if has_labels else "cod")).lower()
        if kind in ("fod", "fop") and not has_labels and "unlabelled" not in values:
            raise ValueError(f"a source of kind {kind} needs `labels`. Add them, or use kind cod")
        if "images" not in values and "videos" not in values:
            values |= {"images": "**"} if has_labels else {"images": "**", "videos": "**"}
        root = values.get("root", values.get("name", ""))
        values["root"] = str(root) if isinstance(root, int) else root  # a directory such as 2024
        return {
            "complete": kind == "fod",
            "unlabelled": "cod" if kind == "cod" else "skip",
            "find_objects": kind == "cod",
        } | values

    @field_validator("root")
    @classmethod
    def _open_archive_root(cls, root: Location) -> Location:
        return parse_source_root(root) if root == root.absolute() else root

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        name = normalize_unicode(name)
        if not re.fullmatch(r"\w[\w.+-]{0,79}", name):
            raise ValueError("use up to 80 letters, digits, dots, hyphens and underscores")
        return name

    @field_validator("classes", mode="before")
    @classmethod
    def _normalize_class_keys(cls, classes: Any) -> Any:
        if isinstance(classes, list | tuple):
            return {str(number): spec for number, spec in enumerate(classes)}
        if not isinstance(classes, Mapping):
            return classes
        by_key = {}
        for key, spec in classes.items():
            key = str(int(key)) if re.fullmatch(r"\d{1,18}", str(key)) else str(key).strip()
            if key in by_key:
                raise ValueError(f"{key} is given twice")
            # `road: {role: stuff}` need not repeat its name.
            is_named = isinstance(spec, Mapping) and not key.lstrip("-").isdigit()
            by_key[key] = {"name": key, **spec} if is_named else spec
        return by_key

    @field_validator("sequence")
    @classmethod
    def _validate_sequence_groups(cls, text: str | None) -> str | None:
        if text and not {"sequence", "frame"} & set(re.compile(text).groupindex):
            raise ValueError(r"needs a named group, as in '(?P<sequence>\w+)_(?P<frame>\d+)'")
        return text

    @model_validator(mode="after")
    def _validate_class_references(self) -> Self:
        names = {spec.name for spec in self.classes.values()}
        for key, spec in self.classes.items():
            for name in set(spec.cut_by) - names:
                raise ValueError(f"classes.{key}.cut_by: no class has the name '{name}'")
        if self.classes and not isinstance(self.complete, bool):
            things = [spec.name for spec in self.classes.values() if spec.role == "thing"]
            for name in set(self.complete) - set(things):
                raise ValueError(f"complete: '{name}' is not one of {', '.join(things)}")
        return self

    @model_validator(mode="after")
    def _validate_colors(self) -> Self:
        keys: dict[object, str] = {}
        is_rgb_mask = {spec.format for spec in self.labels} == {"rgb-mask"}
        for key, spec in self.classes.items():
            if is_rgb_mask and not spec.colour:
                raise ValueError(f"classes.{key}: in an rgb-mask it needs a `colour: [r, g, b]`")
            if spec.colour and keys.setdefault(spec.colour, key) != key:
                raise ValueError(f"classes {keys[spec.colour]} and {key} have the same colour")
        return self

    @property
    def deduplicates(self) -> bool:
        return self.kind != "fod" if self.dedup is None else self.dedup

    @property
    def class_names(self) -> list[str]:
        """The corpus labels of the classes whose role is `thing`."""
        class_map = ClassMap(self.class_map)
        names = (class_map[spec.name] for spec in self.classes.values() if spec.role == "thing")
        return list(dict.fromkeys(filter(None, names)))

    @property
    def class_ids(self) -> dict[int, str]:
        """The label for each numeric key of `classes`. A dropped class keeps its name."""
        class_map = ClassMap(self.class_map)
        specs = ((int(key), spec) for key, spec in self.classes.items() if key.isdecimal())
        return {class_id: class_map[spec.name] or spec.name for class_id, spec in specs}

    @property
    def vague_labels(self) -> frozenset[str]:
        """Excludes the names in `class_map`, whose merge a narrower class would undo."""
        mapped = {normalize_class_name(n) for pair in self.class_map.items() for n in pair if n}
        names = (spec.name for spec in self.classes.values() if spec.vague and spec.role == "thing")
        return frozenset(name for name in names if normalize_class_name(name) not in mapped)

    def get_read_cache_key(self) -> str:
        """A digest of every key that affects the samples read from an entry."""
        return compute_digest(
            READ_VERSION,
            self.name,
            [spec.model_dump(mode="json", exclude=_PATTERN_KEYS) for spec in self.labels],
            {key: spec.model_dump(exclude={"vague"}) for key, spec in self.classes.items()},
            [self.complete, self.unlabelled, self.find_objects, self.border, self.use_exif],
            [sorted(self.refuse_labels), self.class_map, self.incomplete_classes],
        )
