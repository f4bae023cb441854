"""A scripted OpenAI-compatible server on loopback."""

import json
import math
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from labelengine.settings import Settings


def make_completion(answer, probability=0.8, *, content=None, finish="stop", logprobs=True):
    """The JSON around the answer is unlikely, as it is when a schema forces it."""
    parts = [('{"answer":"', -9.0), (json.dumps(answer)[1:-1], math.log(probability)), ('"}', -9.0)]
    tokens = [{"token": token, "logprob": value, "top_logprobs": []} for token, value in parts]
    choice = {
        "message": {
            "content": "".join(token for token, _ in parts) if content is None else content
        },
        "finish_reason": finish,
        "logprobs": {"content": tokens} if logprobs else None,
    }
    return 200, {"choices": [choice]}


def get_choices(request):
    """The values that the schema allows or the prompt lists, or None."""
    schema = request["response_format"]["json_schema"]["schema"]
    listed = re.search(
        r"one of these: (.*)\.", request["messages"][0]["content"][0].get("text", "")
    )
    return schema["properties"]["answer"].get("enum") or (listed and listed[1].split(", "))


class MockEndpoint(ThreadingHTTPServer):
    """`script` holds responses, or functions of the request; the last one repeats.

    A response is a status, a body and optional headers. None closes the connection.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = ["acme/seer"]
        self.model_fields = {}
        self.script = [lambda request: make_completion((get_choices(request) or ["car"])[0])]
        self.requests = []
        self.calls = []  # path and Authorization header
        self.lock = threading.Lock()

    def make_settings(self, models="paper", **changes):
        endpoint = {"url": self.url, "retries": 2, "backoff": 0} | changes
        return Settings(models={"set": models}, endpoint=endpoint)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = [{"id": name} | self.server.model_fields for name in self.server.models]
        self._send(200, {"data": models})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request)
            self.server.calls.append((self.path, self.headers["Authorization"]))
            script = self.server.script
            step = script.pop(0) if len(script) > 1 else script[0]
        if response := step(request) if callable(step) else step:
            self._send(*response)

    def _send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_endpoint():
    with MockEndpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
