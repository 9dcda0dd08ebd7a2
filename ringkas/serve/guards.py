"""Refuses a request before it is parsed: without the token, from another site, or too large."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringkas.serve.schema import MOST_BYTES

_OPEN_PATHS = ("/", "/healthz", "/openapi.json")  # They show no data, and change nothing.
_TOO_LARGE = f"A request may have {MOST_BYTES // 2**20} MiB. Send fewer articles at a time."


class Guards:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, body = self._refusal(scope["path"], Headers(scope=scope)), bytearray()
        message: Message = {"more_body": True}
        while not refusal and message.get("more_body"):  # A chunked body states no length.
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            refusal = _problem(413, _TOO_LARGE) if len(body) > MOST_BYTES else None
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await (refusal or self._app)(scope, replay, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if self._token is None:
            # Any page in the user's browser can call a local port, also under a name of its own.
            host, origin = headers.get("host", "localhost"), headers.get("origin")
            if not _is_local(host) or origin not in (None, f"http://{host}"):
                return _problem(
                    403, "Without a token, only localhost is served. Set RINGKAS_TOKEN."
                )
        elif path not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not is_right:
                message = "Send the token in a header: Authorization: Bearer TOKEN"
                return _problem(401, message, {"WWW-Authenticate": "Bearer"})
        length = headers.get("content-length", "")
        return (
            _problem(413, _TOO_LARGE) if length.isdecimal() and int(length) > MOST_BYTES else None
        )


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)
