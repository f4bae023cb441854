"""Local directories, zip archives and S3 prefixes behave alike."""

import hashlib
import pickle
import shutil
from pathlib import Path

import pytest

from labelengine.errors import LabelEngineError, StorageError
from labelengine.storage import (
    FileHashCache,
    get_file_stat,
    get_file_stats,
    get_relative_path,
    hash_file,
    list_files,
    parse_local_path,
    parse_location,
    parse_source_root,
)
from tests.support.object_store import upload_directory

FILES = {
    ".hidden/a.txt": b"hidden",
    "empty": b"",
    "images/a b+é%20#[1].jpg": b"special characters",
    "images/deep/b.jpg": bytes(range(256)) * 5000,
    "images2/c.jpg": b"a sibling with the same prefix",
}


@pytest.fixture
def directory(tmp_path):
    for path, content in FILES.items():
        (tmp_path / "files" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "files" / path).write_bytes(content)
    return tmp_path / "files"


@pytest.fixture(params=["local", "zip", "zip subdirectory", "s3", "zip on s3"])
def root(request, directory, tmp_path):
    if request.param == "local":
        return parse_source_root(str(directory))
    if request.param == "s3":
        return parse_source_root(upload_directory(directory, request.getfixturevalue("bucket")))
    archives = tmp_path / "archives"
    if request.param == "zip subdirectory":
        return parse_source_root(
            shutil.make_archive(archives / "a", "zip", tmp_path, "files") + "/files"
        )
    shutil.make_archive(archives / "a", "zip", directory)
    if request.param == "zip on s3":
        archives = upload_directory(archives, request.getfixturevalue("bucket"))
    return parse_source_root(f"{archives}/a.zip")


def test_listing_and_filters(root):
    assert list_files(root) == sorted(FILES)
    assert list_files(root / "images") == ["a b+é%20#[1].jpg", "deep/b.jpg"]
    visible = list_files(root, lambda name: name[0] != ".", lambda parts: parts != ["images"])
    assert visible == ["empty", "images2/c.jpg"]
    assert sorted(path.name for path in root.iterdir()) == [".hidden", "empty", "images", "images2"]


def test_reading(root):
    stats = get_file_stats(root, [*FILES, "missing"])
    assert stats.pop("missing").size == 0
    for path, content in FILES.items():
        assert (root / path).read_bytes() == content
        assert hash_file(root / path) == hashlib.sha256(content).hexdigest()
        assert stats[path].size == (root / path).stat().st_size == len(content)
        assert stats[path].matches(get_file_stat(root / path))
    with (root / "images/deep/b.jpg").open("rb") as file:
        file.seek(-3, 2)
        assert file.read() == b"\xfd\xfe\xff"
        file.seek(1)
        assert file.read(2) == b"\1\2"
    for read in (lambda path: path.read_bytes(), hash_file, lambda path: path.stat()):
        with pytest.raises(FileNotFoundError, match=r"images/missing\.jpg"):
            read(root / "images/missing.jpg")


def test_file_types(root):
    paths = [root, root / "images", root / "empty", root / "imag"]
    assert [path.is_dir() for path in paths] == [True, True, False, False]
    assert [path.is_file() for path in paths] == [False, False, True, False]
    assert [path.exists() for path in paths] == [True, True, True, False]


def test_path_operations(root):
    path = root / "images/deep/b.jpg"
    assert (path.name, path.stem, path.suffix) == ("b.jpg", "b", ".jpg")
    assert path.parents[2] == root and root.parent in path.parents
    assert path.with_suffix(".txt") == root.joinpath("images", "deep", "b.txt")
    assert get_relative_path(path, root) == "images/deep/b.jpg"
    assert pickle.loads(pickle.dumps(path)) == path
    assert parse_source_root(str(root)) == root
    assert parse_location("images", base=root) == root / "images"


def test_hashes_are_cached(root, tmp_path, monkeypatch):
    monkeypatch.setattr("labelengine.storage.file_hashes._SETTLING_NS", 0)
    cache = FileHashCache(tmp_path / "hashes", root)
    cache.hash_missing(cache.get_stats(FILES), dry_run=False)
    cached = FileHashCache(tmp_path / "hashes", root).get_stats(FILES)
    assert {path: stat.sha256 for path, stat in cached.items()} == {
        path: hashlib.sha256(content).hexdigest() for path, content in FILES.items()
    }


def test_a_replaced_archive_is_reopened(directory, tmp_path):
    root = parse_source_root(shutil.make_archive(tmp_path / "a", "zip", directory))
    before = get_file_stat(root / "empty")
    (directory / "empty").write_text("new")
    shutil.make_archive(tmp_path / "a", "zip", directory)
    assert (root / "empty").read_text() == "new"
    assert not get_file_stat(root / "empty").matches(before)


def test_a_truncated_archive_is_named(directory, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", directory))
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(StorageError, match=r"a\.zip cannot be read as a zip archive"):
        list_files(parse_source_root(archive))


@pytest.mark.parametrize("value", ["s3://b/c", "S3://b/c/", Path("s3://b/c"), "s3://b//x/../c"])
def test_a_url_never_becomes_a_local_path(value, tmp_path):
    location = parse_location(value, base=tmp_path)
    assert str(location) == "s3://b/c"
    with pytest.raises(TypeError):
        Path(location)
    with pytest.raises(LabelEngineError, match="--out must be a local path"):
        parse_local_path(value, "--out")


@pytest.mark.parametrize("value", ["gs://b/c", Path("https://example.com/c"), "s3://"])
def test_other_urls_are_refused(value):
    with pytest.raises(LabelEngineError, match="s3://"):
        parse_location(value)


@pytest.mark.parametrize("value", ["flight 12:30/a", "run1:a", "./s3:/a", "~nobody9/a"])
def test_local_names_with_special_characters(value):
    assert parse_location(value) == Path(value)
