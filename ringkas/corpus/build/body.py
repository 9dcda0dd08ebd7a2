"""Finds the paragraphs of a page's article.

trafilatura does the extraction. This file first removes what it would mistake for the article, and
then recovers the parts of a body that it stopped short of.
"""

import copy
import itertools
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

from lxml import etree
from lxml.html import HtmlElement, builder

from ringkas.corpus.build.elements import (
    class_words,
    ends_sentence,
    fingerprint,
    lines_of,
    prose_length,
    text_of,
)

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "SOCKS support")  # For its downloader, which is not used.
    from trafilatura import extract
    from trafilatura import load_html as load_html
    from trafilatura.settings import Extractor

_NOT_BODY = "//figure | //nav | //aside | //footer[not(.//h1 | .//article)]"
_SECTIONS_OF_TEXT = (
    "//section[not(*[not(self::span|self::a|self::b|self::strong|self::em)] | .//p | .//div)]"
)
_COMMENTS = re.compile(
    r"\b(?:(?:user)?comment(?:s|list|aires?|i)?|coment[aá]rios?|komm?entar\w{0,3}|reacties|disqus"
    r"|replies|respond|talkback|reader responses)\b"
)
_COMMENTS_HEADING = re.compile(
    r"[\W\d]*(?:(?:readers?\S{0,2} )?comments|(?<=\d )(?:comment|replies|responses)"
    r"|leave a (?:comment|reply)|commentaires|coment[aá]rios|kommentare|komentar"
    r"|комментарии|коментарі|评论|コメント)[\W\d]*",
    re.IGNORECASE,
)
# Such classes describe the article itself: `has-comments`, `tone-comment`, `comments-open`.
_ABOUT_COMMENTS = re.compile(
    r"\b(?:has|with|no|and|category|tag|tone|type) comment|comments (?:open|closed|enabled|on)\b"
)
_ADVERT = re.compile(
    r"\b(?:ads?|advert\w*|adsbygoogle|sponsor\w*|promo|publici\w+|werbung|anzeige|iklan)\b"
)
_BYLINE = re.compile(r"\b(?:byline|authors?|date|published|timestamp)\b")
_BYLINE_PARTS = ".//time | .//*[@rel='author' or @itemprop='author' or @itemprop='datePublished']"
_LABEL_CHARACTERS = 150  # The most that a byline or an advert's label has.
_PARAGRAPH_CHARACTERS = 40  # The least that counts as prose.

logging.getLogger("trafilatura").addHandler(logging.NullHandler())


def remove_boilerplate(page: HtmlElement) -> None:
    """Removes figures, side boxes, footers, readers' comments, adverts and bylines, in place."""
    for element in page.xpath(_NOT_BODY):
        _empty(element)
    # Comments follow the article, so whatever holds its beginning is a wrapper, by any name.
    beginning = [*paragraphs(page)[:1], *page.xpath("//h1 | //*[@itemprop='articleBody']")]
    wrappers = {each for element in beginning for each in (element, *element.iterancestors())}
    for element in list(page.iter("div", "section", "article", "ol", "ul", "li", "p", "address")):
        words = class_words(element)
        is_comments = _COMMENTS.search(words) and not _ABOUT_COMMENTS.search(words)
        if (is_comments and element not in wrappers) or _is_label(element, words):
            _empty(element)
    for heading in list(page.iter("h2", "h3", "h4")):
        if _is_short(heading) and _COMMENTS_HEADING.fullmatch(text_of(heading)):
            section = [heading, *_section_under(heading)]
            if wrappers.isdisjoint(section):
                for element in section:
                    _empty(element)
    for section in page.xpath(_SECTIONS_OF_TEXT):
        section.tag = "p"  # trafilatura would run them together.
    for paragraph in page.xpath("//p[.//time]"):
        etree.strip_tags(paragraph, "time")  # trafilatura would cut it out of its sentence.


def extract_body(page: HtmlElement) -> list[str]:
    """Returns the article's lines.

    trafilatura reads only the first container that looks like a body, and adverts often divide a
    body into several. If paragraphs are missing, the element that holds them all is read instead.
    """
    lines, prose = _extract(page), paragraphs(page)
    if not (found := paragraphs_in(lines, prose)):
        return lines
    layout = Counter(map(_layout, found)).most_common(1)[0][0]
    first = next(each for each in found if _layout(each) == layout)
    article = _article_of(first)
    others = set(prose) - set(found)
    siblings = Counter(each.getparent() for each in others)
    # A lone paragraph in another layout is more likely a note on the author, or a promotion.
    missing = [
        each
        for each in others
        if _article_of(each) is article
        and (_layout(each) == layout or (article is not None and siblings[each.getparent()] > 1))
    ]
    if not missing:
        return lines
    shared = set.intersection(*(set(each.iterancestors()) for each in (first, *missing)))
    container = next(each for each in first.iterancestors() if each in shared)
    body = builder.DIV(container.text or "", *map(copy.deepcopy, container), itemprop="articleBody")
    wider = _extract(builder.HTML(builder.BODY(body)))
    return wider if len(wider) > len(lines) and paragraphs_in(wider, missing) else lines


def paragraphs(page: HtmlElement) -> list[HtmlElement]:
    """Returns the elements that hold a paragraph or more of unlinked text, in the page's order."""

    def length(element: HtmlElement) -> int:
        texts = ".//text()[not(ancestor::a)]" if element.tag == "p" else "text()"
        return sum(prose_length(text.strip()) for text in element.xpath(texts))

    return [each for each in page.iter("p", "div") if length(each) >= _PARAGRAPH_CHARACTERS]


def paragraphs_in(lines: Sequence[str], elements: Sequence[HtmlElement]) -> list[HtmlElement]:
    """Returns the elements that have one of `lines` as a line of their text."""
    known = set(map(fingerprint, lines)) - {""}

    def own_lines(element: HtmlElement) -> list[str]:
        is_wrapper = element.find(".//div") is not None
        return element.xpath("text()") if is_wrapper else lines_of(element)

    return [each for each in elements if not known.isdisjoint(map(fingerprint, own_lines(each)))]


def _extract(page: HtmlElement) -> list[str]:
    options = Extractor(comments=False)
    # Below this size trafilatura falls back on all of the page's text. It suits Latin letters.
    if text := "".join(page.text_content().split()):
        options.min_extracted_size = options.min_extracted_size * len(text) // prose_length(text)
    return lines_of(extract(page, options=options, prune_xpath="//h1") or "")


def _is_label(element: HtmlElement, words: str) -> bool:
    """Whether the element is a byline or an advert's label: it is marked as one, and is short."""
    if _BYLINE.search(words) or element.tag == "address":
        is_marked = True
    elif element.tag == "p":  # A sentence of the body may hold a time, or be an advert's anchor.
        has_mark = _ADVERT.search(words) or element.xpath(_BYLINE_PARTS)
        is_marked = bool(has_mark) and not ends_sentence(text_of(element))
    else:
        is_marked = bool(_ADVERT.search(words))
    return is_marked and _is_short(element) and not element.xpath("self::article | .//h1")


def _is_short(element: HtmlElement) -> bool:
    """Stops counting at the limit, or nested wrappers would each read the whole page."""
    lengths = itertools.accumulate(len(" ".join(text.split())) for text in element.itertext())
    return all(length <= _LABEL_CHARACTERS for length in lengths)


def _section_under(heading: HtmlElement) -> Iterator[HtmlElement]:
    """Yields the heading's later siblings, up to the next heading of its rank."""
    siblings = heading.itersiblings(etree.Element)
    return itertools.takewhile(lambda sibling: sibling.tag != heading.tag, siblings)


def _empty(element: HtmlElement) -> None:
    """Turns the element into a line break, so that the texts on both sides of it stay apart."""
    element.clear(keep_tail=True)
    element.tag = "br"


def _layout(paragraph: HtmlElement) -> tuple[tuple[str, ...], ...]:
    """Returns each ancestor's tag and the first two words of its class, which parts share."""
    return tuple((up.tag, *class_words(up).split()[:2]) for up in paragraph.iterancestors())


def _article_of(element: HtmlElement) -> HtmlElement | None:
    return next(element.iterancestors("article"), None)
