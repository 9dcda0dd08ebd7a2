"""What differs on a GPU: when attention is cuDNN's, XLA's options, and JAX's share of memory."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding

from ringkas.devices import cudnn, partitioning
from ringkas.devices.attention import Segment
from ringkas.devices.backend import Backend
from ringkas.errors import UserError

# Heads are split as the keys' are, of which there may be fewer.
_QKV_AXES = "batch", "tokens", "heads", "head_dim"
_SMALL_CALL = cudnn.Call(queries=(3, 144, 2, 64), keys=(3, 144, 2, 64))
_COMPILER_OPTIONS = {
    # No kernel adds with atomics, and none is chosen by timing it.
    cudnn.DETERMINISM: True,
    # Triton's matmuls would then get the first tiling in a list. cuBLAS needs no timing.
    "xla_gpu_enable_triton_gemm": False,
    # Merging the matmuls that share an input would copy their gradients into one array.
    "xla_gpu_dot_merger_threshold_mb": 0,
}
_MEMORY_SHARES = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"
_MOST_SHARE = 0.95  # JAX takes 0.75. CUDA and its libraries need the rest.


@dataclass(frozen=True)
class GpuBackend(Backend):
    fused_attention: bool = False
    checks_kernel: bool = False  # Whether each shape is tried before it is fused.

    @staticmethod
    def has_bfloat16() -> bool:
        # NVIDIA's is a version such as "8.0"; AMD's is a name such as "gfx90a".
        major = str(jax.local_devices()[0].compute_capability).partition(".")[0]
        return not major.isdigit() or int(major) >= 8

    def with_attention(self, choice: str) -> Self:
        if choice == "fused" and self.activation_dtype != "bfloat16":
            raise UserError("Hardware.attention is fused, which needs bfloat16. Use auto.")
        can_fuse = choice == "auto" and self.activation_dtype == "bfloat16"
        if can_fuse and cudnn.works(_SMALL_CALL, self.compiler_options()):
            return dataclasses.replace(self, fused_attention=True, checks_kernel=True)
        return dataclasses.replace(self, fused_attention=choice == "fused", checks_kernel=False)

    @property
    def max_tiers(self) -> int:
        """The fused kernel skips padding by itself."""
        return 1 if self.fused_attention else super().max_tiers

    def compiler_options(self) -> dict[str, Any]:
        given = os.environ.get("XLA_FLAGS", "")
        return {name: value for name, value in _COMPILER_OPTIONS.items() if name not in given}

    def ways_to_more_memory(self) -> list[str]:
        # JAX refuses to start if both are set.
        name = next((name for name in _MEMORY_SHARES if os.environ.get(name)), _MEMORY_SHARES[0])
        is_lower = float(os.environ.get(name) or 0) < _MOST_SHARE
        return [f"{name}={_MOST_SHARE} in the environment"] if is_lower else []

    def logsumexp(self, logits: Array) -> Array:
        """Finds the maximum and the sum in one pass (Milakov and Gimelshein, 2018)."""

        def merge(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
            (peak, total), (other_peak, other_total) = one, other
            shrink = jnp.exp(-jnp.abs(peak - other_peak))
            is_higher = peak > other_peak
            merged = jnp.where(
                is_higher, total + shrink * other_total, shrink * total + other_total
            )
            return jnp.maximum(peak, other_peak), merged

        nothing = np.finfo(np.float32).min, np.float32(0)
        peak, total = jax.lax.reduce((logits, jnp.ones_like(logits)), nothing, merge, [1])
        return peak + jnp.log(total)

    def attend_padded(self, queries: Array, lengths: Array, segments: Sequence[Segment]) -> Array:
        if not self._fuses(queries, segments):
            return super().attend_padded(queries, lengths, segments)
        (segment,) = segments
        if self.mesh is None:
            return cudnn.attend(queries, lengths, segment)
        # Each device runs the one-device kernel that was checked, on its own sequences and heads.
        spec: Any = functools.partial(partitioning.partition_spec, self.mesh)
        kv, mask = segment
        qkv = spec(_QKV_AXES, kv.keys.shape)
        by_sequence = spec(("batch",), lengths.shape)
        bias = None if mask.bias is None else spec(("shared", "heads"), mask.bias.shape[:2])
        of_mask = dataclasses.replace(mask, bias=bias, key_lengths=by_sequence)
        specs = qkv, by_sequence, Segment(qkv, of_mask)
        return jax.shard_map(
            cudnn.attend, mesh=self.mesh, in_specs=specs, out_specs=qkv, check_vma=False
        )(queries, lengths, segment)

    def _fuses(self, queries: Array, segments: Sequence[Segment]) -> bool:
        if not (self.fused_attention and cudnn.can_fuse(queries, segments)):
            return False
        ((kv, mask),) = segments
        of_queries, of_keys = queries.shape, kv.keys.shape
        if self.mesh is not None:
            spec = partitioning.partition_spec(self.mesh, _QKV_AXES, of_keys)
            on_device = NamedSharding(self.mesh, spec).shard_shape
            of_queries, of_keys = on_device(of_queries), on_device(of_keys)
        call = cudnn.Call(of_queries, of_keys, mask.bias is not None, mask.window)
        return not self.checks_kernel or cudnn.works(call, self.compiler_options())
