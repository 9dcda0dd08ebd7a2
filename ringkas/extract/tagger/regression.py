"""A ridge regression from terms to the common tags, over all the recent articles.

It is solved in the dual, so it has a weight for each article and tag, and none for each term.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ringkas.extract.hashing import Floats, Ints

_MOST_ARTICLES, _MOST_TAGS = 4000, 1500
_PENALTY = 0.5


@dataclass(frozen=True)
class Regression:
    tags: Ints  # The numbers of the tags that it scores.
    means: np.ndarray  # [tags]
    weights: np.ndarray  # [articles, tags] For the last articles before `stop`.
    stop: int

    def scores(self, similarity: np.ndarray, otherwise: Floats) -> Floats:
        """Returns a score for every known tag, given the similarity to every article."""
        scores = otherwise.copy()
        recent = similarity[self.stop - len(self.weights) : self.stop].astype(np.float32)
        scores[self.tags] = recent @ self.weights + self.means
        return scores


def fit_regression(vectors: sparse.csr_array, tagged: sparse.csr_array, stop: int) -> Regression:
    """Fits it on the newest of the articles before `stop`."""
    from scipy import linalg

    vectors, tagged = (each[max(stop - _MOST_ARTICLES, 0) : stop] for each in (vectors, tagged))
    uses = tagged.sum(0)
    tags = np.argsort(-uses, kind="stable")[: min(_MOST_TAGS, np.count_nonzero(uses))]
    labels, gram = tagged[:, tags].toarray(), (vectors @ vectors.T).toarray()
    means = labels.sum(0) / max(len(labels), 1)
    gram[np.diag_indices_from(gram)] += _PENALTY
    weights = linalg.cho_solve(linalg.cho_factor(gram), labels - means) if stop else labels
    # Rounded as it is stored.
    return Regression(tags, means, weights.astype(np.float16).astype(np.float32, order="C"), stop)
