"""The copy bonus: it steers a search towards the source's tokens, and most towards its phrases."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from ringkas.decoding.beams import Beams, Search

# Of the bonus, for a token that continues no phrase. Alone, such a bonus lowers ROUGE on dev.
_LONE_SHARE = 1 / 3


def with_copy_bonus(logits: Array, beams: Beams, search: Search) -> Array:
    """Adds the bonus to logits of [vocab, batch * beams]."""
    _, width, length = beams.tokens.shape
    source = beams.controls.source.repeat(width, axis=0)
    shares = jax.vmap(functools.partial(_shares, search.end_id))(
        source=source,
        tokens=beams.tokens.reshape(-1, length),
        position=beams.position.repeat(width),
    )
    bonuses, columns = search.decoding.copy_bonus * shares.T, jnp.arange(len(source))
    return logits + jnp.zeros_like(logits).at[source.T, columns].max(bonuses, mode="drop")


def _shares(end_id: int, source: Array, tokens: Array, position: Array) -> Array:
    """Returns one beam's share of the bonus for each of the source's tokens.

    There is none for a token that it has written as often as the source has it, or it would loop.
    """
    is_written = jnp.arange(len(tokens)) <= position
    written = ((source[:, None] == tokens) & is_written).sum(axis=1)
    in_order = jnp.sort(source)
    in_source = jnp.searchsorted(in_order, source, "right") - jnp.searchsorted(in_order, source)
    continues = jnp.pad(source[:-1] == tokens[position], (1, 0))
    continues &= source != end_id  # A source that was cut may end inside a word.
    return jnp.where(continues, 1, _LONE_SHARE) * (written < in_source)
