"""The HTTP server. It drops clients that keep it waiting, which uvicorn alone never does."""

import asyncio
import math
from typing import cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

_MOST_CONNECTIONS = 512  # Each may hold a whole body in memory.
_SILENT_SECONDS = 15
_SENDING_SECONDS = 120  # For a whole request, however steadily its bytes come.
_CLOSING_SECONDS = 2  # Once the server is shutting down.


def http_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app, http=_Connection, ws="none", limit_concurrency=_MOST_CONNECTIONS, log_level="warning"
    )
    return uvicorn.Server(config)


class _Connection(H11Protocol):
    """A connection whose client has only so long to send a request, or to read an answer."""

    _timer: asyncio.TimerHandle | None = None
    _deadline = math.inf  # On the loop's clock.
    _is_closing = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._make_room()
        super().connection_made(transport)
        self._allow(_SENDING_SECONDS)

    def data_received(self, data: bytes) -> None:
        self._restart_timer()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._allow(_CLOSING_SECONDS if self._is_closing else _SENDING_SECONDS)
        super().on_response_complete()

    def shutdown(self) -> None:
        self._is_closing = True
        self._allow(_CLOSING_SECONDS)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return not cycle or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def _make_room(self) -> None:
        """Drops the client that has been waited for longest, if this one would be refused."""
        if len(self.connections) + 1 < _MOST_CONNECTIONS:
            return
        others = cast(set[_Connection], self.connections)
        if idle := [each for each in others if each._waits_for_client]:
            oldest = min(idle, key=lambda each: each._deadline)
            oldest.transport.abort()
            others.discard(oldest)  # At once, as the next may come before it has closed.

    def _allow(self, seconds: float) -> None:
        self._deadline = self.loop.time() + seconds
        self._restart_timer()

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        when = min(self._deadline, self.loop.time() + _SILENT_SECONDS)
        self._timer = self.loop.call_at(when, self._time_out)

    def _time_out(self) -> None:
        if self._waits_for_client:
            self.transport.abort()  # Closing would wait until the client has read all.
        else:
            self._allow(_CLOSING_SECONDS if self._is_closing else _SILENT_SECONDS)
