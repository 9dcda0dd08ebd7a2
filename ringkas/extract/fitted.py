"""What the fitted methods share: a model for each language, and document frequencies."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.hashing import Floats, Ints, Keys, find_sorted, gather

T = TypeVar("T")
_MOST_STRAYS, _STRAY_SHARE = 10, 0.05  # In articles, and of the largest language.
_MOST_PHRASES = 4_000_000
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted(Generic[T]):
    """A model for each language, largest first. `strays` are too small to trust their codes."""

    by_language: Mapping[str, T]
    strays: Collection[str] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, models: Mapping[str, T], articles: Counter[str]) -> Self:
        """Orders the models by how many `articles` each language has, and finds the strays."""
        few = min(_MOST_STRAYS, _STRAY_SHARE * max(articles.values(), default=0))
        strays = [code for code, count in articles.items() if count <= few]
        return cls({code: models[code] for code, _ in articles.most_common()}, strays=strays)

    @property
    def stand_ins(self) -> list[str]:
        """The languages that serve for one not in training, which is often only misdetected."""
        return list(self.by_language)[:1]

    @property
    def largest(self) -> T:
        return self.by_language[self.stand_ins[0]]

    def has_learnt(self, language: str) -> bool:
        return language in self.by_language and language not in self.strays

    def for_language(self, language: str) -> T:
        return self.by_language[language] if self.has_learnt(language) else self.largest

    def with_notices(self, predictions: Iterable[Article]) -> Iterator[Article]:
        """Yields the predictions, and names once each language for which another stands in."""
        named = set()
        for prediction in predictions:
            language = prediction.language
            if not self.has_learnt(language) and language not in named:
                named.add(language)
                is_stray = language in self.strays
                _logger.warning(
                    "%s in %r, so what was learnt for %s serves instead.",
                    "Too few training articles are" if is_stray else "No training article is",
                    language,
                    " or ".join(map(repr, self.stand_ins)),
                )
            yield prediction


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
