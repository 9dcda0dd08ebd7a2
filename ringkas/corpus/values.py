"""From whatever a file holds under a name to the value of an article's field."""

import datetime
import decimal
import math
import unicodedata
import uuid
from typing import Any

import regex

from ringkas.corpus.article import Image
from ringkas.errors import UserError

MAX_CHARACTERS = 2_000_000

# NFC would also replace some letters, such as the variant ideographs in Japanese names.
_COMPOSABLE = regex.compile(r"\P{NFC_Quick_Check=No}+")
_ENDLESS_ACCENTS = regex.compile(r"\p{M}{100}")


def is_null(value: object) -> bool:
    """Python writes a table's missing cell as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def text_of(key: str, value: object) -> str | None:
    if is_null(value):
        return None
    if type(value) in (int, float, decimal.Decimal, uuid.UUID):
        return str(value).removesuffix(".0")  # A column of ids with one gap is saved as floats.
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if not isinstance(value, str):
        raise UserError(
            f"{key!r} holds {_kind(value)} where text belongs. Make it a string, or name another "
            "column with --column."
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
    return value


def prose_of(key: str, value: object) -> str | None:
    """With accents composed, so that a text is the same however a system saved it."""
    text = text_of(key, value)
    if text is None or unicodedata.is_normalized("NFC", text):
        return text
    if _ENDLESS_ACCENTS.search(text):  # Sorting them takes quadratic time.
        return text
    return _COMPOSABLE.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)


def list_of(key: str, value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict | bool):
        raise UserError(f'{key!r} is {_kind(value)}. Make it a list, such as ["one", "two"].')
    return [] if is_null(value) else [value]


def keyphrases_of(key: str, value: object) -> tuple[str, ...]:
    phrases = (prose_of(key, tag_name(phrase)) for phrase in list_of(key, value))
    return tuple(phrase for phrase in phrases if phrase and not phrase.isspace())


def tag_name(tag: object) -> object:
    """Publishing systems export a tag as an object."""
    return tag.get("name", tag) if isinstance(tag, dict) else tag


def image_of(value: object) -> Image:
    match value:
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
    return Image(text_of("images", file) or "", prose_of("images", caption) or "")


def _kind(value: object) -> str:
    kinds = {list: "a list", dict: "an object", bool: "true or false", bytes: "bytes"}
    return kinds.get(type(value), "a single value")
