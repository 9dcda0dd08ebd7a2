"""Puts each group of duplicates into train, dev or test."""

import collections
import datetime
import hashlib
from collections.abc import Mapping, Sequence

from ringkas.corpus.layout import SPLITS

Members = Mapping[bytes, Sequence[str]]  # For each group, its articles' languages.
Sides = dict[bytes, str]


def by_ratio(members: Members, ratios: Sequence[float], seed: int, kept: Sides) -> Sides:
    """Each language fills its test and dev shares in the order of the groups' hashes."""
    room = _shares(members, ratios)
    sides = {}

    def turn(group: bytes) -> tuple[bool, bytes]:
        return group not in kept, hashlib.sha256(b"%d " % seed + group).digest()

    for group in sorted(members, key=turn):
        needs = collections.Counter(members[group])
        fitting = (s for s in ("test", "dev") if all(room[s][k] >= n for k, n in needs.items()))
        sides[group] = kept.get(group) or next(fitting, "train" if ratios[0] else _largest(ratios))
        room[sides[group]].subtract(needs)
    return sides


def by_recency(
    members: Members, ratios: Sequence[float], days: Mapping[bytes, datetime.date]
) -> Sides:
    """Each language's newest groups fill its test share, and the next its dev share."""
    room = _shares(members, ratios)
    sides = dict.fromkeys(members, "train")
    for group in sorted(days, key=lambda group: (days[group], group), reverse=True):
        open_sides = (s for s in ("test", "dev") if all(room[s][k] > 0 for k in members[group]))
        sides[group] = next(open_sides, "train" if ratios[0] else _largest(ratios))
        room[sides[group]].subtract(members[group])
    return sides


def by_first_days(
    members: Members, starts: Mapping[str, datetime.date], days: Mapping[bytes, datetime.date]
) -> Sides:
    sides = dict.fromkeys(members, "train")
    for group, day in days.items():
        sides[group] = next(
            (s for s in ("test", "dev") if s in starts and day >= starts[s]), "train"
        )
    return sides


def _shares(members: Members, ratios: Sequence[float]) -> dict[str, collections.Counter[str]]:
    sizes = collections.Counter(language for each in members.values() for language in each)
    return {
        split: collections.Counter(
            {k: int(n * ratio / sum(ratios) + 0.5) for k, n in sizes.items()}
        )
        for split, ratio in zip(SPLITS, ratios, strict=True)
    }


def _largest(ratios: Sequence[float]) -> str:
    return SPLITS[ratios.index(max(ratios))]
