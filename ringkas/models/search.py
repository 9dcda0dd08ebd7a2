"""Beam search as one compiled loop. With one beam it is greedy search.

It ranks and stops as transformers does, so that published settings mean the same here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ringkas.errors import require_number

_NEVER = -1e9

# (tokens [batch, beams], their position, ancestors [batch, beams, length], cache)
# -> (logits [batch, beams, vocab], cache). `ancestors[b, i, t]` is the beam that held beam i's
# token at position t, so a cache is written once and never reordered.
TokensToLogits = Callable[[Array, Array, Array, Any], tuple[Array, Any]]


@dataclass(frozen=True)
class Decoding:
    """Lengths count generated tokens, not the forced prefix."""

    beam_size: int = 4
    length_penalty: float = 1.0  # A finished beam's log-probability is divided by length ** this.
    min_length: int = 0
    no_repeat_ngram: int = 3  # 0 allows any repeat.
    # Stop at `beam_size` finished beams. Off, the search stops once no live beam is as good as
    # those: a confident model's poor beams often all end before its good one.
    early_stopping: bool = False

    def __post_init__(self) -> None:
        require_number("Decoding.beam_size", self.beam_size, int, least=1, most=64)
        require_number("Decoding.length_penalty", self.length_penalty, float, least=-10, most=10)
        require_number("Decoding.min_length", self.min_length, int, least=0)
        require_number("Decoding.no_repeat_ngram", self.no_repeat_ngram, int, least=0)


class _Beams(NamedTuple):
    position: Array  # Of the newest token.
    tokens: Array  # [batch, beams, length]
    ancestors: Array  # [batch, beams, length]
    scores: Array  # [batch, beams]: log-probabilities, best first
    finished_scores: Array  # [batch, beams]: with the length penalty, best first
    best: Array  # [batch, length]: the best finished sequence
    done: Array  # [batch]
    cache: Any


def search(
    tokens_to_logits: TokensToLogits,
    cache: Any,
    prefix: Array,
    banned: Array,
    *,
    max_length: int,
    end_id: int,
    decoding: Decoding,
) -> Array:
    """Each [batch, prefix] row's best continuation: [batch, max_length] padded with `end_id`.

    `banned` is [vocab], and True for the tokens that may never be generated.
    """
    batch, forced = prefix.shape
    shape = (batch, decoding.beam_size, forced + max_length)
    tokens = jnp.full(shape, end_id, jnp.int32).at[:, :, :forced].set(prefix[:, None])
    beams = _Beams(
        position=jnp.int32(0),
        tokens=tokens,
        ancestors=jnp.zeros(shape, jnp.int32),
        # All beams start alike; only one may count, or they would all choose the same token.
        scores=jnp.full(shape[:2], _NEVER, jnp.float32).at[:, 0].set(0),
        finished_scores=jnp.full(shape[:2], _NEVER, jnp.float32),
        best=tokens[:, 0],
        done=jnp.zeros(batch, bool),
        cache=cache,
    )

    def step(beams: _Beams) -> _Beams:
        position = beams.position
        ancestors = beams.ancestors.at[:, :, position].set(jnp.arange(decoding.beam_size))
        logits, cache = tokens_to_logits(
            beams.tokens[:, :, position], position, ancestors, beams.cache
        )
        beams = beams._replace(ancestors=ancestors, cache=None)
        length = position + 2 - forced  # Generated tokens, with the one being chosen.
        ends_early = (jnp.arange(len(banned)) == end_id) & (length <= decoding.min_length)
        log_probs = jnp.where(banned | ends_early, -jnp.inf, jax.nn.log_softmax(logits))
        log_probs = _block_repeats(log_probs, beams.tokens, position, decoding.no_repeat_ngram)
        grown = _grow(beams, log_probs, length, max_length, end_id, decoding)
        # The prefix goes through the same loop, so that the decoder compiles once.
        beams = jax.tree.map(lambda new, old: jnp.where(length > 0, new, old), grown, beams)
        return beams._replace(position=position + 1, cache=cache)

    return lax.while_loop(lambda beams: ~beams.done.all(), step, beams).best[:, forced:]


def _grow(
    beams: _Beams, log_probs: Array, length: Array, max_length: int, end_id: int, decoding: Decoding
) -> _Beams:
    """Adds a token to the beams, and retires those that end."""
    batch, width, vocab = log_probs.shape
    # Twice the width leaves enough to go on with even if every beam ends.
    each = min(2 * width, vocab)
    own_scores, own_tokens = lax.top_k(log_probs.reshape(-1, vocab), each)
    totals = own_scores.reshape(batch, width, each) + beams.scores[:, :, None]
    scores, chosen = lax.top_k(totals.reshape(batch, -1), 2 * width)
    parents, new = chosen // each, _pick(own_tokens.reshape(batch, -1), chosen)
    tokens = _pick(beams.tokens, parents).at[:, :, beams.position + 1].set(new)
    ended = (new == end_id) | (length == max_length)

    penalty = jnp.maximum(length, 1).astype(jnp.float32) ** decoding.length_penalty
    counts = ended[:, :width] & ~beams.done[:, None] & (scores[:, :width] > _NEVER / 2)
    entering = jnp.where(counts, scores[:, :width] / penalty, _NEVER)
    finished_scores, _ = lax.top_k(jnp.concatenate([beams.finished_scores, entering], 1), width)
    improved = finished_scores[:, :1] > beams.finished_scores[:, :1]
    best = jnp.where(improved, _pick(tokens, entering.argmax(1)[:, None])[:, 0], beams.best)

    live_scores, live = lax.top_k(jnp.where(ended, _NEVER, scores), width)
    full = finished_scores[:, -1] > _NEVER
    hopeless = live_scores[:, 0] / penalty <= finished_scores[:, -1]
    return beams._replace(
        tokens=_pick(tokens, live),
        ancestors=_pick(beams.ancestors, _pick(parents, live)),
        scores=live_scores,
        finished_scores=finished_scores,
        best=best,
        done=beams.done | (length == max_length) | (full & (decoding.early_stopping | hopeless)),
    )


def _pick(rows: Array, indices: Array) -> Array:
    """`rows[b, indices[b]]` for each article b."""
    return jax.vmap(lambda row, chosen: row[chosen])(rows, indices)


def _block_repeats(log_probs: Array, tokens: Array, position: Array, size: int) -> Array:
    """Rules out each token that would complete an n-gram that its beam already holds."""
    if not 0 < size <= tokens.shape[-1]:
        return log_probs
    starts = tokens.shape[-1] - size + 1
    repeats = jnp.arange(starts) + size - 1 <= position
    for index in range(size - 1):
        recent = tokens[:, :, position - size + 2 + index, None]
        repeats &= tokens[:, :, index : index + starts] == recent
    outside = log_probs.shape[-1]
    blocked = jnp.where(repeats, tokens[:, :, size - 1 :], outside)
    block = jax.vmap(jax.vmap(lambda row, ids: row.at[ids].set(-jnp.inf, mode="drop")))
    return block(log_probs, blocked)
