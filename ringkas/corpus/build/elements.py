"""Reads text and class names out of a page. All fields pass through here, to be cleaned alike."""

import re
from typing import Any

import regex
from lxml import etree
from lxml.html import HtmlElement

from ringkas.corpus.markup import element_text, html_to_text, unwrap_lines
from ringkas.text import normal_form

# Soft hyphens, direction marks and the like. The two joiners are part of a word's spelling.
_INVISIBLE = regex.compile(r"[^\P{C}\s\u200c\u200d]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")  # lxml refuses to store them.
_NOT_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…][\p{Quotation_Mark}\p{Pe}\s]*$")
_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_KEEPS_LINES = re.compile(r"white-space(?:-collapse)?\s*:\s*(?:pre|break-spaces)", re.IGNORECASE)
_CLASS_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FOR_SCREEN_READERS = re.compile(r"\b(?:sr only|visually ?hidden|screen reader text)\b")


def unwrap_source_lines(page: HtmlElement) -> None:
    """Joins the lines of the page's source, in place, wherever a browser shows no line break."""
    keeping: set[HtmlElement] = set()
    for element in page.iter():
        is_inside = element.getparent() in keeping
        if "\n" in (element.tail or "") and not is_inside:
            element.tail = _unwrapped(element.tail)
        is_raw = element.tag in ("pre", "textarea", "script", "style")
        if is_inside or is_raw or _KEEPS_LINES.search(element.get("style", "")):
            keeping.add(element)
        elif "\n" in (element.text or ""):
            element.text = _unwrapped(element.text)


def _unwrapped(text: str) -> str:
    return unwrap_lines(_CONTROL.sub(" ", text))


def remove_annotations(page: HtmlElement) -> None:
    """Removes scripts, icons, ruby readings and text for screen readers, in place."""
    etree.strip_elements(page, "script", "style", "svg", "rt", "rp", with_tail=False)
    for span in page.xpath("//span[@class]"):
        if _FOR_SCREEN_READERS.search(class_words(span)):
            span.drop_tree()


def lines_of(source: HtmlElement | str) -> list[str]:
    """Returns the non-empty lines of an element or a plain text, with single spaces."""
    text = _INVISIBLE.sub("", source if isinstance(source, str) else element_text(source))
    return [line for each in text.split("\n") if (line := " ".join(each.split()))]


def text_of(element: HtmlElement) -> str:
    return " ".join(lines_of(element))


def field_lines(value: Any) -> list[str]:
    """Returns the lines of an attribute or a JSON value. Sites leave entities and tags in these."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("name") or value.get("@value")
    if not isinstance(value, str):
        return []
    whole = value.encode(errors="ignore").decode()  # A script may cut an emoji in half.
    return lines_of(html_to_text(whole))


def field_text(value: Any) -> str:
    return " ".join(field_lines(value))


def fingerprint(text: str) -> str:
    """Returns the letters and digits, case-folded. Copies of a text often differ in the rest."""
    return _NOT_WORD.sub("", normal_form(text))


def prose_length(text: str) -> int:
    """Returns the text's length in Latin letters, three of which say as much as one Chinese."""
    return len(text) if text.isascii() else len(text) + 2 * len(_DENSE.findall(text))


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-20:]))


def class_words(element: HtmlElement) -> str:
    """Returns the words of its class, id and schema.org names: `ad-slotTop` is `ad slot top`."""
    names = " ".join(element.get(key, "") for key in ("class", "id", "itemprop", "itemtype"))
    return " ".join(_CLASS_WORD.findall(names)).lower()
