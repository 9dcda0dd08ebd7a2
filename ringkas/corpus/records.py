"""Converts between an `Article` and a record: the plain dictionary that a file holds."""

import dataclasses
import datetime
import decimal
import itertools
import json
import math
import re
import unicodedata
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import regex

from ringkas.corpus.article import Article, Image, Prediction
from ringkas.corpus.columns import Row, candidate_columns
from ringkas.corpus.list_cells import SeparatorDetector, parse_list, split
from ringkas.corpus.markup import decode_entities, html_to_text
from ringkas.corpus.options import FIELDS, Options
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code

Cells = dict[str, tuple[str, Any]]  # For each field, its column's name and its value.

_ADJACENT_LINKS = re.compile(r"(</a>|</span>(?=\s*+<span))(?=\s*+<(?:a|span)\b)", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ABSENT = ("", None)
_ADDRESS = re.compile(r"(https?://|www\.|/).*", re.IGNORECASE)
MAX_CHARACTERS = 2_000_000

# NFC would also replace some letters, such as the variant ideographs in Japanese names.
_COMPOSABLE = regex.compile(r"\P{NFC_Quick_Check=No}+")
_ENDLESS_ACCENTS = regex.compile(r"\p{M}{100}")


def to_record(article: Article) -> dict[str, Any]:
    """Returns the article as JSON values, without the fields that it lacks."""
    record = {field: getattr(article, field) for field in FIELDS}
    record["article"] = article.article or None
    record["keyphrases"] = None if article.keyphrases is None else list(article.keyphrases)
    record["images"] = [dataclasses.asdict(image) for image in article.images] or None
    return _present(record.items()) | details(article)


def details(article: Article) -> dict[str, Any]:
    """Returns as JSON values what a `Prediction` has beyond an article's fields."""
    if not isinstance(article, Prediction):
        return {}
    record = dataclasses.asdict(article, dict_factory=_present)
    return json.loads(json.dumps({key: x for key, x in record.items() if key not in FIELDS}))


def with_detail_names(articles: Iterable[Article]) -> tuple[Iterable[Article], list[str]]:
    """Returns the articles, and the extra columns that a table of them needs: the first one's."""
    first = list(itertools.islice(articles := iter(articles), 1))
    return itertools.chain(first, articles), [name for each in first for name in details(each)]


def _present(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value is not None}


def from_record(
    record: Mapping[str, Any],
    *,
    number: int = 1,
    language: str | None = None,
    require_body: bool = False,
    html: bool = False,
) -> Article:
    """Returns a record's article. `number` and `language` are the default id and language."""
    cells = select_fields(record, Options(require_body=require_body), html=html)
    if joined := joined_keyphrases(cells):
        separators = SeparatorDetector()
        separators.add(joined)
        cells["keyphrases"] = "keyphrases", split(joined, separators.choose("The record"))
    return to_article(cells, number, language)


def select_fields(record: Mapping[str, Any], options: Options, *, html: bool = False) -> Cells:
    """Returns the column and value of each filled field. Keyphrases may still be joined.

    With `html`, markup in the values is read as text.
    """
    is_table = isinstance(record, Row)
    cells: Cells = {}
    body_key = None
    for field, keys in candidate_columns(tuple(record), options, is_table).items():
        # JSON from several sources may have the body under another key in each record.
        tries = len(keys) if field in ("article", "keyphrases") and not is_table else 1
        for key in keys[:tries]:
            value = record[key]
            if is_null(value) or (key == body_key and (field, key) not in options.columns):
                continue
            if field == "keyphrases" and isinstance(value, dict) and _are_named(value.values()):
                value = list(value.values())  # WordPress.com's API has the tags by name.
            if key == field or (field, key) in options.columns or _fits(field, key, value):
                is_list = field in ("keyphrases", "images") and isinstance(value, str)
                value = parse_list(_text(key, value) or "") if is_list else value
                cells[field] = key, _without_html(field, value) if html else value
                body_key = key if field == "article" else body_key
                break
    return cells


def joined_keyphrases(cells: Cells) -> str:
    value = cells.get("keyphrases", _ABSENT)[1]
    return value if isinstance(value, str) else ""


def to_article(cells: Cells, number: int, language: str | None) -> Article:
    body, title, summary = (
        _prose(*cells.get(field, _ABSENT)) for field in ("article", "title", "summary")
    )
    url, date, english_url, own_id, own_language = (
        _text(*cells.get(field, _ABSENT))
        for field in ("url", "date", "english_url", "id", "language")
    )
    keyphrases = _keyphrases(*cells["keyphrases"]) if "keyphrases" in cells else None
    language = (own_language or "").strip() or language
    if not language:
        language = detect_language(
            " ".join(filter(None, (body, summary, title, *(keyphrases or ()))))
        )
    return Article(
        id=(own_id or "").strip() or str(number),
        language=language_code(language),
        article=body or "",
        title=title,
        summary=summary,
        keyphrases=keyphrases,
        url=url,
        date=date,
        images=tuple(map(_image, _list(*cells.get("images", _ABSENT)))),
        english_url=english_url,
    )


def _without_html(field: str, value: Any) -> Any:
    if field == "keyphrases" and isinstance(value, list):
        return type(value)(_without_html("title", _tag_name(item)) for item in value)
    if field == "images" and isinstance(value, list):
        return [
            dataclasses.replace(image, caption=html_to_text(image.caption))
            for image in map(_image, value)
        ]
    if not isinstance(value, str) or not ("<" in value or "&" in value) or _SURROGATE.search(value):
        return value
    if field == "keyphrases":  # A row of links has no separator but its markup.
        return parse_list(html_to_text(_ADJACENT_LINKS.sub(r"\1<br>", value)))
    if field in ("url", "english_url"):
        return decode_entities(value)
    text = value if field in ("id", "images") else html_to_text(value)
    return text.replace("\n", " ") if field == "title" and text != value else text


def _fits(field: str, key: str, value: object) -> bool:
    """Whether a value suits the field. A name such as `link` or `tags` alone is not enough."""
    if field == "article" or key.strip().casefold() in (field, "keywords"):
        return True
    if field == "keyphrases" and isinstance(value, list):
        return not any(isinstance(_tag_name(item), dict | bool) for item in value)
    if field == "url":
        return isinstance(value, str) and bool(_ADDRESS.fullmatch(value.strip()))
    if field == "language":
        try:
            return isinstance(value, str) and bool(language_code(value))
        except UserError:
            return False
    return not isinstance(value, list | dict | bool)


def is_null(value: object) -> bool:
    """Whether the value is None or NaN, which pandas writes for a missing cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(key: str, value: object) -> str | None:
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


def _prose(key: str, value: object) -> str | None:
    """Returns the text with its accents composed, however the system saved them."""
    text = _text(key, value)
    if text is None or unicodedata.is_normalized("NFC", text):
        return text
    if _ENDLESS_ACCENTS.search(text):  # Sorting them takes quadratic time.
        return text
    return _COMPOSABLE.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)


def _list(key: str, value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict | bool):
        raise UserError(f'{key!r} is {_kind(value)}. Make it a list, such as ["one", "two"].')
    return [] if is_null(value) else [value]


def _keyphrases(key: str, value: object) -> tuple[str, ...]:
    phrases = (_prose(key, _tag_name(phrase)) for phrase in _list(key, value))
    return tuple(phrase for phrase in phrases if phrase and not phrase.isspace())


def _are_named(tags: Iterable[object]) -> bool:
    return all(isinstance(tag, dict) and "name" in tag for tag in tags)


def _tag_name(tag: object) -> object:
    """Returns the name of a tag that a publishing system exported as an object."""
    return tag.get("name", tag.get("term", tag)) if isinstance(tag, dict) else tag


def _image(value: object) -> Image:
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
    return Image(_text("images", file) or "", _prose("images", caption) or "")


def _kind(value: object) -> str:
    kinds = {list: "a list", dict: "an object", bool: "true or false", bytes: "bytes"}
    return kinds.get(type(value), "a single value")
