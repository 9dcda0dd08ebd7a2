"""The decoding engine: `add` requests, `step` until they are done, and `poll` for their targets."""

import collections
import functools
import itertools
import threading
from collections.abc import Sequence
from concurrent import futures
from typing import NamedTuple

import numpy as np

from ringkas.decoding.beams import Allowed, Controls, Search, TokenTable
from ringkas.decoding.constraints import PhraseTrie
from ringkas.decoding.limits import is_within, token_table
from ringkas.decoding.settings import NOTHING, Hypothesis, Request, Targets
from ringkas.decoding.slots import EncoderOutput, SlotBatch, encode, prepare_weights
from ringkas.devices import partitioning
from ringkas.devices.hardware import Hardware
from ringkas.devices.memory import memory_explained
from ringkas.models.network import NetworkConfig, Params
from ringkas.progress import progress
from ringkas.spec.decoding import OTHER, Decoding
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import Vocabulary

LESS_MEMORY = "Lower Hardware.decode_batch_size or Decoding.beam_size."
_SOURCE_MULTIPLE = 64  # Each padded length costs a compilation.
_ENCODER_BATCHES = 8  # The encoder takes an eighth as many articles as there are slots.
_WARM_SOURCE_MULTIPLE = 128

# Two engines' programs must reach all devices in one order, or their collectives deadlock.
_COLLECTIVES = threading.Lock()

_Kind = tuple[str, Search]  # A target's field and its compiled search, which share a slot batch.
_Finished = dict[tuple[int, int, Decoding], list[Hypothesis]]  # By ticket, index and settings.


class _Queued(NamedTuple):
    ticket: int
    kinds: tuple[_Kind, ...]
    request: Request  # With its `decodings`.


class Engine:
    """Holds the weights and the slots for as long as it lives. Every host makes the same calls."""

    def __init__(
        self,
        run: ModelSpec,
        config: NetworkConfig,
        vocabulary: Vocabulary,
        params: Params,
        hardware: Hardware,
        tags: PhraseTrie | None = None,
    ) -> None:
        """With `tags`, keyphrases are written from those alone."""
        self.run = run
        self._model, self._hardware = (
            _Model(run, config, vocabulary, params, hardware, tags),
            hardware,
        )
        workers = hardware.backend().decode_streams(hardware.decode_batch_size)
        self._threads = futures.ThreadPoolExecutor(workers) if workers > 1 else None
        self._tickets, self._lock = itertools.count(), threading.Lock()
        if hardware.mesh().size > 1:
            self._lock = _COLLECTIVES
        self._streams: dict[tuple[int, int], _Stream] = {}  # By number of slots, and index.
        self._running: dict[futures.Future[_Finished], _Stream] = {}
        self._targets: dict[
            int, list[list[Hypothesis] | None]
        ] = {}  # By ticket; None until written.

    def add(self, requests: Sequence[Request]) -> list[int]:
        """Queues requests, and returns a ticket for each."""
        tickets, queued = [next(self._tickets) for _ in requests], []
        for ticket, request in zip(tickets, requests, strict=True):
            self._targets[ticket] = [None for _ in request.prefixes]
            queued.append(self._model.queued(ticket, request))
        queued.sort(key=lambda each: (str(each.kinds), -len(each.request.source)))
        # Fixed shares, so that timing never decides an article's padding, and so its rounding.
        for each, stream in zip(queued, itertools.cycle(self._streams_for(len(self._targets)))):
            stream.queue.append(each)
        return tickets

    def step(self) -> None:
        """Starts some queued requests, or else searches until a target ends."""
        ready = [s for s in self._streams.values() if s not in self._running.values() and s.busy]
        if self._threads:
            self._running |= {self._threads.submit(stream.step): stream for stream in ready}
            done, _ = futures.wait(self._running, return_when=futures.FIRST_COMPLETED)
            self._running = {f: stream for f, stream in self._running.items() if f not in done}
            results = [future.result() for future in done]
        else:
            results = [stream.step() for stream in ready]
        for finished in results:
            for (ticket, index, how), found in finished.items():
                if how.is_limited:
                    decode = self._model.vocabulary.decode
                    found = [each for each in found if is_within(decode(each.tokens), how)]
                self._targets[ticket][index] = found[: how.alternatives] or [NOTHING]

    def poll(self) -> dict[int, Targets]:
        """Returns the targets of the requests that have finished since the last poll, by ticket."""
        finished = [ticket for ticket, targets in self._targets.items() if None not in targets]
        return {ticket: [each or [] for each in self._targets.pop(ticket)] for ticket in finished}

    @memory_explained(LESS_MEMORY)
    def generate(self, requests: Sequence[Request]) -> list[Targets]:
        """Adds, steps and polls. Returns each request's targets, in order. It is thread-safe."""
        is_background = threading.current_thread() is not threading.main_thread()
        bar = progress(
            total=len(requests), unit=" articles", delay=2, leave=False, disable=is_background
        )
        with self._lock, bar:
            try:
                tickets, written = self.add(requests), self.poll()
                while len(written) < len(tickets):
                    self.step()
                    written |= self.poll()
                    bar.update(len(written) - bar.n)
            except BaseException:  # After Ctrl-C or a failure, the next call starts afresh.
                futures.wait(self._running)
                self._streams, self._running, self._targets = {}, {}, {}
                raise
        return [written[ticket] for ticket in tickets]

    def warm_up(self, requests: Sequence[Request]) -> None:
        """Compiles all that requests of these kinds need, whatever their number and length.

        From now on there are few shapes: the slots take the longest source, and there is either
        one for each device or the full number.
        """
        with self._lock:
            if not self._model.is_warm:
                self._model.is_warm, self._streams = True, {}
        hardware, longest = self._hardware, self._model.max_source_length
        devices = hardware.mesh().shape["data"]
        every_stream = (1 + hardware.backend().decode_streams(hardware.decode_batch_size)) * devices
        lengths = range(
            _WARM_SOURCE_MULTIPLE, longest + _WARM_SOURCE_MULTIPLE, _WARM_SOURCE_MULTIPLE
        )
        for request, length, count in itertools.product(requests, lengths, (1, every_stream)):
            *text, end = request.source
            source = [*[*text, *text[-1:] * length][: min(length, longest) - 1], end]
            self.generate([request._replace(source=source)] * count)

    def _streams_for(self, requests: int) -> list["_Stream"]:
        """Returns streams with slots for this many requests. Each size costs a compilation."""
        hardware, devices = self._hardware, self._hardware.mesh().shape["data"]
        power_of_two = 1 << (-(-requests // devices) - 1).bit_length()
        slots = min(hardware.decode_batch_size, power_of_two)
        if self._model.is_warm and slots > 1:
            slots = hardware.decode_batch_size
        count = hardware.backend().decode_streams(slots)
        size, group = slots // count * devices, -(-(slots // count) // _ENCODER_BATCHES) * devices
        new = (_Stream(self._model, size, group) for _ in range(count))
        return [self._streams.setdefault((size, index), each) for index, each in enumerate(new)]


class _Model:
    """The network, its weights and the run's settings, which all streams share."""

    def __init__(
        self,
        run: ModelSpec,
        config: NetworkConfig,
        vocabulary: Vocabulary,
        params: Params,
        hardware: Hardware,
        tags: PhraseTrie | None,
    ) -> None:
        self._run, self.vocabulary, self._tags = run, vocabulary, tags
        self._mesh = hardware.mesh()
        self._network = config.build(hardware.backend().on_mesh(self._mesh))
        self._weights = prepare_weights(self._network, self._mesh, params)
        self.max_source_length, self.is_warm = run.lengths["inputs"], False

    def queued(self, ticket: int, request: Request) -> _Queued:
        fields = [self.vocabulary.field_of(each) or request.field for each in request.prefixes]
        longest, end = self._run.lengths["targets"], self.vocabulary.end_id
        decodings = request.decodings or [self._run.decoding[field] for field in fields]
        kinds = tuple(
            (field, Search.of(how, 1 + len(prefix), longest - len(prefix), end))
            for field, how, prefix in zip(fields, decodings, request.prefixes, strict=True)
        )
        return _Queued(ticket, kinds, request._replace(decodings=decodings))

    def encode(self, sources: Sequence[Sequence[int]]) -> EncoderOutput:
        lengths = np.array([len(source) for source in sources])
        multiple = _WARM_SOURCE_MULTIPLE if self.is_warm else _SOURCE_MULTIPLE
        padded = -(-lengths.max() // multiple) * multiple
        mask = np.arange(min(padded, self.max_source_length)) < lengths[:, None]
        tokens = np.full(mask.shape, self.vocabulary.pad_id, np.int32)
        tokens[mask] = np.concatenate(sources)
        arrays = partitioning.device_put((tokens, mask), partitioning.batch_sharding(self._mesh))
        return encode(self._network, self._weights, *arrays)

    def slot_batch(self, kind: _Kind, size: int) -> SlotBatch:
        (field, search), vocabulary = kind, self.vocabulary
        # A model that needs prompts has not learned `<sep>`.
        banned = vocabulary.banned(
            OTHER if self._run.prompts else field, self._network.config.vocab_size
        )
        phrases = self._tags if field == "keyphrases" else None
        table = self._table if search.is_limited else None
        allowed = Allowed(banned, phrases, table, np.int32(vocabulary.unknown_id))
        length = self.max_source_length if self.is_warm else 0
        return SlotBatch(self._network, self._weights, self._mesh, size, search, allowed, length)

    @functools.cached_property
    def _table(self) -> TokenTable:
        return token_table(self.vocabulary, self._network.config.vocab_size)


class _Stream:
    """A queue of requests, and a slot batch for each kind of target. One thread steps it."""

    def __init__(self, model: _Model, size: int, group: int) -> None:
        self.queue: collections.deque[_Queued] = collections.deque()
        self._model, self._size, self._group = model, size, group
        self._batches: dict[_Kind, SlotBatch] = {}

    @property
    def busy(self) -> bool:
        return bool(self.queue) or not all(batch.idle for batch in self._batches.values())

    def step(self) -> _Finished:
        """Encodes the next group of requests, and searches until there are slots for them."""
        if not self.queue:
            batch = next(batch for batch in self._batches.values() if not batch.idle)
            return batch.generate(batch.free + 1)
        group = [self.queue.popleft()]
        while len(group) < self._group and self.queue and self.queue[0].kinds == group[0].kinds:
            group.append(self.queue.popleft())
        padded = [each.request for each in group + group[-1:] * (self._group - len(group))]
        source = self._model.encode([each.source for each in padded])
        start = self._model.vocabulary.start_id
        finished: _Finished = {}
        for index, kind in enumerate(group[0].kinds):
            if kind not in self._batches:
                self._batches[kind] = self._model.slot_batch(kind, self._size)
            finished |= self._batches[kind].generate(len(group))
            prefixes = np.array([[start, *each.prefixes[index]] for each in padded], np.int32)
            controls = [
                Controls.of(x.decodings[index], [*x.source, *x.prefixes[index]], x.allows_unknown)
                for x in padded
            ]
            keys = [(each.ticket, index, each.request.decodings[index]) for each in group]
            self._batches[kind].insert(source, prefixes, controls, keys)
        return finished
