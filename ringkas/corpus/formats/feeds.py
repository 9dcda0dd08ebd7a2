"""RSS, Atom and WordPress's export (WXR), which is RSS. One item is in memory at a time."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import MAX_RECORD_BYTES, Lines, Records, read_chunks
from ringkas.corpus.markup import PlainText
from ringkas.corpus.options import Options
from ringkas.errors import UserError

_ROOTS = ("rss", "feed", "RDF")
_MAX_ELEMENTS = 500_000  # In one item.
# XML forbids these, but WordPress exports whatever was pasted into a post. ISO-2022 needs ESC.
_CONTROLS = bytes(set(range(1, 32)) - set(b"\t\n\r\x1b"))
_ATOM_TEXT = re.compile(r"\{https?://www\.w3\.org/2005/Atom\}(?:content|summary|title)")
_HTML_TYPES = ("html", "xhtml", "text/html", "application/xhtml+xml")
_WHOLE_BLOCKS = re.compile(r"<(?:p|div)[\s>].*</\w+>", re.DOTALL)
# A file may bind any prefix to a namespace, so these are told by a part of their address.
_PREFIXES = {
    r"purl\.org/rss/1\.0/modules/content": "content:",
    r"wordpress\.org/export/[\d.]+/excerpt": "excerpt:",
    r"wordpress\.org/export": "wp:",
    r"purl\.org/dc/": "dc:",
    r"w3\.org/2005/Atom": "atom:",
    r"search\.yahoo\.com/mrss": "media:",
}
# For each key of the record, the elements that may hold it, best first.
_ELEMENTS = {
    "id": ("wp:post_id", "guid", "id"),
    "title": ("title", "dc:title"),
    "content": ("content:encoded", "content", "atom:content", "yandex:full-text", "fulltext"),
    "description": ("excerpt:encoded", "description", "summary", "atom:summary", "dc:description"),
    "date": ("wp:post_date", "pubDate", "published", "issued", "dc:date", "updated", "modified"),
    cms.TYPE: ("wp:post_type", "blogger:type"),
    cms.STATUS: ("wp:status", "blogger:status"),
}


def read(stream: IO[Any], name: str, options: Options) -> Records:
    """Reads a feed in the encoding that it declares, unless the options name another."""
    if options.encoding != "utf-8":
        return parse(read_chunks(stream, name, options), name)
    return _records(iter(lambda: stream.read(2**16), b""), name, encoding=None)


def parse(chunks: Lines, name: str) -> Records:
    return _records((text.encode() for _, text in chunks), name, encoding="utf-8")


def is_feed(stream: IO[Any]) -> bool:
    """Whether XML has a feed's root. Reading it will tell whether the rest is well formed."""
    from lxml import etree

    parser = etree.XMLPullParser(("start",), recover=True, resolve_entities=False)
    parser.feed(b"".join(_without_stray_bytes([stream.read(2**14)])))
    return any(_local(root) in _ROOTS for _, root in itertools.islice(parser.read_events(), 1))


def _records(chunks: Iterable[bytes], name: str, encoding: str | None) -> Records:
    """Yields each item's or entry's record, and then frees its elements."""
    from lxml import etree

    # libxml2 refuses elements nested over 256 deep, and any one text of over 10 MB.
    parser = etree.XMLPullParser(
        ("start", "end"), encoding=encoding, resolve_entities=False, remove_comments=True
    )
    depth = size = elements = number = 0
    try:
        for chunk in itertools.chain(_without_stray_bytes(chunks), [None]):
            _feed(parser, chunk)
            size += len(chunk or b"")
            for event, element in parser.read_events():
                if event == "start":
                    if not depth:
                        _check_root(element, name)
                    depth, elements = depth + 1, elements + 1
                    continue
                depth -= 1
                if depth == 1 or (depth == 2 and _local(element.getparent()) == "channel"):
                    if _local(element) in ("item", "entry"):
                        number += 1
                        yield f"{name}, item {number}", _record(element)
                    element.clear()
                    del element.getparent()[: element.getparent().index(element)]
                    size = elements = 0
            if size > MAX_RECORD_BYTES or elements > _MAX_ELEMENTS:
                raise UserError(
                    f"{name}, item {number + 1}: The item is over the limit of "
                    f"{MAX_RECORD_BYTES // 2**20} MiB or {_MAX_ELEMENTS:,} elements. Remove it."
                )
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{name}: Not XML that can be read ({error.msg[:200]!r}). Mend that line, or export "
            "the file again. If it does not declare its encoding, name that with --encoding."
        ) from None


def _feed(parser: Any, chunk: bytes | None) -> None:
    """Parses a chunk, or ends at None. Undeclared prefixes pass, as real exports have them."""
    from lxml import etree

    if chunk is not None:
        parser.feed(chunk)
        # At an undefined entity lxml stops without raising, and would later blame another line.
        for error in parser.feed_error_log.filter_from_fatals():
            message = f"{error.message}, line {error.line}"
            raise etree.XMLSyntaxError(message, error.type, error.line, error.column)
        return
    try:
        parser.close()
    except etree.XMLSyntaxError:
        errors = parser.feed_error_log.filter_from_errors()
        if {error.type_name for error in errors} != {"NS_ERR_UNDEFINED_NAMESPACE"}:
            raise


def _without_stray_bytes(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Drops control characters, and the blank lines that plugins print before the declaration."""
    has_begun = is_wide = False
    for chunk in chunks:
        if not has_begun:
            is_wide = b"\0" in chunk  # In UTF-16, any byte may be half of a letter.
            chunk = chunk if is_wide else chunk.lstrip(b"\xef\xbb\xbf \t\r\n")
            has_begun = bool(chunk)
        yield chunk if is_wide else chunk.translate(None, _CONTROLS)


def _check_root(root: Any, name: str) -> None:
    definitions = root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise UserError(
            f"{name} defines XML entities, which can expand without limit. Remove its DOCTYPE."
        )
    if _local(root) not in _ROOTS:
        raise UserError(
            f"{name} is XML with the root {_local(root)[:40]!r}, and not RSS, Atom or a WordPress "
            "export. Save its articles as JSON Lines or CSV."
        )


def _record(item: Any) -> dict[str, Any]:
    """Returns an item's fields. Its other elements keep their names, for `--column`."""
    found: dict[str, Any] = {}
    children = [(_name(child, item), child) for child in item.iterchildren("{*}*")]
    is_wxr = any(key.startswith("wp:") for key, _ in children)
    for key, child in children:
        if key in ("category", "dc:subject"):
            _add_category(child, found, is_wxr)
        elif key == "link" and child.get("href"):
            if child.get("rel", "alternate") == "alternate":
                found.setdefault("link", child.get("href"))
        elif key == "wp:postmeta":
            found[f"meta:{child.findtext('{*}meta_key')}"] = child.findtext("{*}meta_value")
        elif not found.get(key):
            found[key] = _atom_text(child) if _ATOM_TEXT.fullmatch(child.tag) else _content(child)
    record = {}
    for key, names in _ELEMENTS.items():
        record[key] = next(filter(None, [found.pop(each, None) for each in names]), None)
    if found.pop("wp:post_password", None):
        record[cms.STATUS] = "password-protected"
    elif ">yes<" in found.pop("app:control", ""):
        record[cms.STATUS] = "draft"
    if is_wxr:
        record["content"] = cms.without_shortcodes(record["content"] or "")
    elif not record["content"]:
        record["content"], record["description"] = record["description"], None
    else:
        record["description"] = cms.written_excerpt(record["description"], record["content"])
    if "tags" not in found and "media:keywords" in found:
        found["tags"] = found.pop("media:keywords")
    return record | {key: value for key, value in found.items() if value and not record.get(key)}


def _add_category(category: Any, found: dict[str, Any], is_wxr: bool) -> None:
    """A feed's categories are its tags. WXR has several taxonomies, and tags are one of them."""
    text = category.get("label") or category.get("term") or _content(category)
    domain = category.get("domain") or category.get("scheme") or ""
    if domain.endswith("#kind"):  # Blogger's export also has comments and settings as entries.
        found["blogger:type"] = text.rpartition("#")[2]
        return
    is_tag = not is_wxr or domain in ("post_tag", "tag")
    listed = found.setdefault("tags" if is_tag else domain or "category", [])
    if isinstance(listed, list) and text not in listed[-100:]:
        listed.append(text)


def _atom_text(element: Any) -> str:
    """Returns the text as its `type` says (RFC 4287, 4.1.3.3). Other media are in Base64."""
    kind = element.get("type", "").partition(";")[0].strip().lower()
    text = _content(element)
    if kind in _HTML_TYPES or (len(element) and "/" not in kind):
        return text
    if not kind and _WHOLE_BLOCKS.fullmatch(text):
        return text  # The default is plain text, but some feeds forget to say `html`.
    if kind in ("", "text") or (kind.startswith("text/") and not len(element)):
        return PlainText(text)
    return text if kind.endswith("/xml") else ""


def _content(element: Any) -> str:
    """Returns an element's text, with any elements in it as HTML, as in Atom's `type="xhtml"`."""
    from lxml import etree

    if not len(element):
        return (element.text or "").strip()
    children = (etree.tostring(child, encoding=str) for child in element)
    return "".join([html.escape(element.text or "", quote=False), *children]).strip()


def _name(element: Any, item: Any) -> str:
    """Returns the element's name with its usual prefix, or with none in the item's namespace."""
    namespace = element.tag.rpartition("}")[0]
    if not namespace or item.tag.startswith(namespace + "}"):
        return _local(element)
    known = (prefix for part, prefix in _PREFIXES.items() if re.search(part, namespace))
    return next(known, f"{element.prefix}:") + _local(element)


def _local(element: Any) -> str:
    return element.tag.rpartition("}")[2]
