"""Sampling with a temperature, top-k and top-p. Each beam is a sample of its own."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ringkas.decoding import limits
from ringkas.decoding.beams import NEG_INF, Beams, Candidates, Controls, Search, exists
from ringkas.decoding.token_table import TokenTable

_FLOAT_BITS = 30  # A probability's sign and its exponent's first bit are always 0.


def sample_tokens(logits: Array, controls: Controls, position: Array) -> Array:
    """Draws the next token of each of one row's beams, from [beams, vocab] logits."""
    key = jax.random.fold_in(jax.random.wrap_key_data(controls.key), position)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(len(logits)))
    return jax.vmap(jax.random.categorical)(keys, jnp.log(truncated(logits, controls)))


def truncated(logits: Array, controls: Controls) -> Array:
    """Returns the probabilities at the temperature, with 0 outside the top k and then the top p."""
    probs = jax.nn.softmax(logits / controls.temperature)
    probs = _highest(probs, jnp.ones_like(probs), controls.top_k)
    return _highest(probs, probs, controls.top_p * probs.sum(-1, keepdims=True))


def _highest(probs: Array, weights: Array, wanted: Array) -> Array:
    """Keeps the fewest of each row's highest `probs` whose `weights` sum to `wanted`.

    It finds the threshold bit by bit, which is far faster than sorting a vocabulary.
    """
    bits = lax.bitcast_convert_type(probs, jnp.int32)

    def refine(index: Array, threshold: Array) -> Array:
        higher = threshold | 1 << (_FLOAT_BITS - 1 - index)
        total = jnp.where(bits >= higher, weights, 0).sum(-1, keepdims=True)
        return jnp.where(total >= wanted, higher, threshold)

    threshold = lax.fori_loop(0, _FLOAT_BITS, refine, jnp.zeros_like(bits[:, :1]))
    return jnp.where(bits >= threshold, probs, 0)


def extend_samples(
    search: Search, table: TokenTable | None, beams: Beams, candidates: Candidates
) -> Beams:
    """Extends each of one row's beams by its second candidate, which is the sampled token.

    A sample that outgrows a limit keeps the best ending that it has passed.
    """
    own, is_last = jnp.arange(len(beams.scores)), beams.length(search) == search.max_length
    grown = beams.grown(candidates, own, jnp.ones_like(own))
    ends, is_alive = candidates.tokens[:, 1] == search.end_id, exists(beams.scores)

    def finish(state: Beams, chosen: Array, tokens: Array, scores: Array) -> Beams:
        return state._replace(
            finished=jnp.where(chosen[:, None], tokens, state.finished),
            finished_scores=jnp.where(chosen, scores, state.finished_scores),
        )

    if table is None:
        ends |= is_last
    else:
        scores = limits.end_scores(table, beams, candidates, search)
        grown = finish(grown, scores > beams.finished_scores, beams.tokens, scores)
        is_alive &= ends | limits.fits(table, beams, candidates.tokens, search)[:, 1]
    grown = finish(grown, is_alive & ends, grown.tokens, grown.scores / beams.penalty(search))
    is_alive &= ~ends & ~is_last
    return grown._replace(scores=jnp.where(is_alive, grown.scores, NEG_INF), done=~is_alive.any())
