"""Keeps keyphrases to a list, for an engine whose search cannot be steered. It needs no JAX.

The engine guesses a whole text, which is followed for as long as the list allows it. At the first
other token the best allowed one is taken, and the engine guesses again from there.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from ringkas.decoding.generator import Phrases
from ringkas.spec.decoding import Decoding

# Continues these tokens greedily. Returns them all, and each one's log-probabilities [vocab].
Guess = Callable[[Sequence[int]], tuple[Sequence[int], np.ndarray]]
_Written = tuple[list[int], float]  # Tokens, and their log-probability.


class ListedTags:
    def __init__(self, phrases: Phrases, separator: int, end: int) -> None:
        self._phrases = {(*phrase, separator) for phrase in phrases}
        self._separator, self._end = separator, end

    def write(
        self, guess: Guess, how: Decoding, room: int, random: np.random.Generator | None
    ) -> list[_Written]:
        """Returns lists of up to `room` tokens: samples, or else one for each likely opening."""
        known: dict[tuple[int, ...], np.ndarray] = {}  # Log-probabilities, after these tokens.

        def after(tokens: list[int]) -> np.ndarray:
            if tuple(tokens) not in known:
                guessed, steps = guess(self._with_certain(tokens, room - 1))
                known.update((tuple(guessed[:count]), row) for count, row in enumerate(steps))
            return known[tuple(tokens)]

        def walk(opening_rank: int) -> _Written:
            tokens: list[int] = []
            log_prob = 0.0
            while len(tokens) < room and self._end not in tokens:
                allowed, step = self._allowed(tokens), after(tokens)
                ranked = sorted(allowed, key=lambda token: -step[token])
                rank = 0 if tokens else opening_rank
                tokens.append(ranked[_drawn(step[ranked], how, random) if random else rank])
                log_prob += float(step[tokens[-1]])
            return tokens, log_prob

        count = how.alternatives if random else min(how.alternatives, len(self._allowed([])))
        return list(map(walk, range(count)))

    def _with_certain(self, tokens: list[int], most: int) -> list[int]:
        """Adds the tokens that the list leaves no choice about, which saves a guess for each."""
        while len(tokens) < most and len(allowed := self._allowed(tokens)) == 1:
            if self._end in allowed:
                break
            tokens = [*tokens, *allowed]
        return tokens

    def _allowed(self, tokens: Sequence[int]) -> list[int]:
        """Returns the tokens that can come next. Each tag is written once."""
        written, begun = set(), []
        for token in tokens:
            begun.append(token)
            if token == self._separator:
                written.add(tuple(begun))
                begun = []
        start = tuple(begun)
        following = {x[len(start)] for x in self._phrases - written if x[: len(start)] == start}
        may_end = self._separator in following or not following
        return sorted(following) + [self._end] * may_end


def _drawn(log_probs: np.ndarray, how: Decoding, random: np.random.Generator) -> int:
    """Draws an index of log-probabilities that are sorted, highest first."""
    probs = softmax(log_probs[: how.top_k].astype(np.float64) / (how.temperature or 1))
    probs = probs[: 1 + np.searchsorted(np.cumsum(probs), how.top_p or 1)]
    return int(random.choice(len(probs), p=probs / probs.sum()))
