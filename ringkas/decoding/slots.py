"""Continuous batching: a fixed number of slots, each holding one target's beam search.

A slot whose search ends is given the next article, so none waits for the longest text.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array, lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from ringkas.decoding.beam_search import beam_search
from ringkas.decoding.beams import Allowed, Beams, Controls, Search, exists, init_beams
from ringkas.decoding.settings import Hypothesis
from ringkas.devices import partitioning
from ringkas.devices.attention import AttentionMask, KVCache, Packing
from ringkas.devices.memory import bytes_per_device, require_memory
from ringkas.models.layers import Dense
from ringkas.models.network import (
    DECODER_GROUPS,
    Cache,
    DecoderMask,
    Network,
    Params,
    param_shardings,
)

_SOURCE_MULTIPLE = 128  # Each padded source length costs a compilation.


class Weights(NamedTuple):
    """Parameters in the form that decoding reads fastest."""

    params: Params
    tied_head: Params  # A rounded copy of the embeddings, if they also give the logits.


class EncoderOutput(NamedTuple):
    """An encoded source as cross-attention reads it. An article's targets and beams share it."""

    kv: Cache
    mask: Array  # [batch, source]; False on padding

    def padded_to(self, length: int) -> "EncoderOutput":
        """Returns it with padding added or removed along the source."""

        def pad(x: Array, axis: int) -> Array:
            more = [(0, (length - size) * (i == axis), 0) for i, size in enumerate(x.shape)]
            return lax.pad(x, jnp.zeros((), x.dtype), more)

        kv = tuple(KVCache(pad(keys, 3), pad(values, 2)) for keys, values in self.kv)
        return EncoderOutput(kv, pad(self.mask, 1))


class SlotState(NamedTuple):
    """The slots' arrays, each with the slot as its first axis.

    The self-attention cache is a ring of `length` columns, with an entry for each beam in a
    column. Every slot writes to column `clock`, whatever its position in its own target.
    """

    beams: Beams
    source: EncoderOutput
    cache: Cache
    clock: Array


class SlotBatch:
    """Tracks which target is in which slot. Every host must make the same calls."""

    def __init__(
        self,
        network: Network,
        weights: Weights,
        mesh: Mesh,
        size: int,
        search: Search,
        allowed: Allowed,
        source_length: int = 0,
    ) -> None:
        """With `source_length`, every source is padded to that, so the slots keep one shape."""
        self._network, self._weights, self._mesh = network, weights, mesh
        self._size, self._search, self._source_length = size, search, source_length
        self._allowed = partitioning.device_put(allowed, partitioning.replicated(mesh))
        self._state: SlotState | None = None
        self._busy: dict[int, tuple[Any, int]] = {}  # By slot: a key, and the source's length.

    @property
    def free(self) -> int:
        return self._size - len(self._busy)

    @property
    def idle(self) -> bool:
        return not self._busy

    def insert(
        self,
        source: EncoderOutput,
        prefixes: np.ndarray,
        controls: Sequence[Controls],
        keys: Sequence[Any],
    ) -> None:
        """Starts a search in a free slot for each key. Rows beyond the keys are padding."""
        was_idle, mesh = self.idle, self._mesh
        slots = [slot for slot in range(self._size) if slot not in self._busy][: len(keys)]
        own = self._source_length or -(-source.mask.shape[1] // _SOURCE_MULTIPLE) * _SOURCE_MULTIPLE
        self._busy |= {slot: (key, own) for slot, key in zip(slots, keys, strict=True)}
        length = max(length for _, length in self._busy.values())
        state = self._state or self._allocate(source, length)
        if state.source.mask.shape[1] != length:
            state = state._replace(source=_resize(state.source, length, mesh))
        where = np.array(slots + [self._size] * (len(prefixes) - len(slots)), np.int32)
        rows = source, prefixes, jax.tree.map(lambda *each: np.stack(each), *controls)
        self._state = _insert(state, where, *rows, was_idle, self._search, mesh)

    def generate(self, free: int) -> dict[Any, list[Hypothesis]]:
        """Searches until this many slots are free. Returns the finished targets by their keys."""
        if self.free >= free:
            return {}
        arrays = self._weights, self._state, self._allowed, np.int32(free)
        self._state = state = _generate(self._network, *arrays, self._search, self._mesh)
        beams = state.beams
        results = beams.done, beams.finished, beams.finished_scores
        done, tokens, scores = multihost_utils.process_allgather(results, tiled=True)

        def hypotheses(slot: int) -> list[Hypothesis]:
            rows = tokens[slot, :, self._search.prefix_length :].tolist()
            ranked = sorted(zip(rows, scores[slot].tolist(), strict=True), key=lambda x: -x[1])
            return [Hypothesis(row, score) for row, score in ranked if exists(score)]

        finished = [slot for slot in self._busy if done[slot]]
        return {self._busy.pop(slot)[0]: hypotheses(slot) for slot in finished}

    def _allocate(self, like: EncoderOutput, length: int) -> SlotState:
        per_token = bytes_per_device(like) / like.mask.size
        search = self._search
        cached = length + search.live_beams * (search.prefix_length + search.max_length)
        needed = bytes_per_device(self._weights) + int(per_token * self._size * cached)
        require_memory("the search", needed)
        return _empty_slots(like, self._size, length, search, self._mesh)


@functools.partial(jax.jit, static_argnames=("network", "mesh"))
def prepare_weights(network: Network, mesh: Mesh, params: Params) -> Weights:
    """Gathers and rounds the kernels once, which every step would otherwise do."""
    config, backend = network.config, network.backend
    params = jax.lax.with_sharding_constraint(params, param_shardings(network, mesh))

    def prepare(path: Any, x: Array) -> Any:
        for_decoder = config.group_of(path) in DECODER_GROUPS
        return backend.prepare_kernel(x, for_decoder) if Dense.is_kernel(path) else x

    rounds_head = config.head_group == "embeddings" and backend.dtype != "float32"
    head = config.select(params, "embeddings") if rounds_head else {}
    rounded = jax.tree.map(lambda x: x.astype(backend.dtype), head)
    return Weights(dict(traverse_util.path_aware_map(prepare, params)), rounded)


@functools.partial(jax.jit, static_argnames="network")
def encode(network: Network, weights: Weights, tokens: Array, mask: Array) -> EncoderOutput:
    """Encodes [batch, source] tokens, once for all of an article's targets and beams."""
    bound = network.bind({"params": weights.params})
    encoded = bound.encode(tokens, Packing.of_mask(mask))
    kv = tuple(map(KVCache.of, bound.cross_attention_kv(encoded)))
    return EncoderOutput(jax.tree.map(lambda x: x.astype(network.backend.cache_dtype), kv), mask)


@functools.partial(jax.jit, static_argnames=("size", "length", "search", "mesh"))
def _empty_slots(
    like: EncoderOutput, size: int, length: int, search: Search, mesh: Mesh
) -> SlotState:
    def zeros(length: int) -> EncoderOutput:
        shapes = like.padded_to(length)
        return jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), shapes)

    controls = jax.tree.map(lambda x: jnp.stack([x] * size), Controls.of(search.decoding))
    beams = init_beams(jnp.zeros((size, search.prefix_length), jnp.int32), controls, search)
    cache = zeros(beams.tokens[0].size).kv
    state = SlotState(beams._replace(done=~beams.done), zeros(length), cache, jnp.int32(0))
    return partitioning.constrain_batch(state, mesh)


@functools.partial(jax.jit, static_argnames=("length", "mesh"))
def _resize(source: EncoderOutput, length: int, mesh: Mesh) -> EncoderOutput:
    return partitioning.constrain_batch(source.padded_to(length), mesh)


@functools.partial(jax.jit, static_argnames=("search", "mesh"), donate_argnames="state")
def _insert(
    state: SlotState,
    slots: Array,
    source: EncoderOutput,
    prefixes: Array,
    controls: Controls,
    was_idle: Array,
    search: Search,
    mesh: Mesh,
) -> SlotState:
    """Writes each row to its slot, and drops a row whose slot is past the last."""
    new = init_beams(prefixes, controls, search), source.padded_to(state.source.mask.shape[1])
    beams, source = jax.tree.map(
        lambda old, part: old.at[slots].set(part, mode="drop"), (state.beams, state.source), new
    )
    # The column changes the order of sums. A restart makes a call independent of earlier ones.
    clock = jnp.where(was_idle, 0, state.clock)
    return partitioning.constrain_batch(SlotState(beams, source, state.cache, clock), mesh)


@functools.partial(jax.jit, static_argnames=("network", "search", "mesh"), donate_argnames="state")
def _generate(
    network: Network,
    weights: Weights,
    state: SlotState,
    allowed: Allowed,
    until: Array,
    search: Search,
    mesh: Mesh,
) -> SlotState:
    """Runs the beam search until at least `until` slots are done."""
    _, beam_size, length = state.beams.tokens.shape
    key_columns, key_beams = jnp.divmod(jnp.arange(length * beam_size), beam_size)

    def tokens_to_logits(
        tokens: Array, position: Array, ancestors: Array, carry: tuple[Cache, Array]
    ) -> tuple[Array, tuple[Cache, Array]]:
        cache, clock = carry
        distances = -((clock - key_columns) % length)
        # A negative position is an entry that the slot's previous article left.
        key_positions = position[:, None] + distances
        # A beam attends to the entries that its own ancestors wrote.
        writers = jnp.take_along_axis(ancestors, jnp.maximum(key_positions, 0)[:, None], -1)
        visible = (writers == key_beams) & (key_positions[:, None] >= 0)
        masks = AttentionMask(visible=visible), AttentionMask(visible=state.source.mask[:, None])
        mask = DecoderMask(position[:, None], distances[None, None], *masks, clock * beam_size)
        decoder = network.bind({"params": weights.params})
        decoded, cache = decoder.decode(tokens, mask, state.source.kv, cache)
        logits = network.bind({"params": weights.params | weights.tied_head}).logits(decoded)
        return logits, (cache, (clock + 1) % length)

    carry = state.cache, state.clock
    beams, carry = beam_search(tokens_to_logits, state.beams, carry, allowed, until, search)
    return partitioning.constrain_batch(SlotState(beams, state.source, *carry), mesh)
