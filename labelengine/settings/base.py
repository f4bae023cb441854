"""Typed settings that reject unknown keys, and `KEY=VALUE` overrides."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from labelengine.errors import LabelEngineError
from labelengine.settings.yaml_files import parse_yaml_value
from labelengine.storage import FsspecPath, Location, parse_location

_MAX_REPORTED_ERRORS = 10


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def _validate_location(value: object) -> Location:
    if not isinstance(value, str | PathLike | FsspecPath):
        raise ValueError("expected a path or an s3:// URL, in quotes if it is a number")
    return parse_location(value)


LocationField = Annotated[
    Location, PlainValidator(_validate_location), PlainSerializer(str, when_used="json")
]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turns `--set tiles.size=800` options into a mapping with dotted keys."""
    overrides = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise LabelEngineError(f"--set {assignment}: write it as KEY=VALUE.")
        overrides[key.strip()] = parse_yaml_value(text)
    return overrides


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Deep-merges `layers`; later ones take precedence. Top-level keys may be dotted."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            for part in reversed(str(key).split(".")):
                value = {part: value}
            result = merge_mappings(result, value)
    return result


def merge_mappings(base: Mapping[Any, Any], overrides: Mapping[Any, Any]) -> dict[Any, Any]:
    result = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_mappings(base[key], value) if is_nested else value
    return result


def validate_model[Model: BaseModel](model: type[Model], values: object, origin: str) -> Model:
    """`values` as a `model`, or an error that names `origin` and each invalid key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages = []
        for detail in error.errors()[:_MAX_REPORTED_ERRORS]:
            key = ".".join(map(str, detail["loc"]))
            if detail["type"] == "extra_forbidden":
                messages.append(_describe_unknown_key(model, key, detail["input"]))
            else:
                message = detail["msg"].removeprefix("Value error, ")
                messages.append(f"{key}: {message}" if key else message)
        raise LabelEngineError(f"{origin}: " + "\n  ".join(messages)) from error


def iter_dotted_keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in iter_dotted_keys(field.annotation))


def _describe_unknown_key(model: type[BaseModel], key: str, value: object) -> str:
    if isinstance(value, Mapping) and len(value) == 1:
        key = f"{key}.{next(iter(value))}"
    matches = difflib.get_close_matches(key.lower(), list(iter_dotted_keys(model)), n=1)
    return f"unknown key '{key}'. " + (f"Did you mean '{matches[0]}'?" if matches else "Remove it.")
