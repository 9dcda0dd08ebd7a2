"""The Transformer with biases, LayerNorm and learned positions, which BART and BERT are made of."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import flax.linen as nn
from jax import Array

from ringkas.devices.attention import AttentionMask, KeyValue, KVCache, Packing, Segment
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


def layer_norm(config: StackConfig, name: str | None = None) -> LayerNorm:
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
        self.attention_norm = layer_norm(config)
        # The explicit names are the ones that checkpoints store.
        self.cross_attention = attention(name="reading")
        self.cross_attention_norm = layer_norm(config, name="reading_norm")
        self.wi = dense(config.mlp_dim, axes=("embed", "mlp"), name="widen")
        self.wo = dense(width, axes=("mlp", "embed"), name="narrow")
        self.mlp_norm = layer_norm(config)

    def __call__(
        self,
        dropout: Dropout,
        x: Array,
        mask: AttentionMask,
        source: Segment | None = None,
        cache: KVCache | None = None,
        cache_index: Array | None = None,
    ) -> tuple[Array, KeyValue | KVCache]:
        """Returns the output, and the keys and values of self-attention, in the cache if any."""
        y = self._pre_norm(x, self.attention_norm)
        kv = self.attention.project_kv(y, dropout if self.config.drop_attention else NO_DROPOUT)
        own = cache.update(kv, cache_index) if cache else kv
        y = self.attention(y, [Segment(own, mask)])
        x = self._residual(dropout, x, y, self.attention_norm)

        if source is not None:
            y = self.cross_attention(self._pre_norm(x, self.cross_attention_norm), [source])
            x = self._residual(dropout, x, y, self.cross_attention_norm)

        return self._with_mlp(dropout, x), own

    def _with_mlp(self, dropout: Dropout, x: Array) -> Array:
        y = self.wi(self._pre_norm(x, self.mlp_norm))
        y = self.wo(ACTIVATIONS[self.config.activation](y))
        return self._residual(dropout, x, y, self.mlp_norm)

    def _pre_norm(self, x: Array, norm: nn.Module) -> Array:
        return norm(x) if self.config.pre_norm else x

    def _residual(self, dropout: Dropout, x: Array, y: Array, norm: nn.Module) -> Array:
        x += dropout(y, *norm.path)
        return x if self.config.pre_norm else norm(x)


class Stack(nn.Module):
    config: StackConfig
    backend: Backend
    layer_class: type[Layer] = Layer

    def setup(self) -> None:
        config = self.config
        stddev = 1.0 if config.scale_embeddings else config.embed_dim**-0.5
        rows = config.max_positions + config.position_offset
        self.positions = Embed(rows, config.embed_dim, "position", stddev)
        self.token_types = Embed(config.token_types, config.embed_dim, "position", stddev)
        self.input_norm, self.output_norm = layer_norm(config), layer_norm(config)
        self.layers = [self.layer_class(config, self.backend) for _ in range(config.num_layers)]

    def add_positions(
        self, embedded: Array, positions: Array, dropout: Dropout, token_type: int = 0
    ) -> Array:
        config = self.config
        x = embedded * config.embed_dim**0.5 if config.scale_embeddings else embedded
        x += self.positions(positions + config.position_offset)
        if config.token_types:
            x += self.token_types.embedding[min(token_type, config.token_types - 1)]
        x = self.input_norm(self.backend.shard(x))
        return dropout(x, *self.path, "input")

    def read(
        self, embedded: Array, packing: Packing, dropout: Dropout, remat: bool
    ) -> tuple[list[Array], list[KeyValue]]:
        """Returns a source's input and each layer's output, and each layer's keys and values."""
        mask = AttentionMask(queries=packing, keys=packing)
        states = [self.add_positions(embedded, packing.positions, dropout)]
        by_layer = []
        for layer in self.layers:
            x, kv = call_layer(layer, remat, dropout, states[-1], mask)
            states.append(x)
            by_layer.append(kv)
        return states, by_layer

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
        states, _ = self.encoder.read(self.token_embedder(tokens), packing, dropout, self.remat)
        return states

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        return self.encoder.final_norm(self.hidden_states(tokens, packing, dropout)[-1])

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        encoded = self.encode(tokens, packing, dropout)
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
            cross = Segment(source[number], mask.cross_attention)
            past = cache[number] if cache else None
            x, past = call_layer(
                layer, self.remat, dropout, x, mask.self_attention, cross, past, mask.cache_index
            )
            new_cache.append(past)
        return self.decoder.final_norm(x), tuple(new_cache)

    def logits(self, decoded: Array) -> Array:
        return self.token_embedder.attend(decoded, self.backend)
