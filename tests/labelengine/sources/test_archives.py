import io
import stat
import tarfile
import zipfile

import pytest

from labelengine.errors import LabelEngineError
from labelengine.sources import archives as archives
from labelengine.sources.archives import extract_archive, merge_tree


def write_archive(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, content in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return path


def read_tree(directory):
    files = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}


zip_and_tar = pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])


@zip_and_tar
def test_extraction_round_trip(tmp_path, name):
    archive = write_archive(tmp_path / name, {"./set/ü 1.txt": b"1", "set\\b\\2.txt": b""})
    extract_archive(archive, tmp_path / "out")
    assert read_tree(tmp_path / "out") == {"set/ü 1.txt": b"1", "set/b/2.txt": b""}


@zip_and_tar
@pytest.mark.parametrize("member_path", ["../x", "a/../../x", "..\\x", "C:/x", "{tmp}/x"])
def test_path_traversal_is_refused(tmp_path, name, member_path):
    archive = write_archive(tmp_path / name, {member_path.format(tmp=tmp_path): b"1"})
    with pytest.raises(LabelEngineError, match="outside its root"):
        extract_archive(archive, tmp_path / "out")
    assert list(read_tree(tmp_path)) == [name]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_tar_links_are_refused(tmp_path, kind):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        info = tarfile.TarInfo("link")
        info.type, info.linkname = kind, ".."
        archive.addfile(info)
    with pytest.raises(LabelEngineError, match="link or device"):
        extract_archive(tmp_path / "a.tar", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_zip_links_are_refused(tmp_path):
    info = zipfile.ZipInfo("link")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(LabelEngineError, match="link or device"):
        extract_archive(write_archive(tmp_path / "a.zip", {info: b".."}), tmp_path / "out")


@zip_and_tar
def test_a_decompression_bomb_is_refused_before_writing(tmp_path, name, monkeypatch):
    monkeypatch.setattr(archives, "MIN_SIZE_LIMIT", 1000)
    with pytest.raises(LabelEngineError, match="expands to over"):
        extract_archive(
            write_archive(tmp_path / name, {"zeros": bytes(2_000_000)}), tmp_path / "out"
        )
    assert read_tree(tmp_path / "out") == {}


@zip_and_tar
@pytest.mark.parametrize("fraction", [0, 0.5, 0.98])
def test_a_truncated_archive_is_reported(tmp_path, name, fraction):
    archive = write_archive(
        tmp_path / name, {f"{number}.txt": b"%d" % number for number in range(50)}
    )
    archive.write_bytes(archive.read_bytes()[: int(archive.stat().st_size * fraction)])
    with pytest.raises(LabelEngineError, match="corrupt or truncated"):
        extract_archive(archive, tmp_path / "out")


def test_a_tar_truncated_between_members_is_reported(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in "abc":
            archive.addfile(tarfile.TarInfo(name))
    (tmp_path / "a.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:1024])
    with pytest.raises(LabelEngineError, match="corrupt or truncated"):
        extract_archive(tmp_path / "a.tar", tmp_path / "out")


def test_merge_tree_keeps_existing_files(tmp_path):
    extract_archive(
        write_archive(tmp_path / "a.zip", {"d/same": b"1", "d/edited": b"1", "e/new": b"1"}),
        tmp_path / "a",
    )
    extract_archive(
        write_archive(tmp_path / "b.zip", {"d/same": b"1", "d/edited": b"22"}), tmp_path / "b"
    )
    assert merge_tree(tmp_path / "a", tmp_path / "b") == [tmp_path / "b/d/edited"]
    assert read_tree(tmp_path / "b") == {"d/same": b"1", "d/edited": b"22", "e/new": b"1"}
