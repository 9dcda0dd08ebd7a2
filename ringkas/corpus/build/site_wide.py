"""Removes the description and keywords that a site's template gives to all its pages."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from ringkas.corpus.article import Article
from ringkas.corpus.build.elements import fingerprint
from ringkas.corpus.build.summary import share_in_article
from ringkas.corpus.spool import spooled

_logger = logging.getLogger(__name__)
_NOTICE = "%d pages share the %s %.100r, so it is the site's, and is left out."
_Key = tuple[str, int]  # A field, and a hash of its value.
_OWN_SHARE = 0.5  # Updates of one story rightly share a value, and have this much of it.
_FEWEST_KEYPHRASES = 3  # Many stories are rightly filed under the same one or two.


def without_site_wide_fields(articles: Iterable[Article]) -> Iterator[Article]:
    """Yields the articles, without the values that several share and that are not about them."""
    pages: collections.Counter[_Key] = collections.Counter()
    with spooled(articles) as waiting:
        for article in waiting:
            pages.update(_keys(article))
        shares: dict[_Key, float] = collections.defaultdict(float)
        for article in waiting:
            for key in _keys(article):
                if pages[key] > 1:
                    shares[key] += _share_in_text(key[0], article) / pages[key]
        site_wide = {key for key, share in shares.items() if share < _OWN_SHARE}
        unreported = set(site_wide)
        for article in waiting:
            for key in site_wide.intersection(_keys(article)):
                field = key[0]
                if key in unreported:
                    unreported.remove(key)
                    _logger.info(_NOTICE, pages[key], field, getattr(article, field))
                emptied: dict[str, Any] = {field: None}
                article = dataclasses.replace(article, **emptied)
            yield article


def _keys(article: Article) -> Iterator[_Key]:
    if article.summary:
        yield "summary", hash(article.summary)
    if len(article.keyphrases or ()) >= _FEWEST_KEYPHRASES:
        yield "keyphrases", hash(article.keyphrases)


def _share_in_text(field: str, article: Article) -> float:
    lines = [article.title or "", article.article]
    if field == "summary":
        return share_in_article(article.summary or "", lines)
    text, phrases = fingerprint("".join(lines)), article.keyphrases or ()
    return sum(fingerprint(phrase) in text for phrase in phrases) / len(phrases)
