"""Parses dates in any common spelling into calendar days. Time zones are ignored."""

import contextlib
import datetime
import functools
import re
from collections.abc import Sequence

from ringkas.corpus.article import Article
from ringkas.errors import UserError, unknown_name

DATE_ORDERS = ("day-first", "month-first")

_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)(?!\d)")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T.*|\d{6})?")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_UNIX = re.compile(r"(\d{9,10})(?:(?:\d{3}){1,3}|\.\d+)?")  # Seconds, down to nanoseconds.
_SERIAL = re.compile(r"([2-7]\d{4})(?:[.,]\d+)?")  # A spreadsheet's count of days.
_WEEKDAY = re.compile(r"^[^\d,]{2,20},\s*")
_CLOCK = re.compile(r"(?<=\d{4})\W.*\d[:.]\d\d.*")
_FOUR_DIGITS = re.compile(r"(?<!\d)\d{4}(?!\d)")
_YEARS = range(1600, 2200)  # Databases write 0001 or 9999 for no date.


def calendar_days(
    dates: Sequence[tuple[str, str, str]], order: str | None
) -> list[datetime.date | None]:
    """Parses each (id, date, language). Day-first or month-first is decided once for them all."""
    if order not in (None, *DATE_ORDERS):
        raise unknown_name("date order", str(order), DATE_ORDERS)
    order = order or _order([date for _, date, _ in dates])
    days = []
    for article_id, date, language in dates:
        try:
            days.append(_day(date.strip()[:100], language, order) if date.strip() else None)
        except (ValueError, OverflowError):
            raise UserError(
                f"Article {article_id[:60]!r} has the date {date[:60]!r}, which cannot be read. "
                "Write it as 2024-01-31."
            ) from None
    return days


def _order(dates: Sequence[str]) -> str:
    found = [m for date in dates if not _YEAR_FIRST.search(date) and (m := _YEAR_LAST.search(date))]
    day_first, month_first = (any(int(m[part]) > 12 for m in found) for part in (1, 2))
    doubtful = next((m[0] for m in found if int(m[1]) != int(m[2])), None)
    if doubtful and day_first == month_first:
        raise UserError(
            f"In dates such as {doubtful}, either the day or the month could come first. Add "
            "--date-order day-first or --date-order month-first."
        )
    return "month-first" if month_first else "day-first"


def _day(date: str, language: str, order: str) -> datetime.date:
    if found := _YEAR_FIRST.search(date) or _COMPACT.fullmatch(date):
        year, month, day = map(int, found.groups())
        return datetime.date(year, month, day)
    if found := _YEAR_LAST.search(date):
        one, other, year = map(int, found.groups())
        if len(found[3]) == 2:
            year = datetime.datetime.strptime(f"{year:02}", "%y").year
        day, month = (one, other) if order == "day-first" else (other, one)
        return datetime.date(year, month, day)
    if found := _UNIX.fullmatch(date):
        return datetime.datetime.fromtimestamp(int(found[1]), datetime.UTC).date()
    if found := _SERIAL.fullmatch(date):
        return datetime.date(1899, 12, 30) + datetime.timedelta(int(found[1]))
    return _named_month(_CLOCK.sub("", _WEEKDAY.sub("", date)), language)


@functools.lru_cache(maxsize=2**16)
def _named_month(date: str, language: str) -> datetime.date:
    import dateparser
    from dateparser.data.languages_info import language_order

    languages = [code for code in ("en", language) if code in language_order]
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    if moment := dateparser.parse(date, languages=languages, settings=settings):
        return moment.date()
    raise ValueError(date)


def year_of(article: Article) -> int | None:
    """Returns the year of the article's date, even if its day and month are ambiguous."""
    date = article.date or ""
    if year := next((n for n in map(int, _FOUR_DIGITS.findall(date)) if n in _YEARS), None):
        return year
    for order in DATE_ORDERS:
        with contextlib.suppress(UserError):
            [day] = calendar_days([(article.id, date, article.language)], order)
            return day.year if day and day.year in _YEARS else None
    return None
