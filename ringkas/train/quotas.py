"""Divides the steps into windows, and says how many of a window's draws go to each task."""

import bisect
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ringkas.mixture_weights import Weight, weight_at

_MOST_DRIFT = 0.05  # Of a task's share within a window, whose draws are shuffled.


class Window(NamedTuple):
    """The steps from `first` up to `stop`, counted from 0, and each task's draws until both."""

    first: int
    stop: int
    before: tuple[int, ...]
    after: tuple[int, ...]


class FixedQuotas:
    """For rates that never change. Any window is computed without those before it."""

    def __init__(
        self, rates: Sequence[float], batch_size: int, epoch_steps: int, window_steps: int
    ) -> None:
        self._rates = list(map(Fraction, rates))
        self._batch_size, self._epoch_steps = batch_size, epoch_steps
        # Windows divide an epoch evenly, so that whole epochs leave no article out.
        self._windows_per_epoch = max(1, epoch_steps // window_steps)

    def window(self, step: int) -> Window:
        number = step * self._windows_per_epoch // self._epoch_steps
        first, stop = self._first_step(number), self._first_step(number + 1)
        return Window(first, stop, self._quotas(first), self._quotas(stop))

    def _first_step(self, window: int) -> int:
        return math.ceil(Fraction(window * self._epoch_steps, self._windows_per_epoch))

    def _quotas(self, steps: int) -> tuple[int, ...]:
        """Returns how many of the first steps' draws go to each task. Counts grow with `steps`."""
        draws, quotas = steps * self._batch_size, []
        for index, rate in enumerate(self._rates):
            quotas.append(math.floor(draws * rate / sum(self._rates[index:]) + Fraction(1, 2)))
            draws -= quotas[-1]
        return tuple(quotas)


class ScheduledQuotas:
    """For rates that follow a schedule. It counts up from step 0, and reads no example to do so.

    A window ends once the shares have drifted, or a task joins or leaves. So a task is never drawn
    at a step where its weight is 0.
    """

    def __init__(self, rates: Sequence[Weight], batch_size: int, window_steps: int) -> None:
        self._rates, self._batch_size, self._window_steps = rates, batch_size, window_steps
        self._edges = [0]
        self._drawn = [(0,) * len(rates)]  # At each edge.
        self._owed = np.zeros(len(rates))  # What rounding has left over.

    def window(self, step: int) -> Window:
        while self._edges[-1] <= step:
            self._add_window()
        end = bisect.bisect_right(self._edges, step)
        return Window(
            self._edges[end - 1], self._edges[end], self._drawn[end - 1], self._drawn[end]
        )

    def _add_window(self) -> None:
        shares = self._next_shares()
        draws = len(shares) * self._batch_size
        expected = self._batch_size * shares.sum(axis=0)
        self._owed += expected
        # A task that is absent gets nothing of what it is owed, and the others always something.
        wanted = np.maximum(self._owed, expected / 1000) * (expected > 0)
        # Rounded twice, so that the last bit of another machine's arithmetic decides no tie.
        running = np.round(draws * wanted.cumsum() / wanted.sum(), 6).round().astype(int)
        counts = np.diff(running, prepend=0)
        self._owed -= counts
        self._edges.append(self._edges[-1] + len(shares))
        self._drawn.append(tuple((counts + self._drawn[-1]).tolist()))

    def _next_shares(self) -> np.ndarray:
        """Returns the tasks' shares at each step of the next window, as [steps, tasks]."""
        steps = 1 + self._edges[-1] + np.arange(self._window_steps)  # A schedule counts from 1.
        rates = np.stack([weight_at(rate, steps) for rate in self._rates], axis=1)
        shares = rates / rates.sum(axis=1, keepdims=True)
        has_drifted = np.abs(shares - shares[0]).round(9) > _MOST_DRIFT
        has_switched = (shares > 0) != (shares[0] > 0)
        is_alike = ~(has_drifted | has_switched).any(axis=1)
        return shares[np.logical_and.accumulate(is_alike)]
