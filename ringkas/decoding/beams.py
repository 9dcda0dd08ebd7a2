"""The state of a batch of searches, and the steps that every kind of search shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.decoding.constraints import ROOT, PhraseTrie
from ringkas.decoding.token_table import TokenTable
from ringkas.spec.decoding import Decoding

NEG_INF = -1e9  # The score of a beam that does not exist. Finite, so that sums are not NaN.
_NO_LIMIT = _NO_TOKEN = 2**30


class Search(NamedTuple):
    """The static arguments of a search. Each distinct value is compiled once."""

    decoding: Decoding  # Without the settings that `Controls` hold.
    prefix_length: int  # The forced tokens, with the start token.
    max_length: int
    end_id: int
    samples: bool = False
    is_limited: bool = False
    source_length: int = 0  # Of `Controls.source`, which only a copy bonus needs.

    @classmethod
    def of(
        cls, how: Decoding, prefix_length: int, max_length: int, end_id: int, source_length: int = 0
    ) -> "Search":
        fixed = Decoding(
            beam_size=how.width,
            length_penalty=how.length_penalty,
            min_length=how.min_length,
            copy_bonus=how.copy_bonus,
            early_stopping=how.early_stopping,
        )
        return cls(
            decoding=fixed,
            prefix_length=prefix_length,
            max_length=max_length,
            end_id=end_id,
            samples=how.samples,
            is_limited=how.is_limited,
            source_length=source_length if how.copy_bonus else 0,
        )

    @property
    def total_length(self) -> int:
        return self.prefix_length + self.max_length

    @property
    def live_beams(self) -> int:
        """Under a limit, one more beam tries to end the sentence."""
        return self.decoding.beam_size + (self.is_limited and not self.samples)


class Controls(NamedTuple):
    """One search's settings that can change without a new compilation."""

    limits: Any  # [2]: characters and words
    temperature: Any
    top_k: Any
    top_p: Any
    key: Any  # [2] uint32
    no_repeat_ngram: Any
    allows_unknown: Any
    fans_out: Any
    source: Any  # [source_length], padded with an id past any vocabulary

    @classmethod
    def of(
        cls,
        how: Decoding,
        source: Sequence[int] = (),
        prefix: Sequence[int] = (),
        allows_unknown: bool = False,
        fans_out: bool = False,
        source_length: int = 0,
    ) -> "Controls":
        """The samples depend on the seed, the source and the prefix, and not on the batch."""
        seeds = np.random.SeedSequence(np.array([how.seed, *source, *prefix], np.uint32))
        padded = [*source, *[_NO_TOKEN] * source_length][:source_length]
        return cls(
            limits=np.array([how.max_chars or _NO_LIMIT, how.max_words or _NO_LIMIT], np.int32),
            temperature=np.float32(how.temperature or 1),
            top_k=np.float32(how.top_k or _NO_LIMIT),
            top_p=np.float32(how.top_p or 1),
            key=seeds.generate_state(2),
            no_repeat_ngram=np.int32(how.no_repeat_ngram or 0),
            allows_unknown=np.bool_(allows_unknown),
            fans_out=np.bool_(fans_out),
            source=np.array(padded, np.int32),
        )


class Allowed(NamedTuple):
    """The limits on which tokens a search may choose."""

    banned: Any  # [vocab]: True for the tokens that may never be generated
    # If given, only these are written, each once, in place of `min_length` and `no_repeat_ngram`.
    phrases: PhraseTrie | None = None
    table: TokenTable | None = None  # For a search with limits.
    unknown_id: Any = np.int32(-1)  # Banned, but for a search whose controls allow it.


class Candidates(NamedTuple):
    """Each beam's possible next tokens. Each array is [beams, candidates]."""

    tokens: Array
    log_probs: Array
    nodes: Array  # Of the phrase trie.


class Beams(NamedTuple):
    """The state of a batch of searches, one in each row. Its methods take a single row."""

    position: Array  # [batch]: of the newest token
    tokens: Array  # [batch, beams, length], padded with the end token
    ancestors: Array  # [batch, beams, length]
    nodes: Array  # [batch, beams, length]: the node of the phrase trie after each token
    scores: Array  # [batch, beams]: log-probabilities
    finished: Array  # [batch, beam_size, length]
    finished_scores: Array  # [batch, beam_size]: with the length penalty
    done: Array  # [batch]
    controls: Controls

    def length(self, search: Search) -> Array:
        """Returns how many tokens are generated, with the next one."""
        return self.position + 2 - search.prefix_length

    def penalty(self, search: Search) -> Array:
        length = jnp.maximum(self.length(search), 1).astype(jnp.float32)
        return length**search.decoding.length_penalty

    def grown(self, candidates: Candidates, parents: Array, ranks: Array) -> "Beams":
        """Returns a beam for each of `parents`, followed by its candidate of that rank."""
        tokens, log_probs, nodes = (each[parents, ranks] for each in candidates)
        following = jnp.arange(self.tokens.shape[-1]) == self.position + 1
        return self._replace(
            tokens=jnp.where(following, tokens[:, None], self.tokens[parents]),
            ancestors=self.ancestors[parents],
            nodes=jnp.where(following, nodes[:, None], self.nodes[parents]),
            scores=self.scores[parents] + log_probs,
        )

    def with_finished(self, tokens: Array, scores: Array) -> "Beams":
        """Lets these texts compete with those that ended before. The best stand first."""
        all_scores = jnp.concatenate([self.finished_scores, scores])
        best_scores, best = lax.top_k(all_scores, len(self.finished))
        finished = jnp.concatenate([self.finished, tokens])[best]
        return self._replace(finished=finished, finished_scores=best_scores)

    def with_done(self, search: Search, early_stopping: bool) -> "Beams":
        """Ends the search if no live beam can beat the finished ones."""
        best, worst_finished = self.scores.max(), self.finished_scores[-1]
        no_gain = best / self.penalty(search) <= worst_finished
        exhausted = (self.length(search) == search.max_length) | ~exists(best)
        return self._replace(done=exhausted | (exists(worst_finished) & (early_stopping | no_gain)))


def exists(scores: Any) -> Any:
    return scores > NEG_INF / 2


def init_beams(prefix: Array, controls: Controls, search: Search) -> Beams:
    """Returns searches that start with the forced tokens, [batch, prefix_length]."""
    shape = (len(prefix), search.live_beams, search.total_length)
    tokens = jnp.full(shape, search.end_id, jnp.int32)
    tokens = tokens.at[:, :, : search.prefix_length].set(prefix[:, None])
    none, width = jnp.full(shape[:2], NEG_INF, jnp.float32), search.decoding.beam_size
    return Beams(
        position=jnp.zeros(len(prefix), jnp.int32),
        tokens=tokens,
        ancestors=jnp.zeros(shape, jnp.int32),
        nodes=jnp.full(shape, ROOT, jnp.int32),
        # All beams start alike; in a search only one may count, or all would choose one token.
        scores=none.at[:, : width if search.samples else 1].set(0),
        finished=tokens[:, :width],
        finished_scores=none[:, :width],
        done=jnp.zeros(len(prefix), bool),
        controls=controls,
    )
