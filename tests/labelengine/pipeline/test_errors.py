"""A build refuses invalid input and leaves the corpus unchanged."""

import errno

import pytest

from labelengine.corpus.directory import lock_corpus
from labelengine.errors import LabelEngineError
from tests.support.builds import (
    list_shard_paths,
    make_source,
    read_corpus_rows,
    read_image_drops,
    read_index_json,
    write_yaml,
)


@pytest.mark.parametrize("option", ["out", "work_dir"])
def test_a_directory_with_other_files_is_refused(tmp_path, build, option):
    (tmp_path / "personal").mkdir()
    (tmp_path / "personal/README.md").write_text("personal")
    options = {"out": tmp_path / "corpus", option: tmp_path / "personal"}
    with pytest.raises(LabelEngineError, match="not made by labelengine"):
        build(make_source(tmp_path, "a"), **options)
    assert [path.name for path in (tmp_path / "personal").iterdir()] == ["README.md"]


def test_files_that_a_user_put_into_a_corpus_stay(tmp_path, build):
    corpus = tmp_path / "corpus"
    build(make_source(tmp_path, "a"), corpus)
    (corpus / "uavde/train/personal.parquet").write_text("personal")
    build(make_source(tmp_path, "b"), corpus, remove=["a"])
    assert (corpus / "uavde/train/personal.parquet").read_text() == "personal"


def test_two_builds_into_one_directory_are_refused(tmp_path, cli):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    with lock_corpus(corpus, corpus / ".work"):
        assert "Another build" in cli("build", source, "--out", corpus, status=1).stderr


def test_one_bad_file_is_dropped_and_mostly_bad_ones_stop_the_build(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    images = sorted(tmp_path.glob("a/images/*"))
    images[0].write_bytes(images[0].read_bytes()[:900])
    counts = build(source, corpus).index.counts
    assert (counts.images_read, counts.images_kept) == (6, 5)
    assert read_image_drops(corpus)["a/images/000.jpg"][0] == "image does not decode"
    for image in images[:4]:
        image.write_text("<html>")
    with pytest.raises(LabelEngineError, match=r"4 of 6 files.*does not decode"):
        build(source, corpus)
    assert len(read_corpus_rows(corpus)) == 5


def test_boxes_of_unknown_classes_are_reported(tmp_path, build):
    source = make_source(tmp_path, "a", classes=["car"])
    warnings = build(source, tmp_path / "corpus").index.sources[0].warnings
    assert "6 of 12 boxes are dropped for 'unknown class'" in warnings[0]
    with pytest.raises(LabelEngineError, match="12 of 12 boxes"):
        build(make_source(tmp_path, "b", classes={5: "bus"}), tmp_path / "corpus")


def test_missing_sources_are_named_and_skipped_only_when_asked(tmp_path, build):
    make_source(tmp_path, "a")
    recipe = write_yaml(tmp_path / "recipe.yaml", {"sources": ["a.yaml", "carpk", "afo"]})
    with pytest.raises(LabelEngineError, match=r"(?s)Missing sources \(2\).*carpk.*--skip-missing"):
        build(recipe, tmp_path / "corpus", data_root=tmp_path)
    build(recipe, tmp_path / "corpus", data_root=tmp_path, skip_missing=True)
    assert read_index_json(tmp_path / "corpus")["missing_sources"] == ["carpk", "afo"]
    assert "1 of 3 sources" in (tmp_path / "corpus/README.md").read_text()


def test_the_paper_models_fail_early_without_a_gpu(tmp_path, build, monkeypatch):
    monkeypatch.setattr("labelengine.pipeline.settings.list_gpus", list)
    with pytest.raises(LabelEngineError, match=r"(?s)--models small.*--endpoint"):
        build(make_source(tmp_path, "a"), tmp_path / "corpus", models="paper")


def test_a_failure_inside_the_flow_is_one_message(tmp_path, cli):
    source = make_source(tmp_path, "a", 1)
    (tmp_path / "a/images/000.jpg").write_text("not an image")
    stderr = cli("build", source, "--out", tmp_path / "corpus", status=1).stderr
    assert stderr.count("Error") == 1 and "000.jpg" in stderr and "prefect" not in stderr.lower()


def test_an_unknown_setting_is_named(tmp_path, build):
    with pytest.raises(LabelEngineError, match=r"Did you mean 'tiles\.enabled'"):
        build(make_source(tmp_path, "a"), tmp_path / "corpus", {"tile.enabled": False})


def test_verify_finds_a_changed_byte(tmp_path, build, cli):
    corpus = tmp_path / "corpus"
    build(make_source(tmp_path, "a"), corpus)
    assert "is intact" in cli("verify", corpus).stdout
    shard = corpus / list_shard_paths(corpus)[0]
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    assert f"{shard.name} (a) has changed" in cli("verify", corpus, status=1).stderr


def test_a_transient_io_error_is_not_stored_as_a_bad_image(tmp_path, build, monkeypatch):
    def raise_io_error(*_):
        raise OSError(errno.EIO, "Input/output error")

    manifest = make_source(tmp_path, "a")
    with monkeypatch.context() as patch, pytest.raises(LabelEngineError, match="Check the disk"):
        patch.setattr("PIL.Image.open", raise_io_error)
        build(manifest, tmp_path / "corpus")
    assert build(manifest, tmp_path / "corpus").index.counts.rows == 6


def test_a_missing_result_stops_the_build(tmp_path, build, monkeypatch):
    monkeypatch.setattr("labelengine.storage.result_store.ResultStore.write", lambda *_: None)
    with pytest.raises(LabelEngineError, match="are missing from"):
        build(make_source(tmp_path, "a"), tmp_path / "corpus")
