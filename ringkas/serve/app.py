"""The server's routes, and its answers to mistakes."""

import asyncio
import base64
import contextlib
import hashlib
import re
import signal
import threading
from collections.abc import AsyncIterator
from importlib import metadata, resources
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ringkas.errors import UserError
from ringkas.serve.guards import Guards, problem
from ringkas.serve.metrics import Measured
from ringkas.serve.schema import Health, PredictRequest, PredictResponse, Problem
from ringkas.serve.service import QueueFull, Service

_CLIENT_GONE = 499  # As in nginx. Only the metrics see it.
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "A server without a token was called under another name than localhost.",
    409: "The models could not be loaded. The earlier ones stay.",
    413: "The body is too large.",
    422: "An article or an option is wrong, or over a limit.",
    503: "The queue is full. Try again later.",
}


def create_app(service: Service, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="ringkas",
        version=metadata.version("ringkas"),
        docs_url=None,  # Both would load scripts from another site.
        redoc_url=None,
        lifespan=lambda _: _reloading_on_hangup(service),
    )
    app.add_middleware(Guards, token=token)
    app.add_middleware(Measured, metrics=service.metrics)
    app.exception_handler(RequestValidationError)(_invalid)
    guarded = [Depends(HTTPBearer(auto_error=False))] if token else []  # For OpenAPI alone.
    page = (resources.files("ringkas.serve") / "page.html").read_text(encoding="utf-8")

    @app.post(
        "/v1/predict",
        response_model=PredictResponse,
        responses=_documented(400, 401, 403, 413, 422, 503),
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

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _policy(page)})

    return app


@contextlib.asynccontextmanager
async def _reloading_on_hangup(service: Service) -> AsyncIterator[None]:
    loop, tasks = asyncio.get_running_loop(), set()

    async def reload() -> None:
        with contextlib.suppress(UserError):  # It is logged.
            await service.reload()

    def start() -> None:
        tasks.add(task := loop.create_task(reload()))
        task.add_done_callback(tasks.discard)

    if threading.current_thread() is threading.main_thread():  # No other gets signals.
        loop.add_signal_handler(signal.SIGHUP, start)
    yield


def _policy(page: str) -> str:
    """Returns a policy under which only the page's own script and style run."""
    rules = ["default-src 'none'", "connect-src 'self'", "base-uri 'none'", "form-action 'none'"]
    for tag, content in re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, which may be huge or not valid JSON."""
    found = (
        f"{'.'.join(map(str, x['loc'][1:]))[:80] or 'body'}: {x['msg']}."
        for x in error.errors()[:3]
    )
    return problem(422, " ".join(found))


def _documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _PROBLEMS[status]} for status in statuses}
