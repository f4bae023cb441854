"""HTTP requests to an OpenAI-compatible server, with retries and redacted error messages."""

import base64
import email.utils
import logging
import os
import random
import threading
import time
from collections.abc import Callable
from urllib.parse import quote

import httpx
import msgspec

from labelengine.errors import LabelEngineError
from labelengine.settings.language import EndpointSettings

KEY_VARIABLE = "LABELENGINE_API_KEY"
MAX_RESPONSE_BYTES = 8_000_000
_MAX_BACKOFF = 60.0
_MAX_RETRY_AFTER = 3600.0
_TRANSIENT_STATUSES = (408, 409, 425, 429)
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

# At the INFO level httpx logs each URL, which may contain a key.
logging.getLogger("httpx").setLevel(logging.WARNING)


class BadResponseError(Exception):
    """A transient error status or an invalid response body. The request is retried."""

    def __init__(self, cause: str, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Connection:
    def __init__(self, settings: EndpointSettings) -> None:
        self.settings = settings
        self.accepts_extensions = True  # request fields that OpenAI's own API rejects
        try:
            self._url = url = httpx.URL(settings.url or "")
        except httpx.InvalidURL:
            raise LabelEngineError("endpoint.url is not a valid URL. Retype it.") from None
        self._path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise LabelEngineError(
                f"{KEY_VARIABLE} contains non-ASCII or control characters. Copy it again."
            )
        self._secrets = _list_secrets(key, url)
        self._semaphore = threading.BoundedSemaphore(settings.concurrency)
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(settings.timeout, connect=min(10, settings.timeout)),
            limits=httpx.Limits(max_connections=settings.concurrency),
            trust_env=url.host not in _LOOPBACK_HOSTS,  # a proxy cannot reach a local server
        )

    def create_error(self, message: str) -> LabelEngineError:
        """Names only the host and port: the rest of the URL may contain a key."""
        return LabelEngineError(f"The endpoint at {self._url.netloc.decode()} {message}")

    def send_request[Result](
        self,
        route: str,
        body: object,
        parse: Callable[[bytes], Result],
        retries: int,
        cancelled: threading.Event | None = None,
    ) -> Result:
        """Sends a GET, or a POST of `body`. Retries transient errors with exponential backoff."""
        cancelled = cancelled or threading.Event()
        with self._semaphore:
            for attempt in range(retries + 1):
                backoff = self.settings.backoff * 2**attempt * random.uniform(1, 1.25)
                delay = min(backoff, _MAX_BACKOFF)
                try:
                    return parse(self._send_once(route, body))
                except httpx.TimeoutException:
                    cause = f"no response within {self.settings.timeout:g} s (endpoint.timeout)"
                except httpx.HTTPError as error:
                    cause = self._redact_secrets(str(error)) or type(error).__name__
                except BadResponseError as error:
                    cause, delay = str(error), max(delay, error.retry_after)
                if delay > _MAX_RETRY_AFTER:
                    cause += f", with a Retry-After of {delay:,.0f} s"
                if attempt == retries or delay > _MAX_RETRY_AFTER or cancelled.wait(delay):
                    break
        raise self.create_error(
            f"failed: {cause}. Check the server and run the same command again; "
            "finished work is kept."
        )

    def _send_once(self, route: str, body: object) -> bytes:
        url = self._url.copy_with(path=f"{self._path}/{route}")
        with self._client.stream("POST" if body else "GET", url, json=body) as response:
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise BadResponseError(f"its response is over {MAX_RESPONSE_BYTES:,} bytes")
        status = response.status_code
        if response.is_success:
            return bytes(content)
        if status in (401, 403):  # such responses often quote a part of the key
            raise self.create_error(
                f"rejected the key (status {status}). Set {KEY_VARIABLE} to a valid one."
            )
        cause = f"status {status}, {self._redact_secrets(_parse_error_message(bytes(content)))}"
        if status in _TRANSIENT_STATUSES or response.is_server_error:
            raise BadResponseError(cause, _parse_retry_after(response.headers.get("Retry-After")))
        raise self.create_error(
            f"rejected the request ({cause}). Check that the URL ends in the API's root, "
            "usually /v1, and that its model takes images."
        )

    def _redact_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())


def _parse_retry_after(header: str | None) -> float:
    """Seconds to wait. The header holds a number of seconds or an HTTP date."""
    if header and header.isdecimal():
        return float(header)
    date = email.utils.parsedate_tz(header)
    return email.utils.mktime_tz(date) - time.time() if date else 0.0


def _list_secrets(key: str, url: httpx.URL) -> list[str]:
    """Every string that may be a key, in each encoding that a server could quote, longest first."""
    segments = [segment for segment in url.path.split("/") if len(segment) > len("completions")]
    texts = [key, url.password or url.username, *url.params.values(), *segments]
    if url.userinfo:
        texts.append(base64.b64encode(f"{url.username}:{url.password}".encode()).decode())
    encodings = {encoding for text in texts for encoding in (text, quote(text, safe=""))}
    return sorted(filter(None, encodings), key=len, reverse=True)


def _parse_error_message(content: bytes) -> str:
    try:
        error = msgspec.json.decode(content)
        error = error.get("error", error)
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, AttributeError, KeyError, RecursionError):
        return content.decode(errors="replace") or "no reason given"
