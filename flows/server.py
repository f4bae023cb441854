"""The Prefect server that flows report to: the user's, or else an embedded one on loopback.

This is the only module that uses Prefect's private API. Run as a script, it is the embedded server.
"""

import atexit
import base64
import gc
import logging
import os
import queue
import secrets
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from labelengine.errors import LabelEngineError

_TELEMETRY_OFF = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_EMBEDDED_SERVER_VARIABLES = {
    "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///:memory:",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
}
_PREFECT_LOGGERS = ("prefect", "EventsWorker")
_embedded_urls: set[str] = set()


class PrefectServerError(LabelEngineError):
    pass


def is_embedded_server() -> bool:
    from prefect import settings

    return settings.PREFECT_API_URL.value() in _embedded_urls


@contextmanager
def connect_to_prefect() -> Iterator[None]:
    """Enter before importing Prefect, so that the import overlaps the server's start-up."""
    os.environ.update(_TELEMETRY_OFF)
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")  # which stays unused
    atexit.register(gc.freeze)  # a final collection of Prefect's objects would delay the exit
    with ExitStack() as stack:
        credentials = f"labelengine:{secrets.token_hex(16)}"
        url = None if _is_api_url_set() else stack.enter_context(_start_server(credentials))

        from prefect import settings

        _filter_console_logs()
        # The logs would only repeat the state changes.
        overrides: dict[object, object] = {settings.PREFECT_LOGGING_TO_API_ENABLED: False}
        configured_url = settings.PREFECT_API_URL.value()  # a profile can also set it
        if configured_url or url is None:
            stack.close()
            stack.enter_context(settings.temporary_settings(overrides))
            hint = "Check it, or unset PREFECT_API_URL to run without one."
            with _translate_errors(f"The Prefect server at {configured_url}", hint):
                _check_connection()
                with _drop_events_on_disconnect():
                    yield
            return

        from prefect.events.clients import NullEventsClient
        from prefect.events.worker import EventsWorker

        # The embedded server has no UI, so task events are not sent to it.
        EventsWorker.set_client_override(NullEventsClient)
        stack.callback(EventsWorker.set_client_override, None)
        os.environ["no_proxy"] = ",".join(
            filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
        )
        overrides |= {
            settings.PREFECT_API_URL: url,
            settings.PREFECT_API_AUTH_STRING: credentials,
            settings.PREFECT_API_REQUEST_TIMEOUT: 600,  # the first request waits for the start-up
            settings.PREFECT_CLIENT_MAX_RETRIES: 1,  # the server is never restarted
        }
        stack.enter_context(settings.temporary_settings(overrides))
        with _translate_errors("The embedded Prefect server", "Check for a lack of memory."):
            yield


@contextmanager
def _translate_errors(server: str, hint: str) -> Iterator[None]:
    import httpx

    try:
        yield
    except (httpx.HTTPError, RuntimeError) as error:
        # Prefect's version check wraps an HTTP error in a RuntimeError.
        cause = error if isinstance(error, httpx.HTTPError) else error.__cause__
        if isinstance(cause, httpx.HTTPStatusError):
            status = f"{cause.response.status_code} {cause.response.reason_phrase}"
            raise PrefectServerError(f"{server} rejected a request ({status}). {hint}") from error
        if isinstance(cause, httpx.HTTPError):
            raise PrefectServerError(f"{server} is unreachable ({cause}). {hint}") from error
        raise


@contextmanager
def _drop_events_on_disconnect() -> Iterator[None]:
    """At exit, Prefect would retry each unsent event for many seconds."""
    import httpx
    from prefect.events.worker import EventsWorker

    try:
        yield
    except httpx.TransportError:
        services = list(EventsWorker._instances.values())
        for events in (service._queue for service in services if isinstance(service, EventsWorker)):
            with suppress(queue.Empty):
                while True:
                    events.get_nowait()
                    events.task_done()
        raise


def _is_api_url_set() -> bool:
    settings = sys.modules.get("prefect.settings")
    return bool(settings.PREFECT_API_URL.value() if settings else os.environ.get("PREFECT_API_URL"))


@contextmanager
def _start_server(credentials: str) -> Iterator[str]:
    """Yields the API URL. Requests queue on the bound socket until the server has started."""
    environment = {name: value for name, value in os.environ.items() if "PREFECT" not in name}
    environment |= _TELEMETRY_OFF | _EMBEDDED_SERVER_VARIABLES
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        process = subprocess.Popen(
            [sys.executable, "-P", "-Wignore", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=environment | {"PREFECT_SERVER_API_AUTH_STRING": credentials},
            pass_fds=[listener.fileno()],
            process_group=0,
        )
    _embedded_urls.add(url)
    with process:
        try:
            yield url
        finally:
            process.kill()
            _embedded_urls.discard(url)


def _filter_console_logs() -> None:
    """A failure is printed once, as the command's error message."""
    from prefect.logging.configuration import ensure_logging_setup
    from prefect.logging.handlers import PrefectConsoleHandler

    ensure_logging_setup()
    names = [name for name in logging.root.manager.loggerDict if name.startswith("prefect")]
    for logger in [logging.root, *map(logging.getLogger, names)]:
        for handler in logger.handlers:
            if isinstance(handler, PrefectConsoleHandler) or logger.name == "prefect._internal":
                handler.addFilter(lambda record: not record.name.startswith(_PREFECT_LOGGERS))


def _check_connection() -> None:
    """Skips Prefect's minute of retries. Its health check would pass with wrong credentials."""
    from prefect import get_client, settings

    with (
        settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client(sync_client=True) as client,
    ):
        client.hello()


async def _serve(listener: socket.socket) -> None:
    import uvicorn
    from fastapi import Depends, FastAPI, Header, HTTPException
    from prefect.server.api import admin, flow_runs, flows
    from prefect.server.database import provide_database_interface

    # Creating the tables takes milliseconds, whereas Prefect's migrations take 15 s.
    database = provide_database_interface()
    for table in database.Base.metadata.tables.values():
        table.indexes = {index for index in table.indexes if index.unique}  # other names collide
    async with (await database.engine()).begin() as connection:
        await connection.run_sync(database.Base.metadata.create_all)

    expected = b"Basic " + base64.b64encode(os.environb[b"PREFECT_SERVER_API_AUTH_STRING"])

    def authenticate(authorization: str = Header("")) -> None:
        if not secrets.compare_digest(authorization.encode(), expected):
            raise HTTPException(401)

    # A flow needs three of Prefect's routers; building all of them would double the start-up time.
    app = FastAPI(dependencies=[Depends(authenticate)], openapi_url=None)
    for module in (admin, flows, flow_runs):
        app.include_router(module.router, prefix="/api")
    for probe in ("health", "hello"):
        app.get(f"/api/{probe}")(lambda: True)
    gc.freeze()
    gc.enable()
    await uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none")).serve([listener])


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(0)


if __name__ == "__main__":
    import asyncio

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # start-up allocates many objects and frees none
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
