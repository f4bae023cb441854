import hashlib
import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from labelengine import Corpus
from labelengine.core.records import Instance
from labelengine.corpus.index import read_index
from labelengine.corpus.shards import _hash_footer
from labelengine.corpus.verify import verify_corpus
from labelengine.errors import LabelEngineError
from tests.support.builds import list_shard_paths, make_source, read_index_json
from tests.support.corpora import TILED, make_rows, make_sample, write_corpus


@pytest.fixture(scope="module")
def built_corpus(tmp_path_factory, build, endpoint):
    """Has tiles, captions and drops."""
    tmp_path = tmp_path_factory.mktemp("built")
    sources = [make_source(tmp_path, "a", 3), make_source(tmp_path, "b", 1, (400, 300))]
    shutil.copy(tmp_path / "a/images/000.jpg", tmp_path / "a/images/001.jpg")
    settings = {"captions.count": 2, "endpoint.url": endpoint.url, "tiles.size": 100}
    build(sources, tmp_path / "corpus", settings)
    return tmp_path / "corpus"


@pytest.fixture
def corpus(built_corpus, tmp_path):
    return shutil.copytree(built_corpus, tmp_path / "corpus")


def get_errors(corpus):
    return list(verify_corpus(corpus, read_index(corpus)))


def edit_index(corpus, change):
    index = read_index_json(corpus)
    change(index)
    (corpus / "corpus.json").write_text(json.dumps(index))


def edit_rows(corpus, dataset, change):
    """Simulates a writer bug: the index has the correct hashes of the wrong content."""
    name = list_shard_paths(corpus, dataset)[0]
    table = pq.read_table(corpus / name)
    rows = table.to_pylist()
    change(rows)
    pq.write_table(pa.Table.from_pylist(rows, table.schema), corpus / name)
    content = (corpus / name).read_bytes()

    def update_hashes(index):
        [shard] = [shard for shard in index["shards"] if shard["path"] == name]
        shard.update(sha256=hashlib.sha256(content).hexdigest(), bytes=len(content))
        shard["footer_sha256"] = _hash_footer(corpus / name)

    edit_index(corpus, update_hashes)


def test_a_built_corpus_has_no_errors(corpus):
    assert {shard["dataset"] for shard in read_index_json(corpus)["shards"]} == {
        "uavde",
        "uavcap",
        "dropped",
    }
    assert get_errors(corpus) == []


def test_a_flipped_byte_is_detected_in_any_shard_and_a_build_repairs_it(corpus, build, endpoint):
    index = read_index_json(corpus)
    for shard, fraction in zip(index["shards"], [0, 0.3, 0.5, 0.8, 0.999] * 2, strict=False):
        path = corpus / shard["path"]
        content = bytearray(original := path.read_bytes())
        content[int(fraction * len(content))] ^= 1
        stat = path.stat()
        path.write_bytes(content)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        assert get_errors(corpus) == [
            f"{path} ({shard['source']}) has changed since it was written."
        ]
        build([], corpus, {"captions.count": 2}, endpoint=endpoint.url)
        assert path.read_bytes() == original
    path.unlink()
    assert get_errors(corpus) == [f"{path} ({shard['source']}) is missing."]
    build([], corpus, {"captions.count": 2}, endpoint=endpoint.url)
    assert get_errors(corpus) == []


@pytest.mark.parametrize("name", ["uavde/train/more", f"uavcap/val/{'0' * 32}", "dropped/more"])
def test_an_extra_shard_is_detected(corpus, name):
    extra = corpus / f"{name}.parquet"
    extra.parent.mkdir(exist_ok=True)
    shutil.copy(corpus / list_shard_paths(corpus)[0], extra)
    assert get_errors(corpus) == [f"{extra} is extra: corpus.json does not list it."]


def edit_first_box(**values):
    return lambda rows: rows[0]["objects"][0].update(values)


@pytest.mark.parametrize(
    ("dataset", "change", "expected"),
    [
        ("uavde", edit_first_box(bbox=[0, 0, 160.5, 10]), "outside the image"),
        ("uavde", edit_first_box(bbox=[-1, 0, 10, 10]), "outside the image"),
        ("uavde", edit_first_box(bbox=[5, 5, 5, 10]), "is empty"),
        ("uavde", edit_first_box(bbox=[0, 0, float("nan"), 10]), "outside the image"),
        ("uavde", edit_first_box(bbox=[0, 0, 10]), "cannot be read"),
        ("uavde", edit_first_box(label=None), "has no label"),
        ("uavde", edit_first_box(label="bus"), "has inconsistent counts: 'a' has labels"),
        (
            "uavde",
            lambda rows: rows[0]["objects"].pop(),
            "has inconsistent counts: 'a' has objects 4,",
        ),
        ("uavde", lambda rows: rows[0].update(width=161), "has another size"),
        ("uavde", lambda rows: rows[0].update(offset_x=1), "outside its parent"),
        ("uavde", lambda rows: rows[0].update(image=rows[1]["image"]), "does not match its hash"),
        ("uavde", lambda rows: rows[0].update(rows[1]), "repeats an image id"),
        ("uavde", lambda rows: rows.pop(), "does not have the rows"),
        ("uavcap", lambda rows: rows[0].update(caption="A"), "matches neither caption nor boxes"),
        ("uavcap", lambda rows: rows[0].update(image_id="a/x"), "has a caption, but no row"),
        ("dropped", lambda rows: rows[0].update(reason="other"), "'a' has images_dropped 1 for"),
    ],
)
def test_wrong_rows_are_detected(corpus, dataset, change, expected):
    edit_rows(corpus, dataset, change)
    assert expected in get_errors(corpus)[0]


def test_inconsistent_counts_are_detected(corpus):
    original = (corpus / "corpus.json").read_text()
    for key in ("images_read", "images_kept", "rows", "objects", "ignored", "captions"):
        for get_entry, expected in (
            (lambda i: i, "the total of"),
            (lambda i: i["sources"][1], "'b' has"),
        ):
            index = json.loads(original)
            get_entry(index)["counts"][key] += 1
            (corpus / "corpus.json").write_text(json.dumps(index))
            assert f"has inconsistent counts: {expected} {key}" in get_errors(corpus)[0]


def test_a_stale_card_and_a_missing_vocabulary_are_detected(corpus):
    card = corpus / "README.md"
    card.write_text(
        card.read_text().replace(list_shard_paths(corpus)[0], "uavde/train/old.parquet")
    )
    (corpus / "vocabulary.json").unlink()
    vocabulary, stale = get_errors(corpus)
    assert "vocabulary.json cannot be read" in vocabulary and "lists other shards" in stale
    card.write_text("# Mine")
    assert "lacks the YAML header" in get_errors(corpus)[1]


def test_a_newer_format_is_refused_by_name(corpus, build, cli):
    edit_index(corpus, lambda index: index.update(format_version=3, shards={"new": "layout"}))
    message = "format version 3, and this release reads up to 2"
    assert message in cli("verify", corpus, status=1).stderr
    for open_corpus in (Corpus, lambda out: build([], out)):
        with pytest.raises(LabelEngineError, match=message):
            open_corpus(corpus)


def find_leaks(tmp_path, *samples, **options):
    splits = zip(samples, ("train", "val"), strict=True)
    rows = [row for sample, split in splits for row in make_rows(sample, split=split, **options)]
    return [
        error for error in get_errors(write_corpus(tmp_path, rows)) if "contain copies" in error
    ]


@pytest.mark.parametrize("options", [{}, {"tiles": TILED}])
def test_copies_across_splits_are_reported(tmp_path, options):
    objects = [Instance(0, (1, 2, 30, 40), label="car")]
    samples = make_sample("a.jpg", objects), make_sample("b.jpg", objects, "sea")
    [error] = find_leaks(tmp_path, *samples, **options)
    assert "`train` and `val`" in error and "farm/a.jpg" in error and "sea/b.jpg" in error


def test_identical_empty_tiles_are_not_reported(tmp_path):
    samples = [make_sample(f"{x}.jpg", [Instance(0, (x, 2, 30, 40), label="car")]) for x in (1, 9)]
    for sample in samples:
        sample.complete_for = ["car"]
    assert find_leaks(tmp_path, *samples, tiles=TILED) == []
    assert len({row.sha256 for row in Corpus(tmp_path)}) == 3


@pytest.mark.parametrize("pattern", ["vocabulary.json", "README.md", "build/*.zip"])
def test_a_build_restores_an_emptied_file(corpus, build, endpoint, pattern):
    path = min(corpus.glob(pattern))
    original = path.read_bytes()
    path.write_bytes(b"")
    [error] = get_errors(corpus)
    assert str(path) in error
    build([], corpus, {"captions.count": 2}, endpoint=endpoint.url)
    assert path.read_bytes() == original and get_errors(corpus) == []
