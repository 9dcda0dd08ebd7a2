"""T5, T5 1.1 and mT5. Parameters have T5X's names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.devices.attention import AttentionMask, KeyValue, KVCache, Packing, Segment
from ringkas.devices.backend import Backend
from ringkas.errors import unknown_name
from ringkas.models.layers import (
    ACTIVATIONS,
    NO_DROPOUT,
    Attention,
    Dense,
    Dropout,
    Embed,
    Mlp,
    RMSNorm,
    call_layer,
    param_with_axes,
)
from ringkas.models.network import Cache, DecoderMask, Network, NetworkConfig, relative_positions


@dataclass(frozen=True, kw_only=True)
class T5Config(NetworkConfig):
    """T5's sizes. The defaults are T5 1.1's and mT5's; the first T5 is ungated and tied."""

    family: ClassVar[str] = "t5"
    param_groups: ClassVar[Mapping[str, str]] = {
        "embeddings": "token_embedder/*",
        "encoder": "encoder/*",
        "cross_attention": "decoder/*/encoder_decoder_attention/*",
        "head": "decoder/logits_dense/*",
        "decoder": "decoder/*",
    }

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

    def network_class(self) -> type["T5"]:
        return T5

    @property
    def head_group(self) -> str:
        return "embeddings" if self.tie_embeddings else "head"


class RelativeBias(nn.Module):
    config: T5Config
    bidirectional: bool

    @nn.compact
    def __call__(self, distances: Array) -> Array:
        """Maps [batch, queries, keys] relative positions to [batch, heads, queries, keys]."""
        config = self.config
        init = nn.initializers.normal(config.embed_dim**-0.5)
        sizes = {"bias_heads": config.num_heads, "buckets": config.num_buckets}
        table = param_with_axes(self, "rel_embedding", init, sizes)
        limit = config.max_distance
        buckets = jnp.asarray(self._buckets())[jnp.clip(distances, -limit, limit) + limit]
        # A look-up's gradient would be a slow scatter.
        one_hot = jax.nn.one_hot(buckets, config.num_buckets)
        return jnp.einsum("bqkn,hn->bhqk", one_hot, table, precision=lax.Precision.HIGHEST)

    def _buckets(self) -> np.ndarray:
        """Returns each relative position's bucket: exact when near, logarithmic when far."""
        limit = self.config.max_distance
        relative = np.arange(-limit, limit + 1)
        if self.bidirectional:  # Half of the buckets are for later keys.
            count, distance = self.config.num_buckets // 2, np.abs(relative)
            offset = count * (relative > 0)
        else:
            count, distance = self.config.num_buckets, np.maximum(-relative, 0)
            offset = np.zeros_like(relative)
        exact = count // 2
        # Powers of two lie on the buckets' edges, where rounding must not push them down.
        far = np.log(np.maximum(distance, 1) / exact) / math.log(limit / exact) + 1e-9
        wide = np.minimum(exact + (far * (count - exact)).astype(int), count - 1)
        return np.where(distance < exact, distance, wide) + offset


def _pre_norm(config: T5Config, backend: Backend) -> RMSNorm:
    return RMSNorm(config.norm_epsilon, dtype=backend.activation_dtype)


def _mlp(config: T5Config, backend: Backend) -> Mlp:
    return Mlp(config.mlp_dim, config.activation, backend, gated=config.gated)


def _attention(config: T5Config, backend: Backend) -> Attention:
    return Attention(
        config.embed_dim, config.num_heads, config.head_dim, backend, scale_scores=False
    )


class EncoderLayer(nn.Module):
    config: T5Config
    backend: Backend

    def setup(self) -> None:
        self.pre_attention_layer_norm = _pre_norm(self.config, self.backend)
        self.attention = _attention(self.config, self.backend)
        self.pre_mlp_layer_norm = _pre_norm(self.config, self.backend)
        self.mlp = _mlp(self.config, self.backend)

    def __call__(self, dropout: Dropout, x: Array, mask: AttentionMask) -> Array:
        y = self.pre_attention_layer_norm(x)
        kv = self.attention.project_kv(y, dropout)
        x += dropout(self.attention(y, [Segment(kv, mask)]), "self_output")

        y = self.pre_mlp_layer_norm(x)
        return x + dropout(self.mlp(y, dropout), "mlp_output")


class DecoderLayer(nn.Module):
    config: T5Config
    backend: Backend

    def setup(self) -> None:
        self.pre_self_attention_layer_norm = _pre_norm(self.config, self.backend)
        self.self_attention = _attention(self.config, self.backend)
        self.pre_cross_attention_layer_norm = _pre_norm(self.config, self.backend)
        self.encoder_decoder_attention = _attention(self.config, self.backend)
        self.pre_mlp_layer_norm = _pre_norm(self.config, self.backend)
        self.mlp = _mlp(self.config, self.backend)

    def __call__(
        self,
        dropout: Dropout,
        x: Array,
        mask: DecoderMask,
        source: KeyValue | KVCache,
        cache: KVCache | None,
    ) -> tuple[Array, KVCache | None]:
        y = self.pre_self_attention_layer_norm(x)
        kv = self.self_attention.project_kv(y, dropout)
        if cache is not None:
            cache = cache.update(kv, mask.cache_index)
        y = self.self_attention(y, [Segment(cache or kv, mask.self_attention)])
        x += dropout(y, "self_output")

        y = self.pre_cross_attention_layer_norm(x)
        y = self.encoder_decoder_attention(y, [Segment(source, mask.cross_attention)])
        x += dropout(y, "cross_output")

        y = self.pre_mlp_layer_norm(x)
        x += dropout(self.mlp(y, dropout), "mlp_output")
        return x, cache


class Encoder(nn.Module):
    config: T5Config
    backend: Backend
    remat: bool

    @nn.compact
    def __call__(self, x: Array, packing: Packing, dropout: Dropout) -> Array:
        distances = relative_positions(packing.tiers[0].length)
        bias = RelativeBias(self.config, bidirectional=True, name="relpos_bias")(distances)
        mask = AttentionMask(queries=packing, keys=packing, bias=bias)
        x = dropout(self.backend.shard(x), *self.path, "input")
        for number in range(self.config.num_encoder_layers):
            layer = EncoderLayer(self.config, self.backend, name=f"layers_{number}")
            x = call_layer(layer, self.remat, dropout, x, mask)
        x = RMSNorm(self.config.norm_epsilon, name="encoder_norm")(x)
        return dropout(x, *self.path, "output")


class Decoder(nn.Module):
    config: T5Config
    backend: Backend
    remat: bool

    def setup(self) -> None:
        config, backend = self.config, self.backend
        self.relpos_bias = RelativeBias(config, bidirectional=False)
        self.layers = [DecoderLayer(config, backend) for _ in range(config.num_decoder_layers)]
        self.decoder_norm = RMSNorm(config.norm_epsilon)
        if not config.tie_embeddings:
            axes = "embed", "vocab"
            self.logits_dense = Dense(config.vocab_size, axes, backend, dtype="float32")

    def __call__(
        self,
        x: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None,
        dropout: Dropout,
    ) -> tuple[Array, Cache]:
        biased = replace(mask.self_attention, bias=self.relpos_bias(mask.distances))
        mask = mask._replace(self_attention=biased)
        x = dropout(self.backend.shard(x), *self.path, "input")
        new_cache = []
        for number, layer in enumerate(self.layers):
            past = cache[number] if cache else None
            x, past = call_layer(layer, self.remat, dropout, x, mask, source[number], past)
            new_cache.append(past)
        x = dropout(self.decoder_norm(x), *self.path, "output")
        return x, tuple(new_cache)


class T5(Network):
    config: T5Config

    def setup(self) -> None:
        self.token_embedder = Embed(self.config.vocab_size, self.config.embed_dim)
        self.encoder = Encoder(self.config, self.backend, self.remat)
        self.decoder = Decoder(self.config, self.backend, self.remat)

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        return self.encoder(self.token_embedder(tokens), packing, dropout)

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        encoded = self.encode(tokens, packing, dropout)
        attentions = (layer.encoder_decoder_attention for layer in self.decoder.layers)
        return [attention.project_kv(encoded, dropout) for attention in attentions]

    def decode(
        self,
        tokens: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        return self.decoder(self.token_embedder(tokens), mask, source, cache, dropout)

    def logits(self, decoded: Array) -> Array:
        if self.config.scale_output:
            decoded *= self.config.embed_dim**-0.5
        if self.config.tie_embeddings:
            return self.token_embedder.attend(decoded, self.backend)
        return self.decoder.logits_dense(decoded)
