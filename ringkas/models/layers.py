"""The layers that every model family is built from."""

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from ringkas.devices.attention import KeyValue, Packing, Segment
from ringkas.devices.backend import Backend, TransposedKernel, over_rows
from ringkas.devices.norm import rounded_rms_norm

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": jax.nn.gelu,
    "exact_gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
}

Path = tuple[str, ...]  # Of a parameter or a module, such as ("encoder", "layers_0", "mlp").
FACTORS = ("lora_a", "lora_b")  # Of an adapter, which `tuning.py` puts beside a frozen matrix.
_DENSE_OUTPUT = "dense_output"


@struct.dataclass
class Dropout:
    """Dropout whose masks are a hash of the token's seed, the call site and the feature's index.

    That is far cheaper than JAX's generators. A token's seed comes from its article and position,
    so its masks are the same however the batch is packed, split or sharded.
    """

    seeds: Array | None = None  # [batch, tokens] uint32
    rate: float = struct.field(pytree_node=False, default=0.0)

    @classmethod
    def create(cls, key: Array, rate: float, numbers: Array, packing: Packing) -> "Dropout":
        """Returns the dropout of packed rows. `numbers`, [batch, sequences], tells them apart."""
        if rate == 0:
            return cls()
        number = packing.for_tokens(numbers).astype(jnp.uint32)
        first, second = jax.random.bits(key, (2,), jnp.uint32)
        article_seeds = _hash(number ^ first)
        token_seeds = _hash(article_seeds + packing.positions.astype(jnp.uint32))
        return cls(token_seeds ^ second, rate)

    def at(self, *site: str) -> "Dropout":
        """Returns a dropout whose masks are independent of any other site's."""
        if self.seeds is None:
            return self
        salt = np.uint32(zlib.crc32("/".join(site).encode()))
        return Dropout(_hash(self.seeds ^ salt), self.rate)

    def __call__(self, x: Array, *site: str) -> Array:
        """Drops features of [batch, tokens, features, ...]. Any further axis shares the mask."""
        seeds = self.at(*site).seeds
        if seeds is None:
            return x
        features = jnp.arange(x.shape[2], dtype=jnp.uint32) * np.uint32(0x9E3779B9)
        keep = _hash(seeds[..., None] + features) >= np.uint32(self.rate * 2**32)
        # In float32, as bfloat16 would round the scale, and so shift the mean.
        scaled = (x.astype(jnp.float32) * (1 / (1 - self.rate))).astype(x.dtype)
        return jnp.where(jnp.expand_dims(keep, range(3, x.ndim)), scaled, 0)


NO_DROPOUT = Dropout()


def _hash(x: Array) -> Array:
    """Mixes every bit of a uint32 into the high bits, with MurmurHash3's constants."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)


def call_layer(layer: nn.Module, remat: bool, dropout: Dropout, *args: Any) -> Any:
    """Returns `layer(dropout, *args)`. A stack's layers are alike, so JAX traces only the first."""
    if layer.is_initializing():
        return layer(dropout, *args)
    module, variables = layer.unbind()
    return _apply_layer(module, remat, variables, dropout.at(*layer.path), *args)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply_layer(layer: nn.Module, remat: bool, *args: Any) -> Any:
    # The dense matmuls are nearly all of a layer's arithmetic, so their results are kept.
    policy = jax.checkpoint_policies.save_only_these_names(_DENSE_OUTPUT)
    apply = jax.checkpoint(layer.apply, policy=policy) if remat else layer.apply
    return apply(*args)


def param_with_axes(module: nn.Module, name: str, init: Callable, axes: Mapping[str, int]) -> Any:
    """Returns a parameter, declared by the logical names and the sizes of its axes."""
    if not module.is_initializing():  # `param` would trace `init` again, to check the shape.
        return module.get_variable("params", name)
    boxed_init = nn.with_logical_partitioning(init, names=tuple(axes))
    return module.param(name, boxed_init, tuple(axes.values()))


def _adapter(module: nn.Module) -> list[Array]:
    """Returns the two factors beside the module's matrix, or nothing if it has no adapter."""
    if not module.has_variable("params", FACTORS[0]):
        return []
    return [jnp.asarray(module.get_variable("params", name)) for name in FACTORS]


class Dense(nn.Module):
    """Maps [batch, tokens, in] to [batch, tokens, features]."""

    features: int
    axes: tuple[str, str]  # The logical names of the kernel's.
    backend: Backend
    use_bias: bool = False
    init_variance: float = 1.0  # Times 1 / fan-in.
    dtype: str = ""  # Of the result. By default, the backend's for activations.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        backend = self.backend
        in_axis, out_axis = self.axes
        init = nn.initializers.variance_scaling(self.init_variance, "fan_in", "normal")
        sizes = {in_axis: x.shape[-1], out_axis: self.features}
        kernel = param_with_axes(self, "kernel", init, sizes)
        y = backend.matmul(x, backend.gather(kernel, self.axes), self.dtype)
        if factors := _adapter(self):
            down, up = factors
            y += backend.matmul(backend.matmul(x, down), up, self.dtype)
        if self.use_bias:
            bias = param_with_axes(self, "bias", nn.initializers.zeros, {out_axis: self.features})
            y = over_rows(lambda rows: rows + bias, y).astype(y.dtype)
        return checkpoint_name(backend.shard(y, out_axis), _DENSE_OUTPUT)

    @staticmethod
    def is_kernel(path: Path) -> bool:
        return path[-1] == "kernel"


class Embed(nn.Module):
    num_embeddings: int
    features: int
    axis: str = "vocab"
    init_stddev: float = 1.0
    use_bias: bool = False  # In the logits.

    def setup(self) -> None:
        init = nn.initializers.normal(self.init_stddev)
        sizes = {self.axis: self.num_embeddings, "embed": self.features}
        self.embedding = jnp.asarray(param_with_axes(self, "embedding", init, sizes))
        if self.use_bias:
            rows = {self.axis: self.num_embeddings}
            self.bias = param_with_axes(self, "bias", nn.initializers.zeros, rows)

    def __call__(self, ids: Array) -> Array:
        """Maps [batch, tokens] to [batch, tokens, features]."""
        embedded = self.embedding[ids]
        if factors := _adapter(self):
            rows, changes = factors
            is_row = (ids[..., None] == rows).astype(changes.dtype)
            embedded += jnp.dot(is_row, changes, precision="highest")
        # Without the barrier, XLA repeats the look-up in every kernel that reads its result.
        return jax.lax.optimization_barrier(embedded)

    def attend(self, x: Array, backend: Backend) -> Array:
        """Returns the logits of [batch, tokens, features] against every embedding."""
        kernel = TransposedKernel(backend.gather(self.embedding, (self.axis, "embed")))
        logits = backend.matmul(x, kernel, "float32")
        if self.use_bias:
            logits = over_rows(lambda rows: rows + self.bias, logits)
        if factors := _adapter(self):
            rows, changes = factors
            more = backend.matmul(x, changes.T, "float32")
            logits = logits.at[..., rows].add(more, indices_are_sorted=True, unique_indices=True)
        return backend.shard(logits, self.axis)


class RMSNorm(nn.Module):
    epsilon: float
    offset: float = 0.0  # Gemma stores its scales less 1.
    dtype: str = "float32"  # Of the result.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        init = nn.initializers.constant(1 - self.offset)
        stored = param_with_axes(self, "scale", init, {"norm": x.shape[-1]})
        scale = stored + self.offset if self.offset else stored

        def norm(rows: Array) -> Array:
            rows = rows.astype(jnp.float32)
            if self.dtype != "float32":
                return rounded_rms_norm(rows, scale, self.epsilon, self.dtype)
            mean_square = jnp.mean(rows * rows, axis=-1, keepdims=True)
            return rows * jax.lax.rsqrt(mean_square + self.epsilon) * scale

        return over_rows(norm, x)


class Mlp(nn.Module):
    """Two dense layers without biases, around an activation that a third may gate."""

    mlp_dim: int
    activation: str
    backend: Backend
    gated: bool = True

    @nn.compact
    def __call__(self, x: Array, dropout: Dropout) -> Array:
        def wi(name: str) -> Array:
            return Dense(self.mlp_dim, ("embed", "mlp"), self.backend, name=name)(x)

        activate = ACTIVATIONS[self.activation]

        @jax.checkpoint  # Computing this again moves fewer bytes than storing its steps.
        def hidden(first: Array, gate: Array | float = 1.0) -> Array:
            y = activate(first.astype(jnp.float32)) * gate
            return dropout(y, *self.path).astype(first.dtype)

        wo = Dense(x.shape[-1], ("mlp", "embed"), self.backend, name="wo")
        if self.gated:
            return wo(hidden(wi("wi_0"), wi("wi_1")))
        return wo(hidden(wi("wi")))


class Attention(nn.Module):
    """Multi-head attention. Keys and values are projected apart, so that callers can cache them."""

    embed_dim: int
    num_heads: int
    head_dim: int
    backend: Backend
    use_bias: bool = False
    scale_scores: bool = True  # T5 folds the scale into the queries' initial weights.
    num_kv_heads: int | None = None  # If heads share keys and values.
    use_out_bias: bool = True  # With `use_bias`. Qwen2 has none there.

    def setup(self) -> None:
        dense = functools.partial(Dense, backend=self.backend, use_bias=self.use_bias)
        width = self.num_heads * self.head_dim
        query_variance = 1.0 if self.scale_scores else 1 / self.head_dim
        self.query = dense(width, axes=("embed", "heads"), init_variance=query_variance)
        kv_width = (self.num_kv_heads or self.num_heads) * self.head_dim
        self.key = dense(kv_width, axes=("embed", "heads"))
        self.value = dense(kv_width, axes=("embed", "heads"))
        has_out_bias = self.use_bias and self.use_out_bias
        self.out = dense(self.embed_dim, axes=("heads", "embed"), use_bias=has_out_bias)

    def project_kv(self, x: Array, dropout: Dropout) -> KeyValue:
        """Returns the keys and values of [batch, tokens, embed].

        As in T5X, a head's queries share one dropout mask over the keys. That equals dropping
        values, so a fused attention kernel needs no dropout of its own.
        """
        keys = self._split_heads(self.key(x))
        values = self._split_heads(self.value(x))
        return KeyValue(keys, dropout(values, *self.path))

    def project_queries(self, x: Array) -> Array:
        queries = self._split_heads(self.query(x))
        return queries * self.head_dim**-0.5 if self.scale_scores else queries

    def project_out(self, attended: Array) -> Array:
        return self.out(attended.reshape(*attended.shape[:2], -1))

    def __call__(self, x: Array, segments: Sequence[Segment]) -> Array:
        """Attends from [batch, tokens, embed], and returns that shape."""
        return self.project_out(self.backend.attend(self.project_queries(x), segments))

    def _split_heads(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], -1, self.head_dim)

    @staticmethod
    def is_query_kernel(path: Path) -> bool:
        return path[-2:] == ("query", "kernel")

    @staticmethod
    def is_kv_kernel(path: Path) -> bool:
        return path[-2:] in (("key", "kernel"), ("value", "kernel"))
