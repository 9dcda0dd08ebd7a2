"""PageRank over weighted, directed edges."""

import numpy as np
from scipy import sparse

from ringkas.extract.keys import Floats

_DAMPING = 0.85
_TOLERANCE = 1e-7


def pagerank(edges: Floats | sparse.csr_array) -> Floats:
    """Solves S = 0.15 + 0.85 Σ w S / Σ w, as in TextRank. `edges` is [from, to]."""
    outgoing = edges.sum(axis=1)
    share = _DAMPING / np.where(outgoing > 0, outgoing, 1)
    incoming = edges.T
    scores = np.ones(edges.shape[0])
    while True:
        previous, scores = scores, 1 - _DAMPING + incoming @ (scores * share)
        if np.abs(scores - previous).sum() <= _TOLERANCE * len(scores):
            return scores
