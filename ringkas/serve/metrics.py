"""The server's Prometheus metrics."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringkas.serve.schema import PATHS

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "ringkas_requests", "Requests answered.", ["path", "status"], registry=registry
        )
        self.seconds = Histogram(
            "ringkas_request_seconds",
            "Time to answer.",
            ["path"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.batches = Histogram(
            "ringkas_batch_articles",
            "Articles that a model works on together, when a request joins it.",
            ["model"],
            registry=registry,
            buckets=(1, 2, 4, 8, 16, 32, 64),
        )
        for model in ("tagger", "generator"):  # So that both show before their first request.
            self.batches.labels(model)
        self.waiting = Gauge(
            "ringkas_waiting_articles", "Articles not yet done.", registry=registry
        )
        self.reloads = Counter("ringkas_reloads", "Reloads.", ["result"], registry=registry)


class Measured:
    """Counts and times every request, refused ones too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # A label for each path that clients make up would grow without bound.
        path = scope["path"] if scope["path"] in PATHS else "other"
        status, start = 500, time.monotonic()

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            self._metrics.requests.labels(path, status).inc()
            self._metrics.seconds.labels(path).observe(time.monotonic() - start)
