"""How much memory a device has and a program needs, and what to say when it is too little."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax

from ringkas.devices.host_memory import host_memory
from ringkas.errors import UserError


def device_memory() -> int:
    """Returns the bytes that each device has. CPU devices share the host's."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats.get("bytes_limit") or host_memory() // jax.local_device_count()


def needed_memory(program: jax.stages.Compiled) -> int:
    """Returns the bytes that a program needs on each device, by the compiler's count."""
    sizes = program.memory_analysis()
    assert sizes
    results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + results


def scratch_memory(program: jax.stages.Compiled) -> int:
    """Returns the bytes that a program needs beside its arguments and results."""
    sizes = program.memory_analysis()
    assert sizes
    return sizes.temp_size_in_bytes


def bytes_per_device(tree: Any) -> int:
    leaves = jax.tree.leaves(tree)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)


def require_memory(subject: str, needed: int) -> None:
    """Raises MemoryError if a device has less. A CPU would not refuse, and be killed later."""
    if needed > (available := device_memory()):
        raise MemoryError(f"{subject} needs {needed / 1e9:.1f} GB of {available / 1e9:.1f} GB")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(
        sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Out of memory")
    )


@contextlib.contextmanager
def memory_explained(advice: str) -> Iterator[None]:
    """Turns a failed allocation in the block into a `UserError` with this advice.

    The innermost block's advice wins, as it knows what was being done.
    """
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        reason = str(error).partition("\n")[0][:200] or "an allocation failed"
        raise UserError(f"The device has too little memory ({reason}). {advice}") from error
