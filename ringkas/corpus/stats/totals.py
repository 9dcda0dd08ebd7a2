"""Sums over many articles, and the figures that follow from them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ringkas.corpus.stats.measuring import LONGEST_PHRASE, TEXT_FIELDS, Measures

FIELDS = (*TEXT_FIELDS, "keyphrases")
_SIZES = ("words", "sentences", "phrases")
_FEWEST_PENDING_BYTES = 2**18


class _Distinct:
    """A set of hashes at 8 bytes each, where a set of words would take over 100."""

    def __init__(self) -> None:
        self._data, self._settled = bytearray(), 0

    def add(self, hashes: bytes) -> None:
        self._data += hashes
        if len(self._data) > 2 * self._settled + _FEWEST_PENDING_BYTES:
            self.settle()

    def settle(self) -> bytes:
        unique = np.unique(np.frombuffer(self._data, np.uint64)).tobytes()
        self._data, self._settled = bytearray(unique), len(unique)
        return unique

    def __len__(self) -> int:
        return len(self.settle()) // 8


class Totals:
    def __init__(self, parts: Iterable["Totals"] = ()) -> None:
        self.counts: Counter[str] = Counter()  # Whole numbers that are reported as they are.
        self._years: Counter[int | None] = Counter()
        self._sums: dict[str, float] = defaultdict(int)
        self._summed: Counter[str] = Counter()
        self._distinct: dict[str, _Distinct] = defaultdict(_Distinct)
        for part in parts:
            self.counts.update(part.counts)
            self._years.update(part._years)
            self._summed.update(part._summed)
            for name, value in part._sums.items():
                self._sums[name] += value
            for name, distinct in part._distinct.items():
                self._distinct[name].add(distinct.settle())

    def add(self, measures: Measures) -> None:
        self.counts["articles"] += 1
        self._years[measures.year] += 1
        for name, (value, summed) in measures.sums.items():
            self._sums[name] += value
            self._summed[name] += summed
        for name, hashes in measures.distinct.items():
            self._distinct[name].add(hashes)

    def figures(self) -> dict[str, Any]:
        """A mean or a share of nothing is left out. Shares are on a scale of 0 to 100."""
        figures: dict[str, Any] = dict(self.counts)
        for field in FIELDS:
            figures[f"{field}/empty"] = self.counts["articles"] - self._summed[f"{field}/words"]
        for name in sorted(name for name, summed in self._summed.items() if summed):
            mean, measure = self._sums[name] / self._summed[name], name.partition("/")[2]
            if measure in _SIZES:
                variance = self._sums[f"{name}_squared"] / self._summed[name] - mean**2
                figures |= {f"{name}_mean": mean, f"{name}_std": math.sqrt(max(0, variance))}
            elif not measure.startswith("of_") and not measure.endswith("_squared"):
                figures[name] = 100 * mean
        figures |= {name: size for name, each in self._distinct.items() if (size := len(each))}
        if total := self._sums.get("keyphrases/phrases"):
            figures["keyphrases/total"] = total
            figures["keyphrases/words_per_phrase"] = self._sums["keyphrases/words"] / total
            figures["keyphrases/lengths"] = {
                str(n) + "+" * (n == LONGEST_PHRASE): self._sums.get(f"keyphrases/of_{n}_words", 0)
                for n in range(1, LONGEST_PHRASE + 1)
            }
        years = {str(year): self._years[year] for year in sorted(filter(None, self._years))}
        return figures | {"undated": self._years[None], "years": years}
