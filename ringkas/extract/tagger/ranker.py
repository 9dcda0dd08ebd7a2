"""Ranks an article's proposals: fixed prior odds, corrected by gradient-boosted trees.

The prior alone serves a training set too small to grow a tree. Saved trees hold corrections to it,
so it can change only with the format's version.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ringkas.extract.hashing import Floats, Mask
from ringkas.extract.tagger.features import Features

if TYPE_CHECKING:
    import lightgbm  # Imported where it is used, since only the tagger needs it and OpenMP.

_TREES = 300
_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 24,
    "min_sum_hessian_in_leaf": 1.0,
    "lambda_l2": 20.0,
    "feature_fraction": 0.25,
    "max_bin": 63,
    "num_threads": 1,  # More are slower on shared cores, and make results depend on the machine.
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Examples:
    """The ranker's training rows from one article. `chosen` marks the editors' tags."""

    features: Features
    chosen: Mask
    weights: Floats
    worth: float  # The article's weight, beside the others'.


@dataclass(frozen=True)
class Ranker:
    features: Sequence[str] = ()
    trees: str = ""  # In LightGBM's text format.

    def scores(self, features: Features) -> Floats:
        """Returns each proposal's log-odds."""
        prior = np.log(_prior_odds(features))
        if not self.trees:
            return prior
        rows = _rows(features, self.features)
        return prior + self._booster.predict(rows, raw_score=True, num_threads=1)

    @cached_property
    def _booster(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.trees)


def subsample(features: Features, chosen: Mask, worth: float, seed: int) -> Examples:
    """Keeps every positive and a sample of the negatives, weighted by 1 / the chance of a draw."""
    chance = np.where(chosen, 1, np.minimum(0.1 + 6 * _prior_odds(features), 1))
    kept = np.random.default_rng(seed).random(len(chosen)) < chance
    columns = {name: values[kept] for name, values in features.items()}
    return Examples(columns, chosen[kept], 1 / chance[kept], worth)


def fit_ranker(examples: Sequence[Examples]) -> Ranker:
    import lightgbm

    if not any(some.chosen.any() for some in examples):
        return Ranker()
    names = list(examples[0].features)
    features = {name: np.concatenate([some.features[name] for some in examples]) for name in names}
    worth = np.array([some.worth for some in examples])
    weights = [x.weights * each for x, each in zip(examples, worth / worth.mean(), strict=True)]
    data = lightgbm.Dataset(
        _rows(features, names),
        np.concatenate([some.chosen for some in examples]),
        weight=np.concatenate(weights),
        init_score=np.log(_prior_odds(features)),
    )
    return Ranker(names, lightgbm.train(_SETTINGS, data, _TREES).model_to_string())


def _prior_odds(features: Features) -> Floats:
    """Returns rough odds for each proposal: high if similar articles have it, or by its TF-IDF."""
    weight = features["relative_tfidf"]
    return (
        0.003
        + 0.6 * np.maximum(features["ridge"], 0)
        + 0.4 * features["hit_rate"] * np.sqrt(weight)
        + 0.15 * weight**2 * np.where(features["exact_count"] > 0, 1, 0.3)
    )


def _rows(features: Features, names: Sequence[str]) -> np.ndarray:
    return np.stack([features[name] for name in names], axis=1, dtype=np.float32)
