"""The CTranslate2 engine: a `Generator` for int8 exports, on a CPU and without JAX."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from concurrent import futures
from typing import Any, ClassVar, NamedTuple

from loky import cpu_count

from ringkas.checkpoints.ctranslate2_folder import Export
from ringkas.checkpoints.weights import Weights
from ringkas.decoding.ctranslate2_model import Model, Tokens
from ringkas.decoding.ctranslate2_search import Kind, Searches
from ringkas.decoding.generator import Phrases, Request, Result
from ringkas.errors import require_number

_MOST_WORKERS = 4  # More cores go to each worker, which shortens the wait for one article.
_BATCH_SIZE = 16  # As `Hardware`'s, which needs JAX.
_TURN_SECONDS = 0.01  # The longest that a new request waits for an idle worker.
_SEARCH = ("beam_size", "length_penalty", "min_length", "no_repeat_ngram", "early_stopping")
_STEERING = ("alternatives", "max_overlap", "max_chars", "max_words", "top")
_SAMPLING = ("temperature", "top_k", "top_p", "seed")
_ANY_VALUE = (*_SEARCH, *_STEERING, *_SAMPLING, "decode_batch_size")
_ONE_VALUE = (("dtype", "auto"), ("copy_bonus", 0))


class _Queued(NamedTuple):
    ticket: int
    place: int  # Among its request's targets.
    source: Tokens
    prefix: Tokens


class CTranslate2Engine:
    """A batch cannot be joined or stopped, so targets wait here until a worker is free."""

    name: ClassVar[str] = "A CTranslate2 export"
    uses_jax: ClassVar[bool] = False

    def __init__(self, export: Export, largest_batch: int, tags: Phrases = ()) -> None:
        self._largest_batch = largest_batch
        # A worker on each core decodes a batch faster than one worker on all of them.
        self._workers = min(cpu_count(), _MOST_WORKERS)
        model = Model(export, self._workers, threads=cpu_count() // self._workers)
        self._searches = Searches(export, model, tags)
        self._threads = futures.ThreadPoolExecutor(self._workers)
        self._tickets = itertools.count()
        self._queues: dict[Kind, list[_Queued]] = {}  # The kinds take turns, in this order.
        self._running: dict[futures.Future[Result], list[_Queued]] = {}
        self._found: dict[int, Result] = {}  # By ticket. An unfinished target has no hypothesis.

    @staticmethod
    def honours(setting: str, value: Any) -> bool:
        return setting in _ANY_VALUE or (setting, value) in _ONE_VALUE

    @classmethod
    def open(
        cls, weights: Weights, hardware: Mapping[str, Any], tags: Phrases
    ) -> "CTranslate2Engine":
        assert isinstance(weights, Export)
        largest_batch = hardware.get("decode_batch_size", _BATCH_SIZE)
        require_number("decode_batch_size", largest_batch, int, least=1)
        return cls(weights, largest_batch, tags)

    def submit(self, requests: Sequence[Request]) -> list[int]:
        arrived = {next(self._tickets): request for request in requests}
        for ticket, request in arrived.items():
            self._found[ticket] = [[] for _ in request.targets]
            for place, (field, prefix, how, fans_out) in enumerate(request.targets):
                kind = Kind(field, how, len(prefix), request.allows_unknown, fans_out)
                queued = _Queued(ticket, place, request.source, prefix)
                self._queues.setdefault(kind, []).append(queued)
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
        if not queue:
            return
        # Padding changes the last bits of attention, which rounding to int8 turns into other words.
        alike = (each for each in queue if len(each.source) == len(queue[0].source))
        in_hand = len(queue) + sum(map(len, self._running.values()))
        share = min(self._largest_batch, math.ceil(in_hand / self._workers))
        size = share if self._searches.is_batched(kind) else 1
        batch = list(itertools.islice(alike, size))
        sources, prefixes = [each.source for each in batch], [each.prefix for each in batch]
        self._running[self._threads.submit(self._searches.search, kind, sources, prefixes)] = batch
        if rest := [each for each in queue if each not in batch]:
            self._queues[kind] = rest
