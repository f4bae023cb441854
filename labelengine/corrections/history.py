"""Adds COCO files and web app edits to the corrections that a corpus already stores."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from labelengine.core.boxes import shift_box
from labelengine.corrections.coco import CocoImage, read_coco_images
from labelengine.corrections.file_names import get_correction_key
from labelengine.corrections.reviews import Correction, Edit, Review, Round
from labelengine.errors import LabelEngineError
from labelengine.storage import Location


def read_corrections(paths: Sequence[Location]) -> dict[str, Correction]:
    """The corrections in `paths` alone, by `get_correction_key(parent_id)`."""
    return update_corrections({}, {str(path): path for path in paths})[0]


def list_correction_files(stored: Mapping[str, Correction]) -> set[str]:
    rounds = (entry for correction in stored.values() for entry in correction.rounds)
    return set(filter(None, map(_get_file_name, rounds)))


def update_corrections(
    stored: Mapping[str, Correction],
    files: Mapping[str, Location],
    edits: Iterable[Edit] = (),
    remove: Collection[str] = (),
) -> tuple[dict[str, Correction], list[str]]:
    """Returns `stored` with `files` and `edits` added, and notes for the user. Idempotent.

    `files` maps names to paths, in recipe order: later files win. A stored round is discarded only
    if its file is named in `remove`, or was saved again with another state of the same image.
    """
    if conflicts := [name for name in remove if name in files]:
        raise LabelEngineError(
            f"--remove {conflicts[0]}: the recipe still lists it under `corrections`. Delete it "
            "there too."
        )
    corrections = {
        key: replace(item, rounds=[r for r in item.rounds if _get_file_name(r) not in remove])
        for key, item in stored.items()
    }
    notes, names = [], list(files)
    for position, name in enumerate(names):
        images, unannotated = read_coco_images(files[name])
        images_by_key = defaultdict(list)
        for image in images:
            images_by_key[image.export.key].append(image)
        overridden = []
        for key, tiles in images_by_key.items():
            size = tiles[0].export.size
            is_resized = key in corrections and corrections[key].size != size
            if is_resized and not any(tile.is_edited for tile in tiles):
                continue
            correction = _get_or_create(corrections, key, tiles[0].file_name, size)
            if _import_tiles(correction.rounds, tiles, name, names[position + 1 :]):
                overridden.append(tiles[0].file_name)
        if unannotated:
            notes.append(
                f"{name}: {len(unannotated):,} images, such as {unannotated[0]}, have no "
                "annotation and stay unchanged. To delete all boxes of an image, use "
                "`labelengine view`."
            )
        if overridden:
            notes.append(
                f"{name} replaces the boxes of {len(overridden):,} images that were edited in "
                f"`labelengine view`, such as {overridden[0]}. `--remove {name}` restores them."
            )
    for edit in edits:
        key = get_correction_key(edit.parent_id)
        rounds = _get_or_create(corrections, key, edit.parent_id, edit.size).rounds
        if edit.undoes:
            rounds[:] = [r for r in rounds if not (isinstance(r, Edit) and r.id == edit.undoes)]
        elif not any(isinstance(entry, Edit) and entry.id == edit.id for entry in rounds):
            rounds.append(edit)
    return {key: item for key, item in corrections.items() if item.rounds}, notes


def _get_or_create(
    corrections: dict[str, Correction], key: str, name: str, size: tuple[int, int]
) -> Correction:
    """Another `size` means that the source image was replaced, which voids its history."""
    if key not in corrections or corrections[key].size != size:
        corrections[key] = Correction(name, size, [])
    return corrections[key]


def _import_tiles(
    rounds: list[Round], tiles: list[CocoImage], file_name: str, later_files: Collection[str]
) -> bool:
    """Updates `rounds` with one file's tiles of one image. Returns whether edits are overridden.

    An unedited tile may never have been opened, so it corrects nothing. If it was exported with
    corrections that `rounds` lacks, it repeats those, with the lowest priority.
    """
    tiles = sorted(tiles, key=lambda tile: tile.export.window)
    edited = [_create_review(tile, file_name) for tile in tiles if tile.is_edited]
    repeated = [
        _create_review(tile, file_name)
        for tile in tiles
        if tile.export.is_corrected and not tile.is_edited
    ]
    # A round of format 1 has no file name, and is recognised by its content.
    previous_index = next(
        (
            index
            for index, entry in enumerate(rounds)
            if isinstance(entry, list)
            and entry[0].file in (file_name, None)
            and _get_content(entry) == _get_content(edited)
        ),
        None,
    )
    exports = {(tile.export.window, tile.export.checksum) for tile in tiles}
    for index, entry in enumerate(rounds):
        if index == previous_index:
            rounds[index] = []
        elif isinstance(entry, list) and entry[0].file == file_name:
            rounds[index] = [
                r for r in entry if r in repeated or (r.window, r.checksum) not in exports
            ]
    is_first_import = not any(rounds)

    edit_indices = [index for index, entry in enumerate(rounds) if isinstance(entry, Edit)]
    # An export without corrections is older than every edit, which therefore stays on top.
    predates_edits = edit_indices and not any(tile.export.is_corrected for tile in tiles)
    index = min(
        [
            len(rounds) if previous_index is None else previous_index,
            *(edit_indices if predates_edits else ()),
            *(
                index
                for index, entry in enumerate(rounds)
                if isinstance(entry, list) and entry and entry[0].is_edited
                if entry[0].file in later_files
            ),
        ]
    )
    rounds.insert(index, edited)
    if is_first_import:
        rounds.insert(0, repeated)
    rounds[:] = filter(None, rounds)
    return bool(edited and previous_index is None and edit_indices and edit_indices[0] < index)


def _create_review(tile: CocoImage, file_name: str) -> Review:
    x, y = tile.export.window[:2]
    boxes = [replace(box, bbox=shift_box(box.bbox, x, y)) for box in tile.boxes]
    boxes.sort(key=lambda box: (box.bbox, box.category))
    return Review(tile.export.window, boxes, file_name, tile.export.checksum, tile.is_edited)


def _get_content(reviews: list[Review]) -> list[object]:
    return [(r.window, [(box.bbox, box.category, box.crowd) for box in r.boxes]) for r in reviews]


def _get_file_name(entry: Round) -> str | None:
    return None if isinstance(entry, Edit) else entry[0].file
