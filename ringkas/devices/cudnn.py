"""cuDNN's fused attention, which never stores the scores, and a check of it on this device."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.devices.attention import AttentionMask, KeyValue, Segment, Window
from ringkas.devices.backend import Backend
from ringkas.devices.memory import is_out_of_memory

_logger = logging.getLogger(__name__)
_MOST_FEATURES = 128  # In a head. Only some GPUs take more.
_TOLERANCE = 0.03  # Of an array's largest element. bfloat16's own rounding gives about 0.01.
_FILLED = 1.0, 0.53, 0.04  # The check's sequences take these shares of the length, in turn.
DETERMINISM = "xla_gpu_exclude_nondeterministic_ops"

_Attend = Callable[[Array, Array, Segment], Array]


class Call(NamedTuple):
    """What cuDNN chooses a kernel by, on one device."""

    queries: tuple[int, ...]  # [sequences, length, heads, head_dim]
    keys: tuple[int, ...]
    has_bias: bool = False
    window: Window = Window()


def can_fuse(queries: Array, segments: Sequence[Segment]) -> bool:
    (kv, mask), *others = segments
    _, count, _, head_dim = queries.shape
    keys = kv.keys.shape[1]
    has_shape = head_dim <= _MOST_FEATURES and head_dim % 8 == 0 and count % 2 == keys % 2 == 0
    is_causal = mask.window.after == 0 and mask.query_positions is None
    # A mask would become a bias as large as the scores, for which JAX gives no gradient.
    has_mask = mask.visible is not None or not (is_causal or mask.window == Window())
    return has_shape and not others and not has_mask


def attend(queries: Array, lengths: Array, segment: Segment) -> Array:
    """Returns the attention of [sequences, queries, heads, head_dim]. Padding is undefined."""
    kv, mask = segment
    return jax.nn.dot_product_attention(
        queries,
        kv.keys,
        kv.values,
        bias=None if mask.bias is None else mask.bias.astype(queries.dtype),
        scale=1.0,
        is_causal=mask.window.after == 0,
        local_window_size=None if mask.window.before is None else (mask.window.before, 0),
        query_seq_lengths=lengths,
        key_value_seq_lengths=mask.key_lengths,
        implementation="cudnn",
    )


def works(call: Call, compiler_options: Mapping[str, Any]) -> bool:
    """Runs the kernel at this shape, and warns if it fails, is wrong or does not repeat itself."""
    problem = _problem(call, tuple(compiler_options.items()))
    if problem:
        _warn_once(problem)
    return not problem


@functools.cache
def _warn_once(problem: str) -> None:
    _logger.warning(
        "cuDNN's fused attention %s, so there this job uses plain attention, which is slower and "
        "needs more memory. Hardware.attention=plain or fused skips this check.",
        problem,
    )


@functools.cache
def _problem(call: Call, options: tuple[tuple[str, Any], ...]) -> str | None:
    def run_twice() -> Any:
        seed = np.uint32(0)
        program = jax.jit(functools.partial(_compare, call)).lower(seed).compile(dict(options))
        return jax.device_get([program(seed), program(seed)])

    try:
        with ThreadPoolExecutor(1) as thread:  # The caller's own may be tracing.
            (errors, checksums), (_, again) = thread.submit(run_twice).result()
    except Exception as error:  # Drivers, cuDNN and XLA each fail in ways of their own.
        if is_out_of_memory(error):  # Plain attention would need still more.
            return None
        first_line = str(error).partition("\n")[0]
        return f"failed ({first_line[:200]})"
    if not all(error <= _TOLERANCE for error in errors):
        return "gave other results than plain attention"
    if checksums != again and (DETERMINISM, True) in options:
        return "gave other bits the second time, and a restart would not be exact"
    return None


def _compare(call: Call, seed: Array) -> tuple[list[Array], list[Array]]:
    """Returns the error and a checksum of the kernel's output and of each gradient.

    Plain attention runs on the first few sequences only, as it needs far more memory.
    """
    sequences, length, heads, head_dim = call.queries
    keys = iter(jax.random.split(jax.random.key(seed), 5))

    def activation(shape: tuple[int, ...]) -> Array:
        return (jax.random.normal(next(keys), shape) * head_dim**-0.25).astype(jnp.bfloat16)

    queries, k, v, upstream = map(activation, (call.queries, call.keys, call.keys, call.queries))
    bias = jax.random.normal(next(keys), (1, heads, length, call.keys[1]))
    operands = queries, k, v, bias if call.has_bias else None
    few = min(sequences, len(_FILLED))

    def plain(queries: Array, lengths: Array, segment: Segment) -> Array:
        return Backend("bfloat16", "bfloat16").attend_padded(queries, lengths, [segment])

    def first_few(tree: Any) -> Any:
        return jax.tree.map(lambda x: x[:few], tree)

    of_few = jnp.where(jnp.arange(sequences)[:, None, None, None] < few, upstream, 0)
    actual = first_few(_results(attend, call.window, operands, of_few))
    expected = _results(plain, call.window, first_few(operands), first_few(upstream))
    whole = _results(attend, call.window, operands, upstream)
    return (
        [abs(a - b).max() / abs(b).max() for a, b in zip(actual, expected, strict=True)],
        [lax.bitcast_convert_type(x, jnp.uint32).sum() for x in whole],
    )


def _results(attention: _Attend, window: Window, operands: Any, upstream: Array) -> list[Array]:
    """Returns the output and the gradients in float32, with 0 on the padding."""

    def lengths(x: Array) -> np.ndarray:
        return np.ceil(np.resize(_FILLED, len(x)) * x.shape[1]).astype(np.int32)

    def cleared(x: Array) -> Array:
        is_real = jnp.arange(x.shape[1]) < lengths(x)[:, None]
        return jnp.where(is_real[..., None, None], x, 0)

    def forward(queries: Array, keys: Array, values: Array, bias: Array | None) -> Array:
        mask = AttentionMask(bias=bias, window=window, key_lengths=jnp.asarray(lengths(keys)))
        segment = Segment(KeyValue(cleared(keys), cleared(values)), mask)
        return cleared(attention(cleared(queries), jnp.asarray(lengths(queries)), segment))

    output, backward = jax.vjp(forward, *operands)
    return [x.astype(jnp.float32) for x in jax.tree.leaves((output, backward(upstream)))]
