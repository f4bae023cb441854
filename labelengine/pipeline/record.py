"""The build record: a corpus's sources, hold-outs, settings and corrections."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labelengine.corpus.attachments import read_attachment
from labelengine.corpus.directory import resolve_work_dir
from labelengine.corpus.index import CorpusIndex, read_index
from labelengine.errors import LabelEngineError, StorageError
from labelengine.pipeline.locations import load_locations
from labelengine.pipeline.settings import is_local_path, map_file_settings
from labelengine.pipeline.teacher import TEACHER_NAME, Teacher
from labelengine.pipeline.upgrade import (
    recover_holdout_manifest,
    recover_source_records,
    upgrade_settings,
)
from labelengine.stages.source import SourceRecord
from labelengine.storage import Location, ResultStore
from labelengine.storage.cache_files import read_cache_file, write_cache_file

RECORD_ATTACHMENT = "record"


class BuildRecord(Struct):
    """Field names are stored data."""

    sources: list[SourceRecord] = []
    holdouts: list[SourceRecord] = []
    settings: dict[str, Any] = {}
    teacher: Teacher | None = None
    removed: list[str] = []  # so that the same command can resume an interrupted build


def load_build_record(
    corpus: Location, work_dir: Path | None = None, index: CorpusIndex | None = None
) -> BuildRecord:
    """Reads the record from the corpus.

    Format 1 has it only in the work directory. Failing both, it is recovered from the rows.
    """
    index = index or read_index(corpus)
    if attachment := index.attachments.get(RECORD_ATTACHMENT):
        try:
            record = msgspec.json.decode(read_attachment(corpus, attachment), type=BuildRecord)
            return _restore_locations(record, load_locations(corpus))
        except StorageError:
            raise
        except LabelEngineError:
            pass  # damaged: the next build replaces it
    work_dir = resolve_work_dir(corpus, work_dir)
    record = load_cached_record(work_dir, index) or BuildRecord(
        recover_source_records(corpus, index), settings=index.settings
    )
    if index.format_version == 1:
        record.settings = upgrade_settings(record.settings)
        for source in record.sources:
            source.settings = upgrade_settings(source.settings)
        for holdout in record.holdouts:
            holdout.manifest = recover_holdout_manifest(holdout, ResultStore(work_dir))
    return record


def load_cached_record(work_dir: Path, index: CorpusIndex) -> BuildRecord | None:
    with suppress(OSError, msgspec.DecodeError):
        record: BuildRecord = read_cache_file(work_dir / "builds" / index.fingerprint, BuildRecord)
        return record
    return None


def save_cached_record(work_dir: Path, index: CorpusIndex, record: BuildRecord) -> None:
    write_cache_file(work_dir / "builds" / index.fingerprint, record)


def extract_locations(record: BuildRecord) -> tuple[BuildRecord, dict[str, str]]:
    """Returns `record` with file names in place of paths, and those paths by key."""
    locations = {}

    def extract(key: str, value: str) -> str:
        if not value or not (key.endswith("/root") or is_local_path(value)):
            return value
        locations[key] = value
        return "" if key.endswith("/root") else Path(value).name

    return _map_locations(record, extract), locations


def relocate_teacher(record: BuildRecord, directory: Path) -> BuildRecord:
    """Points each setting that names a teacher at `directory`, wherever the cache was before."""

    def relocate(key: str, value: str) -> str:
        is_teacher = "models.detector" in key and Path(value).name == TEACHER_NAME
        return str(directory) if is_teacher else value

    return _map_locations(record, relocate)


def _restore_locations(record: BuildRecord, locations: dict[str, str]) -> BuildRecord:
    def restore(key: str, value: str) -> str:
        location = locations.get(key, value)
        return location if not value or Path(location).name == value else value

    return _map_locations(record, restore)


def _map_locations(record: BuildRecord, convert: Callable[[str, str], str]) -> BuildRecord:
    def map_settings(prefix: str, settings: dict[str, Any]) -> dict[str, Any]:
        return map_file_settings(settings, lambda key, value: convert(prefix + key, value))

    def map_sources(kind: str, sources: list[SourceRecord]) -> Iterator[SourceRecord]:
        for source in sources:
            prefix = f"{kind}/{source.name}/"
            root = convert(f"{prefix}root", source.root)
            yield replace(source, root=root, settings=map_settings(prefix, source.settings))

    return replace(
        record,
        sources=list(map_sources("sources", record.sources)),
        holdouts=list(map_sources("holdouts", record.holdouts)),
        settings=map_settings("", record.settings),
    )
