"""A vision-language model behind an OpenAI-compatible endpoint, such as vLLM or llama.cpp."""

import base64
import json
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from PIL import Image

from labelengine.errors import LabelEngineError
from labelengine.imaging.decoding import encode_jpeg
from labelengine.models.vlm.base import (
    TOP_LOGPROB_COUNT,
    VlmRequest,
    VlmResponse,
    compute_sequence_probability,
    fit_image,
)
from labelengine.models.vlm.connection import BadResponseError, Connection
from labelengine.storage import compute_digest

_FORMAT = ' Reply as compact JSON on one line, under the key "answer".'
_FORMAT_TOKENS = 24  # for the JSON around the value
_VALUE = re.compile(r'"answer"\s*:\s*"((?:[^"\\]|\\.)*)"')
_PROBE_VALUES = ("shade k7", "shade m2")  # in no prompt, so only the schema can produce them
# vLLM and SGLang otherwise take the penalty from the model's generation config (Qwen: 1.05).
_EXTENSIONS = {"repetition_penalty": 1.0, "chat_template_kwargs": {"enable_thinking": False}}
_SCHEMA_IGNORED = "it ignores the JSON schema, which vLLM and llama.cpp follow"


class _TopLogprob(Struct):
    token: str
    logprob: Annotated[float, Meta(le=0.01)] | None  # JSON has no minus infinity

    def to_pair(self) -> tuple[str, float]:
        return self.token, float("-inf") if self.logprob is None else self.logprob


class _Token(_TopLogprob):
    top_logprobs: list[_TopLogprob] | None = None


class _Logprobs(Struct):
    content: list[_Token] | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class _Model(Struct):
    id: str
    root: str | None = None  # vLLM and SGLang: the weights behind an alias
    meta: dict[str, Any] | None = None  # llama.cpp: `n_params`, `size` and more


class _ModelList(Struct):
    data: list[_Model]


class EndpointVlm:
    def __init__(self, connection: Connection, preferred_model: str) -> None:
        self._connection, self._settings = connection, connection.settings
        self._model = self._select_model(preferred_model)
        self.id = _strip_directory(self._model.id)
        root, meta = _strip_directory(self._model.root or self.id), self._model.meta or {}
        weights = [root, meta.get("n_params"), meta.get("size")]
        is_described = weights != [self.id, None, None]
        self.revision = f"served-{compute_digest(weights)}" if is_described else "served"

    def generate(self, requests: Sequence[VlmRequest]) -> Iterator[VlmResponse]:
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(self._settings.concurrency)
        bodies = partial(_build_body, self._model.id)
        try:
            retries = self._settings.retries
            yield from pool.map(lambda r: self._complete(bodies(r), retries, cancelled), requests)
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def check_features(self) -> None:
        """Sends one request that needs image input, a JSON schema and log-probabilities."""
        request = VlmRequest(Image.new("RGB", (224, 224), "red"), "Name the colour.", max_tokens=32)
        body = _build_body(self._model.id, request, enum=_PROBE_VALUES)
        response = self._complete(body, min(1, self._settings.retries))
        if response.ending == "cut":
            raise self._connection.create_error(
                "did not finish a two-word response. It must follow a JSON schema, as vLLM and "
                "llama.cpp do, with any thinking mode off."
            )
        if response.text not in _PROBE_VALUES:
            raise self._connection.create_error(f"failed: {_SCHEMA_IGNORED}.")

    def _select_model(self, preferred_model: str) -> _Model:
        """Some servers accept any model name, and the corpus would then credit the wrong model."""
        parse = partial(_decode_response, response_type=_ModelList)
        models = self._connection.send_request("models", None, parse, self._settings.retries).data
        for model in models:
            if model.id == (self._settings.model or preferred_model):
                return model
        if len(models) == 1 and not self._settings.model:
            return models[0]
        raise self._connection.create_error(
            f"serves {', '.join(model.id for model in models[:10]) or 'no model'}. "
            "Choose its vision-language model with --set endpoint.model=NAME."
        )

    def _complete(
        self, body: dict[str, Any], retries: int, cancelled: threading.Event | None = None
    ) -> VlmResponse:
        send = partial(self._connection.send_request, "chat/completions")
        if self._connection.accepts_extensions:
            try:
                return send(body | _EXTENSIONS, _parse_completion, retries, cancelled)
            except LabelEngineError as error:
                if not any(field in str(error) for field in _EXTENSIONS):
                    raise
                self._connection.accepts_extensions = False
        return send(body, _parse_completion, retries, cancelled)


def _strip_directory(name: str) -> str:
    """Servers name a local model by its path, which must not reach the corpus."""
    is_path = re.match(r"[/.~]|[A-Za-z]:\\", name) or name.endswith(".gguf")
    return re.split(r"[/\\]", name.rstrip("/"))[-1] if is_path else name


def _build_body(model: str, request: VlmRequest, **constraints: object) -> dict[str, Any]:
    pixels = base64.b64encode(encode_jpeg(fit_image(request.image))).decode()
    preamble = [{"type": "text", "text": request.preamble}] if request.preamble else []
    content = [
        *preamble,
        {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{pixels}"}},
        {"type": "text", "text": request.text + _FORMAT},
    ]
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", **constraints}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {
        "model": model,
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "max_tokens": request.max_tokens + _FORMAT_TOKENS,
        "logprobs": True,
        "top_logprobs": TOP_LOGPROB_COUNT,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": schema},
        },
    }


def _decode_response[Response](content: bytes, response_type: type[Response]) -> Response:
    try:
        return msgspec.json.decode(content, type=response_type)
    except (ValueError, RecursionError):
        raise BadResponseError("its response is not in the format of OpenAI's API") from None


def _parse_completion(content: bytes) -> VlmResponse:
    choice = _decode_response(content, _Completion).choices[0]
    if choice.finish_reason in ("length", "content_filter") or choice.message.refusal:
        return VlmResponse("", 0.0, "cut")
    if choice.finish_reason in ("abort", "error"):
        raise BadResponseError("it aborted the generation")
    try:
        text = json.loads(choice.message.content or "", strict=False)["answer"]
        text.encode()  # rejects other types, and unpaired surrogates
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise BadResponseError(_SCHEMA_IGNORED) from None
    tokens = _select_value_tokens((choice.logprobs and choice.logprobs.content) or [])
    steps = ((*t.to_pair(), [top.to_pair() for top in t.top_logprobs or []]) for t in tokens)
    return VlmResponse(text.strip(), compute_sequence_probability(steps))


def _select_value_tokens(tokens: list[_Token]) -> list[_Token]:
    """The tokens inside the value's quotes. The schema forces the rest, however unlikely it is."""
    value = _VALUE.search("".join(token.token for token in tokens))
    if value is None:
        raise BadResponseError("it returns no log-probabilities, which vLLM and llama.cpp do")
    selected, end = [], 0
    for token in tokens:
        start, end = end, end + len(token.token)
        if start < value.end(1) and end > value.start(1):
            selected.append(token)
    return selected
