"""Joins a network to the search: encode once, then generate any number of targets."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from ringkas.models.network import Cache, Layout, Memory, Network, Params
from ringkas.models.precision import STORED
from ringkas.models.search import Decoding, search


@functools.partial(jax.jit, static_argnames="network")
def encode(network: Network, params: Params, source: Array, mask: Array) -> Memory:
    """source, mask: [batch, source]."""
    bound = network.bind({"params": params})
    memory = bound.remember(bound.encode(source, mask), mask)
    return Memory(jax.tree.map(lambda x: x.astype(network.dtype), memory.layers), mask)


@functools.partial(jax.jit, static_argnames=("network", "max_length", "end_id", "decoding"))
def generate(
    network: Network,
    params: Params,
    memory: Memory,
    prefix: Array,
    banned: Array,
    *,
    max_length: int,
    end_id: int,
    decoding: Decoding,
) -> Array:
    """[batch, max_length] tokens that follow `prefix`, which begins with the start token."""
    beams, length = decoding.beam_size, prefix.shape[1] + max_length
    # An article's beams share one cache row, in which slot `position * beams + beam` is written.
    slot_positions, slot_beams = jnp.divmod(jnp.arange(length * beams), beams)

    def tokens_to_logits(
        tokens: Array, position: Array, ancestors: Array, cache: Cache
    ) -> tuple[Array, Cache]:
        visible = (ancestors.repeat(beams, axis=2) == slot_beams) & (slot_positions <= position)
        positions = jnp.full((1, beams), position)
        layout = Layout(positions, slot_positions[None], visible, offset=position * beams)
        return network.bind({"params": params}).decode(tokens, layout, memory, cache)

    stored = STORED if network.dtype == "bfloat16" else jnp.float32
    empty = jax.tree.map(
        lambda x: jnp.zeros((*x.shape[:2], length * beams, x.shape[3]), stored), memory.layers
    )
    return search(
        tokens_to_logits,
        empty,
        prefix,
        banned,
        max_length=max_length,
        end_id=end_id,
        decoding=decoding,
    )
