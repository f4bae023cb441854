"""The open corpus: its published state, the edits that no build has applied yet, and its pixels."""

import functools
import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pyarrow.compute as pc

from labelengine.core.records import Window
from labelengine.corpus.index import INDEX_FILE, Shard, read_index
from labelengine.corpus.shards import read_shard
from labelengine.corrections import apply_correction, get_correction_key
from labelengine.corrections.edits import EDITS_DIRECTORY, list_edit_ids, read_edits
from labelengine.corrections.reviews import Edit
from labelengine.errors import LabelEngineError, StorageError
from labelengine.pipeline.images import SourceImages
from labelengine.pipeline.record import RECORD_ATTACHMENT, BuildRecord, load_build_record
from labelengine.storage import Location, get_file_stat, write_atomically
from labelengine.webapp.catalog import Catalog, ShardIndex
from labelengine.webapp.images import SourceImage, get_window, stitch_rows


class NotFoundError(LabelEngineError):
    pass


class Snapshot:
    """One published state of the corpus."""

    def __init__(
        self, corpus: Location, work_dir: Path | None, previous: "Snapshot | None"
    ) -> None:
        self.corpus, self._work_dir = corpus, work_dir
        self.stat = get_file_stat(corpus / INDEX_FILE)
        self.index = read_index(corpus)
        self.catalog: Catalog = Catalog(
            corpus, self.index.shards, previous.catalog if previous else None
        )
        # Format 1 has no edits, and recovering its record would read every row.
        has_record = RECORD_ATTACHMENT in self.index.attachments
        record = load_build_record(corpus, work_dir, self.index) if has_record else BuildRecord()
        self.roots = {source.name: source.root for source in record.sources}
        self.corrections = {
            k: c for source in record.sources for k, c in source.corrections.items()
        }
        self.applied_edits = {
            edits[0].parent_id: edits for c in self.corrections.values() if (edits := c.edits)
        }
        self.read_pixels = functools.lru_cache(maxsize=16)(self._read_pixels)
        self.has_source_file = functools.cache(lambda key: bool(self.sources.load_image(key)))
        self.get_windows = functools.lru_cache(maxsize=256)(self._get_windows)

    @functools.cached_property
    def sources(self) -> SourceImages:
        return SourceImages(self.corpus, self._work_dir)

    def find_drop(self, image_id: str) -> dict[str, str] | None:
        self.catalog.wait_for_images(2**62)
        drops = self.catalog.drops.filter(pc.field("image_id") == image_id).to_pylist()
        return drops[0] if drops else None

    def read_images(self, index: ShardIndex, images: Iterable[int]) -> list[SourceImage]:
        """In stored order, without pending edits."""
        positions = [row for image in images for row in index.get_rows(image)]
        rows = read_shard(self.corpus, index.shard, positions, images=False)
        groups = itertools.groupby(rows, lambda row: row.parent_id)
        return [stitch_rows(list(tiles)) for _, tiles in groups]

    def read_image(self, image_id: str) -> SourceImage:
        """Without pending edits. A dropped image has its source's boxes."""
        if location := self.catalog.find_image(image_id):
            return self.read_images(location[0], [location[1]])[0]
        sample = self.sources.load_sample(image_id)
        if sample is None:
            raise NotFoundError(f"'{image_id}' is not in the corpus, or its file was not readable.")
        if correction := self.corrections.get(get_correction_key(image_id)):
            sample, _ = apply_correction(sample, correction)
        size = sample.width, sample.height
        return SourceImage(image_id, size, sample.objects, sample.complete_for)

    def _get_windows(self, image_id: str) -> list[Window]:
        return [get_window(row) for row in self.read_image(image_id).rows]

    def _read_pixels(self, shard: Shard, position: int) -> bytes:
        [row] = read_shard(self.corpus, shard, [position])
        return row.image.bytes


class Workspace:
    """Hold `lock` from `refresh` until the result of a request is computed or saved."""

    def __init__(self, corpus: Location, work_dir: Path | None, read_only: bool) -> None:
        self.corpus, self.work_dir = corpus, work_dir
        self.lock = threading.RLock()
        self.snapshot = Snapshot(corpus, work_dir, None)
        self.is_read_only = read_only or not _is_writable(corpus)
        self.pending_edits: dict[str, list[Edit]] = {}  # by image id
        self._edit_files: dict[str, list[Edit]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Picks up what builds and other servers have written."""
        # A build publishes before it deletes edit files, so in this order no edit is missed.
        files = {
            edit_id: self._edit_files.get(edit_id) or read_edits(self.corpus, edit_id)
            for edit_id in list_edit_ids(self.corpus)
        }
        if not get_file_stat(self.corpus / INDEX_FILE).matches(self.snapshot.stat):
            self.snapshot = Snapshot(self.corpus, self.work_dir, self.snapshot)
        elif files.keys() == self._edit_files.keys():
            return
        self._edit_files = files
        pending: dict[str, list[Edit]] = defaultdict(list)
        for edit in itertools.chain.from_iterable(files.values()):
            edits = pending[edit.parent_id]
            applied_ids = {item.id for item in self.snapshot.applied_edits.get(edit.parent_id, ())}
            if edit.undoes in applied_ids or not (edit.undoes or edit.id in applied_ids):
                edits.append(edit)
            elif edit.undoes:
                edits[:] = [item for item in edits if item.id != edit.undoes]
        self.pending_edits = {image_id: edits for image_id, edits in pending.items() if edits}

    def get_edit_ids(self) -> list[str]:
        return list(self._edit_files)

    def get_history(self, image_id: str) -> list[Edit]:
        """The edits of an image that are in effect, oldest first."""
        edits = self.snapshot.applied_edits.get(image_id, []) + self.pending_edits.get(image_id, [])
        undone = {edit.undoes for edit in edits}
        return [edit for edit in edits if not edit.undoes and edit.id not in undone]

    def get_statuses(self) -> dict[str, str]:
        """`reviewed` or `edited`, for the images that have edits."""
        image_ids = self.snapshot.applied_edits.keys() | self.pending_edits.keys()
        return {
            image_id: "reviewed" if any(edit.complete_for for edit in edits) else "edited"
            for image_id in image_ids
            if (edits := self.get_history(image_id))
        }

    def load_image(self, image_id: str) -> SourceImage:
        image = self.snapshot.read_image(image_id)
        image.apply_edits(self.pending_edits.get(image_id, ()))
        return image

    def get_catalog(self) -> Catalog:
        """The catalog, with the boxes of edited images brought up to date."""
        catalog = self.snapshot.catalog
        expected: dict[Shard, dict[str, list[str]]] = defaultdict(dict)
        for image_id, edits in self.pending_edits.items():
            if location := catalog.images.get(image_id):
                expected[location[0].shard][image_id] = [edit.id for edit in edits]
        for index in list(catalog.shards):
            edit_ids = expected[index.shard]
            stale = [
                k for k in edit_ids | index.edit_ids if edit_ids.get(k) != index.edit_ids.get(k)
            ]
            if stale:
                images = self.snapshot.read_images(index, [catalog.images[k][1] for k in stale])
                for image in images:
                    image.apply_edits(self.pending_edits[image.id] if image.id in edit_ids else ())
                catalog.replace_boxes(index, {catalog.images[i.id][1]: i.objects for i in images})
                index.edit_ids = edit_ids
        return catalog


def _is_writable(corpus: Location) -> bool:
    if isinstance(corpus, Path):
        # The mode is checked too, because `os.access` always lets root write.
        return os.access(corpus, os.W_OK) and bool(corpus.stat().st_mode & 0o222)
    probe = corpus / EDITS_DIRECTORY / ".probe"
    try:
        write_atomically(probe, b"")
        probe.unlink()
    except (OSError, StorageError):
        return False
    return True
