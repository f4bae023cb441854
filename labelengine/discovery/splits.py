"""Finds a dataset's splits: in the names of its directories and files, or in lists of images."""

import re
from collections.abc import Iterable

from labelengine.discovery.directory import get_name, get_parent
from labelengine.discovery.image_index import ImageIndex
from labelengine.errors import BadFileError
from labelengine.formats.files import MAX_TABLE_BYTES, read_json
from labelengine.formats.probe import FileProbe
from labelengine.imaging.suffixes import get_suffix
from labelengine.storage import Location

_NAME = r"trainval|train(?:ing)?|trn|val(?:id(?:ation)?)?|test(?:ing|[-_]dev|[-_]challenge)?"
_ROLE = r"sets?|imgs?|images?|labels?|masks?|data|annotations?|list|files|ids|gt|split|org"
SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5}(?:-[0-9a-f]{16})?")  # as Hugging Face names shards
# `train2017`, `VisDrone2019-DET-val` and `test_images`; not `valley`, `contest` or `test flight`.
SPLIT_WORD = re.compile(
    rf"(?<![a-z])({_NAME})(?=(?:[-_ .]?(?:{_ROLE}|\d{{4}}|coco|yolo|voc)|{SHARD_NUMBER.pattern})*"
    r"(?:\.[a-z]+)?$)",
    re.I,
)


def get_split(path: str) -> str | None:
    match = next(filter(None, map(SPLIT_WORD.search, reversed(path.split("/")))), None)
    return match and match[1].lower()


def find_split_lists(root: Location, files: Iterable[str], index: ImageIndex) -> dict[str, str]:
    """Maps each split to the file that lists its images."""
    by_directory: dict[str, dict[str, str]] = {}
    # `train.txt` takes precedence over `car_train.txt`.
    for file in sorted(files, key=lambda file: len(get_name(file))):
        split = get_split(get_name(file))
        if get_suffix(file) == ".json" and (splits := _read_json_splits(root / file, index)):
            return dict.fromkeys(splits, file)
        is_list = split and get_suffix(file) in (".txt", ".lst", ".list")
        if split and is_list and _names_any_image(FileProbe(root / file).head.splitlines(), index):
            by_directory.setdefault(get_parent(file), {}).setdefault(split, file)
    lists = max(by_directory.values(), key=len, default={})
    if "train" in lists:
        lists.pop("trainval", None)
    return dict(sorted(lists.items(), key=lambda item: item[1]))


def _read_json_splits(file: Location, index: ImageIndex) -> list[str]:
    if not re.match(rf'\s*\{{\s*"({_NAME})"\s*:\s*\[', FileProbe(file).head):
        return []
    try:
        lists = read_json(file, dict[str, list[str]], "a split", MAX_TABLE_BYTES)
    except BadFileError:
        return []
    return (
        list(lists) if any(_names_any_image(each[:200], index) for each in lists.values()) else []
    )


def _names_any_image(lines: Iterable[str], index: ImageIndex) -> bool:
    names = filter(None, map(str.strip, lines))
    return any(index.find_nearest(n, "") or index.find_nearest(n.split()[0], "") for n in names)
