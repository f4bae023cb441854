"""Access control: a loopback Host, a matching Origin, and the token as the first path segment.

The token is in the path and not in a cookie, because browsers send cookies to every port of a host.
"""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_BODY_BYTES = 16 * 2**20
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, for `ssh -L`
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessGuard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.token = secrets.token_urlsafe(24)
        # Valid once. The browser's command line, which other users can read, has only this one.
        self.launch_token: str | None = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        app = self._check_request(scope) or self.app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _check_request(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        if not _LOOPBACK_HOST.fullmatch(host):
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from another origin are refused.", 403)
        token = scope["path"].removeprefix("/").partition("/")[0].encode()
        if self.launch_token and secrets.compare_digest(token, self.launch_token.encode()):
            self.launch_token = None
            return RedirectResponse(f"/{self.token}/")
        if not secrets.compare_digest(token, self.token.encode()):
            return PlainTextResponse("Open the URL that `labelengine view` printed.", 403)
        if "transfer-encoding" in headers or int(length) > _MAX_BODY_BYTES:
            return PlainTextResponse("The body needs a Content-Length of at most 16 MiB.", 413)
        return None
