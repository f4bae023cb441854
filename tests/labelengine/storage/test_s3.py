import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from labelengine.errors import LabelEngineError, StorageError
from labelengine.storage import (
    FileHashCache,
    check_lock,
    get_file_stat,
    get_file_stats,
    hash_file,
    list_files,
    listing,
    lock_directory,
    locks,
    parse_location,
    write_atomically,
)
from tests.support.object_store import READ_ONLY_KEY, connect

OPERATIONS = {
    "exists": lambda path: path.exists(),
    "is_file": lambda path: path.is_file(),
    "read": lambda path: path.read_bytes(),
    "hash": hash_file,
    "stat": get_file_stat,
    "list": list_files,
}


def test_a_listing_of_several_pages(bucket, object_store, proxy, monkeypatch):
    root, client = parse_location(bucket), connect(object_store)
    paths = sorted(f"{index % 3}/{index}.txt" for index in range(1005))
    for path in [*paths, "0/"]:  # consoles create the last to show a directory
        client.put_object(Bucket="test", Key=f"{root.key}/{path}", Body=b"")
    assert list_files(root) == paths
    assert sum("continuation-token" in request for request in proxy.requests) == 1

    monkeypatch.setattr(listing, "_MAX_SINGLE_STATS", 1000)
    proxy.requests.clear()
    stats = get_file_stats(root, paths)
    assert len(proxy.requests) < 5
    assert stats[paths[-1]].matches(get_file_stat(root / paths[-1]))


def test_an_object_overwritten_within_a_second_is_hashed_again(bucket, tmp_path):
    root = parse_location(bucket)
    for content in (b"first", b"other"):
        write_atomically(root / "a", content)
        cache = FileHashCache(tmp_path / "hashes", root)
        cache.hash_missing(stats := cache.get_stats(["a"]), dry_run=False)
        assert stats["a"].sha256 == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("url", "operation"),
    [("s3://missing-bucket", "exists"), *(("s3://missing-bucket/a", name) for name in OPERATIONS)],
)
def test_a_missing_bucket_is_named(bucket, url, operation):
    with pytest.raises(StorageError, match=f"{url}: the bucket does not exist"):
        OPERATIONS[operation](parse_location(url))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_wrong_credentials_are_not_a_missing_file(bucket, monkeypatch, operation):
    write_atomically(path := parse_location(bucket) / "a", b"content")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StorageError, match=r"access denied.*AWS_ACCESS_KEY_ID"):
        OPERATIONS[operation](path)


def test_read_only_credentials(bucket, monkeypatch):
    write_atomically(path := parse_location(bucket) / "a", b"content")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READ_ONLY_KEY)
    assert path.read_bytes() == b"content"
    with pytest.raises(StorageError, match="access denied"):
        write_atomically(path, b"new")


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_outage_is_not_a_missing_file(bucket, proxy, operation):
    write_atomically(path := parse_location(bucket) / "a", b"content")
    proxy.is_down = True
    with pytest.raises(StorageError, match=r"request failed.*rerun the command"):
        OPERATIONS[operation](path)


def test_exactly_one_of_several_writers_gets_the_lock(bucket):
    directory, barrier = parse_location(bucket), threading.Barrier(6)

    def try_lock(_):
        barrier.wait()
        try:
            with lock_directory(directory):
                barrier.wait()
                return True
        except LabelEngineError as error:
            barrier.wait()
            assert "Another build is using" in str(error)
            return False

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(try_lock, range(6))) == 1
    assert list_files(directory) == []


def test_a_lease_left_by_an_outage_blocks_only_other_owners(bucket, proxy):
    directory = parse_location(bucket)
    with lock_directory(directory, "first"):
        proxy.is_down = True
    proxy.is_down = False
    with pytest.raises(LabelEngineError, match="lock expires in"), lock_directory(directory):
        pass
    with lock_directory(directory, "first"):
        check_lock(directory)


def test_a_writer_whose_lease_was_taken_over_cannot_publish(bucket, monkeypatch):
    directory = parse_location(bucket)
    with lock_directory(directory, "first"):
        monkeypatch.setattr(locks, "_LEASE_S", -1)
        (second := locks._Lease(directory, "second")).acquire()
        with pytest.raises(LabelEngineError, match="another build took it"):
            check_lock(directory)
    second.renew()  # the first writer has not deleted the second's lease
    second.release()
