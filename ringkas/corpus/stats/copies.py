"""Finds the articles that repeat an earlier one, by sorting and never by trying all pairs."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SIMILARITY = 0.8
_PAIRS_AT_ONCE = 2**16


def first_equal(keys: np.ndarray) -> np.ndarray:
    """[articles] → [articles]: the place of the first with the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def first_similar(sketches: np.ndarray, first: np.ndarray) -> np.ndarray:
    """[articles, hashes] uint16 → [articles]: the place of the first in each group of like texts.

    It widens the groups that `first` gives. Four hashes make a band, and two texts of 80%
    similarity share one of 32 bands all but surely. Among those that share a band, each is
    compared with the first and with the one before, so that a crowded band stays linear.
    """
    places = np.arange(len(first))
    for band in sketches.view(np.uint64).T:
        order = np.argsort(band, kind="stable")
        shared = band[order[1:]] == band[order[:-1]]
        later, before = order[1:][shared], order[:-1][shared]
        pairs = np.array([np.tile(later, 2), np.append(before, first_equal(band)[later])])
        pairs = pairs[:, first[pairs[0]] != first[pairs[1]]]
        if (pairs := pairs[:, _alike(sketches, pairs)]).size:
            edges = np.hstack([pairs, [places, first]])
            graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(places),) * 2)
            first = first_equal(connected_components(graph, directed=False)[1])
    return first


def _alike(sketches: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    blocks = np.split(pairs, range(_PAIRS_AT_ONCE, pairs.shape[1], _PAIRS_AT_ONCE), axis=1)
    agreement = [(sketches[one] == sketches[other]).mean(axis=1) for one, other in blocks]
    return np.concatenate(agreement) >= SIMILARITY
