"""The Transformer with biases, LayerNorm and learned positions, which BART and BERT are made of."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
from jax import Array

from ringkas.devices.attention import AttentionMask, KeyValue, KVCache, Packing
from ringkas.devices.backend import Backend, over_rows
from ringkas.errors import UserError, unknown_name
from ringkas.models.layers import (
    ACTIVATIONS,
    NO_DROPOUT,
    Attention,
    Dense,
    Dropout,
    Embed,
    call_layer,
)
from ringkas.models.network import Cache, DecoderMask, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class StackConfig:
    """The sizes and options of an encoder or a decoder."""

    embed_dim: int
    num_heads: int
    mlp_dim: int
    num_layers: int
    max_positions: int
    activation: str
    pre_norm: bool  # LayerNorm comes before each sublayer, and not after its residual sum.
    norm_epsilon: float = 1e-5
    position_offset: int = 0
    token_types: int = 0
    scale_embeddings: bool = False
    drop_attention: bool = False


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(NetworkConfig):
    param_groups: ClassVar[Mapping[str, str]] = {
        "embeddings": "token_embedder/*",
        "encoder": "encoder/*",
        "cross_attention": "decoder/*/reading/*",
        "decoder": "decoder/*",
    }

    decoder_heads: int
    decoder_mlp_dim: int
    max_positions: int
    activation: str = "exact_gelu"

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown_name("activation", self.activation, ACTIVATIONS)
        for heads in (self.num_heads, self.decoder_heads):
            if self.embed_dim % heads:
                raise UserError(f"{heads} heads do not divide the width, {self.embed_dim}.")

    def stacks(self) -> tuple[StackConfig, StackConfig]:
        """Returns the configs of the encoder and the decoder."""
        raise NotImplementedError

    def network_class(self) -> type["Transformer"]:
        return Transformer

    @property
    def max_length(self) -> int:
        return self.max_positions


class LayerNorm(nn.LayerNorm):
    def __call__(self, x: Array) -> Array:  # type: ignore[override]
        return over_rows(super().__call__, x)


def _norm(config: StackConfig, name: str | None = None) -> LayerNorm:
    return LayerNorm(
        config.norm_epsilon,
        name=name,
        use_fast_variance=False,
        scale_init=nn.with_logical_partitioning(nn.initializers.ones, ("norm",)),
        bias_init=nn.with_logical_partitioning(nn.initializers.zeros, ("norm",)),
    )


class Layer(nn.Module):
    """Self-attention, cross-attention if a source is given, and an MLP."""

    config: StackConfig
    backend: Backend

    def setup(self) -> None:
        config, width = self.config, self.config.embed_dim
        attention = functools.partial(
            Attention,
            embed_dim=width,
            num_heads=config.num_heads,
            head_dim=width // config.num_heads,
            backend=self.backend,
            use_bias=True,
        )
        dense = functools.partial(Dense, backend=self.backend, use_bias=True)
        self.attention = attention()
        self.attention_norm = _norm(config)
        # The explicit names are the ones that checkpoints store.
        self.cross_attention = attention(name="reading")
        self.cross_attention_norm = _norm(config, name="reading_norm")
        self.wi = dense(config.mlp_dim, axes=("embed", "mlp"), name="widen")
        self.wo = dense(width, axes=("mlp", "embed"), name="narrow")
        self.mlp_norm = _norm(config)

    def __call__(
        self,
        dropout: Dropout,
        x: Array,
        mask: AttentionMask,
        source: tuple[KeyValue | KVCache, AttentionMask] | None = None,
        cache: KVCache | None = None,
        cache_index: Array | None = None,
    ) -> tuple[Array, KVCache | None]:
        config = self.config

        def pre_norm(x: Array, norm: nn.Module) -> Array:
            return norm(x) if config.pre_norm else x

        def residual(x: Array, y: Array, norm: nn.Module) -> Array:
            x += dropout(y, *norm.path)
            return x if config.pre_norm else norm(x)

        y = pre_norm(x, self.attention_norm)
        kv = self.attention.project_kv(y, dropout if config.drop_attention else NO_DROPOUT)
        if cache is not None:
            cache = cache.update(kv, cache_index)
        x = residual(x, self.attention(y, cache or kv, mask), self.attention_norm)

        if source is not None:
            source_kv, source_mask = source
            y = pre_norm(x, self.cross_attention_norm)
            y = self.cross_attention(y, source_kv, source_mask)
            x = residual(x, y, self.cross_attention_norm)

        y = pre_norm(x, self.mlp_norm)
        y = ACTIVATIONS[config.activation](self.wi(y))
        x = residual(x, self.wo(y), self.mlp_norm)
        return x, cache


class Stack(nn.Module):
    config: StackConfig
    backend: Backend

    def setup(self) -> None:
        config = self.config
        stddev = 1.0 if config.scale_embeddings else config.embed_dim**-0.5
        rows = config.max_positions + config.position_offset
        self.positions = Embed(rows, config.embed_dim, "position", stddev)
        self.token_types = Embed(config.token_types, config.embed_dim, "position", stddev)
        self.input_norm, self.output_norm = _norm(config), _norm(config)
        self.layers = [Layer(config, self.backend) for _ in range(config.num_layers)]

    def add_positions(self, embedded: Array, positions: Array, dropout: Dropout) -> Array:
        config = self.config
        x = embedded * config.embed_dim**0.5 if config.scale_embeddings else embedded
        x += self.positions(positions + config.position_offset)
        if config.token_types:
            x += self.token_types.embedding[0]
        x = self.input_norm(self.backend.shard(x))
        return dropout(x, *self.path, "input")

    def final_norm(self, x: Array) -> Array:
        return self.output_norm(x) if self.config.pre_norm else x


class Transformer(Network):
    """An encoder and a decoder whose embeddings and output head are one tied matrix."""

    config: TransformerConfig

    def setup(self) -> None:
        rows, width = self.config.vocab_size, self.config.embed_dim
        self.token_embedder = Embed(rows, width, init_stddev=width**-0.5)
        encoder, decoder = self.config.stacks()
        self.encoder = Stack(encoder, self.backend)
        self.decoder = Stack(decoder, self.backend)

    def hidden_states(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[Array]:
        """Returns the encoder's input and then each layer's output, as [batch, tokens, embed]."""
        mask = AttentionMask(queries=packing, keys=packing)
        x = self.encoder.add_positions(self.token_embedder(tokens), packing.positions, dropout)
        states = [x]
        for layer in self.encoder.layers:
            x, _ = call_layer(layer, self.remat, dropout, x, mask)
            states.append(x)
        return states

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        return self.encoder.final_norm(self.hidden_states(tokens, packing, dropout)[-1])

    def cross_attention_kv(self, encoded: Array, dropout: Dropout = NO_DROPOUT) -> list[KeyValue]:
        dropout = dropout if self.decoder.config.drop_attention else NO_DROPOUT
        return [layer.cross_attention.project_kv(encoded, dropout) for layer in self.decoder.layers]

    def decode(
        self,
        tokens: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        x = self.decoder.add_positions(self.token_embedder(tokens), mask.positions, dropout)
        new_cache = []
        for number, layer in enumerate(self.decoder.layers):
            cross = source[number], mask.cross_attention
            past = cache[number] if cache else None
            x, past = call_layer(
                layer, self.remat, dropout, x, mask.self_attention, cross, past, mask.cache_index
            )
            new_cache.append(past)
        return self.decoder.final_norm(x), tuple(new_cache)

    def logits(self, decoded: Array) -> Array:
        return self.token_embedder.attend(decoded, self.backend)
