"""Steers a search by limits in characters and words, so that its text need not be cut.

No beam grows past the limit. After each whole word, a beam may end at the cost of the model's own
probability of ending there, and one more beam tries a full stop first. The best such text wins.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from ringkas.decoding.beams import NEG_INF, Beams, Candidates, Search, exists
from ringkas.decoding.token_table import LIKELY_END, TokenTable

_UNLIKELY_PIECE = math.log(0.001)  # Beside the likeliest token.


def fits(table: TokenTable, beams: Beams, tokens: Array, search: Search) -> Array:
    """Returns whether each beam stays within the limits after each of `tokens`, [beams, n]."""
    written = beams.tokens[:, search.prefix_length :]
    first = jnp.where(beams.length(search) == 1, tokens, written[:, :1])
    sizes = table.sizes[written].sum(1)[:, None] + table.sizes[tokens]
    sizes += jnp.array([0, 1]) - table.after_space[first][..., None]
    return (sizes <= beams.controls.limits).all(-1)


def end_scores(table: TokenTable, beams: Beams, candidates: Candidates, search: Search) -> Array:
    """Returns each beam's score if it ended now, or `NEG_INF` if its last word is not whole.

    A beam's first candidate is its likeliest, and its last is the end token.
    """
    log_probs = candidates.log_probs[:, -1]
    totals = beams.scores + log_probs
    is_whole = _after_word(table, beams, candidates, search) | (log_probs > LIKELY_END)
    return jnp.where(is_whole & exists(totals), totals / beams.penalty(search), NEG_INF)


def _after_word(table: TokenTable, beams: Beams, candidates: Candidates, search: Search) -> Array:
    return ~table.in_word[candidates.tokens[:, 0]] & (beams.length(search) > 1)


def extend_within_limits(
    search: Search, table: TokenTable, beams: Beams, candidates: Candidates
) -> Beams:
    """Extends one row's beams. Each one's last two candidates are a full stop and the end token."""
    width, stop_rank = search.decoding.beam_size, candidates.tokens.shape[1] - 2
    ended = beams.with_finished(beams.tokens, end_scores(table, beams, candidates, search))

    # The last beam holds a full stop, and may only end.
    tokens = candidates.tokens[:width]
    fitting, in_word = fits(table, beams, candidates.tokens, search)[:width], table.in_word[tokens]
    # Where the likeliest token has no room, only a new word after a whole one may replace it.
    is_sound = fitting[:, :1] | ~(in_word[:, :1] | in_word)
    # A misspelt word would stay within the limit after the right ones have had to end.
    log_probs = candidates.log_probs[:width]
    is_sound &= ~in_word | (log_probs > log_probs[:, :1] + _UNLIKELY_PIECE)
    goes_on = fitting & is_sound & (tokens != search.end_id)
    totals = jnp.where(goes_on, (beams.scores[:, None] + candidates.log_probs)[:width], NEG_INF)
    scores, chosen = lax.top_k(totals[:, :stop_rank].ravel(), width)
    parents, ranks = jnp.divmod(chosen, stop_rank)

    is_stop = tokens[parents, ranks] == tokens[parents, stop_rank]
    is_taken = ((jnp.arange(width)[:, None] == parents) & is_stop).any(1)
    may_stop = _after_word(table, beams, candidates, search)[:width] & ~is_taken
    stops = jnp.where(may_stop, totals[:, stop_rank], NEG_INF)
    grown = ended.grown(
        candidates, jnp.append(parents, stops.argmax()), jnp.append(ranks, stop_rank)
    )
    return grown._replace(scores=jnp.append(scores, stops.max())).with_done(search, False)
