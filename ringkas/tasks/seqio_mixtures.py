"""A job's SeqIO mixtures, and the rates at which they draw their tasks."""

import functools
import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import seqio

from ringkas.mixture_weights import Weight, peak, schedule_steps, weight_at
from ringkas.tasks.seqio_task import CorpusTask, article_source

_CURVE_POINTS = 17
_Weights = Mapping[seqio.Task | seqio.Mixture, Weight]


class JobMixture(seqio.Mixture):
    """A mixture that a job has registered."""

    @property
    def total_rate(self) -> float:
        return super().total_rate or 1.0  # SeqIO divides by it.


class WeightedMixture(JobMixture):
    """One of MIXTURES. To SeqIO, a weight on a schedule is its value at `step`, or its peak."""

    def __init__(self, name: str, weights: _Weights, step: int | None = None) -> None:
        self._weights = weights
        members: list[tuple[Any, Any]] = []
        for member, weight in weights.items():
            rate = peak(weight) if step is None else float(weight_at(weight, step))
            if article_source(member):
                members.append((member, functools.partial(_if_usable, rate)))
            else:
                is_nested = isinstance(member, WeightedMixture)
                members.append((member.at(step) if is_nested else member, rate))
        super().__init__(name, members)

    def at(self, step: int | None) -> "WeightedMixture":
        return WeightedMixture(self.name, self._weights, step)

    def steps(self) -> list[int]:
        """Returns steps between which its tasks' rates are linear. Without a schedule, none."""
        nested = [x for each in self._weights if isinstance(each, type(self)) for x in each.steps()]
        steps = sorted({*schedule_steps(self._weights.values()), *nested})
        if not nested:
            return steps
        # A share of a share follows a curve.
        pieces = (np.linspace(a, b, _CURVE_POINTS, dtype=int) for a, b in itertools.pairwise(steps))
        return sorted({*steps, *map(int, itertools.chain(*pieces))})


def _usable(task: CorpusTask) -> int:
    """Counts the usable training articles; with no train split, all, so that `eval` works."""
    return task.source.count_usable("train" if "train" in task.splits else "all")


def size_rate(power: float, task: CorpusTask) -> float:
    return _usable(task) ** power


def _if_usable(weight: float, task: CorpusTask) -> float:
    return weight if _usable(task) else 0


def corpus_rate(
    power: float, held_out: Collection[str], provider: seqio.Task | seqio.Mixture, task: CorpusTask
) -> float:
    """Returns a task's part of its corpus's rate, for a bare name that is `provider` there."""
    if task.source.spec.corpus in held_out or "train" not in task.splits:
        return 0
    size = sum(map(_usable, seqio.get_subtasks(provider)))
    share = 1 if provider is task else provider.get_rate(task) / provider.total_rate
    return share * size**power
