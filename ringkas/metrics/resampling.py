"""Bootstrap intervals, a paired randomisation test, and Holm's correction.

A score is kept as its parts for each article: one value, or a precision and a recall where it is
the F1 of their means. Each resample computes the score afresh from the means of its parts.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE = 0.95
_DRAWS_AT_ONCE = 2**21
_ROUNDING = 1e-9  # Sums of the same values differ by less, and must count as equal.

Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval
    p: float  # Two-sided, and not yet corrected.


def resample(
    scores: Sequence[np.ndarray], pairs: Sequence[tuple[int, int]], resamples: int, seed: int
) -> tuple[list[Interval], list[Difference]]:
    """Each score's interval, and for each pair of indices the first score less the second.

    `scores` are [articles, parts], all of the same articles. The draws depend only on the seed and
    the number of articles, so no result changes with the other scores that are given.
    """
    parts = np.hstack(scores)
    count, mean = len(parts), parts.mean(0)
    ends = np.cumsum([score.shape[1] for score in scores])
    places = [slice(end - score.shape[1], end) for score, end in zip(scores, ends, strict=True)]
    drawing, swapping = np.random.default_rng(seed).spawn(2)

    def times_drawn(rows: int) -> np.ndarray:
        drawn = drawing.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        return np.bincount(drawn.ravel(), minlength=rows * count).reshape(rows, count)

    observed = [float(_score(mean[place])) for place in places]
    means = _weighted(parts, times_drawn, resamples)
    redrawn = [_score(means[:, place]) for place in places]
    intervals = [_interval(*each) for each in zip(redrawn, observed, strict=True)]
    if not pairs:
        return intervals, []

    # If two systems are alike, it is chance which of them wrote which output for an article.
    swapped = _weighted(parts, lambda rows: swapping.random((rows, count)) < 0.5, resamples)
    differences = []
    for one, other in pairs:
        value = observed[one] - observed[other]
        moved = swapped[:, places[one]] - swapped[:, places[other]]
        by_chance = _score(mean[places[one]] - moved) - _score(mean[places[other]] + moved)
        as_large = int(np.count_nonzero(abs(by_chance) >= abs(value) - _ROUNDING))
        interval = _interval(redrawn[one] - redrawn[other], value)
        differences.append(Difference(value, interval, (as_large + 1) / (resamples + 1)))
    return intervals, differences


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1.0)[np.argsort(order)].tolist()


def _score(means: np.ndarray) -> np.ndarray:
    """From [..., parts] to [...], on the scale of 0 to 100."""
    if means.shape[-1] == 1:
        return 100 * means[..., 0]
    return 200 * means.prod(-1) / np.maximum(means.sum(-1), _ROUNDING)


def _weighted(
    parts: np.ndarray, weights: Callable[[int], np.ndarray], resamples: int
) -> np.ndarray:
    """[resamples, columns]: sums under each row of weights, over the number of articles."""
    return np.vstack([weights(rows) @ parts for rows in _chunks(resamples, parts)]) / len(parts)


def _chunks(resamples: int, parts: np.ndarray) -> Iterator[int]:
    rows = max(1, _DRAWS_AT_ONCE // len(parts))
    return (min(rows, resamples - start) for start in range(0, resamples, rows))


def _interval(redrawn: np.ndarray, observed: float) -> Interval:
    low, high = np.quantile(redrawn, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return min(float(low), observed), max(float(high), observed)
