"""The arguments of `Backend.attend`: keys and values, masks, and how sequences are packed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array, lax


class KeyValue(NamedTuple):
    keys: Array  # [batch, tokens, heads, head_dim]
    values: Array


class KVCache(NamedTuple):
    """Keys and values for decoding, laid out so that no step has to rearrange them."""

    keys: Array  # [batch, heads, head_dim, length]
    values: Array  # [batch, heads, length, head_dim]

    @classmethod
    def of(cls, kv: KeyValue) -> "KVCache":
        return cls(kv.keys.transpose(0, 2, 3, 1), kv.values.swapaxes(1, 2))

    def update(self, kv: KeyValue, index: Any) -> "KVCache":
        """Returns the cache with `kv` written at `index` along the length."""

        def write(old: Array, part: Array, axis: int) -> Array:
            return lax.dynamic_update_slice_in_dim(old, part.astype(old.dtype), index, axis)

        new = KVCache.of(kv)
        keys = write(self.keys, new.keys, axis=3)
        values = write(self.values, new.values, axis=2)
        return KVCache(keys, values)


class Tier(NamedTuple):
    """Consecutive sequences of a row that attention pads to the same length."""

    sequences: int
    length: int


@struct.dataclass
class Packing:
    """Says where each sequence lies in rows of [batch, tokens] that hold several, end to end.

    Dense layers run on those rows, and so on real tokens only. Attention needs the sequences
    apart: `unpack` pads each to its tier's length, and `pack` undoes that.
    """

    lengths: Any  # [batch, sequences]
    positions: Any  # [batch, tokens]: each token's position in its sequence
    # Indices along a row. One that is past the end stands for padding.
    to_padded: Any  # [batch, padded tokens]: where each token of the padded sequences comes from
    to_packed: Any  # [batch, tokens]: the inverse
    tiers: tuple[Tier, ...] = struct.field(pytree_node=False)

    @classmethod
    def of_lengths(cls, lengths: np.ndarray, tokens: int, tiers: Sequence[Tier]) -> "Packing":
        """Packs sequences of these lengths, [batch, sequences], into rows of `tokens`."""
        widths = np.repeat([tier.length for tier in tiers], [tier.sequences for tier in tiers])
        padded_positions = np.concatenate([np.arange(width) for width in widths])
        # Which places hold a real token. Both forms have those in the same order.
        in_padded = padded_positions < lengths.repeat(widths, axis=1)
        in_packed = np.arange(tokens) < lengths.sum(axis=1, keepdims=True)
        to_padded = np.full(in_padded.shape, tokens, np.int32)
        to_padded[in_padded] = in_packed.nonzero()[1]
        to_packed = np.full(in_packed.shape, len(padded_positions), np.int32)
        to_packed[in_packed] = in_padded.nonzero()[1]
        positions = np.append(padded_positions, 0)[to_packed].astype(np.int32)
        return cls(lengths.astype(np.int32), positions, to_padded, to_packed, tuple(tiers))

    @classmethod
    def of_mask(cls, mask: Array) -> "Packing":
        """Describes rows of one sequence each, whose `mask` is False on the padding at the end."""
        length = mask.shape[1]
        index = jnp.where(mask, jnp.arange(length), length)
        return cls(
            lengths=mask.sum(axis=1, keepdims=True),
            positions=index % length,
            to_padded=index,
            to_packed=index,
            tiers=(Tier(sequences=1, length=length),),
        )

    def unpack(self, x: Array) -> list[Array]:
        """Maps [batch, tokens, ...] to [batch * sequences, length, ...] for each tier."""
        padded = _permute(x, self.to_padded, inverse=self.to_packed)
        parts = lax.split(padded, [tier.sequences * tier.length for tier in self.tiers], axis=1)
        pairs = zip(parts, self.tiers, strict=True)
        return [part.reshape(-1, tier.length, *x.shape[2:]) for part, tier in pairs]

    def pack(self, parts: Sequence[Array]) -> Array:
        """Undoes `unpack`. It reads none of the padding, which a fused kernel leaves undefined."""
        rows = [part.reshape(len(self.lengths), -1, *part.shape[2:]) for part in parts]
        return _permute(jnp.concatenate(rows, axis=1), self.to_packed, inverse=self.to_padded)

    def tier_lengths(self) -> list[Array]:
        """Returns the lengths of the sequences that `unpack` gives for each tier."""
        return self.by_tier(self.lengths.ravel())

    def by_tier(self, x: Array) -> list[Array]:
        """Splits [batch * sequences, ...] into the sequences that `unpack` gives for each tier."""
        rows = x.reshape(*self.lengths.shape, *x.shape[1:])
        parts = lax.split(rows, [tier.sequences for tier in self.tiers], axis=1)
        return [part.reshape(-1, *x.shape[1:]) for part in parts]

    def for_tokens(self, values: Array) -> Array:
        """Maps [batch, sequences] to [batch, tokens]: the value of each token's sequence."""
        sequence = jnp.cumsum(self.positions == 0, axis=1) - 1
        return jnp.take_along_axis(values, sequence, axis=1, mode="clip")


class Window(NamedTuple):
    """How many keys a query sees on each side of its own position. None is all of them."""

    before: int | None = None
    after: int | None = None


CAUSAL = Window(after=0)


@struct.dataclass
class AttentionMask:
    """Which keys each query attends to, and with what bias.

    A packed sequence of queries sees only its own sequence of keys. A `KVCache` has no packing.
    """

    queries: Packing | None = None
    keys: Packing | None = None
    visible: Array | None = None  # [batch * sequences, queries or 1, keys]
    bias: Array | None = None  # [1, heads, queries, keys]; with a cache, [batch, ...] too
    window: Window = struct.field(pytree_node=False, default=Window())
    # [batch, tokens or 1]: where the queries stand among the keys. By default, each at its index.
    query_positions: Array | None = None
    key_lengths: Array | None = None  # [sequences], of keys that are not packed

    def build(self, queries: int, keys: int) -> Array:
        """Returns [sequences or 1, queries or 1, keys], for sequences that are not packed."""
        index = jnp.arange(keys)
        visible = jnp.ones((1, 1, keys), bool) if self.visible is None else self.visible
        if self.key_lengths is not None:
            visible &= index < self.key_lengths[:, None, None]
        own = jnp.arange(queries)[None] if self.query_positions is None else self.query_positions
        if self.window.before is not None:
            visible &= index >= own[..., None] - self.window.before
        if self.window.after is not None:
            visible &= index <= own[..., None] + self.window.after
        return visible


class Segment(NamedTuple):
    """Some of the keys that one softmax runs over, such as the source's or the decoder's own."""

    kv: KeyValue | KVCache
    mask: AttentionMask

    def unpack(self) -> list["Segment"]:
        """Returns a segment of padded sequences for each tier."""
        mask = self.mask
        assert mask.queries and mask.keys
        keys, values = mask.keys.unpack(self.kv.keys), mask.keys.unpack(self.kv.values)
        lengths = mask.keys.tier_lengths()
        visible = None if mask.visible is None else mask.queries.by_tier(mask.visible)
        places = None if mask.query_positions is None else mask.queries.unpack(mask.query_positions)
        segments = []
        for i, tier in enumerate(mask.queries.tiers):
            bias = mask.bias
            if bias is not None:
                bias = bias[..., : tier.length, : keys[i].shape[1]]
            padded = AttentionMask(
                visible=visible[i] if visible else None,
                bias=bias,
                window=mask.window,
                query_positions=places[i] if places else None,
                key_lengths=lengths[i],
            )
            segments.append(Segment(KeyValue(keys[i], values[i]), padded))
        return segments


@jax.custom_vjp
def _permute(x: Array, index: Array, inverse: Array) -> Array:
    """Gathers along each row. Given the inverse, its gradient is a gather too, not a scatter."""
    return jax.vmap(lambda row, i: row.at[i].get(mode="fill", fill_value=0))(x, index)


def _permute_forward(x: Array, index: Array, inverse: Array) -> tuple[Array, tuple[Array, Array]]:
    return _permute(x, index, inverse), (inverse, index)


def _permute_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, None, None]:
    inverse, index = saved
    return _permute(gradient, inverse, index), None, None


_permute.defvjp(_permute_forward, _permute_backward)
