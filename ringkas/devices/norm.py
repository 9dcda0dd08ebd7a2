"""An RMS norm with a rounded result, whose gradient needs only that result."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

_LEAST_SCALE = 1e-12  # It acts as 0 does, and the gradient can divide by it.


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def rounded_rms_norm(rows: Array, scale: Array, epsilon: float, dtype: str) -> Array:
    """Normalises float32 [rows, features], and returns them in `dtype`.

    The next matmul keeps the result for its own gradient. So the norm keeps nothing more, where
    automatic differentiation would keep the input, at twice the size, and read it three times.
    """
    return _forward(rows, scale, epsilon, dtype)[0]


def _forward(
    rows: Array, scale: Array, epsilon: float, dtype: str
) -> tuple[Array, tuple[Array, ...]]:
    scale = jnp.where(jnp.abs(scale) < _LEAST_SCALE, _LEAST_SCALE, scale)
    inverse_rms = lax.rsqrt(jnp.mean(rows * rows, axis=-1, keepdims=True) + epsilon)
    result = (rows * inverse_rms * scale).astype(dtype)
    return result, (result, inverse_rms, scale)


def _backward(_: float, __: str, saved: tuple[Array, ...], gradient: Array) -> tuple[Array, Array]:
    result, inverse_rms, scale = saved
    result, gradient = result.astype(jnp.float32), gradient.astype(jnp.float32)
    product = gradient * result
    along_row = jnp.mean(product, axis=-1, keepdims=True)
    of_rows = inverse_rms * (gradient * scale - result / scale * along_row)
    return of_rows, product.sum(axis=0) / scale


rounded_rms_norm.defvjp(_forward, _backward)
