"""An article's year. Unlike its day, that seldom depends on how the file spells dates."""

import contextlib
import re

from ringkas.corpus.article import Article
from ringkas.corpus.dates import DATE_ORDERS, calendar_days
from ringkas.errors import UserError

_FOUR_DIGITS = re.compile(r"(?<!\d)\d{4}(?!\d)")
_YEARS = range(1600, 2200)  # Databases write 0001 or 9999 for no date.


def year_of(article: Article) -> int | None:
    date = article.date or ""
    if year := next((n for n in map(int, _FOUR_DIGITS.findall(date)) if n in _YEARS), None):
        return year
    for order in DATE_ORDERS:
        with contextlib.suppress(UserError):
            [day] = calendar_days([(article.id, date, article.language)], order)
            return day.year if day and day.year in _YEARS else None
    return None
