"""The few shapes that batches are padded to. Each costs a compilation, so it has to earn it."""

import numpy as np

from ringkas.train.sampling import Sampler

Shape = tuple[int, int]  # Source length, target length.

_MULTIPLES = np.array([32, 8])
_COSTS = np.array([1, 2])  # A target token also pays for cross-attention and the logits.
_MOST_SHAPES = 5
_LEAST_SAVING = 0.04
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
    costs = np.full(len(needs), shapes[0] @ _COSTS)
    while len(shapes) < _MOST_SHAPES:
        options = np.where(fits, np.minimum(costs, (candidates @ _COSTS)[:, None]), costs)
        best = options.sum(1).argmin()
        if options[best].sum() > (1 - _LEAST_SAVING) * costs.sum():
            break
        shapes.append(candidates[best])
        costs = options[best]
    return [(int(s), int(t)) for s, t in sorted(shapes, key=lambda shape: shape @ _COSTS)]


def _round_up(lengths: np.ndarray) -> np.ndarray:
    return -(-lengths // _MULTIPLES) * _MULTIPLES
