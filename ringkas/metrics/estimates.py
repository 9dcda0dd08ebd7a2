"""Several systems' scores on the same articles, with intervals and tests of their differences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ringkas.metrics.keyphrases import CONVENTIONS, Match
from ringkas.metrics.resampling import Difference, Interval, holm, resample
from ringkas.metrics.scoring import ArticleScores, average


@dataclass
class Estimate:
    """One system on one set of articles. Each mapping is by the score's key."""

    name: str
    language: str
    articles: int
    scores: dict[str, float]
    baseline: str | None
    intervals: dict[str, Interval] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)  # From the baseline.
    corrected_p: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "language": self.language,
            "articles": self.articles,
            "scores": self.scores,
            "intervals": {key: list(self.intervals[key]) for key in self.scores},
            "baseline": self.baseline,
            "differences": {
                key: {
                    "difference": each.value,
                    "interval": list(each.interval),
                    "p": each.p,
                    "corrected_p": self.corrected_p[key],
                }
                for key in self.scores
                if (each := self.differences.get(key))
            },
        }


def estimate(
    groups: Mapping[str, Mapping[str, Sequence[ArticleScores]]],
    baselines: Mapping[str, str],
    convention: str,
    resamples: int,
    seed: int,
) -> list[Estimate]:
    """`groups` holds the systems' scores by language. `baselines` says who is tested against whom.

    For each score, the p-values are corrected for all its comparisons in all the groups.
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
        name: Estimate(name, language, len(rows), average(rows, convention), baselines.get(name))
        for name, rows in systems.items()
        if rows
    }
    # A score is resampled among the articles that have it, which the references alone decide.
    by_articles: dict[tuple[str, ...], dict[tuple[str, str], np.ndarray]] = defaultdict(dict)
    for name, each in found.items():
        for key in each.scores:
            rows = [row for row in systems[name] if key in row.values]
            parts = [_parts(row.values[key], convention) for row in rows]
            by_articles[tuple(row.id for row in rows)][name, key] = np.array(parts)
    for columns in by_articles.values():
        place = {column: index for index, column in enumerate(columns)}
        tested = [(n, key) for n, key in columns if n in baselines and (baselines[n], key) in place]
        pairs = [(place[name, key], place[baselines[name], key]) for name, key in tested]
        intervals, differences = resample(list(columns.values()), pairs, resamples, seed)
        for (name, key), (low, high) in zip(columns, intervals, strict=True):
            score = found[name].scores[key]  # Summed in another order, so its last bit may differ.
            found[name].intervals[key] = min(low, score), max(high, score)
        for (name, key), difference in zip(tested, differences, strict=True):
            found[name].differences[key] = difference
    return list(found.values())


def _parts(value: float | Match, convention: str) -> tuple[float, ...]:
    if not isinstance(value, Match):
        return (value,)
    return (value.precision, value.recall) if CONVENTIONS[convention].f1_of_means else (value.f1,)
