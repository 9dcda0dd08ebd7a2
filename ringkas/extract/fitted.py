"""What the fitted methods share: each language is learnt by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Fitted(Generic[T]):
    by_language: Mapping[str, T]  # The best known comes first.

    @property
    def fallback(self) -> str:
        """Stands in for a language that was not in training: often it is this one, misdetected."""
        return next(iter(self.by_language))

    def learnt(self, language: str) -> T:
        return self.by_language[language if language in self.by_language else self.fallback]
