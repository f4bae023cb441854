"""A corpus of format version 1, from generated images and a stub captioner.

Never regenerate it: every release must read it as it is.
"""

import shutil
from pathlib import Path

import pytest

from labelengine import Corpus
from labelengine.corpus.index import read_index
from labelengine.corpus.verify import verify_corpus
from labelengine.errors import LabelEngineError
from labelengine.pipeline.record import load_build_record
from labelengine.pipeline.sources import list_stored_source
from labelengine.pipeline.upgrade import recover_holdout_manifest
from labelengine.storage import ResultStore
from tests.support.builds import (
    assert_verifies,
    make_image,
    make_source,
    read_corpus_rows,
    read_image_drops,
    write_yaml,
)

FIXTURE = Path(__file__).parents[2] / "fixtures/corpus-v1"


def test_a_format_1_corpus_verifies_and_opens():
    assert not list(verify_corpus(FIXTURE, read_index(FIXTURE)))
    corpus = Corpus(FIXTURE)
    assert corpus.label_counts() == {"car": 3, "person": 3}
    tile = corpus[3]
    assert (tile.image_id, tile.offset_x) == ("mosaic/images/000.jpg@36,0,100,64", 36)
    assert tile.objects[0].bbox == pytest.approx((18.4, 25.6, 45.6, 38.4))
    assert corpus.image(tile).size == (64, 64) and "car" in corpus.vocabulary.names

    row = Corpus(FIXTURE, "uavcap")[0]
    phrases = [(row.caption[phrase.start : phrase.end], phrase.objects) for phrase in row.phrases]
    assert phrases == [("car", [0]), ("person", [1])]


def test_a_source_can_be_added_to_a_format_1_corpus(tmp_path, build):
    corpus = shutil.copytree(FIXTURE, tmp_path / "corpus")
    index = build(make_source(tmp_path, "new", 2), corpus).index
    assert [source.name for source in index.sources] == ["stills", "mosaic", "new"]
    assert index.format_version == 2 and index.counts.captions == 2
    for actual, expected in zip(read_corpus_rows(corpus), read_corpus_rows(FIXTURE), strict=False):
        assert actual.items() >= expected.items()
    assert not list(verify_corpus(corpus, index))


@pytest.fixture
def project(tmp_path):
    """A copy of what release 0.1.0 built, with its sources and its work directory."""
    return shutil.copytree(FIXTURE.with_name("released"), tmp_path / "project")


def get_objects(corpus, source):
    rows = read_corpus_rows(corpus, source=source)
    return [[(item["label"], item["bbox"]) for item in row["objects"]] for row in rows]


@pytest.mark.parametrize("has_work_directory", [True, False])
def test_an_upgrade_keeps_corrections_and_settings(project, build, has_work_directory):
    corpus = project / "corpus"
    expected = {name: get_objects(corpus, name) for name in ("stills", "mosaic")}
    if not has_work_directory:
        shutil.rmtree(corpus / ".work")
    for targets in ([], [project / "stills.yaml", project / "mosaic.yaml"]):
        assert build(targets, corpus).index.format_version == 2
        assert {name: get_objects(corpus, name) for name in expected} == expected
        assert_verifies(corpus)
        shutil.rmtree(corpus / ".work")


@pytest.mark.parametrize("has_work_directory", [True, False])
def test_an_upgrade_protects_the_rows(project, build, has_work_directory):
    corpus = project / "corpus"
    if not has_work_directory:
        shutil.rmtree(corpus / ".work")
    namesake = make_source(project / "other", "stills", 1)
    make_image("other").save(project / "other/stills/images/000.jpg")
    with pytest.raises(LabelEngineError, match="--replace stills"):
        build(namesake, corpus)
    second = make_source(project, "second", 2)
    row = read_corpus_rows(corpus, source="stills")[0]
    (project / "second/images/000.jpg").write_bytes(row["image"]["bytes"])
    build(second, corpus)
    assert read_image_drops(corpus, "second")["second/images/000.jpg"][1] == row["image_id"]


def test_a_holdout_directory_is_recovered_without_its_siblings(tmp_path, build):
    for name in ("flights/val/0.jpg", "flights/val/1.jpg", "flights/train/2.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        make_image(name).save(tmp_path / name)
    holdout = write_yaml(tmp_path / "flights.yaml", {"name": "flights", "images": "val/0.jpg"})
    build(make_source(tmp_path, "a", 1), tmp_path / "corpus", holdouts=[holdout])
    [record] = load_build_record(tmp_path / "corpus").holdouts
    record.manifest = recover_holdout_manifest(record, ResultStore(tmp_path / "corpus/.work"))
    _, listing = list_stored_source(record)
    assert [entry.path for entry in listing.entries] == ["val/0.jpg", "val/1.jpg"]
