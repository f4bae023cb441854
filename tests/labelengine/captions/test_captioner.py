import subprocess
import sys

import pytest

from labelengine.captions.captioner import caption_rows, get_captioner_key
from labelengine.errors import LabelEngineError
from labelengine.sources.context import StageContext
from tests.support.builds import make_source, read_corpus_rows
from tests.support.caption_rows import SEED, make_row
from tests.support.mock_endpoint import make_completion, serve_mock_endpoint

OBJECTS = [("car", 30, 30), ("car", 60, 40), ("person", 280, 150)]
ROW = make_row(OBJECTS, ["car"])
VALID = make_completion("**Two white cars** wait in the top left.\n\nA person walks on the right.")
INVALID = make_completion("Five cars pass a person.")


@pytest.fixture
def server():
    with serve_mock_endpoint() as server:
        yield server


def generate_captions(server, directory, rows=(ROW,), models="paper", **changes):
    return caption_rows(
        rows, StageContext(directory, directory, server.make_settings(models, **changes)), SEED
    )


def get_prompt(request):
    return request["messages"][0]["content"][-1]["text"]


def test_default_captions_are_composed_without_a_model(tmp_path, build):
    index = build(make_source(tmp_path, "a"), tmp_path / "corpus", {"captions.count": None}).index
    rows = read_corpus_rows(tmp_path / "corpus", "uavcap")
    assert [(row["caption_by"], len(row["phrases"])) for row in rows] == [("template", 2)] * 2
    assert index.models == {}


def test_a_valid_caption_is_stored_as_one_paragraph_with_its_phrases(server, tmp_path):
    server.script = [VALID]
    (row,) = generate_captions(server, tmp_path)
    assert row.caption == "Two white cars wait in the top left. A person walks on the right."
    assert row.caption_by == "acme/seer"
    linked = [(row.caption[item.start : item.end], item.objects) for item in row.phrases]
    assert linked == [("white cars", [0, 1]), ("person", [2])]
    assert "two cars in the upper left; a person on the right" in get_prompt(server.requests[0])


def test_a_failed_caption_is_retried_once_with_its_violation(server, tmp_path):
    server.script = [INVALID, VALID]
    assert generate_captions(server, tmp_path)[0].caption.startswith("Two white cars")
    assert "too many of car" in get_prompt(server.requests[1])


@pytest.mark.parametrize(
    "response", [INVALID, make_completion("Two cars and a person", finish="length")]
)
def test_after_two_failures_another_image_is_taken(server, tmp_path, response):
    server.script = [response]
    assert generate_captions(server, tmp_path) == generate_captions(server, tmp_path) == [None]
    assert len(server.requests) == 2


def test_the_small_set_composes_what_its_model_gets_wrong(server, tmp_path):
    server.script = [INVALID]
    (row,) = generate_captions(server, tmp_path, models="small")
    assert (row.caption_by, len(row.phrases), len(server.requests)) == ("template", 2, 1)
    assert get_captioner_key(server.make_settings("small")) != get_captioner_key(
        server.make_settings("paper")
    )


def test_a_small_model_gets_no_request_with_too_many_classes(server, tmp_path):
    server.models, server.script = ["SmolVLM.gguf"], [VALID]
    crowded = make_row([*OBJECTS, ("dog", 150, 150)], colour="red")
    rows = generate_captions(server, tmp_path, [crowded, ROW], "small")
    assert [row.caption_by for row in rows] == ["template", "SmolVLM.gguf"]
    assert len(server.requests) == 1


def test_an_image_without_labels_causes_no_request(server, tmp_path):
    assert generate_captions(server, tmp_path, [make_row([], ["car"], [None])], "small") == [None]
    assert server.requests == []


def test_no_request_is_repeated_even_at_another_url(server, tmp_path):
    server.script = [VALID]
    first = generate_captions(server, tmp_path, [ROW, ROW])
    with serve_mock_endpoint() as moved:
        moved.script = [VALID]
        again = generate_captions(moved, tmp_path, [make_row(OBJECTS, ["car"], colour="red"), ROW])
    assert again[1] == first[0] == first[1]
    assert (len(server.requests), len(moved.requests)) == (1, 1)


def test_an_outage_caches_only_the_successful_responses(server, tmp_path):
    rows = [make_row(OBJECTS, ["car"], colour=colour) for colour in ("red", "green", "blue")]
    server.script = [VALID, VALID, (503, b"")]
    with pytest.raises(LabelEngineError):
        generate_captions(server, tmp_path, rows, "small", concurrency=1)
    server.script, server.requests = [VALID], []
    assert [row.caption_by for row in generate_captions(server, tmp_path, rows, "small")] == [
        "acme/seer"
    ] * 3
    assert len(server.requests) == 1


def test_planning_imports_no_model_library():
    code = "import sys, labelengine.pipeline.build; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
