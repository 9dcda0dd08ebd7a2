"""What XLA's CPU kernels need to run fast: layouts, transposed kernels and small batches."""

import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from loky import cpu_count

from ringkas.devices.attention import Segment
from ringkas.devices.backend import DECODE_BATCH, Backend, TransposedKernel, over_rows
from ringkas.devices.host_memory import ScratchBlock
from ringkas.devices.peak_flops import measured_flops

_FEW_ROWS = 96  # Up to this many, a matmul is a decoding step's.
_MIN_STREAM_SLOTS = 8  # Each stream reads all the weights at every step.
_SCRATCH = ScratchBlock()  # The process has one heap.


class CpuBackend(Backend):
    prefers_bfloat16_activations = False  # XLA would widen them again for every operation.
    max_logits = 2**25
    max_microbatch_tokens = 3072  # More at once are no faster, and take more memory.

    def matmul(self, x: Array, kernel: Array | TransposedKernel, dtype: str = "") -> Array:
        plain = super().matmul
        if not isinstance(kernel, TransposedKernel) or math.prod(x.shape[:-1]) > _FEW_ROWS:
            return plain(x, kernel, dtype)

        # XLA repacks the right operand of every matmul, so that should be the small one.
        def swapped(rows: Array) -> Array:
            return _row_major(plain(kernel.value, TransposedKernel(rows), dtype)).T

        return over_rows(swapped, x)

    def attend_cached(self, queries: Array, segments: Sequence[Segment]) -> Array:
        # For a few beams, rounding all the cached keys would cost more than the matmul.
        unrounded = dataclasses.replace(self, dtype="float32", activation_dtype="float32")
        return Backend.attend_cached(unrounded, queries.astype("float32"), segments)

    def softmax(self, scores: Array, mask: Array | float, bias: Array) -> Array:
        # A concatenation's gradient is a few additions. A broadcast's is a far slower reduction.
        for_each = jnp.concatenate([bias] * (len(scores) // len(bias)))
        return over_rows(jax.nn.softmax, scores + (for_each + mask))

    def constrain_layout(self, x: Array) -> Array:
        """XLA's bfloat16 kernels need row-major arrays, or they run at half the speed or fail."""
        return x if self.dtype == "float32" else _row_major(x)

    @staticmethod
    def has_bfloat16() -> bool:
        info = Path("/proc/cpuinfo")
        flags = info.read_text().split() if info.exists() else []
        return "avx512_bf16" in flags or "amx_bf16" in flags

    def peak_flops(self) -> float:
        """Counts this process's CPU time, which other work on the machine does not lengthen."""
        cores = cpu_count() / jax.local_device_count()
        return cores * measured_flops(self.matmul, self.dtype, time.process_time)

    def before_step(self, state: Any, scratch_bytes: int) -> None:
        jax.block_until_ready(state)  # A queued step would hold its scratch memory meanwhile.
        _SCRATCH.make_room(scratch_bytes)

    @property
    def cache_dtype(self) -> str:
        return "float32"  # To write one bfloat16 element, XLA would widen the whole array.

    def decode_batch_size(self, fitting: float) -> int:
        return DECODE_BATCH

    def decode_streams(self, slots: int) -> int:
        """One search's small steps leave cores idle. Several devices must keep one order."""
        if jax.device_count() > 1:
            return 1
        return max(1, min(cpu_count(), slots // _MIN_STREAM_SLOTS))

    def prepare_kernel(self, kernel: Array, for_decoder: bool) -> Array | TransposedKernel:
        rounded = kernel.astype(self.dtype)
        return TransposedKernel(rounded.T) if for_decoder else rounded


def _row_major(x: Array) -> Array:
    """Flattens `x` behind a barrier, which leaves XLA no other layout to choose."""
    return lax.optimization_barrier(x.reshape(-1)).reshape(x.shape)
