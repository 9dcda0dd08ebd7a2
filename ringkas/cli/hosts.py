"""T5X's flags for a job of several processes, and what they start."""

import argparse
import atexit
import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

from ringkas.errors import UserError, require_number

_HEARTBEAT_SECONDS = 30
_LOOPBACK = ("localhost:", "127.", "[::1]:")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--multiprocess_gpu",
        "--multiprocess",
        action="store_true",
        help="run as one of several processes; Slurm and TPU pods need no other flag",
    )
    add("--coordinator_address", help="host:port of process 0")
    add("--process_count", type=int)
    add("--process_index", type=int)


@contextlib.contextmanager
def joined(flags: argparse.Namespace) -> Iterator[bool]:
    """Joins the job's other processes, if it has any, and tells whether this is the first."""
    import jax

    given = flags.coordinator_address, flags.process_count, flags.process_index
    if not flags.multiprocess_gpu and given == (None, None, None):
        if jax.process_count() > 1:
            raise UserError("This is one of several hosts. Add --multiprocess on each of them.")
        yield True
        return
    try:
        jax.distributed.initialize(*given, **_options(*given))
    except ValueError as error:
        raise UserError(
            f"Found no cluster to join ({error}). Outside Slurm and TPU pods, give "
            "--coordinator_address, --process_count and --process_index."
        ) from error
    if jax.process_index():
        logging.getLogger("ringkas").setLevel(logging.ERROR)
    try:
        yield jax.process_index() == 0
    except Exception as error:
        # JAX would wait at exit for the others, which may be waiting for this one.
        atexit.register(os._exit, 2 if isinstance(error, UserError | OSError) else 1)
        raise


def _options(address: str | None, count: int | None, index: int | None) -> dict[str, Any]:
    options: dict[str, Any] = {"heartbeat_timeout_seconds": _HEARTBEAT_SECONDS}
    if address and not address.rpartition(":")[2].isdigit():
        raise UserError(f"--coordinator_address must be host:port, not {address!r}.")
    if address and address.startswith(_LOOPBACK):
        options["coordinator_bind_address"] = address  # By default it listens on every interface.
    if address and count is not None and index is not None:
        require_number("--process_count", count, int, least=1)
        require_number("--process_index", index, int, least=0, most=count - 1)
        # As with T5X, a process then takes all the devices that it can see.
        options["cluster_detection_method"] = "deactivate"
    return options
