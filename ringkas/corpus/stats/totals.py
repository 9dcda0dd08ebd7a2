"""Adds up the articles' measures into a corpus's figures and its audit of duplicates."""

import functools
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ringkas.corpus.article import TARGET_FIELDS, Article
from ringkas.corpus.minhash import MIN_HASHES, first_equal, first_similar
from ringkas.corpus.stats.per_article import LONGEST_PHRASE, Measures, Tokenise, measure
from ringkas.errors import UserError

_Map = Callable[[Callable[[Article], Measures], Iterable[Article]], Iterable[Measures]]
_FIELDS = ("article", *TARGET_FIELDS)
_SIZES = ("words", "sentences", "phrases")
_FEWEST_PENDING_BYTES = 2**18
_EXAMPLES = 20


def describe(
    splits: Mapping[str, Iterable[Article]],
    *,
    tokenise: Tokenise | None = None,
    map_articles: _Map = map,
) -> dict[str, Any]:
    """Returns the figures for the whole corpus, each split and each language, from one pass.

    Of two copies, the later is the duplicate. `map_articles` must keep the articles' order.
    """
    groups: dict[tuple[str, str], int] = {}
    totals: dict[int, Totals] = defaultdict(Totals)
    audit = Audit()
    mojibake: list[dict[str, str]] = []
    for split, articles in splits.items():
        ids: set[str] = set()
        for measures in map_articles(functools.partial(measure, tokenise=tokenise), articles):
            group = groups.setdefault((split, measures.language), len(groups))
            totals[group].add(measures)
            totals[group].counts["repeated_ids"] += measures.id in ids
            ids.add(measures.id)
            audit.add(measures, group)
            if measures.mojibake and len(mojibake) < _EXAMPLES:
                mojibake.append({"split": split, "id": measures.id, "text": measures.mojibake})
    if not groups:
        raise UserError("There is no article to describe. Check the path.")
    counts, examples = audit.finish([split for split, _ in groups])
    for name, by_group in counts.items():
        for group, count in enumerate(by_group):
            totals[group].counts[name] = count

    by_split, by_language = defaultdict(list), defaultdict(list)
    for (split, language), group in groups.items():
        by_split[split].append(totals[group])
        by_language[language].append(totals[group])
    return {
        "all": Totals(totals.values()).figures(),
        "splits": {split: Totals(parts).figures() for split, parts in by_split.items()},
        "languages": {code: Totals(by_language[code]).figures() for code in sorted(by_language)},
        "duplicate_examples": examples,
        "mojibake_examples": mojibake,
    }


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
        self.counts["mojibake"] += bool(measures.mojibake)
        for field in TARGET_FIELDS:
            self.counts[f"{field}/leaked"] += field in measures.leaked
        self._years[measures.year] += 1
        for name, (value, summed) in measures.sums.items():
            self._sums[name] += value
            self._summed[name] += summed
        for name, hashes in measures.distinct.items():
            self._distinct[name].add(hashes)

    def figures(self) -> dict[str, Any]:
        """Returns the means and the shares (0 to 100), without those that no article has."""
        figures: dict[str, Any] = dict(self.counts)
        for field in _FIELDS:
            figures[f"{field}/empty"] = self.counts["articles"] - self._summed[f"{field}/words"]
        for name in sorted(name for name, summed in self._summed.items() if summed):
            mean = self._sums[name] / self._summed[name]
            measure = name.partition("/")[2]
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


class Audit:
    """Finds duplicates, from 350 bytes an article. A group is one language in one split."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._groups = array("q")
        self._keys, self._sketches = bytearray(), bytearray()

    def add(self, measures: Measures, group: int) -> None:
        if measures.body_key:  # Empty bodies are counted as such, and are nobody's copies.
            self._ids.append(measures.id)
            self._groups.append(group)
            self._keys += measures.body_key
            self._sketches += measures.min_hashes

    def finish(self, splits: Sequence[str]) -> tuple[dict[str, list[int]], list[dict[str, Any]]]:
        """Returns the counts by group, and examples. `splits` names each group's split."""
        groups = np.array(self._groups, int)
        split = first_equal(np.array(splits))[groups]
        equal = first_equal(np.frombuffer(self._keys, np.uint64))
        sketches = np.frombuffer(self._sketches, np.uint16).reshape(-1, MIN_HASHES)
        similar = first_similar(sketches, equal)
        places = np.arange(len(groups))
        leaked, nearly_leaked = split[equal] != split, split[similar] != split
        found = {
            "duplicates": equal != places,
            "near_duplicates": (similar != places) & (equal == places),
            "duplicates_across_splits": leaked,
            "near_duplicates_across_splits": nearly_leaked & ~leaked,
        }
        counts = {
            name: np.bincount(groups[mask], minlength=len(splits)).tolist()
            for name, mask in found.items()
        }
        original = np.where(leaked | (~nearly_leaked & (equal != places)), equal, similar)
        copies = places[original != places]
        examples = [
            {
                "split": splits[groups[place]],
                "id": self._ids[place],
                "original_split": splits[groups[original[place]]],
                "original_id": self._ids[original[place]],
                "exact": bool(original[place] == equal[place]),
            }
            for place in copies[np.argsort(~nearly_leaked[copies], kind="stable")][:_EXAMPLES]
        ]
        return counts, examples
