"""Answers the same requests as `Engine` with CTranslate2, on a CPU and without JAX."""

import collections
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
from loky import cpu_count

from ringkas.decoding.settings import NOTHING, Hypothesis, Request, Targets
from ringkas.spec.decoding import Decoding
from ringkas.vocabulary.base import Vocabulary

_TOKENS = "shared_vocabulary.json"
_FILES = ("model.bin", "config.json", _TOKENS)
_MOST_WORKERS = 4  # More cores go to each worker, which shortens the wait for one article.


class _Kind(NamedTuple):
    """What the targets of one batch share."""

    field: str
    how: Decoding
    forced: int  # The length of the prefix.
    allows_unknown: bool


class CTranslate2Engine:
    def __init__(
        self, read: Callable[[str], bytes], vocabulary: Vocabulary, max_length: int, batch_size: int
    ) -> None:
        """`read` returns a file of the export. `max_length` counts a target's prefix too."""
        files = {name: read(name) for name in _FILES}
        self._vocabulary, self._max_length, self._batch_size = vocabulary, max_length, batch_size
        self._tokens: list[str] = json.loads(files[_TOKENS])
        self._ids = {token: i for i, token in enumerate(self._tokens)}
        # A worker on each core decodes a batch faster than one worker on all of them.
        self._workers = min(cpu_count(), _MOST_WORKERS)
        self._translator = ctranslate2.Translator(
            "ringkas",
            files=files,
            compute_type="int8",
            inter_threads=self._workers,
            intra_threads=cpu_count() // self._workers,
        )

    def generate(self, requests: Sequence[Request]) -> list[Targets]:
        """Returns each request's targets, in order. Each request must have its `decodings`."""
        targets = [[[NOTHING] for _ in request.prefixes] for request in requests]
        groups = collections.defaultdict(list)
        for number, request in enumerate(requests):
            for index, prefix in enumerate(request.prefixes):
                kind = _Kind(
                    field=self._vocabulary.field_of(prefix) or request.field,
                    how=request.decodings[index],
                    forced=len(prefix),
                    allows_unknown=request.allows_unknown,
                )
                groups[kind].append((number, index))
        started = {}
        for kind, places in groups.items():
            pairs = [(requests[n].source, requests[n].prefixes[i]) for n, i in places]
            started[kind] = self._start(pairs, kind)
        for kind, results in started.items():
            for (number, index), result in zip(groups[kind], results, strict=True):
                targets[number][index] = self._hypotheses(result.result(), kind.how, kind.forced)
        return targets

    def warm_up(self, requests: Sequence[Request]) -> None:
        self.generate(list(requests) * self._workers)

    def _start(
        self,
        pairs: Sequence[tuple[Sequence[int], Sequence[int]]],
        kind: _Kind,
    ) -> list[Any]:
        sources, prefixes = (
            [[self._tokens[i] for i in ids] for ids in side] for side in zip(*pairs, strict=True)
        )
        how, banned = kind.how, self._vocabulary.banned(kind.field, len(self._tokens))
        banned[self._vocabulary.unknown_id] = not kind.allows_unknown
        return self._translator.translate_batch(
            sources,
            prefixes,
            asynchronous=True,
            max_batch_size=min(self._batch_size, -(-len(pairs) // self._workers)),
            beam_size=how.width,
            num_hypotheses=how.width,
            # With a penalty it stops at `beam_size` finished beams, even if the best is not among
            # them. So that is applied afterwards.
            length_penalty=0,
            no_repeat_ngram_size=how.no_repeat_ngram or 0,
            suppress_sequences=[[self._tokens[i]] for i in np.flatnonzero(banned)],
            min_decoding_length=min(kind.forced + how.min_length, self._max_length),
            max_decoding_length=self._max_length,
            max_input_length=0,
            return_scores=True,
            return_end_token=True,
        )

    def _hypotheses(self, result: Any, how: Decoding, forced: int) -> list[Hypothesis]:
        """Returns the best by `Engine`'s score, which has the length penalty."""
        found = []
        for tokens, score in zip(result.hypotheses, result.scores, strict=True):
            ids = [self._ids[token] for token in tokens[forced:]]
            found.append(Hypothesis(ids, score / max(len(ids), 1) ** how.length_penalty))
        return sorted(found, key=lambda each: -(each.score or 0))[: how.alternatives]
