"""What training and decoding need of a sequence-to-sequence network, whatever its family."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from ringkas.errors import UserError
from ringkas.models.dropout import NO_DROPOUT, Dropout
from ringkas.models.layers import KeysValues

Params = dict[str, Any]
Cache = tuple[KeysValues, ...]  # One for each decoder layer.


class Memory(NamedTuple):
    """An encoded source, as the decoder's layers see it. Targets and beams all share it."""

    layers: Cache
    mask: Array  # [batch, source]; False on padding

    def resized(self, width: int) -> "Memory":
        """With more padding, or less."""

        def resize(x: Array, axis: int) -> Array:
            more = [(0, (width - size) * (i == axis), 0) for i, size in enumerate(x.shape)]
            return lax.pad(x, jnp.zeros((), x.dtype), more)

        layers = (KeysValues(resize(keys, 3), resize(values, 2)) for keys, values in self.layers)
        return Memory(tuple(layers), resize(self.mask, 1))


class Layout(NamedTuple):
    """Where a row of decoder tokens stands, and what each of them may attend to.

    A row holds several sequences about one article: its targets in training, and the newest token
    of each beam in decoding. Only `visible` keeps them apart.
    """

    positions: Array  # [batch or 1, queries]: each token's place in its own sequence
    key_positions: Array  # [batch or 1, keys]
    visible: Array  # [batch, queries, keys]
    offset: Array | None = None  # Where in the cache this row's keys and values go.


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """A family's sizes. A subclass adds its own, and builds the network."""

    family: ClassVar[str]
    vocab_size: int
    embed_dim: int
    num_heads: int
    mlp_dim: int
    num_encoder_layers: int
    num_decoder_layers: int

    def build(self, dtype: str = "float32", remat: bool = False) -> "Network":
        raise NotImplementedError

    @property
    def longest(self) -> int | None:
        """The most tokens that a source or a target can have, if there is such a limit."""
        return None

    def check_lengths(self, lengths: Mapping[str, int]) -> None:
        if self.longest and max(lengths.values()) > self.longest:
            raise UserError(
                f"TASK_FEATURE_LENGTHS is {dict(lengths)}, but the model has only {self.longest} "
                "positions. Shorten it, or use a T5 model, which has no such limit."
            )


class Network(nn.Module):
    config: NetworkConfig
    dtype: str = "float32"
    remat: bool = False  # The backward pass computes each layer's activations again.

    def encode(self, tokens: Array, mask: Array, dropout: Dropout = NO_DROPOUT) -> Array:
        """[batch, source] tokens and mask to [batch, source, embed]."""
        raise NotImplementedError

    def remember(self, encoded: Array, mask: Array) -> Memory:
        raise NotImplementedError

    def decode(
        self,
        tokens: Array,
        layout: Layout,
        memory: Memory,
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        """[batch, queries] tokens to [batch, queries, embed], and the cache with them."""
        raise NotImplementedError

    def logits(self, decoded: Array) -> Array:
        """[..., embed] to [..., vocab]."""
        raise NotImplementedError

    @nn.nowrap
    def head(self, params: Params) -> Params:
        """The parameters that `logits` reads."""
        if "logits_dense" in params["decoder"]:
            return {"decoder": {"logits_dense": params["decoder"]["logits_dense"]}}
        return {"token_embedder": params["token_embedder"]}

    def __call__(self, source: Array, source_mask: Array, tokens: Array, positions: Array) -> Array:
        return self.logits(self.teacher_forced(source, source_mask, tokens, positions))

    def teacher_forced(
        self,
        source: Array,
        source_mask: Array,
        tokens: Array,
        positions: Array,
        dropout: Dropout = NO_DROPOUT,
    ) -> Array:
        """[batch, target, embed]. A new sequence starts in `tokens` wherever `positions` is 0."""
        memory = self.remember(self.encode(source, source_mask, dropout), source_mask)
        index = jnp.arange(tokens.shape[1])
        behind = index[:, None] - index[None, :]
        visible = (behind >= 0) & (behind <= positions[:, :, None])
        return self.decode(tokens, Layout(positions, positions, visible), memory, None, dropout)[0]


def init_params(network: Network, key: Array) -> Params:
    return nn.unbox(_init_boxed(network, key))


def param_shapes(network: Network) -> Params:
    return nn.unbox(boxed_shapes(network))


def boxed_shapes(network: Network) -> Params:
    """The parameters' shapes, each boxed with its logical axis names."""
    return _traced_shapes(network.config)


@functools.lru_cache(maxsize=8)  # A trace takes seconds, and a job asks several times.
def _traced_shapes(config: NetworkConfig) -> Params:
    return jax.eval_shape(lambda: _init_boxed(config.build(), jax.random.key(0)))


def _init_boxed(network: Network, key: Array) -> Params:
    tokens = jnp.zeros((1, 1), jnp.int32)
    return network.init(key, tokens, tokens == 0, tokens, tokens)["params"]
