"""Serves the web app on loopback."""

import socket
import threading
import webbrowser
from collections.abc import Callable, Sequence

import uvicorn

from labelengine.errors import LabelEngineError
from labelengine.webapp.app import create_app
from labelengine.webapp.guard import AccessGuard
from labelengine.webapp.workspace import Workspace


def serve_workspace(
    workspace: Workspace,
    build_command: Sequence[str],
    port: int,
    open_browser: bool,
    on_ready: Callable[[str], None],
) -> None:
    """Blocks until interrupted. `on_ready` gets the URL. A `port` of 0 selects a free one."""
    guard = AccessGuard(create_app(workspace, build_command))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise LabelEngineError(f"--port {port} cannot be used ({error}). Omit it.") from error
    # Inherited by connections. Without it, Nagle's algorithm delays small responses by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    on_ready(f"{origin}/{guard.token}/")
    if open_browser:
        url = f"{origin}/{guard.launch_token}/"
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    # The access log would print the token and file names.
    config = uvicorn.Config(
        guard, log_level="warning", access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    try:
        uvicorn.Server(config).run([listener])
    finally:
        workspace.snapshot.catalog.close()
