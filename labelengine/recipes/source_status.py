"""Determines from file names which sources are present."""

from dataclasses import dataclass
from typing import Literal

from labelengine.errors import LabelEngineError
from labelengine.imaging.suffixes import IMAGE_SUFFIXES, get_suffix
from labelengine.manifest import Manifest, get_download_instructions
from labelengine.recipes.targets import resolve_targets
from labelengine.sources.layout import (
    MissingSourceError,
    find_layout,
    get_label_patterns,
    make_layout_error,
)
from labelengine.storage import Location

PAPER_RECIPE = "uavde"


@dataclass(frozen=True)
class SourceStatus:
    manifest: Manifest
    state: Literal["present", "partial", "missing", "wrong layout"]
    image_count: int = 0
    hint: str = ""


def resolve_manifests(targets: list[str], data_root: Location | None) -> list[Manifest]:
    """The distinct sources and hold-outs of `targets`."""
    manifests: dict[tuple[str, Location], Manifest] = {}
    for target in targets:
        recipe = resolve_targets([target], data_root, _reject_directory)
        for selection in (*recipe.sources, *recipe.holdouts):
            manifest = selection.manifest
            manifests.setdefault((manifest.name, manifest.root), manifest)
    return list(manifests.values())


def _reject_directory(path: Location) -> Manifest:
    raise LabelEngineError(
        f"{path} is a directory. Pass a built-in name or a YAML file; `labelengine check` reads "
        "directories, and --data-root sets the location of the built-in sources."
    )


def get_source_status(manifest: Manifest) -> SourceStatus:
    instructions = get_download_instructions(manifest)
    try:
        layout = find_layout(manifest)
    except MissingSourceError:
        return SourceStatus(manifest, "missing", hint=instructions)
    except LabelEngineError as error:
        return SourceStatus(manifest, "wrong layout", hint=f"{error}\n{instructions}")
    label_patterns = get_label_patterns(manifest)
    matches = layout.exclude_matches(label_patterns).iterate_matches(manifest.images)
    image_count = sum(get_suffix(file) in IMAGE_SUFFIXES for file, _ in matches)
    if label_patterns and not layout.has_match(label_patterns):
        problem = f"{make_layout_error(manifest, 'label files', label_patterns)}\n"
    elif image_count < (manifest.official_images or 0):
        problem = f"It has {image_count:,} of the official {manifest.official_images:,} images. "
    elif not image_count and not layout.has_match(manifest.videos):
        problem = "It has labels, but no images. "
    else:
        return SourceStatus(manifest, "present", image_count)
    return SourceStatus(manifest, "partial", image_count, problem + instructions)
