"""Turns the ranker's scores into probabilities (Platt, 1999), and finds the best threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ringkas.extract.hashing import Floats, Mask

_TOP = 10  # It is fitted on the tags that a user sees by default.
_PRIOR_WEIGHT = 5.0  # Pulls a fit on few articles towards the ranker's own odds.
_THRESHOLDS = np.arange(5, 80) / 100


class HeldOut(NamedTuple):
    """The proposals for an article that the ranker was not trained on."""

    scores: Floats
    chosen: Mask
    tags: int  # How many the editors gave it, proposed or not.


@dataclass(frozen=True)
class Calibration:
    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.3  # Gives the best F1 on the held-out articles.

    def probabilities(self, scores: Floats) -> Floats:
        return (1 + np.tanh((self.slope * scores + self.intercept) / 2)) / 2


def fit_calibration(articles: Sequence[HeldOut]) -> Calibration:
    tops = [np.argsort(-each.scores, kind="stable")[:_TOP] for each in articles]
    if not sum(map(len, tops)):
        return Calibration()
    scores = np.concatenate([x.scores[top] for x, top in zip(articles, tops, strict=True)])
    chosen = np.concatenate([x.chosen[top] for x, top in zip(articles, tops, strict=True)])
    fitted = _logistic_regression(scores, chosen)

    article = np.repeat(np.arange(len(articles)), list(map(len, tops)))
    wanted = np.array([each.tags for each in articles])

    def mean_f1(threshold: float) -> float:
        kept = fitted.probabilities(scores) >= threshold
        hits, offered = (np.bincount(article, x, len(articles)) for x in (kept & chosen, kept))
        return float(np.mean(2 * hits / (offered + wanted)))

    return Calibration(fitted.slope, fitted.intercept, float(max(_THRESHOLDS, key=mean_f1)))


def _logistic_regression(scores: Floats, chosen: Mask) -> Calibration:
    from scipy.optimize import minimize

    def loss(weights: Floats) -> float:
        logits = weights[0] * scores + weights[1]
        prior = _PRIOR_WEIGHT * ((weights[0] - 1) ** 2 + weights[1] ** 2) / 2
        return np.logaddexp(0, np.where(chosen, -logits, logits)).sum() + prior

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(0.1, None), (None, None)]).x.round(4)
    return Calibration(float(slope), float(intercept))
