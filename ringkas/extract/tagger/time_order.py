"""Puts an archive in order of time, and tells whether its tags change over that time."""

import datetime
import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ringkas.corpus.dates import DATE_ORDERS, calendar_days
from ringkas.errors import UserError

FEWEST_ARTICLES = 1000  # A smaller archive cannot spare its newest articles from the index.
_NEWEST_SHARE = 0.2
_DRIFT = 1.25  # How many times likelier than by chance the newest articles' tags are to be new.
_NEARLY_ALL = 0.98
# A trend is a rank correlation of this size, and of so many standard errors. Sorting an archive
# by section gave up to 0.12.
_LEAST_CORRELATION, _LEAST_ERRORS = 0.15, 4
_YEAR = re.compile(r"(?:19|20)\d\d(?<!\d{5})(?!\d)")
_PLAUSIBLE_YEARS = range(1600, 2200)  # Databases write 0001 or 9999 for no date.
_NAMED_AT_MOST = 3
_logger = logging.getLogger(__name__)

Day = datetime.date | None


class Stamp(NamedTuple):
    """What is kept of each article while the archive is sorted."""

    number: int
    id: str
    language: str
    date: str | None
    fingerprint: int
    tags: Collection[str]
    year: int | None = None  # The latest that its text names.


def latest_year(text: str) -> int | None:
    return max(map(int, _YEAR.findall(text)), default=None)


def oldest_first(stamps: Sequence[Stamp]) -> tuple[list[Stamp], str | None]:
    """Sorts by date, and else by numbers or the file's order, turned round if that runs backwards.

    Also returns what shows the direction of time, if anything does. Articles without a date count
    as the oldest.
    """
    ordered, evidence = _by_number(stamps)
    days = dict(zip((stamp.number for stamp in stamps), _days(stamps), strict=True))
    ordinals = [day.toordinal() if (day := days[x.number]) else None for x in ordered]
    if direction := _trend(ordinals):
        evidence = "dates"
    elif direction := _trend([stamp.year for stamp in ordered]):
        evidence = "mentions of years"
    if direction < 0:
        ordered.reverse()
    dated = Counter(filter(None, days.values()))
    if 2 * dated.total() > len(stamps):
        ordered.sort(key=lambda stamp: days[stamp.number] or datetime.date.min)
        if 2 * max(dated.values()) <= len(stamps):  # Or it is the day of an import.
            evidence = "dates"
    return ordered, evidence


def _by_number(stamps: Sequence[Stamp]) -> tuple[list[Stamp], str | None]:
    """Sorts by ids, if nearly all are distinct whole numbers. Row numbers are no sign of time."""
    numbers = [int(x.id) if x.id.isdecimal() and len(x.id) < 20 else -1 for x in stamps]
    if len(set(numbers) - {-1}) < max(_NEARLY_ALL * len(stamps), 2):
        return list(stamps), None
    rise = np.mean(np.diff(np.array(numbers, float)) > 0) >= _NEARLY_ALL
    count_rows = rise and np.median(numbers) <= stamps[-1].number + 1
    order = sorted(range(len(stamps)), key=numbers.__getitem__)
    return [stamps[place] for place in order], None if count_rows else "numbers"


def _trend(values: Sequence[int | None]) -> int:
    """Returns 1 if the known values clearly rise, -1 if they clearly fall, and else 0."""
    known = [value for value in values if value is not None]
    if len(set(known)) < 2:
        return 0
    _, inverse, counts = np.unique(known, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[inverse]
    correlation = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]
    least = max(_LEAST_CORRELATION, _LEAST_ERRORS / np.sqrt(len(known)))
    return int(np.sign(correlation)) if abs(correlation) >= least else 0


def _days(stamps: Sequence[Stamp]) -> list[Day]:
    """Reads each date by itself. Whether the day or the month comes first goes by the majority."""
    dates = [((stamp.date or "").strip(), stamp.language) for stamp in stamps]
    distinct = set(dates)
    one, other = ({date: _day(*date, order) for date in distinct} for order in DATE_ORDERS)
    lead = sum(bool(one[date]) - bool(other[date]) for date in dates)
    if lead:
        read = one if lead > 0 else other
    else:
        read = {date: day if day == other[date] else None for date, day in one.items()}
    unread = [x for x, date in zip(stamps, dates, strict=True) if date[0] and not read[date]]
    if unread:
        _logger.warning(
            "Dates that cannot be read, or can be in two ways, and so are not used: %d, such as "
            "%s. Write them as 2024-01-31.",
            len(unread),
            ", ".join(f"{x.date!r:.60} of {x.id!r:.60}" for x in unread[:_NAMED_AT_MOST]),
        )
    return [read[date] for date in dates]


def _day(date: str, language: str, order: str) -> Day:
    try:
        [day] = calendar_days([("", date, language)], order)
    except UserError:
        return None
    return day if day and day.year in _PLAUSIBLE_YEARS else None


def tags_drift(stamps: Sequence[Stamp]) -> bool:
    """Whether the newest articles have clearly more unseen tags than a random sample has."""
    shuffled = [stamps[i] for i in np.random.default_rng(0).permutation(len(stamps))]
    return _unseen_share(stamps) > _DRIFT * _unseen_share(shuffled) + 0.01


def _unseen_share(stamps: Sequence[Stamp]) -> float:
    cut = round(len(stamps) * (1 - _NEWEST_SHARE))
    seen = {tag for stamp in stamps[:cut] for tag in stamp.tags}
    return float(np.mean([tag not in seen for stamp in stamps[cut:] for tag in stamp.tags]))
