"""Joins the processes of a multi-host job, and keeps them in step. With one, nothing waits."""

import atexit
import contextlib
import itertools
import logging
import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from ringkas.errors import UserError, require_number

_HEARTBEAT_SECONDS = 30
_LOOPBACK = ("localhost:", "127.", "[::1]:")
# Preparing a corpus may take hours. A process that dies is noticed by its missing heartbeat.
_BARRIER_TIMEOUT_MS = 24 * 3600 * 1000
_barrier_ids = itertools.count()


@contextlib.contextmanager
def join_cluster(address: str | None, count: int | None, index: int | None) -> Iterator[None]:
    """Runs the block as process `index` of `count`. JAX finds what is None in Slurm or a pod."""
    # JAX's handler would swallow SIGTERM. The training loop sets its own, which saves first.
    jax.config.update("jax_enable_preemption_service", False)
    # Only process 0 writes the compilation cache. If it alone finds a program there, the other
    # GPU hosts would wait forever for its share of the autotuning.
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_gpu_shard_autotuning" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_shard_autotuning=false".lstrip()
    try:
        jax.distributed.initialize(address, count, index, **_options(address, count, index))
    except ValueError as error:
        raise UserError(
            f"Found no cluster to join ({error}). Outside Slurm and TPU pods, give "
            "--coordinator_address, --process_count and --process_index."
        ) from error
    if not is_primary_host():
        logging.getLogger("ringkas").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:
        # JAX would wait at exit for the others, which may be waiting for this one.
        atexit.register(os._exit, 2 if isinstance(error, UserError | OSError) else 1)
        raise


def is_primary_host() -> bool:
    """Whether this is process 0, which writes the logs and the run's description."""
    return jax.process_index() == 0


def barrier() -> None:
    """Returns once every process has called it.

    Call it between slow host work and the next collective, which would time out after 30 s.
    """
    key = f"ringkas_{next(_barrier_ids)}"
    ocp.multihost.get_barrier_sync_fn()(key=key, timeout_ms=_BARRIER_TIMEOUT_MS)


def on_all_hosts(number: int) -> list[int]:
    """Returns each process's `number`, so that all can make the same decision."""
    if jax.process_count() == 1:
        return [number]
    barrier()
    words = multihost_utils.process_allgather(np.array([number], np.int64).view(np.int32))
    return words.view(np.int64).ravel().tolist()


@contextlib.contextmanager
def primary_host_first() -> Iterator[None]:
    """Runs the block on process 0, then on the others, and returns when all have finished it."""
    if not is_primary_host():
        barrier()
    yield
    if is_primary_host():
        barrier()
    barrier()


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
