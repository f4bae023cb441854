"""Deletes the cached work that no corpus uses, and maintains the markers that this needs."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from labelengine.corpus.directory import lock_corpus
from labelengine.corpus.index import INDEX_FILE, read_index
from labelengine.errors import LabelEngineError
from labelengine.pipeline.archive import open_result_store
from labelengine.pipeline.record import load_cached_record
from labelengine.stages.batches import iter_metadata
from labelengine.stages.state import get_staging_directory
from labelengine.storage import (
    PARTIAL_SUFFIX,
    Location,
    compute_digest,
    hash_file,
    parse_location,
    write_atomically,
)

# Results are deleted before the frames that they refer to, in case of an interruption.
_CACHE_DIRECTORIES = ("builds", "results", "shards", "frames", "answers", "self_training")
_CORPORA = "corpora"
_UNFINISHED = "unfinished"


def mark_unfinished(corpus: Location, work_dir: Path) -> None:
    """Protects everything that is stored from now on until `mark_finished`."""
    for path in get_staging_directory(work_dir).glob("*"):
        # A kill leaves partial files, and a power failure can damage complete ones.
        if path.suffix == PARTIAL_SUFFIX or not hash_file(path).startswith(path.stem):
            path.unlink(missing_ok=True)
    _write_marker(_UNFINISHED, corpus, work_dir)


def mark_finished(corpus: Location, work_dir: Path) -> None:
    name = compute_digest(_encode_location(corpus, work_dir))
    (work_dir / _UNFINISHED / name).unlink(missing_ok=True)


def register_corpus(corpus: Location, work_dir: Path) -> None:
    """Records that `corpus` uses `work_dir`, which several corpora can share."""
    _write_marker(_CORPORA, corpus, work_dir)


def clean_work_directory(corpus: Location, work_dir: Path) -> tuple[int, int]:
    """Returns the number of deleted files and their size in bytes."""
    read_index(corpus)
    if not work_dir.is_dir():
        return 0, 0
    with lock_corpus(corpus, work_dir):
        corpora = [corpus, *_find_other_corpora(corpus, work_dir)]
        used_names = {name for item in corpora for name in _iter_used_names(item, work_dir)}
        start_times = (marker.stat().st_mtime_ns for marker in _list_markers(_UNFINISHED, work_dir))
        protected_since = min(start_times, default=math.inf)
        file_count = byte_count = 0
        for directory in _CACHE_DIRECTORIES:
            for path in list((work_dir / directory).rglob("*")):
                if (
                    not used_names.isdisjoint(path.relative_to(work_dir).parts)
                    or not path.is_file()
                ):
                    continue
                stat = path.stat()
                if stat.st_mtime_ns < protected_since or path.suffix == PARTIAL_SUFFIX:
                    path.unlink()
                    file_count, byte_count = file_count + 1, byte_count + stat.st_size
        return file_count, byte_count


def _encode_location(corpus: Location, work_dir: Path) -> bytes:
    """A local path is relative to `work_dir`, so that it stays valid when both are moved."""
    if isinstance(corpus, Path):
        return os.fsencode(os.path.relpath(corpus.resolve(), work_dir.resolve()))
    return str(corpus).encode()


def _write_marker(kind: str, corpus: Location, work_dir: Path) -> None:
    location = _encode_location(corpus, work_dir)
    if not (marker := work_dir / kind / compute_digest(location)).exists():
        write_atomically(marker, location)


def _list_markers(kind: str, work_dir: Path) -> list[Path]:
    return sorted((work_dir / kind).glob("[!.]*"))


def _find_other_corpora(corpus: Location, work_dir: Path) -> Iterator[Location]:
    for marker in _list_markers(_CORPORA, work_dir):
        other = parse_location(os.fsdecode(marker.read_bytes()), work_dir).resolve()
        if other == corpus.resolve():
            continue
        if not (other / INDEX_FILE).is_file():
            raise LabelEngineError(
                f"{work_dir} also holds the work of {other}, which no longer exists, so nothing "
                "was deleted. If it has moved, build it once at its new location. Then delete "
                f"{marker}."
            )
        # A corpus that has since been built with another work directory uses nothing here.
        if load_cached_record(work_dir, read_index(other)) is not None:
            yield other


def _iter_used_names(corpus: Location, work_dir: Path) -> Iterator[str]:
    """Includes the inference cache of every image that was read, whichever model filled it."""
    from labelengine.corpus.columns import read_batches

    index = read_index(corpus)
    if index.format_version == 1:
        raise LabelEngineError(
            f"{corpus} has format 1, so nothing was deleted. Upgrade it first: `labelengine build "
            f"--out {corpus}`."
        )
    if (record := load_cached_record(work_dir, index)) is None:
        raise LabelEngineError(
            f"{work_dir} does not hold the last build of {corpus}, so nothing was deleted. "
            "Pass the --work-dir that the build used."
        )
    store = open_result_store(corpus, index, work_dir)
    yield index.fingerprint
    yield compute_digest("")  # predictions for no image, such as text embeddings
    yield from store.archives
    if record.teacher:
        yield record.teacher.key
    for source in record.sources + record.holdouts:
        yield from source.batches
        for sample in iter_metadata(store, source.batches):
            yield compute_digest(sample.image.key)
            if sample.image.extracted:
                yield Path(sample.image.file).name
    for shard in index.shards:
        if shard.dataset == "uavde":
            for batch in read_batches(corpus, shard, ["sha256"]):
                yield from map(compute_digest, batch["sha256"].to_pylist())
