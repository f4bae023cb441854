"""Publishes a build. Replacing `corpus.json` commits it, after every file it lists is durable."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from labelengine.corpus.attachments import ATTACHMENT_DIRECTORY
from labelengine.corpus.card import render_card
from labelengine.corpus.index import INDEX_BACKUP_FILE, INDEX_FILE, CorpusIndex
from labelengine.corpus.integrity import DAMAGE_DIRECTORY, is_stored
from labelengine.storage import (
    PARTIAL_SUFFIX,
    Location,
    check_lock,
    hash_file,
    list_files,
    move_file,
    write_atomically,
)

CARD_FILE = "README.md"
REPORT_FILE = "report.html"
VOCABULARY_FILE = "vocabulary.json"

_DATA_DIRECTORIES = ("uavde", "uavcap", "dropped", ATTACHMENT_DIRECTORY, DAMAGE_DIRECTORY)
_GENERATED_PATH = re.compile(
    r"((uavde|uavcap)/[^/]+|dropped)/[0-9a-f]{32}\.parquet"
    rf"|({ATTACHMENT_DIRECTORY}|{re.escape(DAMAGE_DIRECTORY)})/[0-9a-f]{{32}}\.[\w.]+"
    rf"|(.*/)?\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}"
)


def publish_corpus(
    corpus: Location, index: CorpusIndex, vocabulary: bytes, files: Mapping[str, Location]
) -> None:
    """`files` maps the path of each shard and attachment of `index` to its current location."""
    check_lock(corpus)
    for path, file in files.items():
        if file != corpus / path:
            assert isinstance(file, Path), "files are staged in the work directory"
            move_file(file, corpus / path)
    check_lock(corpus)
    index.vocabulary_sha256 = hashlib.sha256(vocabulary).hexdigest()
    (corpus / REPORT_FILE).unlink(missing_ok=True)
    write_atomically(corpus / VOCABULARY_FILE, vocabulary, sync=True)
    write_atomically(corpus / CARD_FILE, render_card(index).encode(), sync=True)
    for name in (INDEX_BACKUP_FILE, INDEX_FILE):
        write_atomically(corpus / name, index.encode(), sync=True)
    remove_orphan_files(corpus, index)


def is_intact(corpus: Location, index: CorpusIndex) -> bool:
    """A fast check for missing files, known damage and an interrupted publication."""
    try:
        return (
            hash_file(corpus / VOCABULARY_FILE) == index.vocabulary_sha256
            and (corpus / CARD_FILE).read_bytes() == render_card(index).encode()
            and (corpus / INDEX_BACKUP_FILE).read_bytes() == (corpus / INDEX_FILE).read_bytes()
            and all(is_stored(corpus, file) for file in index.files)
        )
    except FileNotFoundError:
        return False


def find_unlisted_files(corpus: Location, index: CorpusIndex) -> Iterator[str]:
    """Relative paths of the files in the corpus's data directories that `index` does not list."""
    listed = {file.path for file in index.files}
    for directory in _DATA_DIRECTORIES:
        if (corpus / directory).is_dir():
            paths = (f"{directory}/{path}" for path in list_files(corpus / directory))
            yield from (path for path in paths if path not in listed)


def find_orphan_files(corpus: Location, index: CorpusIndex) -> Iterator[Location]:
    """Unlisted files that a build or `verify` created. Any other file belongs to the user."""
    paths = [*(path.name for path in corpus.iterdir()), *find_unlisted_files(corpus, index)]
    return (corpus / path for path in paths if _GENERATED_PATH.fullmatch(path))


def remove_orphan_files(corpus: Location, index: CorpusIndex) -> None:
    check_lock(corpus)
    for path in find_orphan_files(corpus, index):
        path.unlink(missing_ok=True)
    if isinstance(corpus, Path):  # object stores have no empty directories
        splits = *corpus.glob("uavde/*"), *corpus.glob("uavcap/*")
        for directory in (*splits, *map(corpus.joinpath, _DATA_DIRECTORIES)):
            with suppress(OSError):
                directory.rmdir()
