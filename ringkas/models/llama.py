"""Llama's block, and its networks: decoder-only (Llama, Qwen, Gemma 3) and T5Gemma 2."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ringkas.devices.attention import (
    CAUSAL,
    AttentionMask,
    KeyValue,
    KVCache,
    Packing,
    Segment,
    Window,
)
from ringkas.devices.backend import Backend
from ringkas.models.layers import (
    NO_DROPOUT,
    Attention,
    Dense,
    Dropout,
    Embed,
    Mlp,
    RMSNorm,
    call_layer,
)
from ringkas.models.network import Cache, DecoderMask, Network

if TYPE_CHECKING:
    from ringkas.models.llama_config import LlamaConfig


class RotaryAttention(Attention):
    """Attention with RoPE, and if `norm` is given with a norm on each head's queries and keys."""

    norm: Callable[[], nn.Module] | None = None

    def setup(self) -> None:
        super().setup()
        if self.norm:
            self.query_norm, self.key_norm = self.norm(), self.norm()

    def rotated_queries(self, x: Array, rotation: Array) -> Array:
        queries = self.project_queries(x)
        return _rotate(self.query_norm(queries) if self.norm else queries, rotation)

    def rotated_kv(self, x: Array, rotation: Array | None, dropout: Dropout) -> KeyValue:
        keys, values = self.project_kv(x, dropout)
        keys = self.key_norm(keys) if self.norm else keys
        keys = keys if rotation is None else _rotate(keys, rotation)
        return KeyValue(keys.astype(values.dtype), values)


def _rotation(config: "LlamaConfig", positions: Array, is_local: bool) -> Array:
    """Returns RoPE's cosines and sines for [batch, tokens], as [2, batch, tokens, 1, pairs]."""
    angles = positions[..., None, None] * config.rope_frequencies(is_local).astype(np.float32)
    # Without the barrier, XLA computes them again for every head of every layer.
    return jax.lax.optimization_barrier(jnp.stack([jnp.cos(angles), jnp.sin(angles)]))


def _rotate(x: Array, rotation: Array) -> Array:
    """Turns [batch, tokens, heads, head_dim]. A pair is one feature from each half."""
    cos, sin = rotation
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _norm(config: "LlamaConfig", dtype: str = "float32") -> RMSNorm:
    return RMSNorm(config.norm_epsilon, offset=float(config.is_gemma), dtype=dtype)


class Block(nn.Module):
    """Attention to its own tokens and any source, in one softmax, and then a gated MLP."""

    config: "LlamaConfig"
    backend: Backend

    def setup(self) -> None:
        config = self.config
        rounding_norm = functools.partial(_norm, config, self.backend.activation_dtype)
        self.attention_norm, self.mlp_norm = rounding_norm(), rounding_norm()
        if config.is_gemma:
            self.post_attention_norm, self.post_mlp_norm = _norm(config), _norm(config)
        self.attention = RotaryAttention(
            embed_dim=config.embed_dim,
            num_heads=config.num_heads,
            num_kv_heads=config.num_kv_heads,
            head_dim=config.head_dim,
            backend=self.backend,
            use_bias=config.attention_bias,
            use_out_bias=config.out_bias,
            scale_scores=False,  # The norm would undo it.
            norm=rounding_norm if config.qk_norm else None,
        )
        self.mlp = Mlp(config.mlp_dim, config.activation, self.backend)

    def __call__(
        self,
        dropout: Dropout,
        x: Array,
        view: "_View",
        source: KeyValue | KVCache | None,
        cache: KVCache | None,
    ) -> tuple[Array, KeyValue | KVCache]:
        """Returns the output, and the tokens' keys and values, in the cache if there is one."""
        config = self.config
        y = self.attention_norm(x)
        kv = self.attention.rotated_kv(y, view.rotation, dropout)
        own = cache.update(kv, view.cache_index) if cache else kv
        segments = [Segment(own, view.own)]
        if source and view.source:
            segments.append(Segment(source, view.source))
        scale = (config.query_scalar or config.head_dim) ** -0.5
        queries = self.attention.rotated_queries(y, view.rotation) * scale
        attended = self.backend.attend(self.backend.as_activation(queries), segments)
        y = self.attention.project_out(attended)
        x += dropout(self.post_attention_norm(y) if config.is_gemma else y, "attention_output")

        y = self.mlp(self.mlp_norm(x), dropout)
        x += dropout(self.post_mlp_norm(y) if config.is_gemma else y, "mlp_output")
        return x, own


class _View(NamedTuple):
    """Where the tokens stand, and what they see, in a local layer or in a global one."""

    rotation: Array
    own: AttentionMask
    source: AttentionMask | None = None
    cache_index: Array | None = None


class Stack(nn.Module):
    config: "LlamaConfig"
    backend: Backend
    remat: bool
    num_layers: int

    def setup(self) -> None:
        self.layers = [Block(self.config, self.backend) for _ in range(self.num_layers)]
        self.output_norm = _norm(self.config)

    def __call__(
        self,
        embedded: Array,
        view: Callable[[bool], _View],
        dropout: Dropout,
        source: Sequence[KeyValue | KVCache] | None = None,
        cache: Cache | None = None,
    ) -> tuple[Array, list[Any]]:
        """Returns the output, and each layer's keys and values. `view` is told if one is local."""
        config, view = self.config, functools.cache(view)
        x = embedded * config.embed_dim**0.5 if config.is_gemma else embedded
        x = dropout(self.backend.shard(x), *self.path, "input")
        by_layer = []
        for number, layer in enumerate(self.layers):
            read = source[number] if source else None
            past = cache[number] if cache else None
            sees = view(config.is_local(number))
            x, own = call_layer(layer, self.remat, dropout, x, sees, read, past)
            by_layer.append(own)
        return dropout(self.output_norm(x), *self.path, "output"), by_layer


class DecoderOnly(Network):
    """One causal stack. A target's positions go on from its source's."""

    config: "LlamaConfig"

    def setup(self) -> None:
        config, backend = self.config, self.backend
        stddev = config.embed_dim**-0.5
        self.token_embedder = Embed(config.vocab_size, config.embed_dim, init_stddev=stddev)
        self.decoder = Stack(config, backend, self.remat, config.num_decoder_layers)
        if not config.tie_embeddings:
            axes = "embed", "vocab"
            self.logits_dense = Dense(config.vocab_size, axes, backend, dtype="float32")

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        encoded, _ = self._read(self.decoder, tokens, packing, dropout)
        return encoded

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        _, by_layer = self._read(self.decoder, tokens, packing, dropout)
        return by_layer

    def decode(
        self,
        tokens: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        view = functools.partial(self._target_view, mask.merged())
        decoded, by_layer = self.decoder(self.token_embedder(tokens), view, dropout, source, cache)
        return decoded, tuple(by_layer)

    def logits(self, decoded: Array) -> Array:
        if self.config.tie_embeddings:
            logits = self.token_embedder.attend(decoded, self.backend)
        else:
            logits = self.logits_dense(decoded)
        cap = self.config.logit_soft_cap
        return cap * jnp.tanh(logits / cap) if cap else logits

    def _read(
        self, stack: Stack, tokens: Array, packing: Packing, dropout: Dropout
    ) -> tuple[Array, list[KeyValue]]:
        def view(is_local: bool) -> _View:
            mask = AttentionMask(packing, packing, window=self._source_window(is_local))
            return _View(_rotation(self.config, packing.positions, is_local), mask)

        return stack(self.token_embedder(tokens), view, dropout)

    def _source_window(self, is_local: bool) -> Window:
        size = self.config.sliding_window
        return Window(before=size - 1, after=0) if size and is_local else CAUSAL

    def _target_view(self, mask: DecoderMask, is_local: bool) -> _View:
        positions = mask.source_lengths + mask.positions
        source = mask.cross_attention
        if is_local:
            window = self._source_window(is_local)
            source = replace(source, window=window, query_positions=positions)
        return self._view(mask, positions, source, is_local)

    def _view(
        self, mask: DecoderMask, positions: Array, source: AttentionMask, is_local: bool
    ) -> _View:
        own, size = mask.self_attention, self.config.sliding_window
        if size and is_local:  # A cache is not in order of position, so no `Window` describes it.
            assert own.visible is not None
            own = replace(own, visible=(mask.distances > -size) & own.visible)
        return _View(_rotation(self.config, positions, is_local), own, source, mask.cache_index)


class T5Gemma2(DecoderOnly):
    """An encoder's output takes the source's place. It has no positions, and no window hides it."""

    def setup(self) -> None:
        super().setup()
        self.encoder = Stack(self.config, self.backend, self.remat, self.config.num_encoder_layers)

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        encoded, _ = self._read(self.encoder, tokens, packing, dropout)
        return encoded

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        encoded = self.encode(tokens, packing, dropout)
        attentions = (layer.attention for layer in self.decoder.layers)
        return [attention.rotated_kv(encoded, None, dropout) for attention in attentions]

    def _source_window(self, is_local: bool) -> Window:
        size = self.config.sliding_window
        return Window(before=(size - 1) // 2, after=size // 2) if size and is_local else Window()

    def _target_view(self, mask: DecoderMask, is_local: bool) -> _View:
        return self._view(mask, mask.positions, mask.cross_attention, is_local)
