"""Feeds one generator with the requests of any number of threads, as they come."""

import dataclasses
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError

from ringkas.decoding.generator import Generator, Request, Result
from ringkas.progress import progress


@dataclasses.dataclass(eq=False)
class _Call:
    requests: Sequence[Request]
    cancelled: threading.Event
    results: dict[int, Result] = dataclasses.field(default_factory=dict)  # By the request's index.
    runs_alone: bool = False

    @property
    def is_over(self) -> bool:
        return len(self.results) == len(self.requests) or self.cancelled.is_set()


class Scheduler:
    """The thread that has waited longest drives the generator for all.

    A lone caller thus does all its own work, in an order that is the same on every host.
    """

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._calls: list[_Call] = []  # The oldest first.
        self._changed = threading.Condition()
        self._submitted: dict[_Call, dict[int, int]] = {}  # Its requests' indices, by ticket.

    def generate(
        self, requests: Sequence[Request], cancelled: threading.Event | None = None
    ) -> list[Result]:
        """Returns each request's result, in order, or raises `CancelledError` once `cancelled`."""
        call = _Call(requests, cancelled or threading.Event())
        is_background = threading.current_thread() is not threading.main_thread()
        bar = progress(
            total=len(requests), unit=" articles", delay=2, leave=False, disable=is_background
        )
        try:
            with self._changed:
                self._calls.append(call)
                self._changed.wait_for(lambda: call.is_over or self._calls[0] is call)
            while not call.is_over:
                self._drive()
                bar.update(len(call.results) - bar.n)
        finally:
            self._leave(call)
            bar.close()
        if call.cancelled.is_set():
            raise CancelledError
        return [call.results[index] for index in range(len(requests))]

    def _leave(self, call: _Call) -> None:
        """Removes a call. If it was driving, what is over is cancelled, as none may drive next."""
        with self._changed:
            was_driving = self._calls[0] is call
            self._calls.remove(call)
            self._changed.notify_all()
            if was_driving:
                staying = [each for each in self._calls if not each.is_over]
                self._serve_only([each for each in staying if each in self._submitted])

    def _drive(self) -> None:
        """Lets the generator work for a while, and hands out what it has finished."""
        with self._changed:
            calls = [call for call in self._calls if not call.is_over]
        if calls and calls[0].runs_alone:
            calls = calls[:1]
        try:
            self._serve_only(calls)
            finished = self.generator.results()
        except BaseException as error:
            self._serve_only([])
            if len(calls) == 1 or not isinstance(error, Exception):
                raise
            # One call's failure must not be the others', so each is tried again by itself.
            for call in calls:
                call.runs_alone = True
            return
        for call, indices in self._submitted.items():
            for ticket in finished.keys() & indices.keys():
                call.results[indices[ticket]] = finished[ticket]
        with self._changed:
            if any(call.is_over for call in self._calls):
                self._changed.notify_all()

    def _serve_only(self, calls: Sequence[_Call]) -> None:
        """Submits those of the calls that are new, and cancels what is left of any other."""
        for call in self._submitted.keys() - calls:
            self.generator.cancel(self._submitted.pop(call))
        for call in calls:
            if call not in self._submitted:
                tickets = self.generator.submit(call.requests)
                self._submitted[call] = {ticket: index for index, ticket in enumerate(tickets)}
