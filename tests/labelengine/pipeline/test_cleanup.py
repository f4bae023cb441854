import shutil

import pytest

from labelengine.errors import LabelEngineError
from labelengine.pipeline.cleanup import clean_work_directory
from tests.support.builds import make_source


def list_results(work_dir):
    return set(work_dir.glob("results/*/*"))


def test_only_unused_work_is_deleted(tmp_path, build, endpoint, cli):
    a, b, corpus = make_source(tmp_path, "a"), make_source(tmp_path, "b"), tmp_path / "corpus"
    settings = {"captions.count": 3, "endpoint.url": endpoint.url}
    build(a, tmp_path / "alone", settings)
    build([a, b], corpus, settings)
    build(a, corpus, settings, remove=["b"])
    assert "Deleted" in cli("clean", corpus).stdout
    assert len(list_results(corpus / ".work")) == len(list_results(tmp_path / "alone/.work"))
    assert len(list(corpus.glob(".work/answers/*/*/*"))) == 3
    assert clean_work_directory(corpus, corpus / ".work") == (0, 0)

    shutil.rmtree(corpus / "uavcap")
    assert build(a, corpus, settings).worked == {"write": 3}


def test_an_unfinished_builds_work_is_kept(tmp_path, build):
    a, b, corpus = make_source(tmp_path, "a"), make_source(tmp_path, "b"), tmp_path / "corpus"
    build(a, corpus)
    build(b, corpus, until="read")
    build(a, corpus)
    assert clean_work_directory(corpus, corpus / ".work") == (0, 0)
    assert "read" not in build(b, corpus).worked


def test_corpora_that_share_a_work_directory_keep_each_others_work(tmp_path, build):
    work = tmp_path / "work"
    for name in "ab":
        build(make_source(tmp_path, name), tmp_path / f"of-{name}", work_dir=work)
    build(make_source(tmp_path, "c"), tmp_path / "of-c", work_dir=work, until="read")
    assert clean_work_directory(tmp_path / "of-a", work) == (0, 0)

    shutil.rmtree(tmp_path / "of-b")
    with pytest.raises(LabelEngineError, match=r"also holds the work of .*of-b") as error:
        clean_work_directory(tmp_path / "of-a", work)
    (work / str(error.value).split()[-1].rstrip(".")).unlink()
    assert (
        clean_work_directory(tmp_path / "of-a", work)[0] == 3
    )  # its record, and its read and write results


def test_a_moved_corpus_is_cleaned_where_it_is(tmp_path, build):
    build(make_source(tmp_path, "a"), tmp_path / "corpus")
    moved = (tmp_path / "corpus").rename(tmp_path / "moved")
    assert clean_work_directory(moved, moved / ".work") == (0, 0)


def test_a_wrong_work_directory_loses_nothing(tmp_path, build):
    for name in "ab":
        build(make_source(tmp_path, name), tmp_path / f"of-{name}")
    before = list_results(tmp_path / "of-b/.work")
    with pytest.raises(LabelEngineError, match="does not hold the last build"):
        clean_work_directory(tmp_path / "of-a", tmp_path / "of-b/.work")
    with pytest.raises(LabelEngineError, match="not made by labelengine"):
        clean_work_directory(tmp_path / "of-a", tmp_path / "b")
    assert list_results(tmp_path / "of-b/.work") == before
