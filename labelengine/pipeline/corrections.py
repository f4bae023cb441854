"""Merges a corpus's stored corrections, the recipe's files and the web app's edits."""

from msgspec.structs import replace

from labelengine.corrections import Correction, get_source_prefix, update_corrections
from labelengine.corrections.reviews import Edit
from labelengine.pipeline.request import BuildRequest
from labelengine.recipes.targets import Recipe
from labelengine.stages.replacement import hash_round
from labelengine.stages.source import SourceRecord
from labelengine.storage import Location, get_relative_path, parse_location


def resolve_corrections(
    request: BuildRequest,
    recipe: Recipe,
    edits: list[Edit],
    previous: dict[str, SourceRecord | None],
    notes: list[str],
) -> dict[str, dict[str, Correction]]:
    """Returns the corrections of each source in `previous`, by source name and correction key."""
    records = list(filter(None, previous.values()))
    stored = {key: item for record in records for key, item in record.corrections.items()}
    files = _name_files(request, recipe.corrections)
    corrections, file_notes = update_corrections(stored, files, edits, remove=request.remove)
    notes += file_notes
    if discarded := {digest for record in records for digest in record.discarded_rounds}:
        corrections = {
            key: replace(item, rounds=rounds)
            for key, item in corrections.items()
            if (rounds := [r for r in item.rounds if hash_round(key, r) not in discarded])
        }
    by_source = {}
    for name in previous:
        prefix = get_source_prefix(name)
        keys = sorted(key for key in corrections if key.startswith(prefix))
        by_source[name] = {key: corrections.pop(key) for key in keys}
    if corrections:
        notes.append(
            f"Corrections for {len(corrections)} images, such as "
            f"{next(iter(corrections.values())).name}, belong to no source of this build."
        )
    return by_source


def _name_files(request: BuildRequest, paths: list[Location]) -> dict[str, Location]:
    """Names a file as its recipe does. Base names collide: review tools give every export one."""
    directories = [parse_location(target).parent for target in request.targets]
    files: dict[str, Location] = {}
    for path in dict.fromkeys(paths):
        directory = next((item for item in directories if item in path.parents), path.parent.parent)
        name = get_relative_path(path, directory)
        while name in files:
            name = f"{directory.name}/{name}"
        files[name] = path
    return files
