"""The JAX engine: a `Generator` with continuous batching, on any devices and hosts."""

import collections
import contextlib
import functools
import itertools
import logging
import math
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ringkas.checkpoints.weights import Weights
from ringkas.decoding.beams import Allowed, Controls, Search
from ringkas.decoding.constraints import build_trie
from ringkas.decoding.generator import Hypothesis, Phrases, Request, Result, Target
from ringkas.decoding.slots import EncoderOutput, SlotBatch, encode, prepare_weights
from ringkas.decoding.token_table import TokenTable, token_table
from ringkas.devices import partitioning
from ringkas.devices.hardware import Hardware
from ringkas.devices.memory import memory_explained
from ringkas.models.network import NetworkConfig, Params
from ringkas.spec.decoding import OTHER
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import SEPARATOR, Vocabulary

_logger = logging.getLogger(__name__)
_LESS_MEMORY = "Lower decode_batch_size (--batch-size in predict and serve) or beam_size."
_SOURCE_MULTIPLE = 64  # Each padded length costs a compilation.
_WARM_SOURCE_MULTIPLE = 128
_ENCODER_BATCHES = 8  # The encoder takes an eighth as many articles as there are slots.
_WARM_TURN = 8  # Tokens that a warm search adds before the engine looks for new requests.
# Requests after which an unused search's arrays go. A clock would differ from host to host.
_LONG_UNUSED = 64

# Two engines' programs must reach all devices in one order, or their collectives deadlock.
_COLLECTIVES = threading.Lock()


class _Kind(NamedTuple):
    """What the targets in one slot batch share."""

    field: str
    search: Search


@dataclass(eq=False)
class _Pending:
    ticket: int
    request: Request
    kinds: tuple[_Kind, ...]  # Of its targets.
    found: dict[int, list[Hypothesis]] = field(default_factory=dict)  # By the target's index.


class Engine:
    """Shares requests among streams, and steps those. Every host must make the same calls."""

    name: ClassVar[str] = "The JAX engine"
    uses_jax: ClassVar[bool] = True

    def __init__(
        self,
        spec: ModelSpec,
        config: NetworkConfig,
        vocabulary: Vocabulary,
        params: Params,
        hardware: Hardware,
        tags: Phrases = (),
    ) -> None:
        self.spec = spec
        self._model = _Model(spec, config, vocabulary, params, hardware, tags)
        features = config.embed_dim * config.num_decoder_layers
        self._most_slots = hardware.articles_at_once(params, features, spec.lengths)
        self._count_streams = hardware.backend().decode_streams
        self._devices = hardware.mesh().shape["data"]
        self._lock = _COLLECTIVES if hardware.mesh().size > 1 else contextlib.nullcontext()
        workers = self._count_streams(self._most_slots)
        self._threads = futures.ThreadPoolExecutor(workers) if workers > 1 else None
        self._next_ticket = 0
        self._streams: dict[tuple[bool, int, int], _Stream] = {}  # By warmth, size and index.
        self._running: dict[futures.Future[list[_Pending]], _Stream] = {}

    @staticmethod
    def honours(setting: str, value: Any) -> bool:
        return True

    @classmethod
    @memory_explained(_LESS_MEMORY)
    def open(cls, weights: Weights, hardware: Mapping[str, Any], tags: Phrases) -> "Engine":
        settings = Hardware(**hardware)
        config, params = weights.load(settings.mesh())
        return cls(weights.spec, config, weights.vocabulary, params, settings, tags)

    def submit(self, requests: Sequence[Request]) -> list[int]:
        arrived = [
            _Pending(ticket, request, kinds=tuple(map(self._model.kind, request.targets)))
            for ticket, request in enumerate(requests, self._next_ticket)
        ]
        self._next_ticket += len(arrived)
        earlier = sum(len(stream.pending) for stream in self._streams.values())
        streams = self._streams_for(earlier + len(arrived))
        # Fixed shares, so that timing never decides an article's padding, and so its rounding.
        for pending in sorted(arrived, key=lambda x: (str(x.kinds), -len(x.request.source))):
            min(streams, key=lambda stream: len(stream.pending)).add(pending)
        return [pending.ticket for pending in arrived]

    def cancel(self, tickets: Collection[int]) -> None:
        for stream, ticket in itertools.product(self._streams.values(), tickets):
            stream.pending.pop(ticket, None)

    @memory_explained(_LESS_MEMORY)
    def results(self) -> dict[int, Result]:
        resting = [each for each in self._streams.values() if each not in self._running.values()]
        for stream in resting:
            stream.free_unused(since=self._next_ticket - _LONG_UNUSED)
        try:
            finished = self._step([stream for stream in resting if stream.pending])
        except BaseException:  # The slots' arrays may have been donated, so all starts afresh.
            futures.wait(self._running)
            self._streams, self._running = {}, {}
            raise
        results = {}
        for stream, pending in finished:
            if stream.pending.pop(pending.ticket, None):  # Unless it was cancelled meanwhile.
                results[pending.ticket] = [found for _, found in sorted(pending.found.items())]
        return results

    def warm_up(self, requests: Sequence[Request]) -> Iterator[list[Request]]:
        """Yields batches that compile all that these kinds need, whatever their number and length.

        From now on there are few shapes: the slots take the longest source, and there is either
        one for each device or the full number.
        """
        if not self._model.is_warm:
            _logger.info(
                "Compiling the search, which can take minutes and gigabytes on a CPU. Answers are "
                "slow until then. `ringkas export RUN DIR --format ctranslate2` makes a model that "
                "starts in seconds."
            )
        self._model.is_warm = True
        longest = self.spec.lengths["inputs"]
        lengths = [*range(_WARM_SOURCE_MULTIPLE, longest, _WARM_SOURCE_MULTIPLE), longest]
        for_every_stream = (1 + self._count_streams(self._most_slots)) * self._devices
        for request, length in itertools.product(requests, lengths):
            *text, end = request.source
            filled = text + text[-1:] * length
            resized = request._replace(source=[*filled[: length - 1], end])
            yield [resized]
            yield [resized] * for_every_stream

    def _step(self, ready: Sequence["_Stream"]) -> list[tuple["_Stream", _Pending]]:
        """Steps the streams, and returns what they finished. On threads, one step is waited for."""
        if not self._threads:
            with self._lock:
                return [(stream, pending) for stream in ready for pending in stream.step()]
        self._running |= {self._threads.submit(stream.step): stream for stream in ready}
        done, _ = futures.wait(self._running, return_when=futures.FIRST_COMPLETED)
        stepped = {self._running.pop(future): future.result() for future in done}
        return [(stream, pending) for stream, finished in stepped.items() for pending in finished]

    def _streams_for(self, requests: int) -> list["_Stream"]:
        """Returns streams with slots for this many requests. Each size costs a compilation."""
        on_each_device = math.ceil(requests / self._devices)
        power_of_two = 1 << (on_each_device - 1).bit_length()
        slots = min(self._most_slots, power_of_two)
        if self._model.is_warm and slots > 1:
            slots = self._most_slots
        count = self._count_streams(slots)
        size = slots // count * self._devices
        group = math.ceil(slots // count / _ENCODER_BATCHES) * self._devices
        keys = [(self._model.is_warm, size, index) for index in range(count)]
        return [self._streams.setdefault(key, _Stream(self._model, size, group)) for key in keys]


class _Model:
    """The network, its weights and its vocabulary, which all streams share."""

    def __init__(
        self,
        spec: ModelSpec,
        config: NetworkConfig,
        vocabulary: Vocabulary,
        params: Params,
        hardware: Hardware,
        tags: Phrases,
    ) -> None:
        self.vocabulary = vocabulary
        self.is_warm = False
        self._spec = spec
        self._tags = build_trie(tags, vocabulary.marker_id(SEPARATOR)) if tags else None
        self._mesh = hardware.mesh()
        self._network = config.build(hardware.backend().on_mesh(self._mesh))
        self._weights = prepare_weights(self._network, self._mesh, params)

    def kind(self, target: Target) -> _Kind:
        search = Search.of(
            target.decoding,
            prefix_length=1 + len(target.prefix),
            max_length=self._spec.lengths["targets"] - len(target.prefix),
            end_id=self.vocabulary.end_id,
            source_length=self._spec.lengths["inputs"],
        )
        return _Kind(target.field, search)

    def encode(self, sources: Sequence[Sequence[int]]) -> EncoderOutput:
        lengths = np.array([len(source) for source in sources])
        multiple = _WARM_SOURCE_MULTIPLE if self.is_warm else _SOURCE_MULTIPLE
        padded = math.ceil(max(lengths.max(), 1) / multiple) * multiple
        mask = np.arange(min(padded, self._spec.lengths["inputs"])) < lengths[:, None]
        tokens = np.full(mask.shape, self.vocabulary.pad_id, np.int32)
        tokens[mask] = np.concatenate(sources)
        sharding = partitioning.batch_sharding(self._mesh)
        tokens, mask = partitioning.device_put((tokens, mask), sharding)
        return encode(self._network, self._weights, tokens, mask)

    def slot_batch(self, kind: _Kind, size: int) -> SlotBatch:
        # A model that needs prompts has not learned `<sep>`.
        field = OTHER if self._spec.prompts else kind.field
        allowed = Allowed(
            banned=self.vocabulary.banned(field, self._network.config.vocab_size),
            phrases=self._tags if kind.field == "keyphrases" else None,
            table=self._table if kind.search.is_limited else None,
            unknown_id=np.int32(self.vocabulary.unknown_id),
        )
        return SlotBatch(
            network=self._network,
            weights=self._weights,
            mesh=self._mesh,
            size=size,
            search=kind.search,
            allowed=allowed,
            source_length=self._spec.lengths["inputs"] if self.is_warm else None,
            turn=_WARM_TURN if self.is_warm else None,
        )

    @functools.cached_property
    def _table(self) -> TokenTable:
        return token_table(self.vocabulary, self._network.config.vocab_size)


class _Stream:
    """A queue for each kind of request, and a slot batch for each kind of target.

    One thread steps it, while the engine's may add requests and take them out of `pending`.
    """

    def __init__(self, model: _Model, size: int, group: int) -> None:
        """Each slot batch has `size` slots, and the encoder takes `group` articles at once."""
        self.pending: dict[int, _Pending] = {}  # By ticket: those that are queued or in slots.
        self._model, self._size, self._group = model, size, group
        self._queues: dict[tuple[_Kind, ...], collections.deque[_Pending]] = {}
        self._batches: dict[_Kind, SlotBatch] = {}
        self._last_tickets: dict[_Kind, int] = {}

    def add(self, pending: _Pending) -> None:
        self.pending[pending.ticket] = pending
        self._queues.setdefault(pending.kinds, collections.deque()).append(pending)
        self._last_tickets |= dict.fromkeys(pending.kinds, pending.ticket)

    def free_unused(self, since: int) -> None:
        """Drops each slot batch that no request has asked for since this ticket."""
        old = [kind for kind in self._batches if self._last_tickets[kind] < since]
        for kind in old:
            if not any(kind in each.kinds for each in self.pending.values()):
                del self._batches[kind]

    def step(self) -> list[_Pending]:
        """Gives each kind of request a turn, and returns the requests that have finished."""
        under_way = set()
        for batch in self._batches.values():
            for pending, index in batch.keys:
                if pending.ticket in self.pending:
                    under_way.add(pending.kinds)
                else:
                    batch.release((pending, index))
        finished = []
        for kinds, queue in list(self._queues.items()):
            while queue and queue[0].ticket not in self.pending:
                queue.popleft()
            if queue:
                finished += self._start_group(kinds, queue)
            elif kinds in under_way:
                for batch in map(self._batch, kinds):
                    finished += _search(batch, free=batch.free + 1)
        return finished

    def _start_group(
        self, kinds: Sequence[_Kind], queue: collections.deque[_Pending]
    ) -> list[_Pending]:
        """Searches for room, and starts the next requests if there is. Returns any finished."""
        count = min(len(queue), self._group)
        batches = list(map(self._batch, kinds))
        finished = [pending for batch in batches for pending in _search(batch, free=count)]
        if any(batch.free < count for batch in batches):
            return finished
        group = [queue.popleft() for _ in range(count)]
        requests = [pending.request for pending in group]
        requests += requests[-1:] * (self._group - count)  # The encoder has one batch size.
        parted = [self._model.vocabulary.decoder_start(request.source) for request in requests]
        sources, starts = zip(*parted, strict=True)
        source = self._model.encode(sources)
        for index, batch in enumerate(batches):
            forced = np.array([request.targets[index].prefix for request in requests])
            batch.insert(
                source,
                prefixes=np.column_stack([starts, forced]).astype(np.int32),
                controls=[_controls(request, index, kinds[index].search) for request in requests],
                keys=[(pending, index) for pending in group],
            )
        return finished

    def _batch(self, kind: _Kind) -> SlotBatch:
        if kind not in self._batches:
            self._batches[kind] = self._model.slot_batch(kind, self._size)
        return self._batches[kind]


def _search(batch: SlotBatch, free: int) -> Iterator[_Pending]:
    """Gives the batch a turn, and yields each request whose last target it has finished."""
    for (pending, index), found in batch.generate(free).items():
        pending.found[index] = found
        if len(pending.found) == len(pending.kinds):
            yield pending


def _controls(request: Request, index: int, search: Search) -> Controls:
    target = request.targets[index]
    return Controls.of(
        target.decoding,
        source=request.source,
        prefix=target.prefix,
        allows_unknown=request.allows_unknown,
        fans_out=target.fans_out,
        source_length=search.source_length,
    )
