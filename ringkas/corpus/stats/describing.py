"""One pass over a corpus gives its figures as a whole, by split and by language."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ringkas.corpus.article import Article
from ringkas.corpus.stats.audit import Audit
from ringkas.corpus.stats.measuring import Measures, Tokenise, measure
from ringkas.corpus.stats.totals import Totals
from ringkas.errors import UserError

_Map = Callable[[Callable[[Article], Measures], Iterable[Article]], Iterable[Measures]]


def describe(
    splits: Mapping[str, Iterable[Article]],
    *,
    tokenise: Tokenise | None = None,
    map_articles: _Map = map,
) -> dict[str, Any]:
    """Of two copies, the one in the later split is the duplicate. `map_articles` keeps order."""
    groups: dict[tuple[str, str], int] = {}
    totals: dict[int, Totals] = defaultdict(Totals)
    audit = Audit()
    for split, articles in splits.items():
        ids: set[str] = set()
        for measures in map_articles(functools.partial(measure, tokenise=tokenise), articles):
            group = groups.setdefault((split, measures.language), len(groups))
            totals[group].add(measures)
            totals[group].counts["repeated_ids"] += measures.id in ids
            ids.add(measures.id)
            audit.add(measures, group)
    if not groups:
        raise UserError("There is no article to describe. Check the path.")
    counts, examples = audit.finish([split for split, _ in groups])
    for name, by_group in counts.items():
        for group, count in enumerate(by_group):
            totals[group].counts[name] = count

    def figures(axis: int, name: str) -> dict[str, Any]:
        return Totals(totals[group] for key, group in groups.items() if key[axis] == name).figures()

    return {
        "all": Totals(totals.values()).figures(),
        "splits": {split: figures(0, split) for split in dict.fromkeys(s for s, _ in groups)},
        "languages": {code: figures(1, code) for code in sorted({code for _, code in groups})},
        "duplicate_examples": examples,
    }
