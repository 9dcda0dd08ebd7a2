"""Chooses a page's summary, and takes it, the headline and the byline out of the body.

A body that opened with its title or summary would teach a model to copy them. A standfirst is the
paragraph that a page sets apart between the headline and the body.
"""

import itertools
import re
from collections.abc import Sequence

import regex
from lxml.html import HtmlElement

from ringkas.corpus.build.body import paragraphs, paragraphs_in
from ringkas.corpus.build.elements import (
    class_words,
    ends_sentence,
    fingerprint,
    prose_length,
    text_of,
)

_STANDFIRST = re.compile(
    r"\b(?:stand ?first|dek|deck|sub ?title|sub ?headline|summary|excerpt|abstract|description"
    r"|chapo|chapeau|entradilla|bajada|vorspann|sommario|perex|ingress)\b"
)
# These may also name the body's own first paragraph, as bold type may.
_LEAD = re.compile(r"\b(?:lead|lede|intro|introduction)\b")
_OTHER_ITEM = re.compile(r"\b(?:caption|image|photo|video|author|related)\b")
_BYLINE = regex.compile(
    r"^(?i:by|par|von|por|oleh|penulis|автор):? \p{Lu}|\b\d\d?[:h]\d\d\b|\d[./-]\d\d?[./-]\d\d"
)
_DATELINE_END = re.compile(r"[-–—:)）】]\s*$")
_HEADER_LINES = 4  # A headline, byline or standfirst is among the first so many lines.
_BYLINE_CHARACTERS = 120
_HEADING_CHARACTERS = 80
_DATELINE_CHARACTERS = 50
_STANDFIRST_CHARACTERS = range(20, 700)
_ABOUT = 0.2  # A text is about an article that has this share of it.


def remove_header(lines: Sequence[str], title: str, author: str) -> list[str]:
    """Returns the lines without the headline, and without a byline that has no markup."""

    def is_header(line: str) -> bool:
        if fingerprint(line) == fingerprint(title) != "":
            return True
        is_label = len(line) <= _BYLINE_CHARACTERS and not ends_sentence(line)
        return is_label and bool(_BYLINE.search(line) or (author and author in line))

    return [*itertools.filterfalse(is_header, lines[:_HEADER_LINES]), *lines[_HEADER_LINES:]]


def split_summary(
    page: HtmlElement, lines: list[str], title: str, descriptions: Sequence[str]
) -> tuple[str, list[str]]:
    """Returns the summary, or "", and the body's lines without it.

    The summary is the page's description, or the standfirst if that is an excerpt of the article.
    """
    marked = _marked_standfirst(page, lines, title)
    standfirst = _bold_opening(page, lines) if marked is None else text_of(marked)
    rest = _remove_opening(lines, standfirst)
    if not _has_standfirst_length(standfirst) or not rest:
        standfirst, rest = "", lines
    article = [standfirst, *rest] if standfirst else lines
    descriptions = [d for d in descriptions if fingerprint(d) not in ("", fingerprint(title))]
    written = ["" if _is_excerpt(each, article) else each for each in descriptions]
    is_marked = marked is not None and bool(_STANDFIRST.search(class_words(marked)))
    # A description with little of the article in it may be the whole site's.
    about = [each for each in written if share_in_article(each, [title, *article]) >= _ABOUT]
    if written[:1] == about[:1] or not (about or (is_marked and standfirst)):
        choices = [*written[:1], standfirst, *about]
    else:
        choices = [standfirst, *about] if is_marked or not written[0] else about
    summary = next(filter(None, choices), "")
    if is_marked:
        lines = rest
    return summary, _remove_opening(lines, summary)


def _is_excerpt(description: str, article: Sequence[str]) -> bool:
    """Whether the description is most of the article, several paragraphs, or a cut sentence."""
    copy, whole = fingerprint(description), fingerprint("".join(article))
    # Compared piece by piece, as a copy may have a caption or an embedded post that we left out.
    pieces = [copy[start : start + 20] for start in range(0, len(copy), 20 + len(copy) // 50)]
    if 2 * sum(piece in whole for piece in pieces) <= len(pieces):
        return False
    if 2 * len(copy) > len(whole) or len(description) > _STANDFIRST_CHARACTERS.stop:
        return True
    if copy in map(fingerprint, article):
        return False
    if description.rstrip(")]").endswith(("...", "…")):
        return True
    if re.search(rf"{re.escape(description[-40:])}(?<=\w)\w", " ".join(article)):
        return True  # It stops within a word.
    is_in_one_line = any(copy in fingerprint(line) for line in article)
    return copy in whole and not (is_in_one_line and ends_sentence(description))


def share_in_article(description: str, article: Sequence[str]) -> float:
    """Returns the share of the description's character n-grams that the article has."""
    text = fingerprint(description[: _STANDFIRST_CHARACTERS.stop])
    whole = fingerprint("".join(article))
    n = 2 if prose_length(text) > 2 * len(text) else 5  # About a word, in either script.
    grams = [text[at : at + n] for at in range(len(text) - n + 1)]
    return sum(gram in whole for gram in grams) / max(len(grams), 1)


def _has_standfirst_length(text: str) -> bool:
    return (
        prose_length(text) >= _STANDFIRST_CHARACTERS.start
        and len(text) < _STANDFIRST_CHARACTERS.stop
    )


def _remove_opening(lines: list[str], text: str) -> list[str]:
    """Returns the lines without `text`, where it is among the first or follows a dateline."""
    if not (key := fingerprint(text)):
        return lines
    for start, end in itertools.combinations(range(_HEADER_LINES + 1), 2):
        if fingerprint("".join(lines[start:end])) == key:
            return lines[:start] + lines[end:]
    if len(text) > _STANDFIRST_CHARACTERS.stop:
        return lines
    for at, line in enumerate(lines[:_HEADER_LINES]):
        if (rest := _without_sentences(line, text)) != line:
            return [*lines[:at], *filter(None, [rest]), *lines[at + 1 :]]
    return lines


def _without_sentences(line: str, text: str) -> str:
    """Returns the line without `text`, if that is whole sentences at its start."""
    # The punctuation may differ, as straight and curly quotes do.
    *words, tail = re.split(r"(\w+)", text)
    pattern = r"\W*".join(words[1::2]) + rf"\W{{0,{len(tail)}}}"
    copy = re.search(pattern, line[: _DATELINE_CHARACTERS + 2 * len(text)])
    if not copy or copy.start() > _DATELINE_CHARACTERS or not ends_sentence(copy[0]):
        return line
    before, after = line[: copy.start()].rstrip("\"'“‘«„【"), line[copy.end() :].strip()
    if before and not ends_sentence(before) and not _DATELINE_END.search(before):
        return line  # The text is only the end of a longer sentence.
    return (before + after).strip() if after or ends_sentence(before) else ""


def _marked_standfirst(page: HtmlElement, lines: Sequence[str], title: str) -> HtmlElement | None:
    """Returns the element between the headline and the body that is named as a standfirst."""
    if not (body := paragraphs_in(lines, paragraphs(page))):
        return None
    # Another `h1` may be the site's name, followed by its slogan.
    headlines = [h1 for h1 in page.iter("h1") if fingerprint(text_of(h1)) == fingerprint(title)]
    headlines += body[0].xpath("ancestor::*[self::article or self::main][1]")
    if not headlines:
        return None
    elements = list(page.iter())
    own = set(body[0].iterancestors()) & set(headlines[0].iterancestors())
    for element in elements[elements.index(headlines[0]) + 1 : elements.index(body[0]) + 1]:
        words = class_words(element)
        if not (_STANDFIRST.search(words) or _LEAD.search(words)):
            continue
        around = [element, *(up for up in element.iterancestors() if up not in own)]
        if any(up.tag in ("a", "li") or _OTHER_ITEM.search(class_words(up)) for up in around):
            continue
        if _has_standfirst_length(text_of(element)):
            return element
    return None


def _bold_opening(page: HtmlElement, lines: Sequence[str]) -> str:
    """Returns the first lines if they are bold throughout, and read as prose, not as a heading."""
    bold = fingerprint("".join(page.xpath("//text()[ancestor::strong|ancestor::b|ancestor::h2]")))

    def is_set_apart(line: str) -> bool:
        is_prose = ends_sentence(line) or len(line) > _HEADING_CHARACTERS
        return is_prose and fingerprint(line) in bold

    opening = list(itertools.takewhile(is_set_apart, lines[:_HEADER_LINES]))
    if len(opening) > 2:
        return ""  # Bold is this page's usual type.
    # A bold question after the standfirst is an interview's first, or a subheading.
    return " ".join(opening[:1] + [line for line in opening[1:] if not line.endswith("?")])
