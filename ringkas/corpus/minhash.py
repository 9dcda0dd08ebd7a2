"""Finds near-duplicate texts by MinHash and banding, without comparing all pairs."""

import functools
import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

MIN_HASHES = 128
_SHINGLE_WORDS = 3
_SHINGLES_AT_ONCE = 2048
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"ringkas").digest(4 * MIN_HASHES), "<u4") | 1
SIMILARITY = 0.8
_PAIRS_AT_ONCE = 2**16


def hashes(texts: Iterable[str]) -> np.ndarray:
    """Returns a uint64 for each text. Unlike `hash`, it is the same in every process."""
    return np.frombuffer(b"".join(map(_digest, texts)), "<u8")


def min_hashes(words: Sequence[str]) -> bytes:
    """Returns the MinHash sketch of the text's word trigrams, as [MIN_HASHES] uint16.

    Two texts agree at a place with the probability that is their sets' Jaccard similarity.
    Saved taggers hold sketches, so the hashes must never change.
    """
    codes = hashes([*words, *[""] * (_SHINGLE_WORDS - len(words))])
    count = len(codes) - _SHINGLE_WORDS + 1
    # Each place in the run takes other bits of its word's hash, so that order counts.
    mixed = sum(codes[at : at + count] >> 16 * at for at in range(_SHINGLE_WORDS))
    shingles = np.asarray(mixed).astype(np.uint32)
    blocks = np.split(shingles, range(_SHINGLES_AT_ONCE, count, _SHINGLES_AT_ONCE))
    least = np.min([np.outer(block, _MULTIPLIERS).min(axis=0) for block in blocks], axis=0)
    return least.astype(np.uint16).tobytes()  # A minimum's top bits are mostly 0.


@functools.lru_cache(maxsize=2**17)
def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


def first_equal(keys: np.ndarray) -> np.ndarray:
    """Returns, for each of the [articles] keys, the index of the first equal key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def first_similar(sketches: np.ndarray, first: np.ndarray, least: float = SIMILARITY) -> np.ndarray:
    """Returns, for each of the [articles, hashes] sketches, the first index of its similar group.

    `first` holds the groups to start from. Four hashes make a band, and two texts of 80% similarity
    almost surely share one of the 32 bands. Each text in a band is compared only with the first
    and the previous one, so that a crowded band takes linear time.
    """
    places = np.arange(len(first))
    for band in sketches.view(np.uint64).T:
        order = np.argsort(band, kind="stable")
        shared = band[order[1:]] == band[order[:-1]]
        later, before = order[1:][shared], order[:-1][shared]
        pairs = np.array([np.tile(later, 2), np.append(before, first_equal(band)[later])])
        pairs = pairs[:, first[pairs[0]] != first[pairs[1]]]
        if (pairs := pairs[:, _agreement(sketches, pairs) >= least]).size:
            edges = np.hstack([pairs, [places, first]])
            graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(places),) * 2)
            first = first_equal(connected_components(graph, directed=False)[1])
    return first


def _agreement(sketches: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    blocks = np.split(pairs, range(_PAIRS_AT_ONCE, pairs.shape[1], _PAIRS_AT_ONCE), axis=1)
    agreement = [(sketches[one] == sketches[other]).mean(axis=1) for one, other in blocks]
    return np.concatenate(agreement)
