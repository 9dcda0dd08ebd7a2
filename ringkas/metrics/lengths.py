"""The lengths of predictions and references, without which a ROUGE score says little."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from ringkas.text import words

LENGTHS_CAPTION = "Mean length in words or phrases"
Lengths = Mapping[str, tuple[int, int]]  # By field: the prediction's, and the reference's.
MeanLengths = dict[str, dict[str, float]]  # By field, then `predictions` and `references`.


def length(value: str | Sequence[str] | None, language: str) -> int:
    """Returns the number of a text's words, or of a list's phrases."""
    return len(words(value, language) if isinstance(value, str) else value or ())


def mean_lengths(articles: Iterable[Lengths]) -> MeanLengths:
    by_field = defaultdict(list)
    for lengths in articles:
        for field, pair in lengths.items():
            by_field[field].append(pair)
    return {
        field: {
            "predictions": fmean(predicted for predicted, _ in pairs),
            "references": fmean(gold for _, gold in pairs),
        }
        for field, pairs in by_field.items()
    }
