"""Reads one value of a record as text, keyphrases or an image, or says why it is none."""

import dataclasses
import datetime
import decimal
import math
import re
import unicodedata
import uuid
from typing import Any

import regex

from ringkas.corpus.article import Image
from ringkas.corpus.list_cells import parse_list
from ringkas.corpus.markup import PlainText, decode_entities, html_to_text
from ringkas.corpus.paths import Parts, nested_paths
from ringkas.errors import UserError

_ADJACENT_LINKS = re.compile(r"(</a>|</span>(?=\s*+<span))(?=\s*+<(?:a|span)\b)", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
MAX_CHARACTERS = 2_000_000
_TAG_KEYS = ("name", "term", "label", "title", "tag", "keyword", "text", "value")
_IDENTIFIER = re.compile(r"[\d.]+|[\da-fA-F-]{16,}|(?:https?:|urn:|/)\S*")
_NOT_WORD = re.compile(r"[\W_]+")
# NFC would also replace some letters, such as the variant ideographs in Japanese names.
_COMPOSABLE = regex.compile(r"\P{NFC_Quick_Check=No}+")
_ENDLESS_ACCENTS = regex.compile(r"\p{M}{100}")


def own_text(value: Any) -> Any:
    """Returns the text in `{"value": ...}` or in a list of its renditions, or else `value`.

    IPTC's ninjs and Drupal write texts so. Several paragraphs or blocks are no renditions.
    """
    items = value if type(value) is list else [value]
    if not items or not all(isinstance(item, dict) for item in items):
        return value
    items = [item for item in items if item.get("role") == "main"] or items
    formats = {str(item.get("contenttype", item.get("contentType"))) for item in items}
    text = items[0].get("value", items[0].get("main"))
    return text if isinstance(text, str) and len(formats) == len(items) else value


def as_shown(field: str, value: Any) -> Any:
    """Returns what a reader would see of a value: no markup, and no space around a title or tag."""
    if field == "title" and type(value) is str:
        value = value.strip()
    if field == "keyphrases" and isinstance(value, list):
        return type(value)(as_shown("title", tag_name(item)) for item in value)
    if field == "images" and isinstance(value, list):
        return [
            dataclasses.replace(image, caption=html_to_text(image.caption))
            for image in map(as_image, value)
        ]
    if not isinstance(value, str) or not ("<" in value or "&" in value) or _SURROGATE.search(value):
        return value
    if isinstance(value, PlainText):
        return value
    if field == "keyphrases":  # A row of links has no separator but its markup.
        return parse_list(html_to_text(_ADJACENT_LINKS.sub(r"\1<br>", value)))
    if field in ("url", "english_url"):
        return decode_entities(value)
    text = value if field in ("id", "images") else html_to_text(value)
    return text.replace("\n", " ") if field == "title" and text != value else text


def is_null(value: object) -> bool:
    """Whether the value is None or NaN, which pandas writes for a missing cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_filled(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() not in ("", "[]", "character(0)")
    if isinstance(value, Parts):
        return any(map(is_filled, value))
    return not is_null(value) and value != []


def as_text(key: str, value: object) -> str | None:
    if is_null(value):
        return None
    if type(value) in (int, float, decimal.Decimal, uuid.UUID):
        return str(value).removesuffix(".0")  # A column of ids with one gap is saved as floats.
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if not isinstance(value, str):
        raise UserError(
            f"{key!r} holds {_kind(value)} where text belongs. Make it a string, or name another "
            f"column with --column.{nested_paths({key: value} if key.isidentifier() else {})}"
        )
    if len(value) > MAX_CHARACTERS:
        raise UserError(
            f"{key!r} has {len(value):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Split the text into several articles."
        )
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{key!r} holds the lone surrogate {value[error.start]!r}, which is half of a "
            "character. Remove it, or export the text again without cutting it."
        ) from None
    return str(value)


def as_prose(key: str, value: object) -> str | None:
    """Returns the text with its accents composed, however the system saved them."""
    text = as_text(key, value)
    if text is None or unicodedata.is_normalized("NFC", text):
        return text
    if _ENDLESS_ACCENTS.search(text):  # Sorting them takes quadratic time.
        return text
    return _COMPOSABLE.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)


def as_list(key: str, value: object) -> list[Any]:
    if isinstance(value, Parts):
        return [item for part in value for item in as_list(key, part)]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict | bool):
        raise UserError(f'{key!r} is {_kind(value)}. Make it a list, such as ["one", "two"].')
    return [] if is_null(value) else [value]


def as_keyphrases(key: str, value: object) -> tuple[str, ...]:
    phrases = (as_prose(key, tag_name(phrase)) for phrase in as_list(key, value))
    filled = (phrase for phrase in phrases if phrase and not phrase.isspace())
    return tuple(dict.fromkeys(filled) if isinstance(value, Parts) else filled)


def tags_or_value(value: object) -> object:
    """Returns the tags of an object that has them by name, as in WordPress.com's API."""
    if isinstance(value, dict) and all(isinstance(x, dict) and "name" in x for x in value.values()):
        return list(value.values())
    return value


def tag_name(tag: object) -> object:
    """Returns the name of a tag that a publishing system exported as an object."""
    if not isinstance(tag, dict):
        return tag
    name, value = tag.get("name"), tag.get("value")
    if isinstance(name, str) and isinstance(value, str) and not _is_identifier(value, name):
        return value  # The name is the tag's kind, as in the New York Times' APIs.
    missing = tag if tag.keys().isdisjoint(_TAG_KEYS) else None
    return next((tag[key] for key in _TAG_KEYS if tag.get(key)), missing)


def _is_identifier(value: str, name: str) -> bool:
    """Whether the value is empty, a number, an address, or the name's slug."""
    letters, slug = (_NOT_WORD.sub("", text).casefold() for text in (name, value))
    return slug in ("", letters) or bool(_IDENTIFIER.fullmatch(value))


def as_image(value: object) -> Image:
    match value:
        case Image():
            return value
        case {"file": file, **rest}:
            caption = rest.get("caption")
        case [file, caption]:
            pass
        case str():
            file, caption = value, None
        case _:
            raise UserError(
                f"'images' holds {_kind(value)} that is no image. "
                'Write each as {"file": "a.jpg", "caption": "..."}, or leave them out '
                "with --column images=."
            )
    return Image(as_text("images", file) or "", as_prose("images", caption) or "")


def _kind(value: object) -> str:
    kinds = {list: "a list", dict: "an object", bool: "true or false", bytes: "bytes"}
    return kinds.get(type(value), "a single value")
