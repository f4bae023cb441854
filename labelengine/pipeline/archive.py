"""The job results that a corpus depends on, archived inside it in one zip file per source."""

import io
import zipfile
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import msgspec

from labelengine.corpus.attachments import read_attachment, write_attachment
from labelengine.corpus.index import Attachment, CorpusIndex
from labelengine.corpus.integrity import is_stored
from labelengine.errors import LabelEngineError, StorageError
from labelengine.stages.state import get_staging_directory
from labelengine.storage import Location, ResultStore

RESULTS_PREFIX = "results/"


@dataclass(frozen=True)
class ArchivedResultStore(ResultStore):
    """Falls back on the corpus's archives, without writing to the work directory."""

    corpus: Location = field(default_factory=Path)
    archives: dict[str, Attachment] = field(default_factory=dict)  # by result key
    _opened: dict[Attachment, zipfile.ZipFile | None] = field(default_factory=dict)

    def contains(self, key: str) -> bool:
        return super().contains(key) or self._open_archive(key) is not None

    def read[T](self, key: str, result_type: type[T]) -> T:
        if not super().contains(key) and (archive := self._open_archive(key)):
            return msgspec.msgpack.decode(archive.read(key), type=result_type)
        return super().read(key, result_type)

    def restore_results(self) -> None:
        """Copies the results that the work directory lacks into it, for the workers."""
        for attachment, keys in groupby(self.archives, self.archives.__getitem__):
            for key in keys:
                if not super().contains(key) and (archive := self._open_archive(key)):
                    self.write(key, msgspec.Raw(archive.read(key)))
            self._opened.pop(attachment, None)

    def _open_archive(self, key: str) -> zipfile.ZipFile | None:
        if (attachment := self.archives.get(key)) is None:
            return None
        if attachment not in self._opened:
            try:
                content = read_attachment(self.corpus, attachment)
                self._opened[attachment] = zipfile.ZipFile(io.BytesIO(content))
            except StorageError:
                raise
            except LabelEngineError:
                self._opened[attachment] = None  # damaged, so its jobs run again
        return self._opened[attachment]


def open_result_store(corpus: Location, index: CorpusIndex, work_dir: Path) -> ArchivedResultStore:
    archives = {
        key: attachment
        for name, attachment in index.attachments.items()
        if name.startswith(RESULTS_PREFIX)
        for key in list_archived_keys(corpus, attachment)
    }
    return ArchivedResultStore(work_dir, corpus, archives)


def list_archived_keys(corpus: Location, attachment: Attachment | None) -> list[str]:
    """Returns no keys for a missing or damaged archive."""
    if attachment is None or not is_stored(corpus, attachment):
        return []
    try:
        with (corpus / attachment.path).open("rb") as file, zipfile.ZipFile(file) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return []


def stage_archive(store: ResultStore, keys: list[str]) -> Attachment:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for key in keys:
            # `ZipInfo` has a constant date, so that equal results give equal bytes.
            result = bytes(store.read(key, msgspec.Raw))
            archive.writestr(zipfile.ZipInfo(key), result, zipfile.ZIP_DEFLATED, compresslevel=1)
    return write_attachment(content.getvalue(), "zip", get_staging_directory(store.work_dir))
