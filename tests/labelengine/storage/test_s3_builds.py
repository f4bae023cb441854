"""Sources and corpora on S3, through the commands."""

import json
import shutil

import pytest

from flows.cli.app import app
from labelengine import Corpus
from labelengine.core.records import Instance
from labelengine.corpus.directory import lock_corpus
from labelengine.corpus.index import read_index
from labelengine.corpus.verify import verify_corpus
from labelengine.errors import LabelEngineError, StorageError
from labelengine.export import export
from labelengine.storage import list_files, parse_location, write_atomically
from tests.support.builds import make_source
from tests.support.corpora import make_rows, make_sample, write_corpus
from tests.support.object_store import READ_ONLY_KEY, connect, upload_directory

SETTINGS = {"tiles.size": 100}


@pytest.fixture
def manifest(bucket, tmp_path, monkeypatch):
    """Of a source on S3, of which `local.yaml` has a local copy."""
    monkeypatch.chdir(tmp_path)
    shutil.move(make_source(tmp_path, "a", 3, (320, 240)), "local.yaml")
    root = upload_directory(tmp_path / "a", f"{bucket}/source")
    (tmp_path / "a.yaml").write_text(f"{(tmp_path / 'local.yaml').read_text()}root: {root}\n")
    return tmp_path / "a.yaml"


def get_errors(corpus):
    return list(verify_corpus(corpus := parse_location(corpus), read_index(corpus)))


def test_a_build_on_s3_equals_a_local_one(manifest, bucket, build, proxy, tmp_path):
    build("local.yaml", "local", SETTINGS)
    result = build(manifest, url := f"{bucket}/corpus", SETTINGS)
    assert str(result.path) == url and not list(tmp_path.rglob("s3:*"))
    assert list(Corpus(url)) == list(Corpus("local")) != []
    assert (result.path / "report.html").is_file() and get_errors(url) == []

    proxy.requests.clear()
    assert not any(build([], url).worked.values())
    assert not [line for line in proxy.requests if line.startswith("GET") and ".jpg" in line]


def test_the_commands_accept_urls(manifest, bucket, cli, tmp_path):
    """The build runs in worker processes, which create their own S3 clients."""
    url = f"{bucket}/corpus"
    write_atomically(parse_location(bucket) / "source/classes.txt", b"car\nperson\n")
    app(["add", f"{bucket}/source"])
    cli("build", "source.yaml", "--out", url, "--set", "captions.count=0", "--workers=1")
    (report := parse_location(url) / "report.html").unlink()
    for command in ("verify", "report", "clean"):
        app([command, url])
    app(["export", url, "--format=yolo", "--out=yolo"])
    assert report.is_file() and len(list(tmp_path.glob("yolo/labels/train/*.txt"))) == 3
    assert not list(tmp_path.rglob("s3:*"))


@pytest.mark.parametrize(
    ("method", "name"),
    [("GET", "001.jpg"), ("GET", "002.txt"), ("PUT", ".parquet"), ("PUT", "corpus.json")],
)
def test_a_build_resumes_after_an_outage(manifest, bucket, build, proxy, method, name):
    proxy.fail_on = lambda line: line.startswith(method) and line.endswith(name)
    with pytest.raises(StorageError, match="request failed"):
        build(manifest, url := f"{bucket}/corpus", SETTINGS)
    proxy.fail_on, proxy.is_down = None, False
    result = build(manifest, url, SETTINGS)
    assert (result.index.counts.images_kept, result.index.counts.images_dropped) == (3, {})
    assert get_errors(url) == []
    if method == "PUT":
        assert not any(result.worked.values())


def test_the_index_lists_only_complete_files_at_every_request(
    manifest, bucket, object_store, build, proxy
):
    corpus, client, states = parse_location(bucket) / "corpus", connect(object_store), []
    build(manifest, corpus, SETTINGS)

    def record_state(line):
        if line.startswith(("PUT", "DELETE")):
            response = client.get_object(Bucket="test", Key=f"{corpus.key}/corpus.json")
            index = json.load(response["Body"])
            objects = client.list_objects_v2(Bucket="test", Prefix=corpus.key)["Contents"]
            stored = {(item["Key"], item["Size"]) for item in objects}
            files = [*index["shards"], *index["attachments"].values()]
            listed = {(f"{corpus.key}/{file['path']}", file["bytes"]) for file in files}
            states.append((index["fingerprint"], listed <= stored))

    proxy.fail_on = record_state
    build(manifest, corpus, {"tiles.size": 128})
    assert [is_complete for _, is_complete in set(states)] == [True, True]
    assert get_errors(corpus) == []


def test_a_second_build_is_refused(manifest, bucket, build, tmp_path):
    corpus = parse_location(bucket) / "corpus"
    with lock_corpus(corpus, tmp_path / "other-work"):
        with pytest.raises(LabelEngineError, match=f"Another build is using {corpus}"):
            build(manifest, corpus)
        assert list_files(corpus) == [".labelengine", ".lock"]
    assert list_files(corpus) == []


def test_unusable_outputs_are_refused(manifest, bucket, build, monkeypatch):
    with pytest.raises(StorageError, match="bucket does not exist"):
        build(manifest, "s3://missing-bucket/corpus")
    with pytest.raises(LabelEngineError, match="not made by labelengine"):
        build(manifest, f"{bucket}/source")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READ_ONLY_KEY)
    with pytest.raises(StorageError, match="access denied"):
        build(manifest, f"{bucket}/corpus")


def test_a_build_repairs_damage_that_verify_found(manifest, bucket, build):
    result = build(manifest, f"{bucket}/corpus")
    shard = result.path / result.index.shards[0].path
    write_atomically(shard, bytes(4096) + (original := shard.read_bytes())[4096:])
    assert len(get_errors(result.path)) == 1
    build([], result.path)
    assert shard.read_bytes() == original


@pytest.fixture
def corpus(bucket, tmp_path):
    objects = [Instance(0, (1, 2, 30, 40), label="car")]
    rows = [*make_rows(make_sample("a.jpg", objects)), *make_rows(make_sample("b.jpg", objects))]
    return Corpus(upload_directory(write_corpus(tmp_path / "corpus", rows), f"{bucket}/corpus"))


def test_an_export_on_s3_is_replaced_only_while_unmodified(corpus, bucket, tmp_path):
    export(corpus, "coco", out := parse_location(bucket) / "export")
    for destination in (out, tmp_path / "export"):
        export(corpus, "yolo", destination)
    assert list_files(out) == list_files(tmp_path / "export")
    write_atomically(out / "notes.txt", b"mine")
    with pytest.raises(LabelEngineError, match="added or changed"):
        export(corpus, "coco", out)


def test_training_reads_each_shard_from_s3_once(corpus, proxy):
    from detector import CorpusDataset

    dataset = CorpusDataset(str(corpus.path))
    assert dataset[0]["image_id"] == "farm/a.jpg"
    proxy.is_down = True
    assert dataset[1]["image_id"] == "farm/b.jpg"
