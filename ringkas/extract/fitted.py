"""What the fitted methods share: a model for each language, and document frequencies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from ringkas.extract.hashing import Floats, Ints, Keys, find_sorted, gather

T = TypeVar("T")


@dataclass(frozen=True)
class Fitted(Generic[T]):
    """A method that learnt a model for each language, largest first."""

    by_language: Mapping[str, T]

    @property
    def fallback(self) -> str:
        """The language that serves for one not in training, which is often only misdetected."""
        return next(iter(self.by_language))

    def for_language(self, language: str) -> T:
        return self.by_language[language if language in self.by_language else self.fallback]


_MOST_PHRASES = 4_000_000


@dataclass(frozen=True)
class Frequencies:
    """Document frequencies: in how many articles each phrase occurs."""

    articles: int = 0
    keys: Keys = field(default_factory=lambda: np.zeros(0, np.uint64))  # Sorted.
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def of(self, keys: Keys) -> Ints:
        return gather(self.counts, find_sorted(self.keys, keys))

    def idf(self, counts: Ints) -> Floats:
        """Returns inverse document frequencies, smoothed to stay positive even for one article."""
        return np.log((self.articles + 1) / (counts + 0.5))


class FrequencyCounter:
    """Counts document frequencies. Past `limit` distinct phrases it drops the rarest."""

    def __init__(self, limit: int = _MOST_PHRASES, start: Frequencies | None = None) -> None:
        self._limit = limit
        self._total = start or Frequencies()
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
