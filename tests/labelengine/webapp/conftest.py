"""A server on loopback for a corpus, and helpers to edit through its API."""

import socket
import sys
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from labelengine.webapp.app import create_app
from labelengine.webapp.guard import AccessGuard
from labelengine.webapp.workspace import Workspace
from tests.support.browser import chromium
from tests.support.object_store import bucket, object_store

__all__ = ["bucket", "chromium", "object_store"]

BOX_FIELDS = {"id": 0, "bbox": 1, "label": 4, "box_by": 7, "label_by": 8, "ignore": 11}


class Client(httpx.Client):
    def get_image(self, image_id):
        image = self.get("api/image", params={"id": image_id}).raise_for_status().json()
        boxes = [{name: box[index] for name, index in BOX_FIELDS.items()} for box in image["boxes"]]
        return image | {"boxes": boxes}

    def list_items(self, **query):
        while not (page := self.get("api/items", params=query).json()).get("isComplete", True):
            pass
        return page["items"]

    def post_edit(self, image_id, *actions, status=200, **fields):
        response = self.post("api/edits", json=[{"id": image_id, "actions": actions, **fields}])
        assert response.status_code == status, response.text
        return response.json()

    def mark_reviewed(self, image_id, labels):
        revision = self.get_image(image_id)["revision"]
        return self.post_edit(image_id, complete_for=labels, revision=revision)


@pytest.fixture(scope="session")
def client_class():
    return Client


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server in a thread, and returns a client whose base URL has the token."""
    monkeypatch.setenv("LABELENGINE_CACHE", str(tmp_path / "cache"))

    def start_server(corpus, build_command=(sys.executable, "-c", "exit('no space left')")):
        workspace = Workspace(corpus, None, False)
        guard = AccessGuard(create_app(workspace, build_command))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = uvicorn.Server(uvicorn.Config(guard, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{guard.token}/"
        client = stack.enter_context(Client(base_url=url, timeout=60, trust_env=False))
        client.guard = guard
        return client

    with ExitStack() as stack:
        yield start_server
