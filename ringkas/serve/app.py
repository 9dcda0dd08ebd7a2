"""The server's routes, and its answers to mistakes."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Collection
from importlib import metadata, resources
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send

from ringkas.errors import UserError
from ringkas.serve.guards import Guards, problem
from ringkas.serve.metrics import Measured
from ringkas.serve.schema import (
    PAGE_PATHS,
    FeedbackRequest,
    FeedbackResponse,
    Health,
    PredictRequest,
    PredictResponse,
    Problem,
)
from ringkas.serve.service import NotSaved, QueueFull, Service

_CLIENT_GONE = 499  # As in nginx. Only the metrics see it.
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "A server without a token was called through a proxy, or by another name or site.",
    404: "This server saves nothing. Start it with --feedback FILE.",
    409: "The models could not be loaded. The earlier ones stay.",
    413: "The body is too large.",
    415: "Send the body as JSON, with the header Content-Type: application/json",
    422: "An article or an option is wrong, or over a limit.",
    503: "The queue is full. Try again later.",
    507: "The feedback file could not be written.",
}
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PAGE_HEADERS = {
    # Only the page's own script and style run.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'",
    "Cache-Control": "no-cache",  # An older script must not meet a newer page.
}


def create_app(
    service: Service, token: str | None = None, origins: Collection[str] = ()
) -> FastAPI:
    """`origins` are the sites whose pages may call it."""
    app = FastAPI(
        title="ringkas",
        version=metadata.version("ringkas"),
        docs_url=None,  # Both would load scripts from another site.
        redoc_url=None,
        lifespan=lambda _: _running(service),
    )
    app.add_middleware(_HeadAsGet)
    app.add_middleware(Guards, token=token, origins=origins)
    if origins:  # Outside the guards, as a browser asks for leave without the token.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["Authorization"],
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )
    app.add_middleware(Measured, metrics=service.metrics)
    app.exception_handler(RequestValidationError)(_invalid)
    guarded = [Depends(HTTPBearer(auto_error=False))] if token else []  # For OpenAPI alone.

    @app.post(
        "/v1/predict",
        response_model=PredictResponse,
        responses=_documented(400, 401, 403, 413, 415, 422, 503),
        dependencies=guarded,
    )
    async def predict(request: PredictRequest, connection: Request) -> Response:
        """Writes each article's summary, title and keyphrases, in order."""
        answer = asyncio.ensure_future(service.predict(request))
        # The body has been read, so the next message can only say that the client has gone.
        gone = asyncio.ensure_future(connection.receive())
        await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
        gone.cancel()
        if not answer.done():
            answer.cancel()
            return Response(status_code=_CLIENT_GONE)
        try:
            return JSONResponse({"predictions": answer.result()})
        except UserError as error:
            return problem(422, str(error))
        except QueueFull:
            return problem(503, _PROBLEMS[503], {"Retry-After": "1"})

    @app.post(
        "/v1/feedback",
        response_model=FeedbackResponse,
        responses=_documented(400, 401, 403, 404, 413, 415, 422, 507),
        dependencies=guarded,
    )
    async def feedback(request: FeedbackRequest) -> Any:
        """Saves articles with the fields that their editors chose, and answers once they are."""
        if not service.health().feedback:
            return problem(404, _PROBLEMS[404])
        try:
            return FeedbackResponse(ids=await service.save(request))
        except UserError as error:
            return problem(422, str(error))
        except NotSaved as error:
            return problem(507, str(error))

    @app.post(
        "/v1/reload",
        response_model=Health,
        responses=_documented(401, 403, 409),
        dependencies=guarded,
    )
    async def reload() -> Any:
        """Loads the models and the lists of tags again, from the same paths."""
        try:
            await service.reload()
        except UserError as error:
            return problem(409, str(error))
        return service.health()

    @app.get("/healthz")
    async def health() -> Health:
        return service.health()

    @app.get("/metrics", response_class=PlainTextResponse, dependencies=guarded)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for path in PAGE_PATHS:
        _add_page_file(app, path)
    return app


def _add_page_file(app: FastAPI, path: str) -> None:
    name = path.removeprefix("/") or "index.html"
    content = (resources.files("ringkas.serve") / "page" / name).read_bytes()

    @app.get(path, include_in_schema=False)
    async def file() -> Response:
        media_type = _MEDIA_TYPES[name.partition(".")[2]]
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)


class _HeadAsGet:
    """Answers HEAD wherever GET works, whatever FastAPI's version. uvicorn leaves the body out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_head = scope.get("method") == "HEAD"
        await self._app({**scope, "method": "GET"} if is_head else scope, receive, send)


@contextlib.asynccontextmanager
async def _running(service: Service) -> AsyncIterator[None]:
    """Warms the models up, and reloads them on SIGHUP."""
    loop, tasks = asyncio.get_running_loop(), set()

    async def reload() -> None:
        with contextlib.suppress(UserError):  # It is logged.
            await service.reload()

    def start() -> None:
        tasks.add(task := loop.create_task(reload()))
        task.add_done_callback(tasks.discard)

    if threading.current_thread() is threading.main_thread():  # No other gets signals.
        loop.add_signal_handler(signal.SIGHUP, start)
    async with service.warming_up():
        yield


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, which may be huge or not valid JSON."""
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (given.startswith("application/") and given.endswith(("/json", "+json"))):
        return problem(415, f"{_PROBLEMS[415]}. This request has {given[:80] or 'none'}.")
    found = (
        f"{'.'.join(map(str, x['loc'][1:]))[:80] or 'body'}: {x['msg']}."
        for x in error.errors()[:3]
    )
    return problem(422, " ".join(found))


def _documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _PROBLEMS[status]} for status in statuses}
