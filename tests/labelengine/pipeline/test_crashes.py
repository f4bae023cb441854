"""A build is stopped at each of its file operations in turn, and then run again."""

import errno
import itertools
import os
import random
import shutil

import pytest

from benchmarks.kills import get_result_mtimes, hash_listed_shards, hash_published_files
from labelengine.corpus.index import read_index
from labelengine.corpus.verify import verify_corpus
from labelengine.errors import LabelEngineError
from tests.support.builds import make_source

CHANGES = ["first build", "new source", "edited labels", "other tiles", "removed source"]


def prepare_change(change, directory, corpus, build, endpoint):
    """Builds the corpus as it is before a change, and returns the build that makes the change."""
    generator = random.Random(change)
    a, b = (make_source(directory, name, generator.randint(2, 3)) for name in "ab")
    (directory / "a/images/broken.jpg").write_text("so that there is a shard of drops")
    (directory / "a/labels/broken.txt").touch()
    targets, options = [a, b], {}
    settings = {"split.val_share": 0.4} if change == "new source" else {}
    if change in ("first build", "edited labels"):
        settings |= {"captions.count": 2, "endpoint.url": endpoint.url}
    if change != "first build":
        build([a] if change == "new source" else targets, corpus, settings)
    if change == "new source":
        targets = [b]
    elif change == "edited labels":
        generator.choice(sorted(directory.glob("b/labels/*"))).write_text("0 0.3 0.3 0.2 0.2\n")
    elif change == "other tiles":
        settings |= {"tiles.size": generator.randint(100, 120), "tiles.above": 64}
    elif change == "removed source":
        targets, options = [], {"remove": ["a"]}
    return lambda out: build(targets, out, settings, **options)


def assert_recovers(corpus, rebuild, before, after, expected_files):
    for reader, actual in hash_listed_shards(corpus).items():
        assert actual in (before[reader], after[reader]), reader
    result_mtimes = get_result_mtimes(corpus)
    rebuild(corpus)
    assert hash_published_files(corpus) == expected_files
    assert result_mtimes.items() <= get_result_mtimes(corpus).items()
    assert not list(corpus.glob(".work/shards/.*"))


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_any_file_operation(tmp_path, build, endpoint, before_each_change, change):
    corpus = tmp_path / "uninterrupted/corpus"
    rebuild = prepare_change(change, tmp_path, corpus, build, endpoint)
    before, snapshots = hash_listed_shards(corpus), {}

    def take_snapshot(_):
        files = (path for path in corpus.rglob("*") if path.is_file())
        state = tuple(sorted((path, path.stat().st_ino) for path in files))
        if corpus.exists() and state not in snapshots:
            snapshots[state] = shutil.copytree(corpus, tmp_path / str(len(snapshots)) / "corpus")

    with before_each_change(corpus, take_snapshot):
        rebuild(corpus)
    after, expected_files = hash_listed_shards(corpus), hash_published_files(corpus)
    assert after != before and len(snapshots) > 10
    assert not list(verify_corpus(corpus, read_index(corpus)))
    for snapshot in snapshots.values():
        assert_recovers(snapshot, rebuild, before, after, expected_files)


@pytest.mark.parametrize("failure", ["full disk", "Ctrl-C"])
def test_an_error_at_any_file_operation(tmp_path, build, endpoint, before_each_change, failure):
    corpus, old = tmp_path / "corpus", tmp_path / "old"
    rebuild = prepare_change("removed source", tmp_path, corpus, build, endpoint)
    shutil.copytree(corpus, old)
    before = hash_listed_shards(corpus)
    rebuild(corpus)
    after, expected_files = hash_listed_shards(corpus), hash_published_files(corpus)

    def make_failure_hook(operation_index):
        operations = itertools.count()

        def raise_failure(event):
            if failure == "Ctrl-C" and event != "os.mkdir" and next(operations) == operation_index:
                raise KeyboardInterrupt
            needs_space = event in ("open", "os.rename")
            if failure == "full disk" and needs_space and next(operations) >= operation_index:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return raise_failure

    for operation_index in itertools.count():
        shutil.rmtree(corpus)
        shutil.copytree(old, corpus)
        try:
            with before_each_change(corpus, make_failure_hook(operation_index)):
                rebuild(corpus)
            break
        except LabelEngineError as error:
            assert failure == "full disk" and f"no space to write in {corpus}" in str(error)
        except KeyboardInterrupt:
            pass
        assert_recovers(corpus, rebuild, before, after, expected_files)
    assert operation_index > 10 and hash_published_files(corpus) == expected_files
