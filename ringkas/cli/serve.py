"""`ringkas serve`: a tagger, a generator or both, over HTTP."""

import argparse
import functools
import ipaddress
import logging
import os
import socket
from collections.abc import Sequence

from etils import epath

from ringkas.cli.generators import add_hardware_flags, hardware_settings, open_generator
from ringkas.cli.tag_flags import add_tag_flags, tag_lists
from ringkas.errors import UserError, require_number
from ringkas.serve.app import create_app
from ringkas.serve.connections import http_server
from ringkas.serve.feedback import Feedback
from ringkas.serve.guards import checked_origin
from ringkas.serve.models import Models
from ringkas.serve.service import Service

_logger = logging.getLogger(__name__)
_BATCH_NOTICES = ("ringkas.tasks.tally", "ringkas.eval.predictor")  # Too many for a server's log.
_SHORTEST_TOKEN = 8


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="a saved tagger, a run or a CTranslate2 export")
    add("--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: 8000)")
    add("--host", default="127.0.0.1", help="any but loopback needs a token (default: %(default)s)")
    add("--token-file", metavar="FILE", help="holds the token, in place of RINGKAS_TOKEN")
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="SITE",
        help="lets this site's pages call the server, as in https://cms.example.org (repeatable)",
    )
    add(
        "--feedback", metavar="FILE", help="a .jsonl file that keeps the articles that editors save"
    )
    add_tag_flags(parser)
    add_hardware_flags(parser)
    flags = parser.parse_args(argv)
    require_number("--port", flags.port, int, least=0, most=65535)
    hardware_settings(flags)  # Refuses a wrong one, even if only taggers are served.
    token = _token(flags.token_file)
    origins = list(map(checked_origin, flags.allow_origin))
    feedback = None if flags.feedback is None else Feedback(flags.feedback)

    with _bound(flags.host, flags.port, token) as listener:
        opener = functools.partial(open_generator, flags=flags)
        service = Service(lambda: Models(flags.models, opener, tag_lists(flags)), feedback)
        server = http_server(create_app(service, token, origins))
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        _logger.info(
            "Serving %s at http://%s:%d/", ", ".join(service.health().fields), address, port
        )
        for name in _BATCH_NOTICES:
            logging.getLogger(name).setLevel(logging.ERROR)
        server.run([listener])


def _token(file: str | None) -> str | None:
    given = epath.Path(file).read_bytes() if file else os.environb.get(b"RINGKAS_TOKEN")
    if not given and not file:
        return None
    token = (given or b"").decode("utf-8-sig", "replace").strip()
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise UserError(
            f"The token must be one line of at least {_SHORTEST_TOKEN} ASCII characters. "
            "`openssl rand -hex 16` makes one."
        )
    return token


def _bound(host: str, port: int, token: str | None) -> socket.socket:
    """Takes the port before the models load, which may take a minute, but accepts nothing yet."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        *kind, _, address = min(found)  # IPv4 first.
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise UserError(
                f"Other machines could reach {host}, so it needs a token. Set RINGKAS_TOKEN, or "
                "give --token-file."
            )
        listener = socket.socket(*kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}.") from None
    return listener
