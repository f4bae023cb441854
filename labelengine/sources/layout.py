"""Matches a manifest's patterns against the files of its source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from labelengine.errors import LabelEngineError
from labelengine.manifest import Manifest, get_download_instructions
from labelengine.manifest.patterns import compile_pattern
from labelengine.sources.file_tree import describe_files, list_files

type Fields = dict[str, str]  # captured by a pattern

_MAX_PREFIX_DEPTH = 3


class MissingSourceError(LabelEngineError):
    """The source root does not exist or is empty."""


@dataclass(frozen=True)
class Layout:
    files: list[str]  # relative to the root
    prefix: str = ""  # extra top-level directories, as archives add them, with a trailing slash

    def iterate_matches(self, patterns: Sequence[str]) -> Iterator[tuple[str, Fields]]:
        """Each matching file once, in the order of `patterns`."""
        seen: set[str] = set()
        start = len(self.prefix)
        for pattern in patterns:
            match = compile_pattern(pattern).match
            for file in self.files:
                fields = match(file[start:])
                if fields is not None and file not in seen:
                    seen.add(file)
                    yield file, fields

    def has_match(self, patterns: Sequence[str]) -> bool:
        return next(self.iterate_matches(patterns), None) is not None

    def exclude_matches(self, patterns: Sequence[str]) -> "Layout":
        excluded = {file for file, _ in self.iterate_matches(patterns)}
        return Layout([file for file in self.files if file not in excluded], self.prefix)


def find_layout(manifest: Manifest) -> Layout:
    required = [*manifest.images, *manifest.videos, *get_label_patterns(manifest)]
    optional = [*manifest.refuse, *(text for spec in manifest.labels for text in spec.ignore_path)]
    optional += [pattern for patterns in manifest.splits.lists.values() for pattern in patterns]
    try:
        if not manifest.root.is_dir():
            manifest.root.stat()  # `is_dir` hides the cause
            raise NotADirectoryError(f"{manifest.root} is a file")
    except FileNotFoundError:
        raise _make_missing_source_error(manifest) from None
    except (OSError, ValueError) as error:
        raise LabelEngineError(f"{manifest.name}: `root` must be a directory ({error}).") from error
    layout = Layout(list_files(manifest.root, list(map(compile_pattern, required + optional))))
    if not layout.has_match(required):
        layout = _find_prefixed_layout(manifest, required)
    for pattern, message in manifest.refuse.items():
        for file, _ in layout.iterate_matches([pattern]):
            raise LabelEngineError(f"{manifest.name}: found {manifest.root / file}. {message}")
    return layout.exclude_matches(manifest.exclude)


def make_layout_error(manifest: Manifest, kind: str, patterns: Sequence[str]) -> LabelEngineError:
    expected = "\n".join(f"    {pattern}" for pattern in patterns)
    return LabelEngineError(
        f"{manifest.name}: found no {kind} in {manifest.root}.\n  Expected:\n{expected}\n"
        f"  Found:\n{describe_files(list_files(manifest.root))}\n"
        "  Extract the missing files, or change `root` or the patterns in the manifest."
    )


def get_label_patterns(manifest: Manifest) -> list[str]:
    return [pattern for spec in manifest.labels for pattern in spec.path]


def _make_missing_source_error(manifest: Manifest) -> MissingSourceError:
    instructions = get_download_instructions(manifest)
    return MissingSourceError(f"{manifest.name} is not in {manifest.root}. {instructions}")


def _find_prefixed_layout(manifest: Manifest, patterns: list[str]) -> Layout:
    files = list_files(manifest.root)
    if not files:
        raise _make_missing_source_error(manifest)
    for depth in range(1, _MAX_PREFIX_DEPTH + 1):
        layouts: dict[str, Layout] = {}
        for file in files:
            *directories, remainder = file.split("/", depth)
            if len(directories) == depth:
                prefix = file[: -len(remainder)]
                layouts.setdefault(prefix, Layout([], prefix)).files.append(file)
        prefixes = [prefix for prefix, layout in layouts.items() if layout.has_match(patterns)]
        if len(prefixes) == 1:
            return layouts[prefixes[0]]
        if prefixes:
            raise LabelEngineError(
                f"{manifest.name}: its patterns match in several directories of {manifest.root} "
                f"({', '.join(prefixes[:5])}). Set `root` to one, or start the patterns with "
                "{part}/ to include all."
            )
    raise make_layout_error(manifest, "images or labels", patterns)
