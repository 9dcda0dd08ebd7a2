"""An export's searches: beams, samples, limits and lists of tags, scored as a run's are.

CTranslate2 lets nothing steer a search that has begun. So it writes freely, and shows the
probabilities along a text. From those a limit's ending is chosen, or a listed tag's next token.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ringkas.checkpoints.ctranslate2_folder import Export
from ringkas.decoding.ctranslate2_model import Model, Path, Tokens
from ringkas.decoding.generator import NOTHING, Hypothesis, Phrases, Result
from ringkas.decoding.listed_tags import ListedTags, TagSearch
from ringkas.decoding.token_table import LIKELY_END, TokenTable, token_table
from ringkas.spec.decoding import Decoding
from ringkas.vocabulary.base import SEPARATOR

_PATIENCE = 2  # Without early stopping, this many times `beam_size` beams must end.
_MOST_LOGITS = 2**25  # That one call returns.
_GUESSED_TOKENS = 4  # Past the last one that a list of tags is known to allow.
_BANNED = -1e9  # CTranslate2 gives a banned token a finite log-probability, far below this.


class Kind(NamedTuple):
    """What the targets of one batch share."""

    field: str
    how: Decoding
    forced: int  # The length of the prefix.
    allows_unknown: bool
    fans_out: bool


class Searches:
    def __init__(self, export: Export, model: Model, tags: Phrases) -> None:
        self._model, self._vocabulary = model, export.vocabulary
        self._max_length = export.spec.lengths["targets"]  # With the prefix.
        self._end = self._vocabulary.end_id
        separator = self._vocabulary.marker_id(SEPARATOR)
        self._tags = ListedTags(tags, separator, self._end) if tags else None

    def is_batched(self, kind: Kind) -> bool:
        """Whether several articles are searched faster together."""
        return not (kind.how.samples or self._tags_for(kind))

    def search(self, kind: Kind, sources: Sequence[Tokens], prefixes: Sequence[Tokens]) -> Result:
        """Returns each source's texts, best first."""
        if self.is_batched(kind):
            found = self._beams(kind, sources, prefixes)
        else:
            write = self._listed if self._tags_for(kind) else self._samples
            found = [write(kind, *pair) for pair in zip(sources, prefixes, strict=True)]
        return [_best(each, kind.how.width) or [NOTHING] for each in found]

    def _beams(self, kind: Kind, sources: Sequence[Tokens], prefixes: Sequence[Tokens]) -> Result:
        how = kind.how
        patience = 1 if how.early_stopping or how.width == 1 else _PATIENCE
        options = self._options(kind, beam_size=how.width, patience=patience)
        results = self._model.decode(
            sources, prefixes, **options, num_hypotheses=patience * how.width
        )
        beams = [_best([_scored(kind, x) for x in paths], how.width) for paths in results]
        if not how.is_limited:
            return beams

        # The best beam that is too long is read once more, to see where it could end.
        found = [[x for x in each if self._fits(how, x.tokens)] for each in beams]
        openings = {}
        for index, each in enumerate(beams):
            if tokens := next((x.tokens for x in each if not self._fits(how, x.tokens)), None):
                openings[index] = [*prefixes[index], *tokens[: self._room(how, tokens[:-1])]]
        read = self._read(kind, [sources[i] for i in openings], list(openings.values()), more=1)
        for (index, opening), path in zip(openings.items(), read, strict=True):
            found[index] += self._endings(kind, path, len(opening) - kind.forced)
        return found

    def _samples(self, kind: Kind, source: Tokens, prefix: Tokens) -> list[Hypothesis]:
        """A sample that outgrows a limit keeps the best ending that it has passed."""
        how = kind.how
        options = self._options(kind, return_logits_vocab=how.is_limited)
        if kind.fans_out:
            options |= {"return_alternatives": True, "num_hypotheses": how.width}
            (paths,) = self._model.decode([source], [prefix], **options)
        elif how.top_k == 1:  # CTranslate2 takes this for a search, which has one result.
            paths = self._model.decode([source], [prefix], **options)[0] * how.width
        else:
            paths = self._model.sample(
                int(_random(how, source, prefix).integers(2**31)),
                source,
                prefix,
                **options,
                num_hypotheses=how.width,
                sampling_temperature=how.temperature or 1,
                sampling_topk=min(how.top_k or 0, self._model.vocab_size),
                sampling_topp=how.top_p or 1,
            )
        found = []
        for path in paths:
            whole = _scored(kind, path)
            if not how.is_limited or self._fits(how, whole.tokens):
                found.append(whole)
            else:
                found += _best(self._endings(kind, path, self._room(how, whole.tokens[:-1])), 1)
        return found

    def _listed(self, kind: Kind, source: Tokens, prefix: Tokens) -> list[Hypothesis]:
        assert self._tags

        def guess(texts: Sequence[Tokens]) -> list[tuple[Tokens, np.ndarray]]:
            openings = [[*prefix, *text] for text in texts]
            paths = self._read(kind, [source] * len(texts), openings, more=_GUESSED_TOKENS)
            return [(x.tokens[kind.forced :], x.steps[kind.forced :]) for x in paths]

        search = TagSearch(self._tags, guess, kind.how, self._max_length - kind.forced)
        random = _random(kind.how, source, prefix)
        lists = search.samples(random, kind.fans_out) if kind.how.samples else search.beams()
        return [_hypothesis(kind.how, list(tokens), log_prob) for tokens, log_prob in lists]

    def _read(
        self, kind: Kind, sources: Sequence[Tokens], openings: Sequence[Tokens], more: int
    ) -> Iterator[Path]:
        """Yields each opening with its `steps`, and the likeliest of at least `more` tokens."""
        longest = min(self._max_length, more + max(map(len, openings), default=0))
        options = self._options(kind, max_length=longest, return_logits_vocab=True)
        options |= {"min_length": 0, "no_repeat_ngram_size": 0}
        size = max(1, _MOST_LOGITS // (longest * self._model.vocab_size))
        for start in range(0, len(openings), size):
            part = slice(start, start + size)
            for (path,) in self._model.decode(sources[part], openings[part], **options):
                yield path

    def _endings(self, kind: Kind, path: Path, most: int) -> list[Hypothesis]:
        """Returns the path ended after each whole word of its first `most` tokens."""
        tokens, steps = path.tokens[kind.forced :], path.steps[kind.forced :]
        totals = np.cumsum(steps[np.arange(len(tokens)), tokens])
        found = []
        for count in range(max(1, kind.how.min_length), 1 + most):
            step = steps[count]
            is_whole = not self._table.in_word[step.argmax()] or step[self._end] > LIKELY_END
            if is_whole:
                log_prob = totals[count - 1] + step[self._end]
                found.append(_hypothesis(kind.how, [*tokens[:count], self._end], log_prob))
        return found

    def _fits(self, how: Decoding, tokens: Tokens) -> bool:
        """Whether a text has ended, within its limits."""
        return tokens[-1] == self._end and self._room(how, tokens[:-1]) == len(tokens) - 1

    def _room(self, how: Decoding, tokens: Tokens) -> int:
        """Returns how many of the first tokens keep the limits."""
        if not tokens:
            return 0
        sizes = np.cumsum(self._table.sizes[list(tokens)], axis=0)
        sizes += np.array([0, 1]) - self._table.after_space[tokens[0]]
        limits = [how.max_chars or np.inf, how.max_words or np.inf]
        return int((sizes <= limits).all(axis=1).sum())

    def _options(self, kind: Kind, **changes: Any) -> dict[str, Any]:
        """Returns the options of a greedy search, with any changes."""
        banned = self._vocabulary.banned(kind.field, self._model.vocab_size)
        banned[self._vocabulary.unknown_id] = not kind.allows_unknown
        return {
            "banned": np.flatnonzero(banned).tolist(),
            "min_length": kind.forced + kind.how.min_length,
            "max_length": self._max_length,
            "beam_size": 1,
            "no_repeat_ngram_size": kind.how.no_repeat_ngram or 0,
            **changes,
        }

    def _tags_for(self, kind: Kind) -> ListedTags | None:
        return self._tags if kind.field == "keyphrases" else None

    @functools.cached_property
    def _table(self) -> TokenTable:
        return token_table(self._vocabulary, self._model.vocab_size)


def _scored(kind: Kind, path: Path) -> Hypothesis:
    return _hypothesis(kind.how, path.tokens[kind.forced :], path.log_prob)


def _hypothesis(how: Decoding, tokens: list[int], log_prob: float) -> Hypothesis:
    if log_prob < _BANNED or not tokens:
        return NOTHING
    return Hypothesis(tokens, float(log_prob) / len(tokens) ** how.length_penalty)


def _best(found: Sequence[Hypothesis], count: int) -> list[Hypothesis]:
    written = (each for each in found if each is not NOTHING)
    return sorted(written, key=lambda each: -(each.score or 0))[:count]


def _random(how: Decoding, source: Tokens, prefix: Tokens) -> np.random.Generator:
    """Samples depend on the seed and the request, and not on its neighbours."""
    return np.random.default_rng([how.seed, *source, *prefix])
