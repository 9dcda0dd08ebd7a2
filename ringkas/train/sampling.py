"""Chooses each step's examples, as a pure function of the seed and the step.

The examples form one endless stream, drawn at the mixture's rates. A window of the stream is dealt
into batches of nearly equal total length, so that one compiled shape fits them all with little
padding. Any window can be dealt without those before it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ringkas.mixture_weights import Weight, peak, schedule_steps
from ringkas.train.quotas import FixedQuotas, ScheduledQuotas, Window

_WINDOW_EXAMPLES = 8192  # Enough for all windows' mean lengths to be within about 1%.
_MIN_WINDOW_STEPS = 16
_SAMPLED_STRETCHES = 16  # Of a schedule. Each takes a window or two to deal.
# The columns of a draw: its task, its index there, and its source's and target's lengths.
TASK, INDEX, LENGTHS = 0, 1, slice(2, 4)


@dataclass(frozen=True)
class Examples:
    """One task's token ids. Example i is `inputs[input_offsets[i] : input_offsets[i + 1]]`."""

    inputs: np.ndarray
    input_offsets: np.ndarray
    targets: np.ndarray
    target_offsets: np.ndarray
    rate: Weight = 1.0
    summed: tuple[str, ...] = ()  # A multi-task's fields. An example holds them one after another.
    weights: tuple[float, ...] = ()  # Of those fields' losses, unless all are 1.
    name: str = "task"

    @classmethod
    def of(cls, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Examples":
        """Joins (source, target) pairs."""
        inputs, targets = zip(*pairs, strict=True)
        return cls(
            inputs=np.concatenate(inputs),
            input_offsets=np.cumsum([0, *map(len, inputs)]),
            targets=np.concatenate(targets),
            target_offsets=np.cumsum([0, *map(len, targets)]),
        )

    def __len__(self) -> int:
        return len(self.input_offsets) - 1

    def pair(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.inputs[self.input_offsets[index] : self.input_offsets[index + 1]],
            self.targets[self.target_offsets[index] : self.target_offsets[index + 1]],
        )

    def describe(self, epoch: int, places: np.ndarray) -> np.ndarray:
        """Returns [places, 3]: the index for `pair`, the source length and the target length."""
        source_lengths = self.input_offsets[places + 1] - self.input_offsets[places]
        target_lengths = self.target_offsets[places + 1] - self.target_offsets[places]
        return np.stack([places, source_lengths, target_lengths], axis=1)

    def longest(self) -> tuple[int, int]:
        """Returns the greatest source length and target length."""
        return np.diff(self.input_offsets).max(), np.diff(self.target_offsets).max()


@dataclass(frozen=True, kw_only=True)
class RandomExamples(Examples):
    """A task with a random preprocessor. Its arrays are the first epoch's, and set every size."""

    redraw: Callable[[int], Examples]  # Returns a later epoch's examples. It should cache them.
    max_lengths: tuple[int, int]

    def pair(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        epoch, place = divmod(int(index), len(self))
        if not epoch:
            return super().pair(place)
        drawn = self.redraw(epoch)
        return drawn.pair(place * len(drawn) // len(self))

    def describe(self, epoch: int, places: np.ndarray) -> np.ndarray:
        if not epoch:
            return super().describe(epoch, places)
        drawn = self.redraw(epoch)
        lengths = drawn.describe(epoch, places * len(drawn) // len(self))[:, 1:]
        return np.column_stack([epoch * len(self) + places, lengths])

    def longest(self) -> tuple[int, int]:
        return self.max_lengths


class Sampler:
    def __init__(self, tasks: Sequence[Examples], batch_size: int, seed: int) -> None:
        self.tasks, self.batch_size, self._seed = tasks, batch_size, seed
        self.steps_per_epoch = math.ceil(sum(map(len, tasks)) / batch_size)
        rates = [task.rate for task in tasks]
        window_steps = max(_WINDOW_EXAMPLES // batch_size, _MIN_WINDOW_STEPS)
        self._schedule = schedule_steps(rates)
        self._quotas: FixedQuotas | ScheduledQuotas
        if self._schedule:
            # A window of many epochs would give a short run some articles twice, and others never.
            longest = min(window_steps, max(self.steps_per_epoch, _MIN_WINDOW_STEPS))
            self._quotas = ScheduledQuotas(rates, batch_size, longest)
        else:
            fixed = list(map(peak, rates))
            self._quotas = FixedQuotas(fixed, batch_size, self.steps_per_epoch, window_steps)
        # The log reads a step late, and so may still need the window before.
        self._dealt = functools.lru_cache(maxsize=2)(self._deal_window)
        self._order = functools.lru_cache(maxsize=2 * len(tasks))(self._make_order)

    def draws(self, step: int) -> np.ndarray:
        """Returns [batch, 4]: each example's `TASK`, `INDEX` and `LENGTHS`."""
        window = self._quotas.window(step)
        return self._dealt(window)[step - window.first]

    def drawn(self, steps: int) -> np.ndarray:
        """Returns how many examples the first steps take from each task, as [tasks]."""
        window = self._quotas.window(steps)
        tasks = self._dealt(window)[: steps - window.first, :, TASK]
        return window.before + np.bincount(tasks.ravel(), minlength=len(self.tasks))

    def typical_steps(self, count: int) -> list[int]:
        """Returns about `count` steps whose batches stand for all, over the whole of a schedule."""
        if not self._schedule or self._schedule[-1] <= count:
            return list(range(count))
        starts = np.linspace(0, self._schedule[-1], _SAMPLED_STRETCHES, dtype=int).tolist()
        length = math.ceil(count / _SAMPLED_STRETCHES)
        return [start + offset for start in starts for offset in range(length)]

    def _deal_window(self, window: Window) -> np.ndarray:
        """Returns the draws of a window's steps, as [steps, batch, 4]."""
        spans = enumerate(zip(window.before, window.after, strict=True))
        by_task = [self._take(task, start, stop) for task, (start, stop) in spans]
        random = np.random.default_rng([self._seed, 0, window.first])
        draws = random.permutation(np.concatenate(by_task))  # Or equal lengths stay by task.
        return draws[deal(draws[:, LENGTHS], bins=window.stop - window.first, random=random)]

    def _take(self, task: int, start: int, stop: int) -> np.ndarray:
        """Returns a span of one task's endless draws, as [stop - start, 4]."""
        examples = self.tasks[task]
        epochs, places = np.divmod(np.arange(start, stop), len(examples))
        draws = np.full((stop - start, 4), task)
        for epoch in np.unique(epochs).tolist():
            in_epoch = epochs == epoch
            shuffled = self._order(task, epoch)[places[in_epoch]]
            draws[in_epoch, INDEX:] = examples.describe(epoch, shuffled)
        return draws

    def _make_order(self, task: int, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._seed, 1, task, epoch])
        return random.permutation(len(self.tasks[task]))


def deal(lengths: np.ndarray, bins: int, random: np.random.Generator) -> np.ndarray:
    """Deals examples into bins of equal count and nearly equal total source and target length.

    `lengths` is [examples, 2]. Returns [bins, examples // bins] indices, longest source first.
    Each bin gets one of the longest sources, one of the next longest, and so on. Random pairs of
    bins then make the one swap that brings their totals closest.
    """
    longest_first = np.argsort(-lengths[:, 0], kind="stable")
    dealt = random.permuted(longest_first.reshape(-1, bins), axis=1).T
    weighted = lengths * np.array([1, 2])  # A target token costs about twice a source token.
    for _ in range(8 * (bins - 1).bit_length()):
        one, other = random.permutation(bins)[: bins // 2 * 2].reshape(2, -1)
        differences = weighted[dealt[one]] - weighted[dealt[other]]  # [pairs, ranks, 2]
        gaps = differences.sum(1, keepdims=True)
        gains = (differences * (gaps - differences)).sum(-1)  # The fall in the squared gap, / 4.
        helps = gains.max(1) > 0
        one, other, rank = one[helps], other[helps], gains.argmax(1)[helps]
        dealt[one, rank], dealt[other, rank] = dealt[other, rank], dealt[one, rank]
    return dealt
