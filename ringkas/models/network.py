"""What training and decoding need of a sequence-to-sequence network, whatever its family."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.sharding import Mesh

from ringkas.devices.attention import AttentionMask, KeyValue, KVCache, Packing
from ringkas.devices.backend import Backend
from ringkas.devices.hardware import select_backend
from ringkas.devices.partitioning import logical_to_mesh
from ringkas.errors import UserError
from ringkas.models.layers import NO_DROPOUT, Dropout, Path

Params = dict[str, Any]
Cache = tuple[KVCache, ...]  # One for each decoder layer.

# The parameter groups. A family whose head is tied to its embeddings has no "head".
ENCODER_GROUPS = ("embeddings", "encoder")
DECODER_GROUPS = ("cross_attention", "decoder", "head")


class DecoderMask(NamedTuple):
    """Where the decoder's tokens stand, and what each of them attends to.

    One decoder sequence holds several texts about one article: its targets in training, and the
    newest token of each beam in decoding. Only `self_attention.visible` keeps them apart.
    """

    positions: Array  # [batch, tokens or 1]: each token's position in its own text
    distances: Array  # [batch or 1, queries or 1, keys]: the key's position minus the query's
    self_attention: AttentionMask
    cross_attention: AttentionMask
    source_lengths: Array  # [batch, tokens or 1]: of each token's source
    cache_index: Array | None = None  # Where in the cache the new keys and values are written.

    @classmethod
    def causal(cls, positions: Array, targets: Packing, sources: Packing) -> "DecoderMask":
        """Returns the mask for teacher forcing. A new target starts wherever `positions` is 0."""
        (padded_positions,) = targets.unpack(positions)
        length = padded_positions.shape[1]
        distances = relative_positions(length)
        # A query sees no later key, and none from before its own target's start.
        visible = (distances <= 0) & (-distances <= padded_positions[:, :, None])
        # Cross-attention takes the targets in the sources' tiers, all at the one padded length.
        tiers = tuple(tier._replace(length=length) for tier in sources.tiers)
        return cls(
            positions=positions,
            distances=distances,
            self_attention=AttentionMask(queries=targets, keys=targets, visible=visible),
            cross_attention=AttentionMask(queries=replace(targets, tiers=tiers), keys=sources),
            source_lengths=targets.for_tokens(sources.lengths),
        )

    def merged(self) -> "DecoderMask":
        """Returns it for one softmax over both kinds of keys, which needs one set of tiers."""
        targets = self.cross_attention.queries
        own = replace(self.self_attention, queries=targets, keys=targets)
        return self._replace(self_attention=own)


def relative_positions(length: int) -> Array:
    """Returns [1, queries, keys]: each key's position minus each query's, in one sequence."""
    index = jnp.arange(length)
    return (index - index[:, None])[None]


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """A family's sizes, and what it declares about its parameters. A subclass adds its own."""

    family: ClassVar[str]
    # For each parameter group, a glob over paths such as `encoder/layers_0/mlp/wo/kernel`.
    # A parameter belongs to the first group that matches.
    param_groups: ClassVar[Mapping[str, str]]
    encoder_groups: ClassVar[tuple[str, ...]] = ENCODER_GROUPS  # Those that `encode` reads.
    is_causal: ClassVar[bool] = False  # Whether a source's token sees only those before it.
    target_streams: ClassVar[int] = 1  # How many tokens the decoder runs for each that it reads.
    has_learnt_copying: ClassVar[bool] = True  # Whether pretraining had it write from its input.

    vocab_size: int
    embed_dim: int
    num_heads: int
    mlp_dim: int
    num_encoder_layers: int
    num_decoder_layers: int

    def network_class(self) -> type["Network"]:
        raise NotImplementedError

    @property
    def head_group(self) -> str:
        """The group whose parameters give the logits."""
        return "embeddings"

    @property
    def max_length(self) -> int | None:
        """The most tokens that a source or a target can have, if there is such a limit."""
        return None

    @property
    def max_target_length(self) -> int | None:
        return self.max_length if self.has_encoder else self.max_length and self.max_length // 2

    @property
    def has_encoder(self) -> bool:
        """If not, the decoder reads the source too, and a target's positions go on from there."""
        return self.num_encoder_layers > 0

    def build(self, backend: Backend | str = "float32", remat: bool = False) -> "Network":
        """Returns the network. A dtype's name stands for this platform's backend."""
        backend = select_backend(backend) if isinstance(backend, str) else backend
        return self.network_class()(self, backend, remat)

    def group_of(self, path: Path) -> str:
        """Returns the group of the parameter at `path`."""
        name = "/".join(path)
        return next(group for group, glob in self.param_groups.items() if fnmatchcase(name, glob))

    def select(self, params: Params, *groups: str) -> Params:
        """Returns the part of the parameter tree that belongs to these groups."""
        flat = flatten_dict(params)
        return unflatten_dict({path: flat[path] for path in flat if self.group_of(path) in groups})

    def fit_lengths(self, lengths: Mapping[str, int]) -> dict[str, int]:
        """Returns these lengths, with a shorter source if its target needs the positions."""
        positions, longest_target = self.max_length, self.max_target_length
        if not positions or not longest_target:
            return dict(lengths)
        if lengths["inputs"] > positions or lengths["targets"] > longest_target:
            share = "" if self.has_encoder else ", of which a target may take half"
            raise UserError(
                f"TASK_FEATURE_LENGTHS is {dict(lengths)}, but the model has only {positions} "
                f"positions{share}. Shorten it, or use a T5 model, which has no such limit."
            )
        # The last one is kept for a masked model's mask token.
        room = positions if self.has_encoder else positions - lengths["targets"] - 1
        return {**lengths, "inputs": min(lengths["inputs"], room)}


class Network(nn.Module):
    config: NetworkConfig
    backend: Backend
    remat: bool = False  # The backward pass computes all but the dense matmuls again.

    def encode(self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        """Maps a source, [batch, tokens], to its last hidden states, [batch, tokens, embed]."""
        raise NotImplementedError

    def prefill(
        self, tokens: Array, packing: Packing, dropout: Dropout = NO_DROPOUT
    ) -> list[KeyValue]:
        """Returns a source's keys and values for each decoder layer. All its targets share them."""
        raise NotImplementedError

    def decode(
        self,
        tokens: Array,
        mask: DecoderMask,
        source: Sequence[KeyValue | KVCache],
        cache: Cache | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Array, Cache]:
        """Maps [batch, tokens] to [batch, tokens, embed], and adds the tokens to the cache."""
        raise NotImplementedError

    def logits(self, decoded: Array) -> Array:
        """Maps [batch, tokens, embed] to float32 logits, reading only `head_group`'s parameters."""
        raise NotImplementedError

    def teacher_forced(
        self,
        source: Array,
        source_packing: Packing,
        tokens: Array,
        positions: Array,
        target_packing: Packing,
        source_dropout: Dropout = NO_DROPOUT,
        target_dropout: Dropout = NO_DROPOUT,
    ) -> Array:
        """Returns the decoder's output, [batch, tokens, embed], for given decoder `tokens`."""
        kv = self.prefill(source, source_packing, source_dropout)
        mask = DecoderMask.causal(positions, target_packing, source_packing)
        decoded, _ = self.decode(tokens, mask, kv, dropout=target_dropout)
        return decoded

    def __call__(self, source: Array, source_mask: Array, tokens: Array, positions: Array) -> Array:
        """Returns [batch, tokens, vocab] logits for a padded batch, one article in each row."""
        sources = Packing.of_mask(source_mask)
        targets = Packing.of_mask(jnp.ones(tokens.shape, bool))
        return self.logits(self.teacher_forced(source, sources, tokens, positions, targets))


def init_params(network: Network, key: Array) -> Params:
    return nn.unbox(_initialiser(network.config)(key))


def param_shapes(network: Network) -> Params:
    return nn.unbox(boxed_shapes(network))


def param_shardings(network: Network, mesh: Mesh, fully_sharded: bool = False) -> Params:
    return logical_to_mesh(boxed_shapes(network), mesh, fully_sharded)


def boxed_shapes(network: Network) -> Params:
    """Returns the parameters' shapes, each boxed with its logical axis names."""
    return _traced_shapes(network.config)


@functools.lru_cache(maxsize=8)  # A job asks several times.
def _traced_shapes(config: NetworkConfig) -> Params:
    return jax.eval_shape(lambda: _initialiser(config)(jax.random.key(0)))


@functools.lru_cache(maxsize=8)  # A trace takes seconds, and serves the shapes and the values.
def _initialiser(config: NetworkConfig) -> Callable[[Array], Params]:
    def init_boxed(key: Array) -> Params:
        network, tokens = config.build(Backend()), jnp.zeros((1, 1), jnp.int32)
        variables = network.init(key, tokens, tokens == 0, tokens=tokens, positions=tokens)
        return variables["params"]

    return jax.jit(init_boxed)
