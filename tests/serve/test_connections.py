"""Clients that keep the server waiting."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import Response

from ringkas.serve import connections
from tests.servers import serving

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n"
STALLS = {"silent": b"", "in its headers": POST[:20], "in its body": POST + b"{"}
NEVER = 3600


@pytest.fixture
def app():
    app = FastAPI()

    @app.post("/")
    async def echo(request: Request):
        return (await request.body()).decode()

    app.get("/large")(lambda: Response(bytes(2**25)))
    return app


def connected(client, data):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    connection.sendall(data)
    return connection


def is_dropped(connection):
    with contextlib.suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("limit", ["_SILENT_SECONDS", "_SENDING_SECONDS"])
def test_a_stalled_client_is_dropped_by_either_limit(app, monkeypatch, stall, limit):
    monkeypatch.setattr(connections, "_SILENT_SECONDS", NEVER)
    monkeypatch.setattr(connections, limit, 0.05)
    with serving(app) as client, connected(client, STALLS[stall]) as connection:
        assert is_dropped(connection)


def test_a_client_that_waits_for_its_answer_is_not_dropped(app, monkeypatch):
    monkeypatch.setattr(connections, "_SILENT_SECONDS", 0.5)
    came, free = threading.Event(), threading.Event()
    app.get("/slow")(lambda: came.set() or free.wait(60))
    with serving(app) as client, ThreadPoolExecutor() as threads:
        slow = threads.submit(client.get, "/slow")
        assert came.wait(60)
        with connected(client, b"") as later:
            assert is_dropped(later)
        free.set()
        assert slow.result().json() is True


def test_stalled_clients_make_room_for_a_live_one(app, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_CONNECTIONS", 4)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(serving(app))
        for data in [*STALLS.values()] * 3:
            stack.enter_context(connected(client, data))
        assert client.post("/", content="live").json() == "live"


def test_no_stalled_client_holds_up_a_shutdown(app, monkeypatch):
    monkeypatch.setattr(connections, "_SILENT_SECONDS", NEVER)
    monkeypatch.setattr(connections, "_CLOSING_SECONDS", 0.05)
    with contextlib.ExitStack() as stack:
        with serving(app) as client:
            stalled = [stack.enter_context(connected(client, x)) for x in STALLS.values()]
            unread = connected(client, b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert stack.enter_context(unread).recv(12) == b"HTTP/1.1 200"
        assert all(map(is_dropped, stalled))
