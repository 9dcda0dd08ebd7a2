"""What similar training articles say about each known tag."""

import numpy as np
from scipy import sparse

from ringkas.extract.keys import Floats, Ints, Mask
from ringkas.extract.tagger.memory import Memory

_NEIGHBOURS = 100
_RIDGE = 0.7


def votes(memory: Memory, terms: Ints, weights: Floats, mentioned: Mask) -> dict[str, Floats]:
    """Scores by name, each [tags]."""
    similarity = (weights.astype(np.float32) @ memory.postings[terms]) * memory.visible
    nearest = highest(similarity, _NEIGHBOURS)
    close, tagged = similarity[nearest].astype(np.float64), memory.tagged[nearest]
    mentions = memory.mentioned[nearest]
    closest = np.zeros(len(memory.tags))
    np.maximum.at(closest, tagged.indices, np.repeat(close, np.diff(tagged.indptr)))
    soft, sharp = _shares(close**2), _shares(close**5)
    coefficients = _local_ridge(memory.vectors[nearest], close)
    near_mentions = soft @ mentions
    prior = memory.uses / max(memory.visible.sum(), 1)
    return {
        "ridge": coefficients @ tagged + (1 - coefficients.sum()) * prior,
        "soft_vote": soft @ tagged,
        "sharp_vote": sharp @ tagged,
        "closest": closest,
        "centroid": (similarity @ memory.tagged) / (memory.uses + 1),
        "near_mentions": near_mentions,
        "near_hit_rate": (soft @ (mentions * tagged)) / (near_mentions + 0.02),
        "company": _company(memory, mentioned),
    }


def highest(scores: np.ndarray, count: int) -> Ints:
    """The places of the highest positive scores, highest first, and earlier among equals."""
    places = np.flatnonzero(scores > 0)  # First, since partitioning many equal zeros is slow.
    if len(places) > count:
        places = places[scores[places] >= np.partition(scores[places], -count)[-count]]
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def _local_ridge(vectors: sparse.csr_array, similarity: Floats) -> Floats:
    """The weight of each neighbour in a ridge regression from terms to tags, fitted on them alone.

    Solved in the dual, so one small system serves every tag, and no weights are stored.
    """
    terms, columns = np.unique(vectors.indices, return_inverse=True)
    compact = sparse.csr_array(
        (vectors.data, columns, vectors.indptr), (len(similarity), len(terms))
    )
    gram = (compact @ compact.T).toarray()
    return np.linalg.solve(gram + _RIDGE * np.eye(len(similarity)), similarity)


def _company(memory: Memory, mentioned: Mask) -> Floats:
    """How often each tag goes with those that the text mentions and editors tend to choose."""
    mentions, hits = memory.mentions
    likely = mentioned * hits / (mentions + 1) / (memory.uses + 1)
    shared = (memory.tagged @ likely.astype(np.float32)) * memory.visible
    # A tag's company excludes itself. Rounded, or the subtraction would leave noise.
    return np.maximum(shared @ memory.tagged - likely * memory.uses, 0).round(4)


def _shares(weights: Floats) -> Floats:
    return weights / max(weights.sum(), 1e-30)
