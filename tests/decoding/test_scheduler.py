"""Threads that share a generator, which here only counts down."""

import itertools
import queue
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from ringkas.decoding.scheduler import Scheduler
from ringkas.errors import UserError

ENDLESS = 10**12


class Countdown:
    """A request is the number of turns that it takes, and its own result. A negative one fails."""

    def __init__(self):
        self.under_way, self.arrivals, self._tickets = {}, queue.Queue(), itertools.count()
        self.is_held = threading.Event()
        self._in_use = threading.Lock()

    def submit(self, requests):
        arrived = {next(self._tickets): [turns, turns] for turns in requests}
        self.under_way |= arrived
        self.arrivals.put(requests)
        return list(arrived)

    def cancel(self, tickets):
        for ticket in tickets:
            self.under_way.pop(ticket, None)

    def results(self):
        assert self._in_use.acquire(blocking=False)
        threading.Event().wait(0.001)  # Lets the other threads run.
        self._in_use.release()
        if any(turns < 0 for turns, _ in self.under_way.values()):
            raise UserError("negative")
        for each in self.under_way.values():
            each[1] -= not self.is_held.is_set()
        done = [ticket for ticket, (_, left) in self.under_way.items() if not left]
        return {ticket: self.under_way.pop(ticket)[0] for ticket in done}


@pytest.fixture
def scheduler():
    return Scheduler(Countdown())


@pytest.fixture
def start(scheduler):
    """Calls the scheduler on a thread, and waits until the generator has the requests."""
    events = []

    def start(requests):
        events.append(cancelled := threading.Event())
        future = threads.submit(scheduler.generate, requests, cancelled)
        assert scheduler.generator.arrivals.get(timeout=60) == requests
        return future, cancelled

    with ThreadPoolExecutor(4) as threads:
        yield start
        for event in events:
            event.set()


def test_every_thread_gets_its_own_results_in_order(scheduler):
    calls = [[1 + (7 * i + 3 * j) % 5 for j in range(i % 4)] for i in range(40)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(scheduler.generate, calls)) == calls


@pytest.mark.parametrize("leaver", [0, 1], ids=["the driver", "another"])
def test_a_short_call_passes_long_ones_and_a_cancelled_one_is_dropped(scheduler, start, leaver):
    calls = [start([ENDLESS]), start([ENDLESS + 1])]
    assert scheduler.generate([2, 1]) == [2, 1]
    future, cancelled = calls.pop(leaver)
    cancelled.set()
    assert isinstance(future.exception(60), CancelledError)
    assert scheduler.generate([1]) == [1]
    assert [turns for turns, _ in scheduler.generator.under_way.values()] == [ENDLESS + 1 - leaver]


def test_a_lone_call_that_is_cancelled_between_turns_leaves_nothing_behind(scheduler, monkeypatch):
    cancelled = threading.Event()
    monkeypatch.setattr(scheduler.generator, "results", lambda: cancelled.set() or {})
    with pytest.raises(CancelledError):
        scheduler.generate([ENDLESS], cancelled)
    assert not scheduler.generator.under_way


def test_a_call_that_fails_does_not_fail_the_one_under_way(scheduler, start):
    scheduler.generator.is_held.set()
    innocent, _ = start([1, 3])
    culprit, _ = start([-1])
    scheduler.generator.is_held.clear()
    assert innocent.result(60) == [1, 3]
    assert isinstance(culprit.exception(60), UserError)
    assert scheduler.generate([2]) == [2]
