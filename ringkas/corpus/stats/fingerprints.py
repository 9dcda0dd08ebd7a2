"""Small stand-ins for words and texts, which are the same in every process."""

import functools
import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

MIN_HASHES = 128
_SHINGLE_WORDS = 3
_SHINGLES_AT_ONCE = 2048
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"ringkas").digest(4 * MIN_HASHES), "<u4") | 1


def hashes(texts: Iterable[str]) -> np.ndarray:
    """[texts] uint64."""
    return np.frombuffer(b"".join(map(_digest, texts)), "<u8")


def min_hashes(words: Sequence[str]) -> bytes:
    """[MIN_HASHES] uint16: Broder's sketch of the set of three-word runs.

    Two texts agree at a place with the probability that is their sets' Jaccard similarity.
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
