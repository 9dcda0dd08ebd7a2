"""Dropout whose masks are a hash of the seed, the layer and the element's index.

On a CPU that is far cheaper than JAX's generators, and a mask is the same on any mesh.
"""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array


@struct.dataclass
class Dropout:
    seed: Array | None = None  # [2] uint32
    rate: float = struct.field(pytree_node=False, default=0.0)
    part: Array | int = 0  # Of a batch that is cut into equal runs of rows.

    @classmethod
    def from_key(cls, key: Array, rate: float, part: Array | int = 0) -> "Dropout":
        return cls(jax.random.bits(key, (2,), jnp.uint32), rate, part)

    def __call__(self, x: Array, *site: str) -> Array:
        """Drops elements of `x`. Each `site` gets a mask of its own."""
        if self.seed is None or self.rate == 0:
            return x
        salt = np.uint32(zlib.crc32("/".join(site).encode()))
        index = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        # The seed enters twice, or two sites' masks would be shifted copies of one sequence.
        first, second = _mix(self.seed ^ salt)
        first += jnp.uint32(self.part) * np.uint32(x.size % 2**32)
        bits = _mix(_mix(index + first) ^ second)
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x / (1 - self.rate), 0)


NO_DROPOUT = Dropout()


def _mix(x: Array) -> Array:
    """A bijection in which every input bit reaches the high bits, with MurmurHash3's constants."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
