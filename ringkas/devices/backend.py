"""`matmul` and `attend` in plain XLA, and the other choices that depend on the platform.

TPUs use `Backend` as it is. `cpu.py` and `gpu.py` override what differs there.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from ringkas.devices import partitioning
from ringkas.devices.attention import KVCache, Segment
from ringkas.devices.peak_flops import measured_flops, published_flops
from ringkas.errors import UserError

_MASKED = -1e9  # Finite, so that a row of padding is not NaN.
DECODE_BATCH = 16  # Articles on a device, unless it gains by more.
_MOST_DECODED = 256


class TransposedKernel(NamedTuple):
    """A weight matrix stored as [out, in], such as an embedding table that gives the logits."""

    value: Array


def over_rows(function: Callable[[Array], Array], x: Array) -> Array:
    """Applies a function of the last axis, such as a norm, with `x` reshaped to a matrix.

    XLA can take ten times as long to reduce an array that has an axis of size 1.
    """
    return function(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)


@dataclass(frozen=True)
class Backend:
    """Matmuls round their operands to `dtype`, sum in float32, and return `activation_dtype`.

    The residual stream, norms, softmax, logits and the optimizer are always in float32.
    """

    dtype: str = "float32"
    activation_dtype: str = "float32"
    mesh: Mesh | None = None  # None on one device.
    fully_sharded: bool = False  # Whether kernels arrive split over the mesh's data axis.

    prefers_bfloat16_activations: ClassVar[bool] = True
    max_logits: ClassVar[int] = 2**28  # How many the loss may hold at a time on each device.
    # Above this many tokens on a device, a microbatch is split further.
    max_microbatch_tokens: ClassVar[float] = math.inf

    def on_mesh(self, mesh: Mesh, fully_sharded: bool = False) -> Self:
        if mesh.size == 1:
            return self
        return dataclasses.replace(self, mesh=mesh, fully_sharded=fully_sharded)

    def with_attention(self, choice: str) -> Self:
        """Returns the backend for a value of `Hardware.attention`."""
        if choice == "fused":
            raise UserError("Hardware.attention is fused, which needs an NVIDIA GPU. Use auto.")
        return self

    def matmul(self, x: Array, kernel: Array | TransposedKernel, dtype: str = "") -> Array:
        """Returns [..., in] @ [in, out], in `dtype` or else as an activation."""
        transposed = isinstance(kernel, TransposedKernel)
        matrix = kernel.value if isinstance(kernel, TransposedKernel) else kernel
        return over_rows(lambda rows: self._dot(rows, matrix, dtype, transposed), x)

    def attend(self, queries: Array, segments: Sequence[Segment]) -> Array:
        """Returns softmax(queries @ keys + bias) @ values, as [batch, tokens, heads, head_dim].

        One softmax covers all the segments' keys. Consecutive heads may share keys and values.
        """
        packing = segments[0].mask.queries
        if packing is None:
            return self.attend_cached(queries, segments)
        lengths = packing.tier_lengths()
        unpacked = [segment.unpack() for segment in segments]
        outputs = [
            self.attend_padded(tier, lengths[i], [segment[i] for segment in unpacked])
            for i, tier in enumerate(packing.unpack(queries))
        ]
        return packing.pack(outputs)

    def attend_padded(self, queries: Array, lengths: Array, segments: Sequence[Segment]) -> Array:
        """Returns one tier's attention, as [sequences, queries, heads, head_dim]."""
        return Backend.attend_cached(self, queries, segments)

    def attend_cached(self, queries: Array, segments: Sequence[Segment]) -> Array:
        """Returns the attention of [batch, queries, heads, head_dim], in that shape."""
        batch, count, heads, head_dim = queries.shape
        caches = [kv if isinstance(kv, KVCache) else KVCache.of(kv) for kv, _ in segments]
        lengths = [cache.keys.shape[-1] for cache in caches]
        # The heads that share keys count as more queries, so no key is copied.
        grouped = queries.swapaxes(1, 2).reshape(batch, caches[0].keys.shape[1], -1, head_dim)
        scores = _joined([self._dot(grouped, cache.keys, dtype="float32") for cache in caches])

        masks = [segment.mask for segment in segments]
        visible = _joined([each.build(count, n) for each, n in zip(masks, lengths, strict=True)])
        bias = jnp.zeros((1, 1, 1, 1)) if masks[0].bias is None else masks[0].bias
        weights = self.softmax(
            scores.reshape(batch, heads, count, -1),
            mask=jnp.where(visible, 0.0, _MASKED)[:, None],
            bias=bias,
        )

        parts = lax.split(weights.reshape(scores.shape), lengths, axis=3)
        outputs = map(self._dot, parts, [cache.values for cache in caches])
        attended = functools.reduce(jnp.add, outputs)
        return attended.reshape(batch, heads, count, head_dim).swapaxes(1, 2)

    def softmax(self, scores: Array, mask: Array | float, bias: Array) -> Array:
        return jax.nn.softmax(scores + (bias + mask))

    def logsumexp(self, logits: Array) -> Array:
        """Maps [tokens, vocab] to [tokens]."""
        return jax.nn.logsumexp(logits, -1)

    def _dot(self, left: Array, right: Array, dtype: str = "", transposed: bool = False) -> Array:
        left, right = self.as_activation(left), self.as_activation(right)
        return _dot(self, left, right, transposed, dtype or self.activation_dtype)

    def as_activation(self, x: Array) -> Array:
        """Rounds `x` if activations are in bfloat16. Its gradient is then rounded too."""
        return x if self.activation_dtype == "float32" else x.astype(self.activation_dtype)

    def constrain_layout(self, x: Array) -> Array:
        """Returns a matmul's operand or result in the memory layout that the platform needs."""
        return x

    def shard(self, x: Array, last_axis: str = "embed") -> Array:
        """Constrains the sharding of a [batch, tokens, features] activation and its gradient."""
        return partitioning.constrain(x, self.mesh, ("batch", "tokens", last_axis))

    def gather(self, kernel: Any, axes: tuple[str, str]) -> Any:
        """All-gathers a fully sharded kernel, after rounding it, which halves what is sent."""
        if not self.fully_sharded:
            return kernel
        rounded = self.as_activation(kernel)
        rounded = partitioning.constrain(rounded, self.mesh, axes, fully_sharded=True)
        return partitioning.constrain(rounded, self.mesh, axes)

    @staticmethod
    def has_bfloat16() -> bool:
        """Whether the hardware multiplies bfloat16 natively. Emulated, it is slower."""
        return True

    # Training

    @property
    def max_tiers(self) -> int:
        """To how many different lengths attention may pad a batch's sources."""
        return 3

    def compiler_options(self) -> dict[str, Any]:
        """Returns XLA's options for a training step, which must always give the same bits."""
        return {}

    def ways_to_more_memory(self) -> list[str]:
        """Returns the settings that would give this process more of the device's memory."""
        return []

    def before_step(self, state: Any, scratch_bytes: int) -> None:
        """Prepares the device for a training step on `state`."""

    def peak_flops(self) -> float:
        """Returns the most FLOPs that a device does in a second, in matmuls of `dtype`."""
        kind = jax.local_devices()[0].device_kind
        return published_flops(kind, self.dtype) or measured_flops(self.matmul, self.dtype)

    # Decoding

    @property
    def cache_dtype(self) -> str:
        return self.dtype

    def decode_batch_size(self, fitting: float) -> int:
        """Returns how many articles a device decodes at once, of so many that would fit.

        A step reads all the weights, however few its articles are.
        """
        return 2 ** int(math.log2(min(max(fitting, DECODE_BATCH), _MOST_DECODED)))

    def decode_streams(self, slots: int) -> int:
        """Returns how many concurrent searches should share this many slots."""
        return 1

    def prepare_kernel(self, kernel: Array, for_decoder: bool) -> Array | TransposedKernel:
        """Returns a kernel in the form that `matmul` reads fastest, for use in many steps."""
        return kernel.astype(self.dtype)


def _joined(parts: Sequence[Array]) -> Array:
    """Concatenates along the last axis, and broadcasts the others."""
    shape = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(x, (*shape, x.shape[-1])) for x in parts], axis=-1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3, 4))
def _dot(backend: Backend, left: Array, right: Array, transpose_right: bool, dtype: str) -> Array:
    """Returns [..., m, k] @ [..., k, n]. Its gradient rounds its operands as it does itself."""
    return _dot_forward(backend, left, right, transpose_right, dtype)[0]


def _dot_forward(
    backend: Backend, left: Array, right: Array, transpose_right: bool, dtype: str
) -> tuple[Array, tuple[Array, Array]]:
    # An operand that was rounded beforehand has its layout, and a constraint would copy it.
    left = left if left.dtype == backend.dtype else _rounded(backend, left)
    right = right if right.dtype == backend.dtype else _rounded(backend, right)
    return _dot_general(backend, left, right, transpose_right, dtype), (left, right)


def _dot_backward(
    backend: Backend, transpose_right: bool, _: str, operands: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    def dot(left: Array, right: Array, transpose_right: bool = False) -> Array:
        return _dot_general(backend, left, right, transpose_right, backend.activation_dtype)

    left, right = operands
    gradient = _rounded(backend, gradient)
    left_gradient = dot(gradient, right, not transpose_right)
    first, second = (gradient, left) if transpose_right else (left, gradient)
    if first.ndim > 2 and first.size >= 2 * second.size:
        # Transpose the smaller one: attention weights are far larger than the values.
        return left_gradient, dot(_rounded(backend, second.mT), first).mT
    return left_gradient, dot(_rounded(backend, first.mT), second)


def _dot_general(
    backend: Backend, left: Array, right: Array, transpose_right: bool, dtype: str
) -> Array:
    batch = tuple(range(left.ndim - 2))
    contracted = (left.ndim - 1,), (right.ndim - (1 if transpose_right else 2),)
    # Without HIGHEST, accelerators quietly round float32 operands too.
    precision = lax.Precision.HIGHEST if left.dtype == jnp.float32 else None
    result = lax.dot_general(
        left, right, (contracted, (batch, batch)), precision, preferred_element_type=dtype
    )
    return backend.constrain_layout(result)


def _rounded(backend: Backend, x: Array) -> Array:
    return backend.constrain_layout(x.astype(backend.dtype))


_dot.defvjp(_dot_forward, _dot_backward)
