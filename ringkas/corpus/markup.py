"""Reads HTML in a field as the text that a reader would see."""

import html
import html.entities
import re
from collections.abc import Mapping
from typing import Any

from ringkas.errors import UserError

MAX_DEPTH = 2000

# Within these, a line break in the source is only a space. Within other blocks a blank line
# still ends a paragraph, and outside them WordPress shows every line break.
_PARAGRAPHS = {"p", "li", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6", "tr", "figcaption"}
_BLOCKS = _PARAGRAPHS | {
    *("address", "article", "aside", "blockquote", "body", "br", "caption", "center", "details"),
    *("div", "dl", "figure", "footer", "form", "header", "hr", "html", "main", "nav", "ol", "pre"),
    *("section", "summary", "table", "ul"),
}
_UNSEEN = {
    *("audio", "button", "iframe", "noscript", "object", "rp", "rt", "script", "select", "style"),
    *("svg", "template", "title", "video"),
}
_INLINE = {
    *("a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "img", "inf", "ins"),
    *("italic", "kbd", "mark", "q", "ruby", "s", "small", "span", "strike", "strong", "sub", "sup"),
    *("td", "th", "time", "tt", "u"),
}
_ELEMENTS = "|".join(sorted(_BLOCKS | _UNSEEN | _INLINE))
_TAG = re.compile(
    rf"<(?P<end>/?)(?:\w{{1,9}}:)?(?P<name>{_ELEMENTS})(?P<attributes>\s[^<>=]*+=[^<>]*+)?\s*+/?>"
    r"|<!--[^<>]*-->",
    re.IGNORECASE,
)
_QUOTED_CODE = re.compile(r"""```.*?```|`[^`\n]*+`|(['"])(?:<[^<>]*+>){1,20}+\1""", re.DOTALL)
_WORD_BEFORE = re.compile(r"(?:[\w,:] |[(“‘«]|\A)\Z")
_WORD_AFTER = re.compile(r" [^\W\dA-Z]|[,.;:?!)”’»]|\Z")
_STRAY_BRACKET = re.compile(
    r"<(?![!?]|/?[a-z][\w:-]*+(?:\s*+/?>|\s[^<>=]{0,200}=|\s[\w\s-]{1,60}>))", re.IGNORECASE
)
# A model's marks between sentences or keyphrases. A parser would join the words around them.
_MODEL_MARK = re.compile(r"</s>\s*+<s>|</?(?:n|t|sep)>")
_END_TAG = re.compile(r"</(\w+)\s*>")
# Unless they are closed, a parser takes all the rest of the text for their content.
_SWALLOWING = re.compile(rf"<({'|'.join(sorted(_UNSEEN))}|textarea|plaintext|xmp)>", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|(\w{2,31};))(?(1)|;)")
_SPACES = re.compile(r"[ \t\r\f\xa0]+")
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")
_IDEOGRAPHIC = "[\u3001-\u30ff\u3400-\u9fff\uff00-\uff9f]"
_BREAK_WITHOUT_SPACE = re.compile(rf"(?<={_IDEOGRAPHIC})[ \t\r]*+\n[ \t\r\n]*+(?={_IDEOGRAPHIC})")
# WordPress stores an embedded video or post as its address, and shows a player in its place.
_EMBED = re.compile(r"(wp(?:-block-|:|:core-)embed[^<>]{0,2000}+>)\s*+https?://[^\s<]*+")


class PlainText(str):
    """Text that is known to be no HTML, whatever it quotes."""


def html_to_text(text: str) -> str:
    """Returns the visible text, if `text` is HTML or has entities such as `&amp;`.

    Other text is returned unchanged, even if it mentions a `<b>` tag or says `a < b`.
    """
    if isinstance(text, PlainText):
        return text
    for _ in range(2):  # Feeds and databases often escape their HTML a second time.
        if text.lstrip().startswith("<![CDATA["):  # A feed was scraped without an XML parser.
            text = text.strip().removeprefix("<![CDATA[").removesuffix("]]>").strip()
        if "<" in text and _is_html(text):
            return visible_text(text)
        text = decode_entities(text)
    return text


def element_text(element: Any) -> str:
    """Returns the visible text of an lxml element, with a line for each block."""
    from lxml import etree

    return visible_text(etree.tostring(element, encoding=str, method="html", with_tail=False))


def unwrap_lines(text: str) -> str:
    """Joins the lines of HTML's source, with a space unless they are Chinese or Japanese."""
    return _BREAK_WITHOUT_SPACE.sub("", text).replace("\n", " ") if "\n" in text else text


def decode_entities(text: str) -> str:
    """Decodes only whole entities. `html.unescape` would also change `?a=1&copy=2`."""

    def decoded(entity: re.Match[str]) -> str:
        is_known = not entity[1] or entity[1] in html.entities.html5
        return html.unescape(entity[0]).replace("\xa0", " ") if is_known else entity[0]

    return _ENTITY.sub(decoded, text) if "&" in text else text


def _is_html(text: str) -> bool:
    """Whether any tag is used as markup, and not as a word of a sentence or in quoted code."""
    text, paragraphs = _QUOTED_CODE.sub("code", text), 0
    closed = _closed_elements(text)
    for tag in _TAG.finditer(text):
        name, start, end = (tag["name"] or "").lower(), *tag.span()
        if tag["attributes"] and (name == "img" or name in closed):
            return True
        is_word = _WORD_BEFORE.search(text[max(0, start - 2) : start])
        if is_word and _WORD_AFTER.match(text, end) and end - start < len(text):
            continue
        paragraphs += name in _PARAGRAPHS
        # One bare opening tag proves nothing: it may be `List<a>` or `a<b>c`.
        is_bare = name and not (tag["end"] or tag["attributes"]) and name not in ("br", "hr")
        if not is_bare or paragraphs > 1 or (not start and name in _BLOCKS):
            return True
    return False


def _closed_elements(text: str) -> set[str]:
    return set(map(str.lower, _END_TAG.findall(text)))


def visible_text(markup: str) -> str:
    """Returns the text that a reader would see of what is known to be HTML."""
    from lxml import etree

    markup = _EMBED.sub(r"\1", markup)
    closed = _closed_elements(markup)
    markup = _MODEL_MARK.sub("<br>", markup)
    markup = _SWALLOWING.sub(
        lambda tag: tag[0] if tag[1].lower() in closed else html.escape(tag[0]), markup
    )
    # A parser that builds a tree silently drops whatever is nested over 255 deep.
    parser = etree.HTMLParser(target=_TextCollector(), encoding="utf-8", huge_tree=True)
    data = f"<body>{_STRAY_BRACKET.sub('&lt;', markup)}".encode(errors="replace")
    for start in range(0, len(data), 2**16):
        parser.feed(data[start : start + 2**16])
    return parser.close()


class _TextCollector:
    """A target for lxml's parser, which reports an end for every element that it starts."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._open = [(False, "body")]  # For each open element: is it unseen, and in which block?

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            raise UserError(f"The HTML is nested over {MAX_DEPTH:,} deep. Close its tags.")
        name = self._separate(tag)
        is_unseen, block = self._open[-1]
        is_unseen = is_unseen or name in _UNSEEN or "hidden" in attributes
        if name == "pre" or name in _PARAGRAPHS or (name in _BLOCKS and block in ("html", "body")):
            block = name
        self._open.append((is_unseen, block))

    def end(self, tag: str) -> None:
        self._open.pop()
        self._separate(tag)

    def data(self, text: str) -> None:
        is_unseen, block = self._open[-1]
        if is_unseen:
            return
        if block in _PARAGRAPHS:
            text = unwrap_lines(text)
        elif block not in ("html", "body", "pre"):
            text = "\n".join(map(unwrap_lines, _BLANK_LINE.split(text)))
        self._parts.append(text)

    def close(self) -> str:
        lines = _SPACES.sub(" ", "".join(self._parts)).split("\n")
        return "\n".join(filter(None, map(str.strip, lines)))

    def _separate(self, tag: str) -> str:
        """Keeps the words of blocks, cells and pictures apart. Returns the tag's local name."""
        name = tag.rpartition(":")[2]
        self.data(" " if name in ("td", "th", "img") else "")
        if name in _BLOCKS and not self._open[-1][0]:
            self._parts.append("\n")
        return name
