"""Beam search as one compiled loop. With one beam it is greedy search.

It ranks and stops as transformers does, so that published settings mean the same here. Each row
of the batch has its own position, so a finished row can start on another article while the
others go on.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ringkas.decoding.beams import NEG_INF, Allowed, Beams, Candidates, Search, exists
from ringkas.decoding.constraints import ROOT, next_nodes
from ringkas.decoding.copying import with_copy_bonus
from ringkas.decoding.limits import extend_within_limits
from ringkas.decoding.sampling import extend_samples, sample_tokens

_TOP_K_BLOCK = 128

# (tokens [batch, beams], their positions [batch], ancestors [batch, beams, length], cache)
# -> (logits [batch, beams, vocab], cache). `ancestors[b, i, t]` is the beam that held beam i's
# token at position t, so a cache is written once and never reordered.
TokensToLogits = Callable[[Array, Array, Array, Any], tuple[Array, Any]]


def beam_search(
    tokens_to_logits: TokensToLogits,
    beams: Beams,
    cache: Any,
    allowed: Allowed,
    until: Array,
    most_steps: Array,
    search: Search,
) -> tuple[Beams, Any]:
    """Adds a token to every unfinished row, until `until` rows are done or for `most_steps`."""

    def goes_on(state: tuple[Beams, Any, Array]) -> Array:
        beams, _, steps = state
        return (beams.done.sum() < until) & (steps < most_steps)

    def step(state: tuple[Beams, Any, Array]) -> tuple[Beams, Any, Array]:
        beams, cache, steps = state
        is_newest = jnp.arange(search.total_length) == beams.position[:, None, None]
        itself = jnp.arange(search.live_beams)[:, None]
        beams = beams._replace(ancestors=jnp.where(is_newest, itself, beams.ancestors))
        tokens = jax.vmap(lambda row, place: row[:, place])(beams.tokens, beams.position)
        logits, cache = tokens_to_logits(tokens, beams.position, beams.ancestors, cache)
        candidates = _candidates(beams, logits, allowed, search)
        advance = jax.vmap(functools.partial(_advance, search, allowed))
        return advance(beams, candidates), cache, steps + 1

    beams, cache, _ = lax.while_loop(goes_on, step, (beams, cache, jnp.int32(0)))
    return beams, cache


def _candidates(beams: Beams, logits: Array, allowed: Allowed, search: Search) -> Candidates:
    """Returns each beam's best next tokens, as arrays of [batch, beams, candidates].

    Sampling needs only the likeliest and the sampled one. A limit adds a full stop and the end.
    """
    batch, width, vocab = logits.shape
    logits = logits.reshape(-1, vocab).T  # [vocab, batch * beams], which XLA need not copy.
    columns = jnp.arange(batch * width)
    if search.decoding.copy_bonus:
        logits = with_copy_bonus(logits, beams, search)
    if allowed.phrases is None:
        nodes = jnp.full(logits.shape, ROOT)
        masked = _without_banned(logits, beams, allowed, search)
    else:
        follow = functools.partial(next_nodes, allowed.phrases, vocab, search.end_id)
        paths = beams.nodes.reshape(len(columns), -1)
        nodes, legal = jax.vmap(follow, out_axes=1)(beams.position.repeat(width), paths)
        masked = jnp.where(legal & ~allowed.banned[:, None], logits, -jnp.inf)

    # Up to `width` candidates may be the end token, so twice that leaves enough live beams.
    best, tokens = _top_k(masked, min(width if search.samples else 2 * width, vocab))
    more = []
    if search.samples:
        rows = masked.T.reshape(batch, width, vocab)
        sampled = jax.vmap(sample_tokens)(rows, beams.controls, beams.position).ravel()
        opens = beams.controls.fans_out & (beams.length(search) == 1)
        more.append(jnp.where(opens.repeat(width), tokens[columns, columns % width], sampled))
        best, tokens = best[:, :1], tokens[:, :1]
    if allowed.table is not None:
        stops = allowed.table.full_stops
        more.append(stops[masked[stops].argmax(0)])
        more.append(jnp.full_like(columns, search.end_id))
    if more:
        tokens = jnp.column_stack([tokens, *more])
        best = jnp.column_stack([best, *(masked[each, columns] for each in more)])

    log_probs = best - jax.nn.logsumexp(logits, 0)[:, None]
    found = Candidates(tokens, log_probs, nodes[tokens, columns[:, None]])
    return jax.tree.map(lambda x: x.reshape(batch, width, -1), found)


def _without_banned(logits: Array, beams: Beams, allowed: Allowed, search: Search) -> Array:
    """Masks banned tokens, an early end and repeats, in logits of [vocab, batch * beams]."""
    vocab, columns = logits.shape
    width, token = search.live_beams, jnp.arange(vocab)[:, None]
    too_short = beams.length(search).repeat(width) <= search.decoding.min_length
    banned = allowed.banned[:, None] | ((token == search.end_id) & too_short)
    banned &= ~((token == allowed.unknown_id) & beams.controls.allows_unknown.repeat(width))
    repeats = jax.vmap(functools.partial(_repeated_ngram_tokens, vocab))(
        size=beams.controls.no_repeat_ngram.repeat(width),
        position=beams.position.repeat(width),
        tokens=beams.tokens.reshape(columns, -1),
    )
    masked = jnp.where(banned, -jnp.inf, logits)
    return masked.at[repeats.T, jnp.arange(columns)].set(-jnp.inf, mode="drop")


def _top_k(logits: Array, count: int) -> tuple[Array, Array]:
    """Returns `lax.top_k` of each column, faster: it sorts only the blocks with the top maxima."""
    vocab, columns = logits.shape
    if vocab <= count * _TOP_K_BLOCK:
        return lax.top_k(logits.T, count)
    padded = jnp.pad(logits, ((0, -vocab % _TOP_K_BLOCK), (0, 0)), constant_values=-jnp.inf)
    maxima = padded.reshape(-1, _TOP_K_BLOCK, columns).max(1)
    _, blocks = lax.top_k(maxima.T, count)
    tokens = (blocks[..., None] * _TOP_K_BLOCK + jnp.arange(_TOP_K_BLOCK)).reshape(columns, -1)
    best, places = lax.top_k(jnp.take_along_axis(padded, tokens.T, 0).T, count)
    return best, jnp.take_along_axis(tokens, places, -1)


def _repeated_ngram_tokens(pad: int, size: Array, position: Array, tokens: Array) -> Array:
    """Returns the tokens that would repeat one of a beam's n-grams, padded with `pad`."""
    places = jnp.arange(len(tokens))

    def compare(back: Array, repeats: Array) -> Array:
        return repeats & (tokens[places - back] == tokens[position + 1 - back])

    # A place counts if it ends an n-gram whose other tokens are those that the beam ends with.
    ends_ngram = (size > 0) & (size - 1 <= places) & (places <= position)
    repeats = lax.fori_loop(1, jnp.minimum(size, len(tokens)), compare, ends_ngram)
    return jnp.where(repeats, tokens, pad)


def _advance(search: Search, allowed: Allowed, beams: Beams, candidates: Candidates) -> Beams:
    """Moves one row on by a token."""
    if search.samples:
        extended = extend_samples(search, allowed.table, beams, candidates)
    elif allowed.table is not None:
        extended = extend_within_limits(search, allowed.table, beams, candidates)
    else:
        extended = _extend(search, beams, candidates)
    # Within the prefix a row only moves on. One loop for both means one compiled decoder.
    chooses = (beams.length(search) > 0) & ~beams.done
    extended = jax.tree.map(lambda new, old: jnp.where(chooses, new, old), extended, beams)
    return extended._replace(position=beams.position + ~beams.done)


def _extend(search: Search, beams: Beams, candidates: Candidates) -> Beams:
    """Extends one row's beams with the best of their candidates, and scores those that end."""
    width, per_beam = candidates.tokens.shape
    totals = candidates.log_probs + beams.scores[:, None]
    scores, chosen = lax.top_k(totals.ravel(), 2 * width)
    parents, ranks = jnp.divmod(chosen, per_beam)
    ended = candidates.tokens[parents, ranks] == search.end_id
    ended |= beams.length(search) == search.max_length

    # Of the top `width` candidates, those that end compete with the beams that ended before.
    top = beams.grown(candidates, parents[:width], ranks[:width])
    finishes = (ended & exists(scores))[:width]
    final_scores = jnp.where(finishes, top.scores / beams.penalty(search), NEG_INF)
    beams = beams.with_finished(top.tokens, final_scores)

    # The best of the others stay alive.
    live_scores, live = lax.top_k(jnp.where(ended, NEG_INF, scores), width)
    grown = beams.grown(candidates, parents[live], ranks[live])._replace(scores=live_scores)
    return grown.with_done(search, search.decoding.early_stopping)
