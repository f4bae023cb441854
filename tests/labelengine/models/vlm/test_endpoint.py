import base64
import email.utils
import io
import logging
import pickle
import threading
import time
import traceback

import pytest
from PIL import Image

from labelengine.captions.captioner import get_captioner_key
from labelengine.errors import LabelEngineError
from labelengine.models.identity import get_model_identity
from labelengine.models.vlm import (
    check_endpoint,
    classify_crops,
    get_vlm_id,
    get_vlm_identity,
    load_vlm,
)
from labelengine.models.vlm.connection import KEY_VARIABLE
from labelengine.settings import Settings
from labelengine.settings.base import validate_model
from tests.support.mock_endpoint import get_choices, make_completion, serve_mock_endpoint

CROP = Image.new("RGB", (332, 27))
KEY = "sk-0123456789abcdef"


def classify(settings, choices=None, crops=1):
    return classify_crops(load_vlm(settings, "namer"), [CROP] * crops, choices)


def test_a_request_has_an_unconstrained_string_and_no_penalty(server):
    assert classify(server.make_settings(), ["bus", "van"]) == [("bus", pytest.approx(0.8))]
    (request,) = server.requests
    assert get_choices(request) == ["bus", "van", "unknown"]
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"] == {"answer": {"type": "string"}}
    assert request["repetition_penalty"] == 1.0
    assert request["chat_template_kwargs"] == {"enable_thinking": False}
    assert (request["model"], request["temperature"], request["logprobs"]) == ("acme/seer", 0, True)
    pixels = request["messages"][0]["content"][1]["image_url"]["url"].partition(",")[2]
    assert Image.open(io.BytesIO(base64.b64decode(pixels))).size == (332, 83)


@pytest.mark.parametrize("answer", ["The object is a bus.", "It is a bus", "A bus."])
def test_the_class_is_extracted_from_a_sentence(server, answer):
    server.script = [make_completion(answer)]
    assert classify(server.make_settings())[0][0].lower() == "a bus"


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_common_url_forms_are_accepted(server, ending):
    check_endpoint(server.make_settings(url=f" {server.url.removesuffix('/v1')}{ending} "))
    assert server.calls == [("/v1/chat/completions", None)]


def test_probabilities_of_spelling_variants_are_summed(server):
    status, body = make_completion("car", 0.5)
    top_logprobs = [("car", -0.693), ("Car", -1.204), ("cart", -2.0), ("van", None)]
    token = body["choices"][0]["logprobs"]["content"][1]
    token["top_logprobs"] = [{"token": text, "logprob": value} for text, value in top_logprobs]
    server.script = [(status, body)]
    assert classify(server.make_settings()) == [("car", pytest.approx(0.8, abs=0.001))]


@pytest.mark.parametrize(
    "response",
    [
        make_completion("unknown"),
        make_completion("", content='{"answer":' + " " * 40, finish="length"),
        make_completion("car car car car", finish="length"),
        make_completion("", content="", finish="content_filter"),
    ],
)
def test_an_abstention_or_a_truncated_response_has_no_class(server, response):
    server.script = [response]
    assert classify(server.make_settings()) == [(None, 0.0)]


FAILURES = [
    ((503, {"error": {"message": "loading"}}), "status 503, loading"),
    ((429, b"slow down"), "status 429, slow down"),
    (None, "disconnected"),
    ((200, b"<html>gateway</html>"), "not in the form"),
    ((200, {"choices": []}), "not in the form"),
    ((200, b" " * 8_000_001), "is over 8,000,000 bytes"),
    (make_completion("car", content=""), "ignores the JSON schema"),
    (make_completion("car", content="It is a car."), "ignores the JSON schema"),
    (make_completion("car", content='{"answer": 3}'), "ignores the JSON schema"),
    (make_completion("car", logprobs=False), "no log-probabilities"),
    (make_completion("car", finish="abort"), "aborted"),
]


@pytest.mark.parametrize(("failure", "cause"), FAILURES, ids=range(len(FAILURES)))
def test_a_transient_failure_is_retried_and_a_persistent_one_raises(server, failure, cause):
    server.script = [failure, failure, make_completion("car"), failure]
    assert classify(server.make_settings(), ["car"])[0][0] == "car"
    with pytest.raises(LabelEngineError, match=f"{cause}.*same command again"):
        classify(server.make_settings(), ["car"])
    assert len(server.requests) == 6


def test_an_unresponsive_server_times_out(server):
    released = threading.Event()
    server.script = [lambda _: released.wait(10) and None]
    with pytest.raises(LabelEngineError, match=r"endpoint\.timeout"):
        classify(server.make_settings(timeout=0.1, retries=0, model="acme/seer"))
    released.set()


def test_backoff_is_exponential_and_a_longer_retry_after_wins(server, monkeypatch):
    delays = []
    monkeypatch.setattr("labelengine.models.vlm.connection.random.uniform", lambda *_: 1)
    server.script = [
        (500, b""),
        (500, b""),
        (429, b"", {"Retry-After": "300"}),
        (503, b"", {"Retry-After": email.utils.formatdate(time.time() + 900, usegmt=True)}),
        make_completion("car"),
    ]

    class RecordingEvent(threading.Event):
        def wait(self, timeout):
            delays.append(timeout)

    connection = load_vlm(server.make_settings(backoff=1), "namer")._connection
    connection.send_request("chat/completions", {"a": 1}, bytes, 4, RecordingEvent())
    assert delays == [1, 2, 300, pytest.approx(900, abs=60)]


def test_a_retry_after_of_over_an_hour_raises_at_once(server):
    server.script = [(429, b"", {"Retry-After": "86400"})]
    with pytest.raises(LabelEngineError, match="Retry-After of 86,400 s"):
        classify(server.make_settings())
    assert len(server.requests) == 1


@pytest.mark.parametrize(("text", "expected"), [("tree", (None, 0)), ("Buses", ("bus", 0.8))])
def test_choices_are_matched_on_the_client(server, text, expected):
    server.script = [make_completion(text)]
    assert classify(server.make_settings(), ["bus", "van"]) == [pytest.approx(expected)]


def test_a_server_that_rejects_extension_fields_gets_standard_requests(server):
    rejection = 400, {"error": {"message": "Unrecognized request argument: repetition_penalty"}}
    server.script = [lambda r: rejection if "repetition_penalty" in r else make_completion("car")]
    for _ in range(2):
        assert classify(server.make_settings())[0][0] == "car"
    assert ["repetition_penalty" in request for request in server.requests] == [True, False, False]


def test_the_identity_follows_a_restart_with_another_model(server):
    settings, identities = server.make_settings(), set()
    for server.models, server.model_fields in [
        (["acme/seer"], {}),
        (["acme/seer"], {"root": "acme/seer"}),  # the same model
        (["acme/seer"], {"root": "acme/seer-72b"}),
        (["acme/seer"], {"meta": {"n_params": 7, "size": 4}}),
        (["acme/other"], {}),
    ]:
        identities.add(get_model_identity(settings, "namer"))
    assert len(identities) == 4


def test_concurrent_requests_reach_the_limit_and_never_exceed_it(server):
    barrier = threading.Barrier(3, timeout=10)
    completed, in_flight = [], []

    def respond(_):
        with server.lock:
            in_flight.append(len(server.requests) - len(completed))
        barrier.wait()
        completed.append(1)
        return make_completion("car")

    server.script = [respond]
    assert len(classify(server.make_settings(concurrency=3), crops=12)) == 12
    assert max(in_flight) == 3


def test_an_outage_does_not_send_every_remaining_crop(server):
    server.script = [(503, b"")]
    with pytest.raises(LabelEngineError):
        classify(server.make_settings(concurrency=2), crops=200)
    assert len(server.requests) < 60


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((400, {"error": {"message": "text only"}}), "text only.*takes images"),
        ((307, b"", {"Location": "/elsewhere"}), "status 307"),
        ((401, b""), KEY_VARIABLE),
        (make_completion("red"), "ignores the JSON schema"),
        (make_completion("The colour", finish="length"), "follow a JSON schema"),
        (make_completion("shade k7", logprobs=False), "no log-probabilities"),
    ],
)
def test_the_check_names_the_missing_feature(server, response, cause):
    server.script = [response]
    with pytest.raises(LabelEngineError, match=cause):
        check_endpoint(server.make_settings())


def test_the_model_is_selected_from_those_served(server):
    server.models = ["acme/seer", "Qwen/Qwen2.5-VL-7B-Instruct"]
    assert get_vlm_id(server.make_settings(), "namer") == "Qwen/Qwen2.5-VL-7B-Instruct"
    with pytest.raises(LabelEngineError, match=r"serves acme/seer, Qwen.*endpoint\.model"):
        get_vlm_id(server.make_settings("small"), "namer")
    with pytest.raises(LabelEngineError, match="serves acme/seer"):
        check_endpoint(server.make_settings(model="acme/other"))


def test_keys_follow_the_model_and_not_the_url(server):
    with serve_mock_endpoint() as moved, serve_mock_endpoint() as other:
        server.models, moved.models = ["/home/a/seer.gguf"], ["models/seer.gguf"]
        assert get_vlm_identity(server.make_settings(), "namer") == get_vlm_identity(
            moved.make_settings(), "namer"
        )
        assert get_captioner_key(server.make_settings()) == get_captioner_key(moved.make_settings())
        assert get_captioner_key(server.make_settings()) != get_captioner_key(other.make_settings())


@pytest.mark.parametrize("location", ["environment", "password", "user", "query", "path"])
def test_a_key_reaches_the_server_and_nothing_else(server, location, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n" if location == "environment" else "")
    url = {
        "password": server.url.replace("//", f"//me:{KEY}@"),
        "user": server.url.replace("//", f"//{KEY}@"),
        "query": f"{server.url}?api-key={KEY}",
        "path": server.url.replace("/v1", f"/{KEY}/v1"),
    }.get(location, server.url)
    settings = server.make_settings(url=url)
    server.script = [lambda _: (500, {"error": f"bad key {KEY} in {server.calls[-1]}"})]
    with pytest.raises(LabelEngineError, match="bad key") as raised:
        classify(settings)
    path, header = server.calls[0]
    basic = header.removeprefix("Basic ") if location in ("password", "user") else ""
    assert KEY in f"{path} {header} {base64.b64decode(basic)}"
    outputs = [*traceback.format_exception(raised.value), caplog.text, settings.model_dump_json()]
    assert KEY not in f"{outputs} {settings!r}"
    assert not basic or basic not in str(outputs)
    assert pickle.loads(pickle.dumps(settings)).endpoint.url == url


@pytest.mark.parametrize("url", [f"localhost:8000/{KEY}", f"http://me:{KEY}", f"ftp://{KEY}@x"])
def test_an_invalid_url_is_rejected_without_being_quoted(url):
    with pytest.raises(LabelEngineError, match="full URL") as raised:
        validate_model(Settings, {"endpoint": {"url": url}}, "--endpoint")
    assert KEY not in str(raised.value)
