"""Refuses a request before it is parsed: without the token, from another site, or too large."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringkas.errors import escaped
from ringkas.serve.schema import MOST_BYTES

_OPEN_PATHS = ("/", "/healthz", "/openapi.json")  # They show no data, and change nothing.
_TOO_LARGE = f"A request may have {MOST_BYTES // 2**20} MiB. Send fewer articles at a time."


class Guards:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body_size=MOST_BYTES)
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        status = None

        async def send_as_json(message: Message) -> None:
            """Replaces Starlette's 413, which is plain text."""
            nonlocal status
            status = message.get("status", status)
            if status != 413:
                await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_as_json)
        if status == 413:
            await problem(413, _TOO_LARGE)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if self._token is None:
            # Any page in the user's browser can call a local port, also under a name of its own.
            host, origin = headers.get("host", "localhost"), headers.get("origin")
            if not _is_local(host) or origin not in (None, f"http://{host}"):
                return problem(403, "Without a token, only localhost is served. Set RINGKAS_TOKEN.")
        elif path not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not is_right:
                message = "Send the token in a header: Authorization: Bearer TOKEN"
                return problem(401, message, {"WWW-Authenticate": "Bearer"})
        return None


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": escaped(detail)}, status, headers)
