"""What differs on a GPU: cuDNN's fused attention, which never stores the attention scores."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ringkas.devices import partitioning
from ringkas.devices.attention import AttentionMask, KeyValue, Packing, Segment, Window
from ringkas.devices.backend import Backend
from ringkas.errors import UserError

_logger = logging.getLogger(__name__)
_HEAD_DIM = 64  # Every listed model's. The kernel is checked, and so used, only for this size.
_TOLERANCE = 0.03  # Of an array's largest element. bfloat16's own rounding gives about 0.01.
_MEMORY_SHARES = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"
_MOST_SHARE = 0.95  # JAX takes 0.75. CUDA and its libraries need the rest.


@dataclass(frozen=True)
class GpuBackend(Backend):
    fused_attention: bool = False

    @staticmethod
    def has_bfloat16() -> bool:
        # NVIDIA's is a version such as "8.0"; AMD's is a name such as "gfx90a".
        major = str(jax.local_devices()[0].compute_capability).partition(".")[0]
        return not major.isdigit() or int(major) >= 8

    def with_attention(self, choice: str) -> Self:
        if choice == "fused" and self.activation_dtype != "bfloat16":
            raise UserError("Hardware.attention is fused, which needs bfloat16. Use auto.")
        can_fuse = choice == "auto" and self.activation_dtype == "bfloat16"
        fused = choice == "fused" or (can_fuse and _fused_kernel_works())
        return dataclasses.replace(self, fused_attention=fused)

    @property
    def max_tiers(self) -> int:
        """The fused kernel skips padding by itself."""
        return 1 if self.fused_attention else super().max_tiers

    def compiler_options(self) -> dict[str, Any]:
        return {"xla_gpu_exclude_nondeterministic_ops": True}

    def ways_to_more_memory(self) -> list[str]:
        # JAX refuses to start if both are set.
        name = next((name for name in _MEMORY_SHARES if os.environ.get(name)), _MEMORY_SHARES[0])
        is_lower = float(os.environ.get(name) or 0) < _MOST_SHARE
        return [f"{name}={_MOST_SHARE} in the environment"] if is_lower else []

    def attend_padded(self, queries: Array, lengths: Array, segments: Sequence[Segment]) -> Array:
        if not (self.fused_attention and _can_fuse(queries, segments)):
            return super().attend_padded(queries, lengths, segments)
        ((kv, mask),) = segments
        if self.mesh is None:
            return _fused_attention(queries, lengths, kv, mask)
        # Each device runs the one-device kernel that was checked, on its own sequences and heads.
        spec: Any = functools.partial(partitioning.partition_spec, self.mesh)
        qkv = spec(("batch", "tokens", "heads", "head_dim"), queries.shape)
        by_sequence = spec(("batch",), lengths.shape)
        bias = None if mask.bias is None else spec(("shared", "heads"), mask.bias.shape[:2])
        specs = qkv, by_sequence, qkv, dataclasses.replace(mask, bias=bias, key_lengths=by_sequence)
        return jax.shard_map(
            _fused_attention, mesh=self.mesh, in_specs=specs, out_specs=qkv, check_vma=False
        )(queries, lengths, kv, mask)


def _can_fuse(queries: Array, segments: Sequence[Segment]) -> bool:
    """Whether this is the kind of attention that the kernel was checked on."""
    (kv, mask), *others = segments
    _, count, heads, head_dim = queries.shape
    _, keys, key_heads, _ = kv.keys.shape
    has_shape = head_dim == _HEAD_DIM and key_heads == heads and count % 2 == 0 and keys % 2 == 0
    # A mask would become a bias as large as the scores. Only short targets have one.
    return has_shape and not others and mask.visible is None and mask.window == Window()


def _fused_attention(queries: Array, lengths: Array, kv: Any, mask: AttentionMask) -> Array:
    return jax.nn.dot_product_attention(
        queries,
        kv.keys,
        kv.values,
        bias=None if mask.bias is None else mask.bias.astype(queries.dtype),
        scale=1.0,
        query_seq_lengths=lengths,
        key_value_seq_lengths=mask.key_lengths,
        implementation="cudnn",
    )


@functools.cache
def _fused_kernel_works() -> bool:
    """Compares the kernel with plain attention, in values and all gradients. It warns if not."""
    expected = _check_results(GpuBackend("bfloat16", "bfloat16"))
    try:
        actual = _check_results(GpuBackend("bfloat16", "bfloat16", fused_attention=True))
    except Exception as error:  # Drivers, cuDNN and XLA each fail in ways of their own.
        first_line = str(error).partition("\n")[0]
        problem = f"failed ({first_line[:200]})"
    else:
        pairs = zip(actual, expected, strict=True)
        if all(np.abs(a - b).max() <= _TOLERANCE * np.abs(b).max() for a, b in pairs):
            return True
        problem = "gave other results than plain attention"
    _logger.warning(
        "cuDNN's fused attention %s, so this job uses plain attention, which is slower and needs "
        "more memory. Hardware.attention=plain skips this check.",
        problem,
    )
    return False


def _check_results(backend: Backend) -> list[np.ndarray]:
    """Returns outputs and gradients of self-attention with a bias and of cross-attention."""
    random, heads = np.random.default_rng(0), 2

    def activation(length: int) -> Any:
        return random.normal(0, 0.5, (3, length, heads, _HEAD_DIM)).astype(jnp.bfloat16)

    def packing(*lengths: int) -> Packing:
        return Packing.of_mask(jnp.arange(max(lengths)) < jnp.array(lengths)[:, None])

    def attend(encoder: Array, decoder: Array, kv: KeyValue, bias: Array) -> tuple[Array, Array]:
        source, target = packing(144, 77, 5), packing(3, 20, 11)
        return (
            backend.attend(encoder, [Segment(kv, AttentionMask(source, source, bias=bias))]),
            backend.attend(decoder, [Segment(kv, AttentionMask(target, source))]),
        )

    @jax.jit
    def results(encoder: Array, decoder: Array, kv: KeyValue, bias: Array, upstream: Any) -> Any:
        outputs, backward = jax.vjp(attend, encoder, decoder, kv, bias)
        return outputs, backward(upstream)

    arrays = results(
        bias=random.normal(size=(1, heads, 144, 144)).astype(np.float32),
        encoder=activation(144),
        decoder=activation(20),
        kv=KeyValue(activation(144), activation(144)),
        upstream=(activation(144), activation(20)),
    )
    return [np.asarray(x, np.float32) for x in jax.tree.leaves(arrays)]
