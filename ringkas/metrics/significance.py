"""Confidence intervals and significance tests for several systems on the same articles.

Intervals are percentile bootstraps, and the test is a paired randomisation test with Holm's
correction. A score is resampled by its per-article parts: one value, or a precision and a recall
if the score is the F1 of their means.

With several seeds, an article's parts are their mean over the seeds. The variance between seeds is
then added to the articles', and the interval and the test come from Welch's t. A bootstrap over
three or five seeds would be far too narrow.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean, stdev, variance
from typing import Any

import numpy as np

from ringkas.metrics.keyphrases import CONVENTIONS, Match
from ringkas.metrics.lengths import MeanLengths, mean_lengths
from ringkas.metrics.scoring import ArticleScores, average

CONFIDENCE = 0.95
LEVEL = 0.05  # A corrected p below it is significant.
_DRAWS_AT_ONCE = 2**21
_ROUNDING = 1e-9  # Sums of the same values differ by less, and must count as equal.

Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """One system's score minus another's."""

    value: float
    interval: Interval
    p: float  # Two-sided, and not yet corrected.


@dataclass
class Estimate:
    """One system's scores and their uncertainty. Each mapping is keyed by the score's name."""

    name: str
    language: str
    articles: int
    scores: dict[str, float]
    baseline: str | None
    intervals: dict[str, Interval] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)  # From the baseline.
    corrected_p: dict[str, float] = field(default_factory=dict)
    by_seed: dict[str, list[float]] = field(default_factory=dict)  # Empty with one seed.
    lengths: MeanLengths = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            "name": self.name,
            "language": self.language,
            "articles": self.articles,
            "scores": self.scores,
            "intervals": {key: list(self.intervals[key]) for key in self.scores},
            "lengths": self.lengths,
        }
        if self.by_seed:
            row["scores_by_seed"] = self.by_seed
            row["deviations"] = {key: stdev(scores) for key, scores in self.by_seed.items()}
        row["baseline"] = self.baseline
        row["differences"] = {
            key: {
                "difference": each.value,
                "interval": list(each.interval),
                "p": each.p,
                "corrected_p": self.corrected_p[key],
            }
            for key in self.scores
            if (each := self.differences.get(key))
        }
        return row


def estimate(
    groups: Mapping[str, Mapping[str, Sequence[ArticleScores]]],
    baselines: Mapping[str, str],
    convention: str,
    resamples: int,
    seed: int,
) -> list[Estimate]:
    """Returns an estimate for each system in `groups`, which is keyed by language, then system.

    `baselines` maps a system to the one that it is tested against. A score's p-values are corrected
    over all its comparisons in all the groups.
    """
    estimates = [
        each
        for language, systems in groups.items()
        for each in _estimate_group(language, systems, baselines, convention, resamples, seed)
    ]
    for key in {key for each in estimates for key in each.differences}:
        tested = [each for each in estimates if key in each.differences]
        corrected = holm([each.differences[key].p for each in tested])
        for each, p in zip(tested, corrected, strict=True):
            each.corrected_p[key] = p
    return estimates


def _estimate_group(
    language: str,
    systems: Mapping[str, Sequence[ArticleScores]],
    baselines: Mapping[str, str],
    convention: str,
    resamples: int,
    seed: int,
) -> list[Estimate]:
    found = {
        name: _mean_over_seeds(name, language, rows, baselines.get(name), convention)
        for name, rows in systems.items()
        if rows
    }
    # A score is resampled among the articles that have it, which the references alone decide.
    by_articles: dict[tuple[str, ...], dict[tuple[str, str], np.ndarray]] = defaultdict(dict)
    for name, each in found.items():
        for key in each.scores:
            rows = [row for row in systems[name] if key in row.values]
            parts = np.array([_parts(row.values[key], convention) for row in rows])
            ids = tuple(row.id for row in rows if not row.run)
            by_articles[ids][name, key] = parts.reshape(-1, len(ids), parts.shape[1]).mean(0)
    for ids, columns in by_articles.items():
        place = {column: index for index, column in enumerate(columns)}
        tested = [(n, key) for n, key in columns if n in baselines and (baselines[n], key) in place]
        pairs = [(place[name, key], place[baselines[name], key]) for name, key in tested]
        intervals, differences = resample(list(columns.values()), pairs, resamples, seed)
        for (name, key), (low, high) in zip(columns, intervals, strict=True):
            score = found[name].scores[key]  # Summed in another order, so its last bit may differ.
            found[name].intervals[key] = min(low, score), max(high, score)
            if seeds := found[name].by_seed.get(key):
                low, high = _with_seeds(score, (low, high), len(ids), [seeds]).interval
                found[name].intervals[key] = max(low, 0), min(high, 100)
        for (name, key), difference in zip(tested, differences, strict=True):
            one, other = found[name], found[baselines[name]]
            if both := [each.by_seed[key] for each in (one, other) if each.by_seed]:
                value = one.scores[key] - other.scores[key]
                difference = _with_seeds(value, difference.interval, len(ids), both)
            one.differences[key] = difference
    return list(found.values())


def _mean_over_seeds(
    name: str, language: str, rows: Sequence[ArticleScores], baseline: str | None, convention: str
) -> Estimate:
    count = rows[-1].run + 1
    runs = [average((row for row in rows if row.run == run), convention) for run in range(count)]
    by_seed = {key: [scores[key] for scores in runs] for key in runs[0]}
    means = {key: fmean(scores) for key, scores in by_seed.items()}
    articles = len(rows) // count
    return Estimate(
        name,
        language,
        articles,
        means,
        baseline,
        by_seed=by_seed if count > 1 else {},
        lengths=mean_lengths(row.lengths for row in rows),
    )


def _with_seeds(
    value: float, interval: Interval, articles: int, by_seed: Sequence[Sequence[float]]
) -> Difference:
    """Widens an `interval` over articles by the variance between seeds, and tests `value` for 0.

    `by_seed` has the seeds' scores of one system, or of each system in a difference.
    """
    from scipy.stats import t  # It takes a second to load.

    quantile = (1 + CONFIDENCE) / 2
    of_articles = ((interval[1] - interval[0]) / 2 / NormalDist().inv_cdf(quantile)) ** 2
    terms = [(variance(scores) / len(scores), len(scores) - 1) for scores in by_seed]
    terms.append((of_articles, max(articles - 1, 1)))
    if (total := sum(part for part, _ in terms)) < _ROUNDING:
        # Every article and seed agree, so only the signs' chance is left, as in a sign test.
        return Difference(value, (value, value), 0.5 ** (articles - 1) if value else 1.0)
    freedom = total**2 / sum(part**2 / degrees for part, degrees in terms)  # Satterthwaite's.
    half = float(t.ppf(quantile, freedom)) * total**0.5
    p = 2 * float(t.sf(abs(value) / total**0.5, freedom))
    return Difference(value, (value - half, value + half), p)


def _parts(value: float | Match, convention: str) -> tuple[float, ...]:
    if not isinstance(value, Match):
        return (value,)
    return (value.precision, value.recall) if CONVENTIONS[convention].f1_of_means else (value.f1,)


def resample(
    scores: Sequence[np.ndarray], pairs: Sequence[tuple[int, int]], resamples: int, seed: int
) -> tuple[list[Interval], list[Difference]]:
    """Returns each score's interval, and the difference `scores[i] - scores[j]` of each pair.

    `scores` are [articles, parts], all of the same articles. The draws depend only on the seed and
    the number of articles, so no result changes with the other scores that are given.
    """
    parts = np.hstack(scores)
    count, mean = len(parts), parts.mean(0)
    ends = np.cumsum([score.shape[1] for score in scores])
    slices = [slice(end - score.shape[1], end) for score, end in zip(scores, ends, strict=True)]
    bootstrap_rng, swap_rng = np.random.default_rng(seed).spawn(2)

    def bootstrap_counts(rows: int) -> np.ndarray:
        drawn = bootstrap_rng.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        return np.bincount(drawn.ravel(), minlength=rows * count).reshape(rows, count)

    observed = [float(_score(mean[place])) for place in slices]
    means = _weighted_means(parts, bootstrap_counts, resamples)
    bootstrapped = [_score(means[:, place]) for place in slices]
    intervals = list(map(_interval, bootstrapped, observed))
    if not pairs:
        return intervals, []

    # Under the null hypothesis, two systems' outputs for an article are exchangeable.
    swapped = _weighted_means(parts, lambda rows: swap_rng.random((rows, count)) < 0.5, resamples)
    differences = []
    for one, other in pairs:
        value = observed[one] - observed[other]
        moved = swapped[:, slices[one]] - swapped[:, slices[other]]
        by_chance = _score(mean[slices[one]] - moved) - _score(mean[slices[other]] + moved)
        as_large = int(np.count_nonzero(abs(by_chance) >= abs(value) - _ROUNDING))
        interval = _interval(bootstrapped[one] - bootstrapped[other], value)
        differences.append(Difference(value, interval, (as_large + 1) / (resamples + 1)))
    return intervals, differences


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values with Holm's correction, which bounds the family-wise error rate."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1.0)[np.argsort(order)].tolist()


def _score(means: np.ndarray) -> np.ndarray:
    """Turns the means of a score's parts, [..., parts], into the score, [...], from 0 to 100."""
    if means.shape[-1] == 1:
        return 100 * means[..., 0]
    return 200 * means.prod(-1) / np.maximum(means.sum(-1), _ROUNDING)


def _weighted_means(
    parts: np.ndarray, weights: Callable[[int], np.ndarray], resamples: int
) -> np.ndarray:
    """Returns weighted means, [resamples, parts]. `weights(n)` draws [n, articles] weights."""
    step = max(1, _DRAWS_AT_ONCE // len(parts))
    sizes = (min(step, resamples - start) for start in range(0, resamples, step))
    return np.vstack([weights(rows) @ parts for rows in sizes]) / len(parts)


def _interval(bootstrapped: np.ndarray, observed: float) -> Interval:
    low, high = np.quantile(bootstrapped, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return min(float(low), observed), max(float(high), observed)
