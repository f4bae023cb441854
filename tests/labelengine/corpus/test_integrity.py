"""No reader returns rows from damaged bytes, and no published file is left unsynced."""

import os
import random
import shutil
from pathlib import Path

import pytest

from labelengine import Corpus
from labelengine.core.records import Drop, Instance
from labelengine.corpus.attachments import read_attachment, write_attachment
from labelengine.corpus.index import CorpusIndex, read_index
from labelengine.corpus.integrity import is_stored
from labelengine.corpus.publish import is_intact, publish_corpus
from labelengine.corpus.shards import read_shard, write_shard
from labelengine.corpus.verify import verify_corpus
from labelengine.errors import LabelEngineError
from labelengine.export import export
from tests.support.corpora import make_rows, make_sample, write_corpus

FORMAT_1 = Path(__file__).parents[2] / "fixtures/corpus-v1"
ROWS = [
    make_rows(make_sample(f"{index}.jpg", [Instance(0, (index, 2, 50, 60), label="car")]))[0]
    for index in range(12)
]


def overwrite_silently(path, content):
    """As a failing disk does: the modification time stays."""
    stat = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def zero_block(content, start, size=4096):
    return content[:start] + bytes(len(content[start : start + size])) + content[start + size :]


@pytest.fixture(params=["format 1", "format 2"])
def corpus(request, tmp_path):
    if request.param == "format 1":
        shutil.copytree(FORMAT_1, tmp_path / "corpus")
        (tmp_path / "corpus/corpus.json").touch()
        return tmp_path / "corpus"
    return write_corpus(tmp_path / "corpus", ROWS, drops=[Drop("farm", "x", None, "read", "bad")])


def test_a_flipped_bit_never_changes_the_rows(tmp_path):
    shard = read_index(write_corpus(tmp_path, ROWS[:2])).shards[0]
    path, error_count = tmp_path / shard.path, 0
    original, generator = path.read_bytes(), random.Random(0)
    for offset in generator.sample(range(len(original)), 400):
        content = bytearray(original)
        content[offset] ^= 1 << generator.randrange(8)
        path.write_bytes(content)
        try:
            assert list(read_shard(tmp_path, shard)) == ROWS[:2], offset
        except LabelEngineError:
            error_count += 1
    assert error_count > 380


def test_every_zeroed_block_stops_an_export(corpus, tmp_path):
    path = corpus / read_index(corpus).shards[0].path
    original = path.read_bytes()
    for start in range(0, len(original), 4096):
        path.unlink()
        path.write_bytes(zero_block(original, start))
        with pytest.raises(LabelEngineError, match=rf"{path.name} .*damaged.*labelengine verify"):
            export(Corpus(corpus), "coco", tmp_path / "out")
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "read",
    [list, Corpus.to_pandas, Corpus.label_counts, Corpus.dropped, lambda c: c.filter(label="car")],
)
def test_every_reader_stops_at_a_damaged_shard(corpus, read):
    for shard in read_index(corpus).shards:
        content = (corpus / shard.path).read_bytes()
        (corpus / shard.path).write_bytes(zero_block(content, len(content) - 200, 100))
    with pytest.raises(LabelEngineError, match="damaged"):
        read(Corpus(corpus))


@pytest.mark.parametrize("detector", ["verify", "reader"])
def test_detected_damage_is_recorded_for_the_next_build(corpus, detector):
    index = read_index(corpus)
    path = corpus / (shard := index.shards[0]).path
    overwrite_silently(path, zero_block(original := path.read_bytes(), 4096))
    assert is_stored(corpus, shard)
    if detector == "verify":
        assert any(path.name in error for error in verify_corpus(corpus, index))
    else:
        with pytest.raises(LabelEngineError):
            list(Corpus(corpus))
    assert not is_stored(corpus, shard)
    overwrite_silently(path, original)
    assert is_stored(corpus, shard)


def publish(corpus, staging_dir):
    shard = write_shard(ROWS, "uavde", staging_dir)
    attachment = write_attachment(b"{}", "json", staging_dir)
    index = CorpusIndex(shards=[shard], attachments={"record": attachment})
    files = {file.path: staging_dir / Path(file.path).name for file in index.files}
    publish_corpus(corpus, index, b"{}", files)
    return index


@pytest.mark.parametrize(
    "pattern",
    ["vocabulary.json", "README.md", "build/?????????*.json", "build/corpus.json", "uavde/train/*"],
)
def test_a_modified_file_is_noticed_without_verify(tmp_path, pattern):
    index = publish(corpus := tmp_path / "corpus", tmp_path / "staging")
    assert is_intact(corpus, index)
    [path] = corpus.glob(pattern)
    path.write_bytes(zero_block(path.read_bytes(), 0))
    os.utime(path, ns=(0, (corpus / "corpus.json").stat().st_mtime_ns + 1))
    assert not is_intact(corpus, index)


def test_a_damaged_attachment_is_refused_and_republished(tmp_path):
    index = publish(corpus := tmp_path / "corpus", tmp_path / "staging")
    attachment = index.attachments["record"]
    overwrite_silently(corpus / attachment.path, b"[]")
    with pytest.raises(LabelEngineError, match="damaged"):
        read_attachment(corpus, attachment)
    publish(corpus, tmp_path / "staging")
    assert read_attachment(corpus, attachment) == b"{}"
    assert not (corpus / ".damaged").exists()


def test_files_and_directories_are_synced_before_the_index_is_replaced(tmp_path, monkeypatch):
    corpus, synced_inodes, unsynced_paths = tmp_path / "corpus", set(), []
    fsync, replace = os.fsync, os.replace

    def record_fsync(descriptor):
        synced_inodes.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def check_replace(source, destination):
        if destination == corpus / "corpus.json":
            paths = [corpus, *corpus.rglob("*")]
            unsynced_paths.append([p for p in paths if p.stat().st_ino not in synced_inodes])
        replace(source, destination)
        synced_inodes.discard(destination.parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", check_replace)
    publish(corpus, tmp_path / "staging")
    assert unsynced_paths == [[]]
    assert corpus.stat().st_ino in synced_inodes


def test_publishing_deletes_only_generated_files(tmp_path):
    corpus, name = tmp_path / "corpus", "0" * 32
    orphans = [f"uavcap/val/{name}.parquet", f"build/{name}.zip", f"dropped/.{name}.partial"]
    user_files = ["uavde/train/mine.parquet", "build/notes.txt", f"edits/{name}.json", "a.json"]
    for path in map(corpus.joinpath, orphans + user_files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    publish(corpus, tmp_path / "staging")
    assert [path for path in orphans + user_files if (corpus / path).exists()] == user_files
    assert not (corpus / "uavcap").exists()


def test_a_damaged_index_names_its_backup(tmp_path):
    index = publish(corpus := tmp_path / "corpus", tmp_path / "staging")
    (corpus / "corpus.json").write_bytes(bytes(4096))
    with pytest.raises(LabelEngineError, match=r"is damaged.*its backup, .*build/corpus\.json"):
        Corpus(corpus)
    shutil.copy(corpus / "build/corpus.json", corpus)
    assert is_intact(corpus, index) and list(Corpus(corpus)) == ROWS
