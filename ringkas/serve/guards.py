"""Refuses a request before it is parsed: without the token, from elsewhere, or too large."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringkas.errors import UserError, escaped
from ringkas.serve.schema import MOST_BYTES, OPEN_PATHS

_TOO_LARGE = f"A request may have {MOST_BYTES // 2**20} MiB. Send fewer articles at a time."
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # How their names begin.
_USUAL_PORTS = {"http": 80, "https": 443}


class Guards:
    def __init__(self, app: ASGIApp, token: str | None, origins: Collection[str]) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body_size=MOST_BYTES)
        self._token, self._origins = token, origins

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
            reason = self._why_foreign(headers)
            return problem(403, reason) if reason else None
        if path not in OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not is_right:
                message = "Send the token in a header: Authorization: Bearer TOKEN"
                return problem(401, message, {"WWW-Authenticate": "Bearer"})
        return None

    def _why_foreign(self, headers: Headers) -> str | None:
        """Returns why a request that came over loopback may not be this machine's user's."""
        if any(name.startswith(_PROXY_HEADERS) for name in headers):
            return "A proxy forwarded this request, so the server needs a token. Set RINGKAS_TOKEN."
        # Any page in the user's browser can call a local port, also under a name of its own.
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not _is_local(host):
            return "Without a token, only localhost is served. Set RINGKAS_TOKEN."
        if origin not in (None, f"http://{host}", *self._origins):
            return "Another site's page made this request. Name that site with --allow-origin."
        return None


def checked_origin(text: str) -> str:
    """Returns a site's address as a browser writes it in the `Origin` header."""
    try:
        parts = urlsplit(text.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        is_site = parts.scheme in _USUAL_PORTS and parts.path in ("", "/") and "*" not in host
    except ValueError:
        is_site = False
    if not is_site or not host:
        raise UserError(
            "--allow-origin takes one site's address with no path, such as "
            f"https://cms.example.org, not {text!r}. Repeat it for each site."
        )
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, _USUAL_PORTS[parts.scheme]) else f"{origin}:{port}"


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": escaped(detail)}, status, headers)
