"""Matrix products in a chosen precision. Everything between the products stays in float32."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, lax

from ringkas.errors import unknown_name

DTYPES = ("auto", "bfloat16", "float32")


def resolve_dtype(name: str) -> str:
    """`auto` is bfloat16 where the hardware multiplies it natively. Emulated, it is slower."""
    if name not in DTYPES:
        raise unknown_name("DTYPE", name, DTYPES)
    if name != "auto":
        return name
    return "bfloat16" if _has_bfloat16(jax.local_devices()[0]) else "float32"


def _has_bfloat16(device: jax.Device) -> bool:
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        return info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(
            info.read_text().split()
        )
    if device.platform == "gpu":
        # NVIDIA's is a version such as "8.0"; AMD's is a name such as "gfx90a".
        major = str(device.compute_capability).partition(".")[0]
        return not major.isdigit() or int(major) >= 8
    return True


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(left: Array, right: Array, dtype: str) -> Array:
    """[..., m, k] @ [..., k, n] with operands rounded to `dtype`, summed in float32."""
    return _multiply(left.astype(dtype), right.astype(dtype))


def _multiply(left: Array, right: Array) -> Array:
    # Without HIGHEST, accelerators quietly round float32 operands too.
    precision = lax.Precision.HIGHEST if left.dtype == jnp.float32 else None
    return jnp.matmul(left, right, precision=precision, preferred_element_type=jnp.float32)


def _forward(left: Array, right: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    left, right = left.astype(dtype), right.astype(dtype)
    return _multiply(left, right), (left, right)


def _backward(dtype: str, operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    left, right = operands
    gradient = gradient.astype(dtype)
    transposed = left.mT
    if jax.default_backend() == "cpu" and left.ndim == 2:
        # XLA's CPU kernels run at half speed on a transposed left operand: make it copy first.
        transposed = lax.optimization_barrier(transposed)
    return _multiply(gradient, right.mT), _multiply(transposed, gradient)


product.defvjp(_forward, _backward)
