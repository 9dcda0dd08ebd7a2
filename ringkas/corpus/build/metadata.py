"""Reads a page's metadata from JSON-LD and meta tags."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lxml.html import HtmlElement

from ringkas.corpus.build.elements import field_lines, field_text, fingerprint, text_of
from ringkas.corpus.list_cells import split, split_unseparated
from ringkas.text import normal_form

_ARTICLE_TYPE = re.compile(r"(?:Article|Posting|Report)$")
_LISTING_TYPE = re.compile(r"(?:Collection|SearchResults|Profile)Page$")
_SEPARATORS = (re.compile("[;|；]"), re.compile("[,，、،]"))
_DESCRIPTIONS = ("description", "og:description", "twitter:description")
_SITE_TYPE = re.compile(r"WebSite$|Organization$")
_SLOGANS = "//*[contains(@class, 'site-description') or contains(@class, 'slogan')]"
_META_CONTENT = re.compile(
    r"""(?>(<meta\s[^<>]*?\bcontent=)(["']))([^<>]*?)\2(?=\s*+/?>|\s++[\w:-]++=)""", re.IGNORECASE
)
_WORDS_IN_A_LIST = 4  # One keyphrase seldom has so many.


@dataclass(frozen=True)
class Metadata:
    """The fields that one source in a page gives. The others are empty."""

    is_article: bool | None = None
    title: str = ""
    descriptions: tuple[str, ...] = ()
    keyphrases: tuple[str, ...] = ()
    body: tuple[str, ...] = ()
    url: str = ""
    date: str = ""
    language: str = ""
    author: str = ""
    site_name: str = ""
    slogans: tuple[str, ...] = ()  # What the page says of the whole site.
    is_website: bool = False  # Open Graph's type for a front page, and also its default.
    is_paywalled: bool = False


def read_json_ld(page: HtmlElement) -> Metadata:
    """Reads schema.org's fields. The BBC lists an article's topics under `about`."""
    things = list(_json_ld_objects(page))
    if any(_has_type(thing, _LISTING_TYPE) for thing in things):
        return Metadata(is_article=False)
    sites = [thing for thing in things if _has_type(thing, _SITE_TYPE)]
    slogans = tuple(filter(None, (field_text(site.get("description")) for site in sites)))
    articles = [thing for thing in things if _has_type(thing, _ARTICLE_TYPE)]
    if not articles:
        return Metadata(slogans=slogans)
    article = articles[0]
    headlines = {field_text(each.get("headline")) for each in articles}
    return Metadata(
        is_article=len(headlines) < 3 or None,  # A listing may describe each of its stories.
        title=field_text(article.get("headline")),
        descriptions=(field_text(article.get("description")),),
        keyphrases=phrases(article.get("keywords")) or phrases(_as_list(article.get("about"))),
        body=_body_lines(article.get("articleBody")),
        url=url if isinstance(url := article.get("url"), str) else "",
        date=field_text(article.get("datePublished")),
        language=field_text(article.get("inLanguage")),
        author=field_text(article.get("author")),
        site_name=field_text(article.get("publisher")),
        slogans=slogans,
        is_paywalled=article.get("isAccessibleForFree") in (False, "False", "false"),
    )


def read_meta_tags(page: HtmlElement) -> Metadata:
    tags: dict[str, list[str]] = defaultdict(list)
    for tag in page.xpath("//meta[normalize-space(@content)]"):
        for name in {tag.get(key, "").lower() for key in ("name", "property", "itemprop")}:
            tags[name].append(tag.get("content"))

    def first(*names: str) -> str:
        return next((tags[name][0].strip() for name in names if tags[name]), "")

    date = first("article:published_time", "datepublished", "pubdate", "publishdate", "date")
    site_name = field_text(first("og:site_name", "application-name"))
    return Metadata(
        is_article=first("og:type").lower() == "article" or None,
        title=field_text(first("og:title") or page.findtext(".//title")),
        descriptions=tuple(field_text(tags[name]) for name in _DESCRIPTIONS),
        keyphrases=phrases(tags["article:tag"]) or phrases(first("news_keywords", "keywords")),
        url=page.xpath("normalize-space(//link[@rel='canonical']/@href)") or first("og:url"),
        date=date or page.xpath("normalize-space((//article|//main)//time/@datetime)"),
        language=page.xpath("normalize-space(/html/@lang)") or first("og:locale"),
        author=field_text(first("author")),
        site_name=site_name,
        slogans=tuple(filter(None, (site_name, *map(text_of, page.xpath(_SLOGANS)[:3])))),
        is_website=first("og:type").lower() == "website",
    )


def escape_inner_quotes(html: str) -> str:
    """Mends `<meta content="Mayor says "no"">`, which a parser ends at the second mark."""

    def escaped(tag: re.Match[str]) -> str:
        start, quote, content = tag.groups()
        if f"={quote}" in content:  # It has run into the next attribute.
            return tag[0]
        return f"{start}{quote}{content.replace(quote, f'&#{ord(quote)};')}{quote}"

    return _META_CONTENT.sub(escaped, html)


def split_at_spaces(keyphrases: tuple[str, ...] | None, text: str) -> tuple[str, ...] | None:
    """Splits a page's only keyphrase, if it has many words that `text` does not have in a row."""
    if not keyphrases or len(keyphrases) > 1:
        return keyphrases
    words = keyphrases[0].split()
    is_list = len(words) >= _WORDS_IN_A_LIST and fingerprint(keyphrases[0]) not in fingerprint(text)
    return phrases(words) if is_list else keyphrases


def phrases(value: Any) -> tuple[str, ...]:
    """Returns the distinct keyphrases of a list, or of one text split at its separators."""
    texts = [field_text(each) for each in _as_list(value)]
    if len(texts) == 1 and not isinstance(_as_list(value)[0], dict):
        cell = texts[0]
        texts = split_unseparated(cell)
        if separator := next((each for each in _SEPARATORS if each.search(cell)), None):
            texts = split(cell, separator)
    distinct: dict[str, str] = {}
    for text in texts:
        distinct.setdefault(normal_form(text), text.strip())
    return tuple(text for form, text in distinct.items() if form)


def _body_lines(body: Any) -> tuple[str, ...]:
    """Returns the lines of `articleBody`, where a line break counts even inside a `<p>`."""
    is_html = isinstance(body, str) and "</p>" in body
    return tuple(field_lines(body.replace("\n", "<br>") if is_html else body))


def _json_ld_objects(page: HtmlElement) -> Iterator[dict[str, Any]]:
    """Yields the top-level JSON-LD objects. Deeper ones, such as list items, are other pages."""
    for script in page.xpath("//script[contains(@type, 'ld+json')]"):
        try:
            parsed = json.loads(script.text or "", strict=False)
        except (ValueError, RecursionError):
            continue  # Hand-made JSON-LD is often broken, and the meta tags say much the same.
        for top in (each for each in _as_list(parsed) if isinstance(each, dict)):
            members = [top, *_as_list(top.get("@graph")), *_as_list(top.get("mainEntity"))]
            yield from (member for member in members if isinstance(member, dict))


def _has_type(thing: dict[str, Any], pattern: re.Pattern[str]) -> bool:
    return any(isinstance(t, str) and pattern.search(t) for t in _as_list(thing.get("@type")))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
