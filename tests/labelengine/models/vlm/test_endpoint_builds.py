"""Builds whose classifier and captioner are behind an endpoint."""

import json
import re

import pytest
from PIL import Image, ImageDraw

from labelengine.errors import LabelEngineError
from labelengine.models.vlm.connection import KEY_VARIABLE
from tests.support.builds import make_source, read_corpus_rows, read_index_json, write_yaml
from tests.support.mock_endpoint import get_choices, make_completion

KEY = "sk-0123456789abcdef"
OUTAGE = (503, {"error": f"no capacity for {KEY}"})
SETTINGS = {"captions.count": 2, "endpoint.retries": 1, "endpoint.backoff": 0}
SETTINGS["models.detector"] = "none"


def make_responder(name):
    """Passes the check, calls everything `name`, and captions by repeating the list."""

    def respond(request):
        text = request["messages"][0]["content"][-1]["text"]
        if objects := re.match(r"Objects: (.*)\.", text):
            return make_completion(f"A yard with {objects[1]}.")
        choices = get_choices(request) or [name]
        return make_completion(name if name in choices else choices[0], 0.99)

    return respond


def make_vague_source(directory):
    return make_source(directory, "yard", 4, classes=[{"name": "vehicle", "vague": True}, "person"])


def make_unlabelled_source(directory, name, color):
    (directory / name).mkdir()
    image = Image.new("RGB", (128, 96), "grey")
    ImageDraw.Draw(image).rectangle((50, 40, 66, 50), color)
    image.save(directory / name / "0.png")
    return write_yaml(directory / f"{name}.yaml", {"name": name, "kind": "cod", "images": "*.png"})


def get_model_objects(corpus, source=None):
    objects = [item for row in read_corpus_rows(corpus, source=source) for item in row["objects"]]
    return [item for item in objects if item["label_by"] != "source"]


def test_request_counts_match_the_dry_run(server, tmp_path, build):
    source, corpus = make_vague_source(tmp_path), tmp_path / "corpus"
    server.script = [make_responder("bus")]
    estimate = build(source, corpus, SETTINGS, endpoint=server.url, dry_run=True).estimate
    assert server.requests == []
    build(source, corpus, SETTINGS, endpoint=server.url)

    assert len(server.requests) == 1 + 4 + 2  # the check, the crops, the captions
    forecast = {line.stage: line.requests for line in estimate.lines}
    assert forecast["label"] >= 4 and forecast["caption"] >= 2
    fields = "label", "source_label", "label_by", "label_score"
    expected = ["bus", "vehicle", "acme/seer", pytest.approx(0.99)]
    assert [[item[field] for field in fields] for item in get_model_objects(corpus)] == [
        expected
    ] * 4
    captioned = read_corpus_rows(corpus, "uavcap")
    assert [row["caption_by"] for row in captioned] == ["acme/seer"] * 2
    for row in captioned:
        labels = {item["id"]: item["label"] for item in row["objects"]}
        links = {row["caption"][p["start"] : p["end"]]: p["objects"] for p in row["phrases"]}
        assert links == {label: [object_id] for object_id, label in labels.items()}
    assert {model["id"] for model in read_index_json(corpus)["models"].values()} == {"acme/seer"}


@pytest.mark.parametrize("response_count", [0, 3, 6], ids=["check", "names", "captions"])
def test_an_outage_stops_the_build_and_the_next_build_resumes(
    server, tmp_path, build, response_count
):
    source, corpus = make_vague_source(tmp_path), tmp_path / "corpus"
    settings = SETTINGS | {"endpoint.concurrency": 1}
    server.script = [make_responder("bus")] * response_count + [OUTAGE]
    with pytest.raises(LabelEngineError, match=r"status 503.*same command again"):
        build(source, corpus, settings, endpoint=server.url)
    assert not (corpus / "corpus.json").exists()

    server.script, server.requests = [make_responder("bus")], []
    build(source, corpus, settings, endpoint=server.url)
    assert len(server.requests) == 1 + 6 - max(0, response_count - 1)
    assert [item["label"] for item in get_model_objects(corpus)] == ["bus"] * 4
    assert [row["caption_by"] for row in read_corpus_rows(corpus, "uavcap")] == ["acme/seer"] * 2


def test_failed_captions_are_replaced_by_other_images(server, tmp_path, build):
    source, corpus = make_source(tmp_path, "a", 3), tmp_path / "corpus"
    server.script = [
        make_responder("bus"),
        *[make_completion("An empty yard.")] * 2,
        make_responder("bus"),
    ]
    settings = SETTINGS | {"captions.count": 1, "captions.on_failure": "retry"}
    assert not build(source, corpus, settings, endpoint=server.url).notes
    assert [row["caption_by"] for row in read_corpus_rows(corpus, "uavcap")] == ["acme/seer"]
    first, retry, other = (r["messages"][0]["content"][1] for r in server.requests[1:])
    assert first == retry != other

    server.script = [make_responder("bus"), make_completion("An empty yard.")]
    notes = build(source, corpus, settings | {"captions.count": 3}, endpoint=server.url).notes
    assert "Only 1 of 3 captions passed" in str(notes)


def test_the_command_puts_no_key_or_url_in_any_output(server, tmp_path, cli):
    url = f"{server.url}?token={KEY[::-1]}"
    command = "build", make_vague_source(tmp_path), "--out", tmp_path / "corpus", "--endpoint", url
    options = "--set", "endpoint.retries=0", "--set", "models.detector=none", "--workers", "1"
    server.script = [make_responder("bus"), make_responder("bus"), OUTAGE]
    failed = cli(*command, *options, env={KEY_VARIABLE: KEY}, status=1)
    server.script = [make_responder("bus")]
    built = cli(*command, *options, env={KEY_VARIABLE: KEY})

    assert "no capacity" in failed.stderr
    assert set(server.calls) == {(f"/v1/chat/completions?token={KEY[::-1]}", f"Bearer {KEY}")}
    printed = failed.stdout + failed.stderr + built.stdout + built.stderr
    assert KEY not in printed and KEY[::-1] not in printed
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        for secret in (KEY, KEY[::-1], f"127.0.0.1:{server.server_port}"):
            assert secret.encode() not in file.read_bytes(), file


def test_free_names_merge_and_a_new_source_renames_nothing(server, tmp_path, build):
    corpus = tmp_path / "corpus"

    def add_source(name, color, answer):
        server.script = [make_responder(answer)]
        source = make_unlabelled_source(tmp_path, name, color)
        build(
            source, corpus, {"naming.max_crops": 2, "models.detector": "none"}, endpoint=server.url
        )
        return {(item["label"], item["raw_label"]) for item in get_model_objects(corpus, name)}

    assert add_source("a", "red", "Cement Trucks") == {("cement truck", "Cement Trucks")}
    earlier = read_corpus_rows(corpus, source="a")
    assert add_source("b", "blue", "cementtruck") == {("cement truck", "cementtruck")}
    assert add_source("c", "yellow", "A white lorry") == {("truck", "A white lorry")}
    assert add_source("d", "white", "dirt road") == set()
    assert read_corpus_rows(corpus, source="a") == earlier
    terms = json.loads((corpus / "vocabulary.json").read_text())["names"]
    (term,) = [term for term in terms if "cement" in term["name"]]
    assert (term["aliases"], term["broader"]) == (["cementtruck"], ["truck"])
