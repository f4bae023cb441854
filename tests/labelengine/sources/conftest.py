import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from labelengine.sources import download


class FileServer(ThreadingHTTPServer):
    """Serves `files` on loopback, with failure injection."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reset()

    def reset(self):
        self.files = {}
        self.disconnect_offsets = []  # per request: bytes sent before disconnecting
        self.statuses = []  # error status codes for the next requests
        self.supports_ranges = True
        self.content_type = "application/octet-stream"
        self.start_offsets = []  # of each response

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, content = self.server, self.server.files.get(self.path[1:])
        if server.statuses or content is None:
            self.send_error(server.statuses.pop(0) if server.statuses else 404)
            return
        tag = f'"{hashlib.md5(content).hexdigest()}"'
        resumes = server.supports_ranges and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        server.start_offsets.append(start)
        self.send_response(200 if not resumes else 206 if start < len(content) else 416)
        if resumes:
            part = f"{start}-{len(content) - 1}" if start < len(content) else "*"
            self.send_header("Content-Range", f"bytes {part}/{len(content)}")
        self.send_header("ETag", tag)
        self.send_header("Content-Type", server.content_type)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(
            content[start:][
                : server.disconnect_offsets.pop(0) if server.disconnect_offsets else None
            ]
        )

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def running_server():
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running_server.reset()
    return running_server
