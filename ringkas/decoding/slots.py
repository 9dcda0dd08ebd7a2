"""Continuous batching: a fixed number of slots, each holding one target's beam search.

A slot whose search ends is given the next article, so none waits for the longest text.
"""

import functools
import math
from collections.abc import Hashable, Sequence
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
from ringkas.decoding.generator import Hypothesis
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
            padding = [(0, 0, 0)] * x.ndim
            padding[axis] = (0, length - x.shape[axis], 0)
            return lax.pad(x, jnp.zeros((), x.dtype), padding)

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


class _Occupant(NamedTuple):
    slot: int
    source_length: int  # With its padding.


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
        source_length: int | None = None,
        turn: int | None = None,
    ) -> None:
        """With `source_length`, every source is padded to that, so the slots keep one shape.

        With `turn`, a call of `generate` adds at most that many tokens.
        """
        self._network, self._weights, self._mesh = network, weights, mesh
        self._size, self._search, self._source_length = size, search, source_length
        self._turn = turn or search.total_length
        self._allowed = partitioning.device_put(allowed, partitioning.replicated(mesh))
        self._state: SlotState | None = None
        self._occupants: dict[Hashable, _Occupant] = {}  # By key.

    @property
    def free(self) -> int:
        return self._size - len(self._occupants)

    @property
    def keys(self) -> list[Any]:
        return list(self._occupants)

    def insert(
        self,
        source: EncoderOutput,
        prefixes: np.ndarray,
        controls: Sequence[Controls],
        keys: Sequence[Hashable],
    ) -> None:
        """Starts a search in a free slot for each key. Rows beyond the keys are padding."""
        was_idle = not self._occupants
        slots = np.full(len(prefixes), self._size, np.int32)
        slots[: len(keys)] = np.flatnonzero(self._is_free())[: len(keys)]
        padded = math.ceil(source.mask.shape[1] / _SOURCE_MULTIPLE) * _SOURCE_MULTIPLE
        for key, slot in zip(keys, slots.tolist(), strict=False):
            self._occupants[key] = _Occupant(slot, self._source_length or padded)

        length = max(each.source_length for each in self._occupants.values())
        state = self._state or self._allocate(source, length)
        if state.source.mask.shape[1] != length:
            state = state._replace(source=_resize(state.source, length, self._mesh))
        self._state = _insert(
            state,
            slots=slots,
            source=source,
            prefixes=prefixes,
            controls=jax.tree.map(lambda *rows: np.stack(rows), *controls),
            was_idle=was_idle,
            search=self._search,
            mesh=self._mesh,
        )

    def release(self, key: Hashable) -> None:
        """Frees a slot, whose search then stops."""
        del self._occupants[key]

    def generate(self, free: int) -> dict[Any, list[Hypothesis]]:
        """Searches for a turn, or until so many slots are free. Returns what finished, by key."""
        if self.free >= min(free, self._size):
            return {}
        self._state = state = _generate(
            network=self._network,
            weights=self._weights,
            state=self._state,
            is_free=self._is_free(),
            allowed=self._allowed,
            until=np.int32(free),
            most_steps=np.int32(self._turn),
            search=self._search,
            mesh=self._mesh,
        )
        outcome = state.beams.done, state.beams.finished, state.beams.finished_scores
        done, tokens, scores = multihost_utils.process_allgather(outcome, tiled=True)
        finished = {}
        for key, (slot, _) in list(self._occupants.items()):
            if done[slot]:
                written = tokens[slot, :, self._search.prefix_length :]
                finished[key] = _ranked(written, scores[slot])
                self.release(key)
        return finished

    def _is_free(self) -> np.ndarray:
        taken = [each.slot for each in self._occupants.values()]
        return np.isin(np.arange(self._size), taken, invert=True)

    def _allocate(self, like: EncoderOutput, length: int) -> SlotState:
        per_token = bytes_per_device(like) / like.mask.size
        tokens = self._size * (length + self._search.live_beams * self._search.total_length)
        require_memory("the search", bytes_per_device(self._weights) + int(per_token * tokens))
        return _empty_slots(like, self._size, length, self._search, self._mesh)


def _ranked(tokens: np.ndarray, scores: np.ndarray) -> list[Hypothesis]:
    """Returns one slot's finished beams, best first."""
    order = np.argsort(-scores, kind="stable")
    return [Hypothesis(tokens[i].tolist(), float(scores[i])) for i in order if exists(scores[i])]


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
    by_layer = network.bind({"params": weights.params}).prefill(tokens, Packing.of_mask(mask))
    kv = tuple(map(KVCache.of, by_layer))
    return EncoderOutput(jax.tree.map(lambda x: x.astype(network.backend.cache_dtype), kv), mask)


@functools.partial(jax.jit, static_argnames=("size", "length", "search", "mesh"))
def _empty_slots(
    like: EncoderOutput, size: int, length: int, search: Search, mesh: Mesh
) -> SlotState:
    def zeros(length: int) -> EncoderOutput:
        shapes = like.padded_to(length)
        return jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), shapes)

    blank = Controls.of(search.decoding, source_length=search.source_length)
    controls = jax.tree.map(lambda x: jnp.stack([x] * size), blank)
    beams = init_beams(jnp.zeros((size, search.prefix_length), jnp.int32), controls, search)
    cache = zeros(search.live_beams * search.total_length).kv
    state = SlotState(beams, source=zeros(length), cache=cache, clock=jnp.int32(0))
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

    def write(old: Array, rows: Array) -> Array:
        return old.at[slots].set(rows, mode="drop")

    beams = jax.tree.map(write, state.beams, init_beams(prefixes, controls, search))
    source = jax.tree.map(write, state.source, source.padded_to(state.source.mask.shape[1]))
    # The column changes the order of sums. A restart makes a call independent of earlier ones.
    clock = jnp.where(was_idle, 0, state.clock)
    return partitioning.constrain_batch(SlotState(beams, source, state.cache, clock), mesh)


@functools.partial(jax.jit, static_argnames=("network", "search", "mesh"), donate_argnames="state")
def _generate(
    network: Network,
    weights: Weights,
    state: SlotState,
    is_free: Array,
    allowed: Allowed,
    until: Array,
    most_steps: Array,
    search: Search,
    mesh: Mesh,
) -> SlotState:
    """Runs the beam search until `until` slots are free or done, or for `most_steps` tokens."""
    _, beam_size, length = state.beams.tokens.shape
    key_columns, key_beams = jnp.divmod(jnp.arange(length * beam_size), beam_size)
    source_lengths = state.source.mask.sum(axis=1, keepdims=True)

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
        mask = DecoderMask(
            positions=position[:, None],
            distances=distances[None, None],
            self_attention=AttentionMask(visible=visible),
            cross_attention=AttentionMask(visible=state.source.mask[:, None]),
            source_lengths=source_lengths,
            cache_index=clock * beam_size,
        )
        decoder = network.bind({"params": weights.params})
        decoded, cache = decoder.decode(tokens, mask, state.source.kv, cache)
        logits = network.bind({"params": weights.params | weights.tied_head}).logits(decoded)
        return logits, (cache, (clock + 1) % length)

    beams, (cache, clock) = beam_search(
        tokens_to_logits,
        beams=state.beams._replace(done=state.beams.done | is_free),
        cache=(state.cache, state.clock),
        allowed=allowed,
        until=until,
        most_steps=most_steps,
        search=search,
    )
    return partitioning.constrain_batch(SlotState(beams, state.source, cache, clock), mesh)
