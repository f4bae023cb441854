"""Locks the corpus and work directories for one build, and refuses directories with other files."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from labelengine.corpus.index import INDEX_BACKUP_FILE, INDEX_FILE, read_index
from labelengine.errors import LabelEngineError, StorageError
from labelengine.storage import (
    LOCK_FILE,
    Location,
    compute_digest,
    get_cache_directory,
    lock_directory,
    parse_local_path,
    write_atomically,
)

WORK_DIRECTORY = ".work"
_CORPUS_MARKER = ".labelengine"
_WORK_MARKER = ".labelengine-work"
_IGNORED_NAMES = {".DS_Store", "Thumbs.db", "lost+found", LOCK_FILE}


def resolve_work_dir(corpus: Location, work_dir: Path | str | None) -> Path:
    if work_dir is None:
        if isinstance(corpus, Path):
            return (corpus / WORK_DIRECTORY).expanduser().absolute()
        return get_cache_directory() / "work" / f"{corpus.name}-{compute_digest(str(corpus))[:12]}"
    return parse_local_path(work_dir, "--work-dir").absolute()


def check_output_directories(corpus: Location, work_dir: Path) -> None:
    if not _has_valid_index(corpus):  # a copy of a corpus may lack its hidden files
        _check_marked_or_empty(corpus, _CORPUS_MARKER, "--out")
    if work_dir.resolve() == corpus.resolve():
        raise LabelEngineError(
            f"--work-dir {work_dir} is the corpus itself. Choose another directory."
        )
    _check_marked_or_empty(work_dir, _WORK_MARKER, "--work-dir")


@contextmanager
def lock_corpus(corpus: Location, work_dir: Path) -> Iterator[None]:
    check_output_directories(corpus, work_dir)
    # On S3, the work directory's lock comes first: it proves that an earlier build with the same
    # `owner` has ended, so a killed build resumes without waiting for its lease to expire.
    owner = compute_digest(socket.gethostname(), ascii(work_dir))
    locks = [_lock(corpus, _CORPUS_MARKER, owner), _lock(work_dir, _WORK_MARKER, owner)]
    with ExitStack() as stack:
        for lock in locks if isinstance(corpus, Path) else reversed(locks):
            stack.enter_context(lock)
        yield


def _has_valid_index(corpus: Location) -> bool:
    """Other programs also write a corpus.json. A damaged one of this program raises an error."""
    if not (corpus / INDEX_FILE).is_file():
        return False
    content = (corpus / INDEX_FILE).read_bytes()
    has_keys = b'"format_version"' in content and b'"fingerprint"' in content
    has_keys |= (corpus / INDEX_BACKUP_FILE).is_file()
    return has_keys and bool(read_index(corpus).fingerprint)


def _check_marked_or_empty(directory: Location, marker: str, option: str) -> None:
    if not directory.exists() or (directory / marker).exists():
        return
    if not directory.is_dir():
        raise LabelEngineError(f"{option} {directory} is a file. Choose a new or empty directory.")
    if names := {path.name for path in directory.iterdir()} - _IGNORED_NAMES:
        raise LabelEngineError(
            f"{option} {directory} was not made by labelengine and is not empty (it contains "
            f"'{min(names)}'). Nothing was changed. Choose a new or empty directory."
        )


@contextmanager
def _lock(directory: Location, marker: str, owner: str) -> Iterator[None]:
    is_new = not directory.exists()
    with lock_directory(directory, owner):
        if isinstance(directory, Path):
            (directory / marker).touch()
        else:
            write_atomically(directory / marker, b"")
        try:
            yield
        finally:
            # A build that fails before it writes anything leaves no directory behind.
            with suppress(OSError, StorageError):
                if is_new and {path.name for path in directory.iterdir()} <= {marker, LOCK_FILE}:
                    (directory / marker).unlink(missing_ok=True)
                    if isinstance(directory, Path):
                        (directory / LOCK_FILE).unlink()
                        directory.rmdir()
