"""The few shapes that batches are padded to. Each costs a compilation, so it has to earn it."""

import numpy as np

from ringkas.train.sampling import Sampler

Shape = tuple[int, int]  # Source length, target length.

_MULTIPLES = np.array([16, 4])
_COSTS = np.array([1, 2])  # A target token also pays for cross-attention and the logits.
_MOST_SHAPES = 8
_COMPILATION = 5  # Steps' worth of time, which a shape should save within an epoch.
_LEAST_SAVINGS = 0.01, 0.04
_PASSES = 3
_SAMPLED_STEPS = 256


def choose_shapes(sampler: Sampler) -> list[Shape]:
    """Cheapest first. They suit the first steps' batches, and the last one fits any batch."""
    longest = [
        [np.diff(task.input_offsets).max(), np.diff(task.target_offsets).max()]
        for task in sampler.tasks
    ]
    shapes = [_round_up(np.max(longest, axis=0))]
    needs = _round_up(np.array([sampler.draws(i)[:, 2:].max(0) for i in range(_SAMPLED_STEPS)]))
    candidates = np.array([(s, t) for s in np.unique(needs[:, 0]) for t in np.unique(needs[:, 1])])
    fits = (needs[None] <= candidates[:, None]).all(-1)  # [candidates, steps]
    fallback = shapes[0] @ _COSTS
    costs = np.where(fits, (candidates @ _COSTS)[:, None], fallback)

    def paid(chosen: list[int]) -> np.ndarray:
        return costs[chosen].min(0, initial=fallback)

    least_saving = np.clip(_COMPILATION / sampler.steps_per_epoch, *_LEAST_SAVINGS)
    chosen: list[int] = []
    while len(chosen) + 1 < _MOST_SHAPES:
        more = [*chosen, 0]
        # A newcomer changes what the others are best at, so each is chosen again in turn.
        for place in [len(chosen), *range(len(more))] * _PASSES:
            others = more[:place] + more[place + 1 :]
            more[place] = np.minimum(costs, paid(others)).sum(1).argmin()
        if paid(more).sum() > (1 - least_saving) * paid(chosen).sum():
            break
        chosen = more
    shapes += list(candidates[chosen])
    return [(int(s), int(t)) for s, t in sorted(shapes, key=lambda shape: shape @ _COSTS)]


def _round_up(lengths: np.ndarray) -> np.ndarray:
    return -(-lengths // _MULTIPLES) * _MULTIPLES
