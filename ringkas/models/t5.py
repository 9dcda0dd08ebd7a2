"""T5, T5 1.1 and mT5. Parameters have T5X's names."""

import math
from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.errors import unknown_name
from ringkas.models.dropout import NO_DROPOUT, Dropout
from ringkas.models.layers import (
    ACTIVATIONS,
    Attention,
    Dense,
    Embedding,
    KeysValues,
    mask_bias,
    weight,
)
from ringkas.models.network import Cache, Layout, Memory, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class T5Config(NetworkConfig):
    """The defaults are T5 1.1's and mT5's. The first T5 has ungated ReLU, and ties and scales."""

    family: ClassVar[str] = "t5"
    head_dim: int
    activation: str = "gelu"
    gated: bool = True
    tie_embeddings: bool = False
    scale_output: bool = False
    num_buckets: int = 32
    max_distance: int = 128
    norm_epsilon: float = 1e-6

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown_name("T5 activation", self.activation, ACTIVATIONS)

    def build(self, dtype: str = "float32", remat: bool = False) -> "T5":
        return T5(self, dtype, remat)


class RMSNorm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = weight(self, "scale", nn.initializers.ones, norm=x.shape[-1])
        return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + self.epsilon) * scale


class RelativeBias(nn.Module):
    config: T5Config
    bidirectional: bool

    @nn.compact
    def __call__(self, queries: Array, keys: Array) -> Array:
        """[batch, queries] and [batch, keys] positions to [batch, heads, queries, keys]."""
        config = self.config
        init = nn.initializers.normal(config.embed_dim**-0.5)
        sizes = {"bias_heads": config.num_heads, "buckets": config.num_buckets}
        table = weight(self, "rel_embedding", init, **sizes)
        limit = config.max_distance
        ahead = jnp.clip(keys[:, None, :] - queries[:, :, None], -limit, limit)
        buckets = jnp.asarray(self._buckets())[ahead + limit]
        # A look-up's gradient would be a slow scatter.
        chosen = jax.nn.one_hot(buckets, config.num_buckets)
        return jnp.einsum("bqkn,hn->bhqk", chosen, table, precision=lax.Precision.HIGHEST)

    def _buckets(self) -> np.ndarray:
        """The bucket of each offset: one each for the near ones, then ever wider."""
        limit = self.config.max_distance
        ahead = np.arange(-limit, limit + 1)
        count = self.config.num_buckets // (2 if self.bidirectional else 1)
        distance = np.abs(ahead) if self.bidirectional else np.maximum(-ahead, 0)
        exact = count // 2
        # Powers of two lie on the buckets' edges, where rounding must not push them down.
        far = np.log(np.maximum(distance, 1) / exact) / math.log(limit / exact) + 1e-9
        wide = np.minimum(exact + (far * (count - exact)).astype(int), count - 1)
        side = count * (ahead > 0) if self.bidirectional else 0
        return np.where(distance < exact, distance, wide) + side


class Mlp(nn.Module):
    config: T5Config
    dtype: str

    @nn.compact
    def __call__(self, x: Array, dropout: Dropout) -> Array:
        config = self.config

        def widen(name: str) -> Array:
            return Dense(config.mlp_dim, ("embed", "mlp"), self.dtype, name=name)(x)

        activate = ACTIVATIONS[config.activation]
        hidden = activate(widen("wi_0")) * widen("wi_1") if config.gated else activate(widen("wi"))
        narrow = Dense(config.embed_dim, ("mlp", "embed"), self.dtype, name="wo")
        return narrow(dropout(hidden, *self.path))


def _attention(config: T5Config, dtype: str) -> Attention:
    return Attention(config.embed_dim, config.num_heads, config.head_dim, dtype, scale_scores=False)


class EncoderLayer(nn.Module):
    config: T5Config
    dtype: str

    def setup(self) -> None:
        self.pre_attention_layer_norm = RMSNorm(self.config.norm_epsilon)
        self.attention = _attention(self.config, self.dtype)
        self.pre_mlp_layer_norm = RMSNorm(self.config.norm_epsilon)
        self.mlp = Mlp(self.config, self.dtype)

    def __call__(self, x: Array, bias: Array, dropout: Dropout) -> Array:
        y = self.pre_attention_layer_norm(x)
        y = self.attention(y, self.attention.keys_values(y), bias, dropout)
        x += dropout(y, *self.path, "attended")
        return x + dropout(self.mlp(self.pre_mlp_layer_norm(x), dropout), *self.path, "fed")


class DecoderLayer(nn.Module):
    config: T5Config
    dtype: str

    def setup(self) -> None:
        self.pre_self_attention_layer_norm = RMSNorm(self.config.norm_epsilon)
        self.self_attention = _attention(self.config, self.dtype)
        self.pre_cross_attention_layer_norm = RMSNorm(self.config.norm_epsilon)
        self.encoder_decoder_attention = _attention(self.config, self.dtype)
        self.pre_mlp_layer_norm = RMSNorm(self.config.norm_epsilon)
        self.mlp = Mlp(self.config, self.dtype)

    def __call__(
        self,
        x: Array,
        bias: Array,
        source: KeysValues,
        source_bias: Array,
        cache: KeysValues | None,
        offset: Array | None,
        dropout: Dropout,
    ) -> tuple[Array, KeysValues]:
        y = self.pre_self_attention_layer_norm(x)
        seen = self.self_attention.keys_values(y)
        if cache is not None and offset is not None:
            seen = cache.write(seen, offset)
        x += dropout(self.self_attention(y, seen, bias, dropout), *self.path, "attended")
        y = self.pre_cross_attention_layer_norm(x)
        y = self.encoder_decoder_attention(y, source, source_bias, dropout)
        x += dropout(y, *self.path, "read")
        return x + dropout(self.mlp(self.pre_mlp_layer_norm(x), dropout), *self.path, "fed"), seen


class Encoder(nn.Module):
    config: T5Config
    dtype: str
    remat: bool

    @nn.compact
    def __call__(self, x: Array, mask: Array, dropout: Dropout) -> Array:
        positions = jnp.arange(x.shape[1])[None]
        bias = RelativeBias(self.config, True, name="relpos_bias")(positions, positions)
        bias += mask_bias(mask[:, None])
        x = dropout(x, *self.path, "input")
        layer = nn.remat(EncoderLayer) if self.remat else EncoderLayer
        for index in range(self.config.num_encoder_layers):
            x = layer(self.config, self.dtype, name=f"layers_{index}")(x, bias, dropout)
        x = RMSNorm(self.config.norm_epsilon, name="encoder_norm")(x)
        return dropout(x, *self.path, "output")


class Decoder(nn.Module):
    config: T5Config
    dtype: str
    remat: bool

    def setup(self) -> None:
        config = self.config
        self.relpos_bias = RelativeBias(config, False)
        layer = nn.remat(DecoderLayer) if self.remat else DecoderLayer
        self.layers = [layer(config, self.dtype) for _ in range(config.num_decoder_layers)]
        self.decoder_norm = RMSNorm(config.norm_epsilon)
        if not config.tie_embeddings:
            self.logits_dense = Dense(config.vocab_size, ("embed", "vocab"), self.dtype)

    def __call__(
        self, x: Array, layout: Layout, memory: Memory, cache: Cache | None, dropout: Dropout
    ) -> tuple[Array, Cache]:
        bias = self.relpos_bias(layout.positions, layout.key_positions) + mask_bias(layout.visible)
        source_bias = mask_bias(memory.mask[:, None])
        x = dropout(x, *self.path, "input")
        written = []
        for index, (layer, source) in enumerate(zip(self.layers, memory.layers, strict=True)):
            past = cache[index] if cache else None
            x, seen = layer(x, bias, source, source_bias, past, layout.offset, dropout)
            written.append(seen)
        return dropout(self.decoder_norm(x), *self.path, "output"), tuple(written)


class T5(Network):
    config: T5Config

    def setup(self) -> None:
        self.token_embedder = Embedding(self.config.vocab_size, self.config.embed_dim)
        self.encoder = Encoder(self.config, self.dtype, self.remat)
        self.decoder = Decoder(self.config, self.dtype, self.remat)

    def encode(self, tokens: Array, mask: Array, dropout: Dropout = NO_DROPOUT) -> Array:
        return self.encoder(self.token_embedder(tokens), mask, dropout)

    def remember(self, encoded: Array, mask: Array) -> Memory:
        attentions = (layer.encoder_decoder_attention for layer in self.decoder.layers)
        return Memory(tuple(attention.keys_values(encoded) for attention in attentions), mask)

    def decode(
        self,
        tokens: Array,
        layout: Layout,
        memory: Memory,
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        return self.decoder(self.token_embedder(tokens), layout, memory, cache, dropout)

    def logits(self, decoded: Array) -> Array:
        if self.config.scale_output:
            decoded *= self.config.embed_dim**-0.5
        if self.config.tie_embeddings:
            return self.token_embedder.attend(decoded, self.dtype)
        return self.decoder.logits_dense(decoded)
