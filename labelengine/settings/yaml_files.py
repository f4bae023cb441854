"""The YAML loader for everything that users write: manifests, recipes, settings, vocabularies."""

import re
from typing import Any

import yaml

from labelengine.errors import LabelEngineError
from labelengine.storage import Location

MAX_BYTES = 10_000_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # with aliases expanded

_TAG_PREFIX = "tag:yaml.org,2002:"


class _Loader(yaml.CSafeLoader):
    """Rejects duplicate keys, and keeps `no`, `010`, `1_2` and dates as strings."""

    text_only = False

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen_keys:
                    raise _make_error(f"the key '{key.value}' is given twice", key)
                seen_keys.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep)
        text, tag = node.value, node.tag.removeprefix(_TAG_PREFIX)
        if self.text_only:
            return text
        if tag not in ("bool", "int", "timestamp"):
            return super().construct_object(node, deep)
        if re.fullmatch(r"[-+]?(0|[1-9]\d{0,17})", text):
            return int(text)
        return {"true": True, "false": False}.get(text.lower(), text)


def read_yaml(path: Location, *, text_only: bool = False) -> dict[str, Any]:
    """The file's top-level mapping. With `text_only`, every scalar is a string."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LabelEngineError(f"{path} has over {MAX_BYTES:,} bytes. Is it the right file?")
        values = _load(path.read_bytes(), text_only)
    except OSError as error:
        raise LabelEngineError(f"{path} cannot be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LabelEngineError(
            f"{path}{line}: {error.problem}. Indent with spaces, and put text that has braces, "
            "a star, a colon or a backslash in 'single quotes'."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise LabelEngineError(f"{path} is not YAML ({cause}). Save it as UTF-8.") from error
    if not isinstance(values, dict):
        raise LabelEngineError(f"{path} must hold `key: value` lines, such as `name: my-flights`.")
    return values


def parse_yaml_value(text: str) -> Any:
    """A command-line value as YAML, or `text` itself if it is not valid YAML."""
    try:
        return _load(text.encode(), text_only=False)
    except (yaml.YAMLError, ValueError):
        return text


def _load(content: bytes, text_only: bool) -> Any:
    _check_limits(content)
    loader = _Loader(content)
    loader.text_only = text_only
    return loader.get_single_data()


def _check_limits(content: bytes) -> None:
    """Counts values on the flat event stream, before anything recurses or expands an alias."""
    value_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if getattr(event, "tag", None) not in (None, f"{_TAG_PREFIX}str"):
            raise _make_error("a value starts with !, which makes it a YAML tag", event)
        if isinstance(event, yaml.AliasEvent):
            is_recursive = any(anchor == event.anchor for anchor, _ in open_collections)
            value_count += MAX_VALUES if is_recursive else anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        value_count += 1
        if value_count > MAX_VALUES or len(open_collections) > MAX_DEPTH:
            raise _make_error(f"over {MAX_VALUES:,} values or {MAX_DEPTH} levels of nesting", event)


def _make_error(problem: str, element: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=element.start_mark)
