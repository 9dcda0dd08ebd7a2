"""The Transformer with biases, LayerNorm and learned positions, which BART and BERT are made of."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ringkas.errors import UserError, unknown_name
from ringkas.models.dropout import NO_DROPOUT, Dropout
from ringkas.models.layers import (
    ACTIVATIONS,
    Attention,
    Dense,
    Embedding,
    KeysValues,
    mask_bias,
)
from ringkas.models.network import Cache, Layout, Memory, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class StackConfig:
    """An encoder or a decoder."""

    embed_dim: int
    num_heads: int
    mlp_dim: int
    num_layers: int
    max_positions: int
    activation: str
    pre_norm: bool  # A sublayer's input is normalised, and the stack's output. Otherwise its sum.
    norm_epsilon: float = 1e-5
    position_offset: int = 0
    token_types: int = 0
    scale_embeddings: bool = False
    drop_attention: bool = False


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(NetworkConfig):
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
        """The encoder and the decoder."""
        raise NotImplementedError

    def build(self, dtype: str = "float32", remat: bool = False) -> "Transformer":
        return Transformer(self, dtype, remat)

    @property
    def longest(self) -> int:
        return self.max_positions


def _norm(config: StackConfig) -> nn.LayerNorm:
    return nn.LayerNorm(
        config.norm_epsilon,
        use_fast_variance=False,
        scale_init=nn.with_logical_partitioning(nn.initializers.ones, ("norm",)),
        bias_init=nn.with_logical_partitioning(nn.initializers.zeros, ("norm",)),
    )


class Layer(nn.Module):
    """A decoder's layer also reads the source."""

    config: StackConfig
    dtype: str

    def setup(self) -> None:
        config, width = self.config, self.config.embed_dim
        sizes = width, config.num_heads, width // config.num_heads, self.dtype
        self.attention, self.attention_norm = Attention(*sizes, use_bias=True), _norm(config)
        self.reading, self.reading_norm = Attention(*sizes, use_bias=True), _norm(config)
        self.widen = Dense(config.mlp_dim, ("embed", "mlp"), self.dtype, use_bias=True)
        self.narrow = Dense(width, ("mlp", "embed"), self.dtype, use_bias=True)
        self.mlp_norm = _norm(config)

    def __call__(
        self,
        x: Array,
        bias: Array,
        dropout: Dropout,
        source: tuple[KeysValues, Array] | None = None,
        cache: KeysValues | None = None,
        offset: Array | None = None,
    ) -> tuple[Array, KeysValues]:
        config = self.config
        inner = dropout if config.drop_attention else NO_DROPOUT

        def enter(x: Array, norm: nn.Module) -> Array:
            return norm(x) if config.pre_norm else x

        def add(x: Array, y: Array, norm: nn.Module) -> Array:
            x += dropout(y, *norm.path)
            return x if config.pre_norm else norm(x)

        y = enter(x, self.attention_norm)
        seen = self.attention.keys_values(y)
        if cache is not None and offset is not None:
            seen = cache.write(seen, offset)
        x = add(x, self.attention(y, seen, bias, inner), self.attention_norm)
        if source is not None:
            x = add(x, self.reading(enter(x, self.reading_norm), *source, inner), self.reading_norm)
        hidden = ACTIVATIONS[config.activation](self.widen(enter(x, self.mlp_norm)))
        return add(x, self.narrow(hidden), self.mlp_norm), seen


class Stack(nn.Module):
    config: StackConfig
    dtype: str
    remat: bool

    def setup(self) -> None:
        config = self.config
        deviation = 1.0 if config.scale_embeddings else config.embed_dim**-0.5
        rows = config.max_positions + config.position_offset
        self.positions = Embedding(rows, config.embed_dim, "position", deviation)
        self.token_types = Embedding(config.token_types, config.embed_dim, "position", deviation)
        self.input_norm, self.output_norm = _norm(config), _norm(config)
        layer = nn.remat(Layer) if self.remat else Layer
        self.layers = [layer(config, self.dtype) for _ in range(config.num_layers)]

    def enter(self, embedded: Array, positions: Array, dropout: Dropout) -> Array:
        config = self.config
        x = embedded * config.embed_dim**0.5 if config.scale_embeddings else embedded
        x += self.positions(positions + config.position_offset)
        if config.token_types:
            x += self.token_types.embedding[0]
        return dropout(self.input_norm(x), *self.path, "input")

    def leave(self, x: Array) -> Array:
        return self.output_norm(x) if self.config.pre_norm else x


class Transformer(Network):
    """One matrix embeds the source and the target, and gives the logits."""

    config: TransformerConfig

    def setup(self) -> None:
        rows, width = self.config.vocab_size, self.config.embed_dim
        self.token_embedder = Embedding(rows, width, init_deviation=width**-0.5)
        encoder, decoder = self.config.stacks()
        self.encoder = Stack(encoder, self.dtype, self.remat)
        self.decoder = Stack(decoder, self.dtype, self.remat)

    def states(self, tokens: Array, mask: Array, dropout: Dropout = NO_DROPOUT) -> list[Array]:
        """The encoder's input, and then each layer's output."""
        positions, bias = jnp.arange(tokens.shape[1])[None], mask_bias(mask[:, None])
        states = [self.encoder.enter(self.token_embedder(tokens), positions, dropout)]
        for layer in self.encoder.layers:
            states.append(layer(states[-1], bias, dropout)[0])
        return states

    def encode(self, tokens: Array, mask: Array, dropout: Dropout = NO_DROPOUT) -> Array:
        return self.encoder.leave(self.states(tokens, mask, dropout)[-1])

    def remember(self, encoded: Array, mask: Array) -> Memory:
        return Memory(tuple(x.reading.keys_values(encoded) for x in self.decoder.layers), mask)

    def decode(
        self,
        tokens: Array,
        layout: Layout,
        memory: Memory,
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        bias, source_bias = mask_bias(layout.visible), mask_bias(memory.mask[:, None])
        x = self.decoder.enter(self.token_embedder(tokens), layout.positions, dropout)
        written = []
        for index, layer in enumerate(self.decoder.layers):
            source, past = (memory.layers[index], source_bias), cache[index] if cache else None
            x, seen = layer(x, bias, dropout, source, past, layout.offset)
            written.append(seen)
        return self.decoder.leave(x), tuple(written)

    def logits(self, decoded: Array) -> Array:
        return self.token_embedder.attend(decoded, self.dtype)
