"""A masked language model as a generator: XLM-R, RoBERTa or BERT, with its own head.

The one stack reads the source in both directions, and then a target from left to right (UniLM; Dong
et al., 2019). Beside each target token runs a mask token, which stands at the next position and is
asked what belongs there, as in pretraining (pseudo-masking; Bao et al., 2021).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ringkas.devices.attention import AttentionMask, KeyValue, KVCache, Packing, Segment, Window
from ringkas.devices.backend import Backend
from ringkas.models.layers import ACTIVATIONS, NO_DROPOUT, Dense, Dropout, Embed, call_layer
from ringkas.models.network import Cache, DecoderMask, Network, NetworkConfig
from ringkas.models.transformer import Layer, Stack, StackConfig, layer_norm


@dataclass(frozen=True, kw_only=True)
class MaskedLMConfig(NetworkConfig):
    """The defaults are XLM-R's and RoBERTa's. A source and its target share `max_positions`."""

    family: ClassVar[str] = "masked_lm"
    param_groups: ClassVar[Mapping[str, str]] = {"embeddings": "token_embedder/*", "decoder": "*"}
    encoder_groups: ClassVar[tuple[str, ...]] = tuple(param_groups)
    target_streams: ClassVar[int] = 2
    has_learnt_copying: ClassVar[bool] = False

    num_encoder_layers: int = 0
    max_positions: int = 512
    position_offset: int = 2  # BERT has none.
    token_types: int = 1  # With two, as in BERT, a target takes the second.
    norm_epsilon: float = 1e-5
    activation: str = "exact_gelu"
    mask_id: int = 0  # A job takes it from the vocabulary.

    def network_class(self) -> type["MaskedLM"]:
        return MaskedLM

    @property
    def max_length(self) -> int:
        return self.max_positions

    def stack(self) -> StackConfig:
        return StackConfig(
            embed_dim=self.embed_dim,
            num_heads=self.num_heads,
            mlp_dim=self.mlp_dim,
            num_layers=self.num_decoder_layers,
            max_positions=self.max_positions,
            activation=self.activation,
            pre_norm=False,
            norm_epsilon=self.norm_epsilon,
            position_offset=self.position_offset,
            token_types=self.token_types,
            drop_attention=True,
        )


class MaskedLayer(Layer):
    """Given a source, it takes the target's tokens and then as many mask tokens."""

    def __call__(
        self,
        dropout: Dropout,
        x: Array,
        mask: AttentionMask,
        source: Segment | None = None,
        cache: KVCache | None = None,
        cache_index: Array | None = None,
    ) -> tuple[Array, KeyValue | KVCache]:
        if source is None:
            return super().__call__(dropout, x, mask)
        queries = self.attention.project_queries(x)
        both = self.attention.project_kv(x, dropout)
        kv, mask_kv = map(KeyValue, _halves(both.keys), _halves(both.values))
        own: KeyValue | KVCache
        if cache:
            own = cache.update(kv, cache_index)
            attended = self._attend_cached(queries, [Segment(own, mask), source], mask_kv)
        else:
            own = kv
            attended = self._attend(queries, [Segment(own, mask), source], mask_kv)
        y = self.attention.project_out(attended)
        x = self._residual(dropout, x, y, self.attention_norm)
        return self._with_mlp(dropout, x), own

    def _attend(self, queries: Array, seen: list[Segment], mask_kv: KeyValue) -> Array:
        """A mask token sees what its target token sees, and itself. No other token sees it."""
        mask = seen[0].mask
        itself = AttentionMask(mask.queries, mask.keys, window=Window(before=0, after=0))
        token_queries, mask_queries = _halves(queries)
        attended = (
            self.backend.attend(token_queries, seen),
            self.backend.attend(mask_queries, [*seen, Segment(mask_kv, itself)]),
        )
        return jnp.concatenate(attended, axis=1)

    def _attend_cached(self, queries: Array, seen: list[Segment], mask_kv: KeyValue) -> Array:
        """Returns the same, and reads each cache once for both halves."""
        count = mask_kv.keys.shape[1]
        segments = []
        for kv, mask in seen:
            keys = kv.keys.shape[-1]
            visible = jnp.broadcast_to(mask.build(count, keys), (len(queries), count, keys))
            segments.append(Segment(kv, AttentionMask(visible=jnp.tile(visible, (1, 2, 1)))))
        itself = jnp.eye(2 * count, count, k=-count, dtype=bool)[None]
        segments.append(Segment(mask_kv, AttentionMask(visible=itself)))
        return self.backend.attend(queries, segments)


def _halves(x: Array) -> list[Array]:
    return jnp.split(x, 2, axis=1)


class Transform(nn.Module):
    """The head for masked tokens, up to its tied output layer."""

    config: StackConfig
    backend: Backend

    @nn.compact
    def __call__(self, x: Array) -> Array:
        dense = Dense(x.shape[-1], ("embed", "hidden"), self.backend, use_bias=True, name="dense")
        return layer_norm(self.config, "norm")(ACTIVATIONS[self.config.activation](dense(x)))


class MaskedLM(Network):
    config: MaskedLMConfig

    def setup(self) -> None:
        config, width = self.config, self.config.embed_dim
        self.token_embedder = Embed(
            config.vocab_size, width, init_stddev=width**-0.5, use_bias=True
        )
        self.stack = Stack(config.stack(), self.backend, MaskedLayer)
        self.transform = Transform(config.stack(), self.backend)

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        states, _ = self.stack.read(self.token_embedder(tokens), packing, dropout, self.remat)
        return states[-1]

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        _, by_layer = self.stack.read(self.token_embedder(tokens), packing, dropout, self.remat)
        return by_layer

    def decode(
        self,
        tokens: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        mask = mask.merged()
        positions = jnp.broadcast_to(mask.source_lengths + mask.positions, tokens.shape)
        positions = jnp.concatenate([positions, positions + 1], axis=1)
        tokens = jnp.concatenate([tokens, jnp.full_like(tokens, self.config.mask_id)], axis=1)
        if dropout.seeds is not None:
            seeds = jnp.hstack([dropout.seeds, dropout.at("mask").seeds])  # type: ignore[list-item]
            dropout = replace(dropout, seeds=seeds)

        x = self.stack.add_positions(self.token_embedder(tokens), positions, dropout, token_type=1)
        new_cache = []
        for number, layer in enumerate(self.stack.layers):
            read = Segment(source[number], mask.cross_attention)
            past = cache[number] if cache else None
            x, past = call_layer(
                layer, self.remat, dropout, x, mask.self_attention, read, past, mask.cache_index
            )
            new_cache.append(past)
        _, asked = _halves(x)
        return self.transform(asked), tuple(new_cache)

    def logits(self, decoded: Array) -> Array:
        return self.token_embedder.attend(decoded, self.backend)
