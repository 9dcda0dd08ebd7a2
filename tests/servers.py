"""Our own server on a free loopback port, in a thread of this process."""

import contextlib
import socket
import threading
import time

import httpx

from ringkas.serve.app import create_app
from ringkas.serve.connections import http_server
from ringkas.serve.models import Models
from ringkas.serve.service import Service


@contextlib.contextmanager
def serving(app):
    """A client of the running app."""
    server = http_server(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while not server.started:
            assert thread.is_alive()
            thread.join(0.01)
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def served(*paths, token=None, origins=(), feedback=None, **options):
    """A client of a warm server. `options` are those of `Models`."""
    service = Service(lambda: Models(list(map(str, paths)), **options), feedback)
    with serving(create_app(service, token, origins)) as client:
        while not service.health().warm:
            time.sleep(0.01)
        yield client


def predictions(client, body):
    response = client.post("/v1/predict", json=body)
    assert response.status_code == 200, response.text
    return response.json()["predictions"]
