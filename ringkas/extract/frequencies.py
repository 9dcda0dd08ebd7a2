"""In how many articles each phrase occurs, counted in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from ringkas.extract.keys import Floats, Ints, Keys, locate, pick

_MOST_PHRASES = 4_000_000


@dataclass(frozen=True)
class Frequencies:
    articles: int = 0
    keys: Keys = field(default_factory=lambda: np.zeros(0, np.uint64))  # Sorted.
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def of(self, keys: Keys) -> Ints:
        return pick(self.counts, locate(self.keys, keys))

    def idf(self, counts: Ints) -> Floats:
        """Smoothed so as to stay above zero: with one article, plain frequency decides."""
        return np.log((self.articles + 1) / (counts + 0.5))


class FrequencyCounter:
    """Exact up to `limit` distinct phrases. Past that it forgets the rarest."""

    def __init__(self, limit: int = _MOST_PHRASES) -> None:
        self._limit = limit
        self._total = Frequencies()
        self._pending: list[Keys] = []
        self._pending_size = 0

    def add(self, distinct_keys: Keys) -> None:
        self._pending.append(distinct_keys)
        self._pending_size += len(distinct_keys)
        if self._pending_size > self._limit:
            self.total()

    def total(self) -> Frequencies:
        old = self._total
        keys, counts = np.unique(np.concatenate([old.keys, *self._pending]), return_counts=True)
        counts[np.searchsorted(keys, old.keys)] += old.counts - 1
        if len(keys) > self._limit:
            kept = counts > np.partition(counts, -self._limit - 1)[-self._limit - 1]
            keys, counts = keys[kept], counts[kept]
        self._total = Frequencies(old.articles + len(self._pending), keys, counts)
        self._pending, self._pending_size = [], 0
        return self._total
