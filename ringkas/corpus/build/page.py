"""Extracts the article from one page's HTML. Nothing here opens a connection."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from lxml.html import HtmlElement
from w3lib.encoding import html_to_unicode

from ringkas.corpus.article import Article
from ringkas.corpus.build.body import (
    extract_body,
    load_html,
    paragraphs,
    paragraphs_in,
    remove_boilerplate,
)
from ringkas.corpus.build.elements import (
    ends_sentence,
    prose_length,
    remove_annotations,
    text_of,
    unwrap_source_lines,
)
from ringkas.corpus.build.liputan6 import read_liputan6
from ringkas.corpus.build.metadata import (
    Metadata,
    escape_inner_quotes,
    read_json_ld,
    read_meta_tags,
    split_at_spaces,
)
from ringkas.corpus.build.summary import remove_header, split_summary
from ringkas.corpus.build.title import choose_title
from ringkas.corpus.duplicates import link_key
from ringkas.corpus.records import from_record
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code, normal_form

MAX_PAGE_BYTES = 10 * 2**20
_MAX_ELEMENTS = 15_000  # The body extractor's time grows with the square of their number.
_PROSE_CHARACTERS = 250  # More than a teaser on a front page has.
_SAMPLED_PARAGRAPHS = 50  # Enough to tell a listing from an article.
_ROOT = re.compile(r"https?://[^/?]+(?:/[a-z]{2})?/?(?:index\.\w+)?")
_PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_CONTAINER = re.compile(r"<(/?)(?:div|article|main|section|table)[\s>]", re.IGNORECASE)
# A teaser's headline is a link to another page, just before it or in the box that the two share.
_TEASER_LINK = (
    "(preceding-sibling::*[1][self::a or self::h2 or self::h3 or self::h4]"
    " | (.. | ../..)[not(descendant::p[3])]/*[not(self::p or .//p)])"
    "/descendant-or-self::a[normalize-space() and not(starts-with(@href, '#'))]"
)
# Some editors put each paragraph in a `div`, `section` or `span` in place of a `p`.
_OWN_PROSE = (
    "text() | p//text()[not(ancestor::a)]"
    " | (div|section|span|font)[not(.//a|.//div|.//p|.//li|.//section)]//text()[not(ancestor::a)]"
)
_FIGURES = "(//article|//main)//figure[.//img/@src and .//figcaption]"
# BBC News Japan closes a translation with a link to the original.
_ENGLISH_LINK = "normalize-space(//p[contains(., '英語記事')]//a/@href)"


class Skipped(Exception):
    """A page that gives no article. Pages are counted by the message, so it names no URL."""


class Truncated(Skipped):
    """A page whose HTML ends early, as after a broken download."""


def parse_page(
    data: bytes, *, url: str = "", content_type: str | None = None, language: str | None = None
) -> Article:
    """Returns the page's article, or raises `Skipped`. `content_type` is the HTTP header."""
    if len(data) > MAX_PAGE_BYTES:
        raise Skipped("too large")
    html = html_to_unicode(content_type, data)[1]
    page = load_html(escape_inner_quotes(html))
    if page is None:
        raise Skipped("not HTML")
    if page.xpath("count(//*)") > _MAX_ELEMENTS:
        raise Skipped("too large")
    if _is_truncated(html):
        raise Truncated("cut short")
    try:
        return from_record(_read_record(page, url, language))
    except UserError:  # A field is over its limit of length or nesting.
        raise Skipped("too large") from None


def _read_record(page: HtmlElement, url: str, language: str | None) -> dict[str, Any]:
    """Takes each field from the first source that has it. `page` loses its boilerplate."""
    unwrap_source_lines(page)
    own, linked, tags = read_liputan6(page), read_json_ld(page), read_meta_tags(page)
    sources = own, linked, tags

    def first(field: str) -> Any:
        return next(filter(None, (getattr(source, field) for source in sources)), None)

    remove_annotations(page)
    address = _absolute(url, tags.url or linked.url) or url
    title = own.title or choose_title(page, linked, tags, address)
    images = list(_images(page, address))
    english_url = _absolute(address, page.xpath(_ENGLISH_LINK))
    has_microdata = page.xpath("count(//*[@itemprop='articleBody']) = 1")
    declared = own.is_article or linked.is_article or has_microdata
    is_front_page = tags.is_website and _ROOT.fullmatch(url or linked.url or tags.url)
    is_listing = not own.is_article and (linked.is_article is False or is_front_page)
    if is_listing or not (declared or _looks_like_article(page, tags, url)):
        raise Skipped("not an article")

    remove_boilerplate(page)
    lines = list(own.body) or extract_body(page)
    if not declared and _is_mostly_teasers(page, lines):
        raise Skipped("not an article")
    # JSON-LD's copy often lacks its line breaks, so it is only a fallback.
    if not own.body and len("".join(linked.body)) > 2 * len("".join(lines)):
        lines = list(linked.body)
    slogans = {*linked.slogans, *tags.slogans}
    descriptions = [text for each in sources for text in each.descriptions if text not in slogans]
    lines = remove_header(lines, title, first("author") or "")
    summary, lines = split_summary(page, lines, title, descriptions)
    if not (body := "\n".join(lines)):
        raise Skipped("without a body")
    if body.endswith(("[…]", "[...]")) or (linked.is_paywalled and body.endswith(("…", "..."))):
        raise Skipped("cut short")
    return {
        "id": _article_id(address, title, body),
        "language": language or _language(tags.language or linked.language, body),
        "article": body,
        "title": title or None,
        "summary": summary or None,
        "keyphrases": split_at_spaces(first("keyphrases"), f"{title} {summary} {body}"),
        "date": first("date"),
        "url": address or None,
        "images": images,
        "english_url": english_url or None,
    }


def body_digest(article: Article) -> bytes:
    return hashlib.sha256(normal_form(article.article).encode()).digest()[:16]


def _article_id(address: str, title: str, body: str) -> str:
    """Hashes the URL and the title, as some sites give all their pages one canonical URL."""
    name = f"{link_key(address)} {title}" if address and title else body
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _is_truncated(html: str) -> bool:
    """Whether the HTML stops in a container or a sentence. The page's own end tags are optional."""
    if _PAGE_END.search(html):
        return False
    unclosed = sum(-1 if slash else 1 for slash in _CONTAINER.findall(html))
    return unclosed > 0 or not (html.rstrip().endswith(">") or ends_sentence(html.rstrip()))


def _looks_like_article(page: HtmlElement, tags: Metadata, url: str) -> bool:
    """Whether Open Graph says so, or the page is no front page and has its text in one place."""
    if tags.is_article:
        return True
    # Only the fetched URL counts: some sites give all their pages the root as canonical URL.
    if _ROOT.fullmatch(url):
        return False
    if page.xpath("count(//article) = 1 and //article//p[not(a)]"):
        return True
    return any(
        sum(prose_length(text.strip()) for text in element.xpath(_OWN_PROSE)) >= _PROSE_CHARACTERS
        for element in page.iter("body", "main", "article", "section", "div", "td")
    )


def _is_mostly_teasers(page: HtmlElement, lines: list[str]) -> bool:
    """Whether most paragraphs of the supposed body each have a link to another story."""
    body = paragraphs_in(lines, paragraphs(page))[:_SAMPLED_PARAGRAPHS]
    teasers = {link for paragraph in body for link in paragraph.xpath(_TEASER_LINK)[-1:]}
    return len(teasers) >= max(2, 0.75 * len(body))


def _language(declared: str, body: str) -> str:
    """Returns the declared language, but detects it for `en`, which templates often say wrongly."""
    try:
        code = language_code(declared or "en")
    except UserError:
        code = "en"
    return detect_language(body) if code == "en" else code


def _images(page: HtmlElement, address: str) -> Iterator[dict[str, str]]:
    for figure in page.xpath(_FIGURES):
        file = _absolute(address, figure.xpath("string(.//img/@src)"))
        if file and not file.startswith("data:"):
            yield {"file": file, "caption": text_of(figure.find(".//figcaption"))}


def _absolute(base: str, link: str) -> str:
    try:
        return urljoin(base, link.strip()).encode().decode() if link else ""
    except ValueError:
        return ""
