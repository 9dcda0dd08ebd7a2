"""The CTranslate2 engine: a `Generator` for int8 exports, on a CPU and without JAX."""

import itertools
import json
import math
from collections.abc import Collection, Mapping, Sequence
from concurrent import futures
from typing import Any, ClassVar, NamedTuple

import ctranslate2
import numpy as np
from loky import cpu_count

from ringkas.checkpoints.ctranslate2_folder import Export
from ringkas.checkpoints.weights import Weights
from ringkas.decoding.generator import NOTHING, Hypothesis, Phrases, Request, Result
from ringkas.errors import require_number
from ringkas.spec.decoding import Decoding

_TOKENS = "shared_vocabulary.json"
_FILES = ("model.bin", "config.json", _TOKENS)
_MOST_WORKERS = 4  # More cores go to each worker, which shortens the wait for one article.
_BATCH_SIZE = 16  # As `Hardware`'s, which needs JAX.
_TURN_SECONDS = 0.01  # The longest that a new request waits for an idle worker.

# Its sampler cannot be seeded for one request, and its search always stops early.
_SEARCH_SETTINGS = ("beam_size", "length_penalty", "min_length", "no_repeat_ngram", "alternatives")
_ANY_VALUE = (*_SEARCH_SETTINGS, "seed", "max_chars", "max_words", "decode_batch_size")
_ONE_VALUE = {"early_stopping": True, "dtype": "auto"}


class _Kind(NamedTuple):
    """What the targets of one batch share."""

    field: str
    how: Decoding
    forced: int  # The length of the prefix.
    allows_unknown: bool


class _Queued(NamedTuple):
    ticket: int
    place: int  # Among its request's targets.
    source: list[str]
    prefix: list[str]


class CTranslate2Engine:
    """A batch cannot be joined or stopped, so targets wait here until a worker is free."""

    name: ClassVar[str] = "A CTranslate2 export"
    uses_jax: ClassVar[bool] = False

    def __init__(self, export: Export, largest_batch: int) -> None:
        files = {name: export.file(name) for name in _FILES}
        self._vocabulary = export.vocabulary
        self._max_length = export.spec.lengths["targets"]  # With the prefix.
        self._largest_batch = largest_batch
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
        self._threads = futures.ThreadPoolExecutor(self._workers)
        self._tickets = itertools.count()
        self._queues: dict[_Kind, list[_Queued]] = {}  # The kinds take turns, in this order.
        self._batch_sizes: dict[_Kind, int] = {}
        self._running: dict[futures.Future[Result], list[_Queued]] = {}
        self._found: dict[int, Result] = {}  # By ticket. An unfinished target has no hypothesis.

    @staticmethod
    def honours(setting: str, value: Any) -> bool:
        return setting in _ANY_VALUE or (setting, value) in _ONE_VALUE.items()

    @classmethod
    def open(
        cls, weights: Weights, hardware: Mapping[str, Any], tags: Phrases
    ) -> "CTranslate2Engine":
        assert isinstance(weights, Export)
        largest_batch = hardware.get("decode_batch_size", _BATCH_SIZE)
        require_number("decode_batch_size", largest_batch, int, least=1)
        return cls(weights, largest_batch)

    def submit(self, requests: Sequence[Request]) -> list[int]:
        arrived = {next(self._tickets): request for request in requests}
        for ticket, request in sorted(arrived.items(), key=lambda pair: -len(pair[1].source)):
            self._found[ticket] = [[] for _ in request.targets]
            source = self._spelt(request.source)
            for place, (field, prefix, how) in enumerate(request.targets):
                kind = _Kind(field, how, len(prefix), request.allows_unknown)
                queued = _Queued(ticket, place, source, self._spelt(prefix))
                self._queues.setdefault(kind, []).append(queued)
        # Fixed now, so that timing never decides an article's neighbours, and so its rounding.
        self._batch_sizes = {
            kind: min(self._largest_batch, math.ceil(len(queue) / self._workers))
            for kind, queue in self._queues.items()
        }
        return list(arrived)

    def cancel(self, tickets: Collection[int]) -> None:
        for ticket in tickets:
            self._found.pop(ticket, None)

    def results(self) -> dict[int, Result]:
        while self._queues and len(self._running) < self._workers:
            self._start_batch()
        done, _ = futures.wait(self._running, _TURN_SECONDS, futures.FIRST_COMPLETED)
        finished = {}
        for future in done:
            batch = self._running.pop(future)
            if all(queued.ticket not in self._found for queued in batch):
                continue  # Its failure, if it failed, is nobody's now.
            for queued, found in zip(batch, future.result(), strict=True):
                if result := self._found.get(queued.ticket):  # Unless it was cancelled meanwhile.
                    result[queued.place] = found
                    if all(result):
                        finished[queued.ticket] = self._found.pop(queued.ticket)
        return finished

    def warm_up(self, requests: Sequence[Request]) -> list[list[Request]]:
        return [list(requests) * self._workers]

    def _start_batch(self) -> None:
        kind = next(iter(self._queues))
        queue = [each for each in self._queues.pop(kind) if each.ticket in self._found]
        size = self._batch_sizes[kind]
        if batch := queue[:size]:
            self._running[self._threads.submit(self._translate, kind, batch)] = batch
        if rest := queue[size:]:
            self._queues[kind] = rest

    def _translate(self, kind: _Kind, batch: Sequence[_Queued]) -> Result:
        banned = self._vocabulary.banned(kind.field, len(self._tokens))
        banned[self._vocabulary.unknown_id] = not kind.allows_unknown
        translations = self._translator.translate_batch(
            source=[each.source for each in batch],
            target_prefix=[each.prefix for each in batch],
            beam_size=kind.how.width,
            num_hypotheses=kind.how.width,
            # With a penalty it stops at `beam_size` finished beams, even if the best is not among
            # them. So that is applied afterwards.
            length_penalty=0,
            no_repeat_ngram_size=kind.how.no_repeat_ngram or 0,
            suppress_sequences=[[self._tokens[i]] for i in np.flatnonzero(banned)],
            min_decoding_length=min(kind.forced + kind.how.min_length, self._max_length),
            max_decoding_length=self._max_length,
            max_input_length=0,
            return_scores=True,
            return_end_token=True,
        )
        return [self._hypotheses(each, kind) for each in translations]

    def _hypotheses(self, translation: Any, kind: _Kind) -> list[Hypothesis]:
        """Ranks the beams by the JAX engine's score, which has the length penalty."""
        found = []
        for tokens, log_prob in zip(translation.hypotheses, translation.scores, strict=True):
            ids = [self._ids[token] for token in tokens[kind.forced :]]
            found.append(Hypothesis(ids, log_prob / max(len(ids), 1) ** kind.how.length_penalty))
        return sorted(found, key=lambda each: -(each.score or 0)) or [NOTHING]

    def _spelt(self, ids: Sequence[int]) -> list[str]:
        return [self._tokens[i] for i in ids]
