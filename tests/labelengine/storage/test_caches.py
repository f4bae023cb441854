import msgspec
import pytest

from labelengine.storage import InferenceCache, ResultStore

VALUE = bytes(range(256)) * 64
DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[:-1],
    "first block zeroed": lambda content: bytes(4096) + content[4096:],
    "inner block zeroed": lambda content: content[:4096] + bytes(4096) + content[8192:],
}


def find_file(directory):
    [path] = (path for path in directory.rglob("*") if path.is_file())
    return path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_result_counts_as_missing(tmp_path, damage):
    store = ResultStore(tmp_path)
    store.write("key", VALUE)
    path = find_file(tmp_path)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert not store.contains("key")
    store.write("key", VALUE)
    assert store.contains("key") and store.read("key", bytes) == VALUE


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_prediction_is_recomputed(tmp_path, damage):
    calls = []

    def predict():
        def compute(inputs):
            calls.append(inputs)
            return [VALUE]

        return InferenceCache(tmp_path).get_or_compute("model", "image", [1], compute, bytes)

    assert predict() == predict() == [VALUE]
    path = find_file(tmp_path)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert predict() == [VALUE]
    assert calls == [[1], [1]]


def test_files_without_a_checksum_are_read(tmp_path):
    cache = InferenceCache(tmp_path)
    cache.save("model", "image", {})
    find_file(tmp_path).write_bytes(msgspec.msgpack.encode({"key": 7}))
    assert cache.load("model", "image", int) == {"key": 7}
