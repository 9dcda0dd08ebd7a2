"""Keeps keyphrases to a list, for an engine whose search cannot be steered. It needs no JAX.

The search runs here, on the probabilities that the engine reports along a text. A call of the
engine is slow, so it also guesses how the text goes on, which often saves the next calls.
"""

import collections
import heapq
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from ringkas.decoding.generator import Phrases
from ringkas.spec.decoding import Decoding

_Text = tuple[int, ...]
Scored = tuple[_Text, float]  # Tokens, and their log-probability.
# Continues each text greedily. Returns all its tokens, and each one's log-probabilities [vocab].
Guess = Callable[[Sequence[_Text]], Sequence[tuple[Sequence[int], np.ndarray]]]


class ListedTags:
    """The tags as a trie."""

    def __init__(self, phrases: Phrases, separator: int, end: int) -> None:
        self._separator, self.end = separator, end
        # After each opening of a tag: how many tags each token leads to.
        self._children: dict[_Text, collections.Counter[int]] = {}
        for tag in {(*phrase, separator) for phrase in phrases}:
            for count, token in enumerate(tag):
                self._children.setdefault(tag[:count], collections.Counter())[token] += 1

    def allowed(self, text: _Text) -> list[int]:
        """Returns the tokens that can come next. Each tag is written once."""
        written: list[_Text] = []
        begun: _Text = ()
        for token in text:
            begun += (token,)
            if token == self._separator:
                written.append(begun)
                begun = ()
        spent = collections.Counter(x[len(begun)] for x in written if x[: len(begun)] == begun)
        following = sorted(self._children[begun] - spent)
        may_end = self._separator in following or not following
        return following + [self.end] * may_end


class TagSearch:
    """Writes lists of tags for one source, in up to `room` tokens."""

    def __init__(self, tags: ListedTags, guess: Guess, how: Decoding, room: int) -> None:
        self._tags, self._guess, self._how, self._room = tags, guess, how, room
        self._known: dict[_Text, dict[int, float]] = {}  # The allowed tokens' log-probabilities.

    def beams(self) -> list[Scored]:
        """Returns the finished beams, by the rules of `beam_search.py`."""
        width, penalty = self._how.width, self._how.length_penalty

        def score(beam: Scored) -> float:
            return beam[1] / len(beam[0]) ** penalty

        live: list[Scored] = [((), 0.0)]
        finished: list[Scored] = []
        while live:
            self._look_up([text for text, _ in live])
            longer = (each for beam in live for each in self._continued(beam))
            best = heapq.nlargest(2 * width, longer, key=lambda beam: beam[1])
            ended = filter(self._has_ended, best[:width])
            finished = heapq.nlargest(width, [*finished, *ended], key=score)
            live = [beam for beam in best if not self._has_ended(beam)][:width]
            is_full = live and len(finished) == width
            if is_full and (self._how.early_stopping or score(live[0]) <= score(finished[-1])):
                break
        return finished

    def samples(self, random: np.random.Generator, fans_out: bool) -> list[Scored]:
        self._look_up([()])
        beams: list[Scored] = [((), 0.0)] * self._how.width
        if fans_out:
            beams = self._continued(beams[0])[: len(beams)]
        while live := [i for i, beam in enumerate(beams) if not self._has_ended(beam)]:
            self._look_up([beams[index][0] for index in live])
            for index in live:
                beams[index] = _drawn(self._continued(beams[index]), self._how, random)
        return beams

    def _has_ended(self, beam: Scored) -> bool:
        return len(beam[0]) == self._room or self._tags.end in beam[0]

    def _continued(self, beam: Scored) -> list[Scored]:
        """Returns the beam with each token that may follow, the likeliest first."""
        text, total = beam
        longer = [((*text, token), total + own) for token, own in self._known[text].items()]
        return sorted(longer, key=lambda each: -each[1])

    def _look_up(self, texts: Sequence[_Text]) -> None:
        """Learns what follows these texts, and the engine's guesses as far as the list allows."""
        missing = [text for text in dict.fromkeys(texts) if text not in self._known]
        guesses = self._guess(list(map(self._with_certain, missing))) if missing else []
        for text, (tokens, steps) in zip(missing, guesses, strict=True):
            for count in range(len(text), len(tokens)):
                opening = tuple(tokens[:count])
                allowed = self._tags.allowed(opening)
                log_probs = steps[count][allowed].tolist()
                self._known[opening] = dict(zip(allowed, log_probs, strict=True))
                if tokens[count] not in self._known[opening]:
                    break

    def _with_certain(self, text: _Text) -> _Text:
        """Adds the tokens that the list leaves no choice about, which saves a call for each."""
        while len(text) < self._room - 1:
            token, *others = self._tags.allowed(text)
            if others or token == self._tags.end:
                break
            text += (token,)
        return text


def _drawn(choices: Sequence[Scored], how: Decoding, random: np.random.Generator) -> Scored:
    """Draws one of `choices`, which are sorted, at the temperature and within the top k and p."""
    log_probs = np.array([log_prob for _, log_prob in choices[: how.top_k]])
    probs = softmax(log_probs / (how.temperature or 1))
    probs = probs[: 1 + np.searchsorted(np.cumsum(probs), how.top_p or 1)]
    return choices[random.choice(len(probs), p=probs / probs.sum())]
