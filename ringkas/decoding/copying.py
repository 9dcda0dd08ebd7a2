"""The copy bonus: it steers a search towards the source's tokens, and most towards its phrases."""

import jax
import jax.numpy as jnp
from jax import Array

from ringkas.decoding.beams import Beams

# Of the bonus, for a token that continues no phrase. Alone, such a bonus lowers ROUGE on dev.
_LONE_SHARE = 1 / 3


def with_copy_bonus(logits: Array, beams: Beams, bonus: float) -> Array:
    """Adds the bonus to logits of [vocab, batch * beams]."""
    _, width, length = beams.tokens.shape
    source = beams.controls.source.repeat(width, axis=0)
    shares = jax.vmap(_shares)(
        source=source,
        tokens=beams.tokens.reshape(-1, length),
        position=beams.position.repeat(width),
    )
    columns = jnp.arange(len(source))
    return logits + jnp.zeros_like(logits).at[source.T, columns].max(bonus * shares.T, mode="drop")


def _shares(source: Array, tokens: Array, position: Array) -> Array:
    """Returns one beam's share of the bonus for each of the source's tokens.

    There is none for a token that it has written as often as the source has it, or it would loop.
    """
    is_written = jnp.arange(len(tokens)) <= position
    written = ((source[:, None] == tokens) & is_written).sum(axis=1)
    in_order = jnp.sort(source)
    in_source = jnp.searchsorted(in_order, source, "right") - jnp.searchsorted(in_order, source)
    continues = jnp.pad(source[:-1] == tokens[position], (1, 0))
    return jnp.where(continues, 1, _LONE_SHARE) * (written < in_source)
