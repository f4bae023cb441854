"""A build redoes what depends on a change, all of it, and nothing else."""

import os
import shutil
import subprocess
import sys

import pytest

from labelengine.corpus.directory import resolve_work_dir
from labelengine.errors import LabelEngineError
from labelengine.pipeline.cleanup import clean_work_directory
from tests.support.builds import (
    list_shard_paths,
    make_image,
    make_source,
    read_corpus_rows,
    read_index_json,
    write_yaml,
)

SMALL_SHARDS = {"shards.megabytes": 1}


def test_a_second_build_does_nothing_and_imports_no_prefect(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    assert build(source, corpus).worked == {"read": 6, "write": 6}
    script = (
        "import sys, flows\n"
        "for dry_run in (False, True):\n"
        "    result = flows.build(*sys.argv[1:], settings={'captions.count': 0}, dry_run=dry_run)\n"
        "    assert not result.worked\n"
        "assert not result.estimate.lines\n"
        "assert not {'prefect', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, source, corpus], check=True)


def test_one_edited_label_file_redoes_one_partition_and_one_shard(tmp_path, build):
    source, corpus = make_source(tmp_path, "a", 160), tmp_path / "corpus"
    build(source, corpus, SMALL_SHARDS)
    before = set(list_shard_paths(corpus))
    (tmp_path / "a/labels/050.txt").write_text("1 0.5 0.5 0.5 0.5\n")
    worked = build(source, corpus, SMALL_SHARDS).worked
    assert worked["read"] <= 64 and worked["write"] <= 32
    assert len(before) > 4 and len(before - set(list_shard_paths(corpus))) == 1
    assert [item["bbox"] for item in read_corpus_rows(corpus)[50]["objects"]] == [[40, 30, 120, 90]]
    assert {str(p.relative_to(corpus)) for p in corpus.glob("uavde/*/*")} == set(
        list_shard_paths(corpus)
    )


def test_an_edit_that_keeps_size_and_mtime_is_detected(tmp_path, build, monkeypatch):
    monkeypatch.setattr("labelengine.storage.file_hashes._SETTLING_NS", 0)
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    build(source, corpus)
    file = tmp_path / "a/labels/000.txt"
    stat = file.stat()
    file.write_text(file.read_text().replace("0 0.5", "1 0.5"))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    build(source, corpus)
    assert [item["label"] for item in read_corpus_rows(corpus)[0]["objects"]] == [
        "person",
        "person",
    ]


def test_an_emptied_result_loses_no_image(tmp_path, build):
    source, corpus = make_source(tmp_path, "a", 100), tmp_path / "corpus"
    build(source, corpus, until="read")
    max(corpus.glob(".work/results/*/*"), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert 0 < build(source, corpus).worked["read"] < 100
    assert len(read_corpus_rows(corpus)) == 100


def test_a_replaced_and_a_deleted_image_give_the_rows_of_a_fresh_build(tmp_path, build):
    source = make_source(tmp_path, "a")
    build(source, tmp_path / "corpus")
    make_image("other").save(tmp_path / "a/images/001.jpg")
    (tmp_path / "a/images/002.jpg").unlink()
    build(source, tmp_path / "corpus")
    build(source, tmp_path / "fresh")
    assert read_index_json(tmp_path / "corpus") == read_index_json(tmp_path / "fresh")
    assert read_corpus_rows(tmp_path / "corpus")[1]["image"]["bytes"] == (
        (tmp_path / "a/images/001.jpg").read_bytes()
    )


def test_an_added_source_is_the_only_one_processed(tmp_path, build):
    first, second = make_source(tmp_path, "a"), make_source(tmp_path, "b", 4)
    build([first, second], tmp_path / "together")
    build(first, tmp_path / "corpus")
    shutil.rmtree(tmp_path / "a")
    assert build(second, tmp_path / "corpus").worked == {"read": 4, "write": 4}
    assert read_index_json(tmp_path / "corpus") == read_index_json(tmp_path / "together")


def test_an_unnamed_source_keeps_its_settings(tmp_path, build):
    corpus = tmp_path / "corpus"
    build(make_source(tmp_path, "a", 1, size=(400, 300)), corpus)
    second = make_source(tmp_path, "b", 1, size=(400, 300))
    build(second, corpus, {"tiles.size": 128})
    assert (
        len(read_corpus_rows(corpus, source="a")) == 1
        and len(read_corpus_rows(corpus, source="b")) > 1
    )


def test_a_source_stays_even_when_the_work_directory_is_deleted(tmp_path, build):
    corpus = tmp_path / "corpus"
    first = make_source(tmp_path, "a")
    build(first, corpus)
    before = read_corpus_rows(corpus)
    shutil.rmtree(corpus / ".work")
    assert build(first, corpus).worked == {}
    build(make_source(tmp_path, "b"), corpus)
    assert (
        read_corpus_rows(corpus, source="a") == before
        and read_index_json(corpus)["counts"]["rows"] == 12
    )


def test_only_remove_removes_a_source(tmp_path, build):
    corpus = tmp_path / "corpus"
    make_source(tmp_path, "a"), make_source(tmp_path, "b")
    recipe = write_yaml(tmp_path / "recipe.yaml", {"sources": ["a.yaml", "b.yaml"]})
    build(recipe, corpus)
    build(write_yaml(recipe, {"sources": ["b.yaml"]}), corpus)
    assert {row["source"] for row in read_corpus_rows(corpus)} == {"a", "b"}
    with pytest.raises(LabelEngineError, match="no such source"):
        build([], corpus, remove=["c"])
    build([], corpus, remove=["a"])
    assert {row["source"] for row in read_corpus_rows(corpus)} == {"b"}
    assert len(list(corpus.glob("uavde/*/*"))) == 1


def test_moving_data_and_corpus_redoes_nothing(tmp_path, build):
    build(make_source(tmp_path / "old", "a"), tmp_path / "old/corpus")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    corpus = tmp_path / "new/corpus"
    assert build(tmp_path / "new/a.yaml", corpus).worked == {}
    assert str(tmp_path) not in (corpus / "corpus.json").read_text()
    # The corpus has recorded the new root: a change that needs these pixels finds them.
    holdout = tmp_path / "new/a/images/000.jpg"
    build([], corpus, holdouts=[holdout])
    assert len(read_corpus_rows(corpus)) == 5


def test_a_lost_shard_is_written_again(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    build(source, corpus)
    before = read_corpus_rows(corpus)
    (corpus / list_shard_paths(corpus)[0]).write_bytes(b"truncated")
    assert build(source, corpus).worked == {"write": 6}
    assert read_corpus_rows(corpus) == before


def test_a_dry_run_shows_the_work_and_writes_nothing(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    (tmp_path / "unlabelled").mkdir()
    make_image("unlabelled").save(tmp_path / "unlabelled/0.jpg")
    unlabelled = write_yaml(tmp_path / "unlabelled.yaml", {"name": "unlabelled"})
    estimate = build([source, unlabelled], corpus, {"naming.max_crops": 50}, dry_run=True).estimate
    work = {(line.stage, line.source): line.images for line in estimate.lines}
    assert work["read", "a"] == work["write", "a"] == 6 and work["propose", "unlabelled"] == 1
    assert ("propose", "a") not in work and estimate.requests == 50
    assert estimate.disk > sum(file.stat().st_size for file in tmp_path.glob("a/images/*"))
    assert estimate.seconds > 0 and not corpus.exists()

    build(source, corpus)
    lines = build(source, corpus, {"shards.jpeg_quality": 80}, dry_run=True).estimate.lines
    assert [(line.stage, line.images, line.exact) for line in lines] == [("write", 6, True)]


def test_until_stops_and_the_next_build_resumes(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    assert build(source, corpus, until="label").worked == {"read": 6}
    assert not (corpus / "corpus.json").exists()
    assert build(source, corpus).worked == {"write": 6}


def test_clean_deletes_old_results_and_no_work_that_is_needed(tmp_path, build):
    source, corpus = make_source(tmp_path, "a"), tmp_path / "corpus"
    build(source, corpus)
    (tmp_path / "a/labels/000.txt").write_text("")
    build(source, corpus)
    unfinished = make_source(tmp_path, "b")
    build(unfinished, corpus, until="read")
    file_count, byte_count = clean_work_directory(corpus, resolve_work_dir(corpus, None))
    assert file_count == 3 and byte_count > 0  # the first build's two results, and its record
    assert build([source, unfinished], corpus).worked == {"write": 6}
