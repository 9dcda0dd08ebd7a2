"""Between an `Article` and the plain dictionary that a file holds."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ringkas.corpus.article import Article, Image
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code

MAX_CHARACTERS = 2_000_000

# The first of these that a record fills is the field. `abstract` is Inspec's body, and comes last
# because beside a body it is a summary.
_BODY_KEYS = ("article", "text", "body", "content", "abstract")
_KEYPHRASE_KEYS = ("keyphrases", "keywords")


def to_record(article: Article) -> dict[str, Any]:
    """The article as JSON values, without the fields that it lacks."""
    record = {field.name: getattr(article, field.name) for field in dataclasses.fields(article)}
    record["article"] = article.article or None
    record["keyphrases"] = None if article.keyphrases is None else list(article.keyphrases)
    record["images"] = [dataclasses.asdict(image) for image in article.images] or None
    return {key: value for key, value in record.items() if value is not None}


def from_record(
    record: Mapping[str, Any],
    *,
    number: int = 1,
    language: str | None = None,
    require_body: bool = False,
) -> Article:
    """The article in a record. `number` and `language` stand in for an id and a language."""
    fields = _by_folded_key(record)
    if require_body and not any(key in fields for key in _BODY_KEYS):
        found = ", ".join(repr(key[:40]) for key in list(record)[:20]) or "none"
        raise UserError(f"The record has no body. Put it under 'article'. Keys found: {found}.")
    body = _text(*_first_filled(fields, _BODY_KEYS)) or ""
    title, summary, url, date, english_url, own_id, own_language = (
        _text(key, fields.get(key))
        for key in ("title", "summary", "url", "date", "english_url", "id", "language")
    )
    keyphrases = _keyphrases(*_first_filled(fields, _KEYPHRASE_KEYS))
    language = (own_language or "").strip() or language
    if not language:
        language = detect_language(
            " ".join(filter(None, (body, summary, title, *(keyphrases or ()))))
        )
    return Article(
        id=(own_id or "").strip() or str(number),
        language=language_code(language),
        article=body,
        title=title,
        summary=summary,
        keyphrases=keyphrases,
        url=url,
        date=date,
        images=tuple(map(_image, _list("images", fields.get("images")))),
        english_url=english_url,
    )


def _by_folded_key(record: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in record.items():
        folded = key.strip().casefold()
        if key == folded or folded not in fields:
            fields[folded] = value
    return fields


def _first_filled(fields: Mapping[str, Any], keys: Sequence[str]) -> tuple[str, Any]:
    return next(((key, fields[key]) for key in keys if not _is_null(fields.get(key))), ("", None))


def _is_null(value: object) -> bool:
    """Python writes a table's missing cell as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(key: str, value: object) -> str | None:
    if _is_null(value):
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value).removesuffix(".0")  # A column of ids with one gap is saved as floats.
    if not isinstance(value, str):
        raise UserError(f"{key!r} holds {_kind(value)} where text belongs. Make it a string.")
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


def _list(key: str, value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if _is_null(value) or (isinstance(value, str) and not value.strip()):
        return []
    raise UserError(f'{key!r} is {_kind(value)}. Make it a list, such as ["one", "two"].')


def _keyphrases(key: str, value: object) -> tuple[str, ...] | None:
    if _is_null(value):
        return None
    phrases = (_text(key, phrase) for phrase in _list(key, value))
    return tuple(phrase for phrase in phrases if phrase and not phrase.isspace())


def _image(value: object) -> Image:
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
                'Write each as {"file": "a.jpg", "caption": "..."}.'
            )
    return Image(_text("images", file) or "", _text("images", caption) or "")


def _kind(value: object) -> str:
    kinds = {str: "one string", list: "a list", dict: "an object", bool: "true or false"}
    return kinds.get(type(value), "a single value")
