"""The most FLOPs that a device does in a second, against which utilisation is reported."""

import time
import timeit
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

# The makers' figures for dense bfloat16 matmuls, in TFLOPs a second, by JAX's `device_kind`.
_PUBLISHED = {
    "NVIDIA A100-SXM4-40GB": 312,
    "NVIDIA A100-SXM4-80GB": 312,
    "NVIDIA A100-PCIE-40GB": 312,
    "NVIDIA A100 80GB PCIe": 312,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H100 PCIe": 756,
    "NVIDIA H200": 989,
    "NVIDIA L4": 121,
    "NVIDIA L40S": 362,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v6 lite": 918,
}
_LONG_ENOUGH = 0.004  # Seconds, for a matmul's time to outweigh that of starting it.


def published_flops(device_kind: str, dtype: str) -> float | None:
    known = dtype == "bfloat16" and device_kind in _PUBLISHED
    return _PUBLISHED[device_kind] * 1e12 if known else None


def measured_flops(
    matmul: Callable[[Array, Array], Array],
    dtype: str,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Returns the rate of the fastest of a few large matmuls."""
    multiply = jax.jit(lambda x: matmul(x, x))

    def fastest(x: Array) -> float:
        timer = timeit.Timer(lambda: multiply(x).block_until_ready(), timer=clock)
        return min(timer.repeat(repeat=3, number=1))

    size, seconds = 512, 0.0
    while seconds < _LONG_ENOUGH:
        size *= 2
        # Not zeros, which a GPU multiplies faster.
        square = np.random.default_rng(0).random((size, size), np.float32)
        seconds = fastest(jax.device_put(square.astype(dtype)))
    return 2 * size**3 / seconds
