"""Puts an archive in order of time, and tells whether its tags change over that time."""

import datetime
import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ringkas.corpus.dates import calendar_days
from ringkas.errors import UserError

FEWEST_ARTICLES = 1000  # A smaller archive cannot spare its newest articles from the index.
_NEWEST_SHARE = 0.2
_DRIFT = 1.25  # How many times likelier than by chance the newest articles' tags are to be new.
_logger = logging.getLogger(__name__)


class Stamp(NamedTuple):
    """What is kept of each article while the archive is sorted."""

    number: int
    id: str
    language: str
    date: str | None
    fingerprint: int
    tags: Collection[str]


def oldest_first(stamps: Sequence[Stamp]) -> tuple[list[Stamp], str]:
    """Sorts by date, and else by ids that are whole numbers. Also returns what gave the order.

    Articles without a date count as the oldest.
    """
    ordered, evidence = list(stamps), "order"
    ids = {stamp.id for stamp in stamps}
    if len(ids) == len(stamps) and all(each.isdecimal() and len(each) < 20 for each in ids):
        ordered, evidence = sorted(stamps, key=lambda stamp: int(stamp.id)), "numbers"
    if 2 * sum(bool(stamp.date) for stamp in stamps) <= len(stamps):
        return ordered, evidence
    try:
        days = calendar_days([(x.id, x.date or "", x.language) for x in ordered], None)
    except UserError:
        _logger.warning("Not all dates can be read, so none is used. Write them as 2024-01-31.")
        return ordered, evidence
    by_day = sorted(zip(days, ordered, strict=True), key=lambda pair: pair[0] or datetime.date.min)
    return [stamp for _, stamp in by_day], "dates"


def tags_drift(stamps: Sequence[Stamp]) -> bool:
    """Whether the newest articles have clearly more unseen tags than a random sample has."""
    shuffled = [stamps[i] for i in np.random.default_rng(0).permutation(len(stamps))]
    return _unseen_share(stamps) > _DRIFT * _unseen_share(shuffled) + 0.01


def _unseen_share(stamps: Sequence[Stamp]) -> float:
    cut = round(len(stamps) * (1 - _NEWEST_SHARE))
    seen = {tag for stamp in stamps[:cut] for tag in stamp.tags}
    return float(np.mean([tag not in seen for stamp in stamps[cut:] for tag in stamp.tags]))
