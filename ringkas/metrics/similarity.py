"""MAKED's soft scores: how near the predicted keyphrases' spelling is to the gold ones'."""

from collections.abc import Callable, Sequence
from statistics import fmean

from rapidfuzz.distance import JaroWinkler, Levenshtein

_MEASURES: dict[str, Callable[[str, str], float]] = {
    "lev": Levenshtein.normalized_similarity,
    "jar": JaroWinkler.normalized_similarity,
}


def similarity_scores(
    gold: Sequence[str], predicted: Sequence[str], cuts: Sequence[int]
) -> dict[str, float]:
    """At each cut, the mean over all pairs and the mean of each gold phrase's best match."""
    scores: dict[str, float] = {}
    for name, measure in _MEASURES.items():
        rows = [[measure(one, other) for other in predicted[: max(cuts)]] or [0.0] for one in gold]
        scores |= {f"{name}@{k}": fmean(fmean(row[:k]) for row in rows) for k in cuts}
        scores |= {f"{name}_best@{k}": fmean(max(row[:k]) for row in rows) for k in cuts}
    return scores
