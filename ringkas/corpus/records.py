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
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import regex

from ringkas.corpus.article import Article, Image, Prediction
from ringkas.corpus.columns import Row, candidate_columns
from ringkas.corpus.list_cells import RVector, SeparatorDetector, parse_list, split
from ringkas.corpus.markup import PlainText, decode_entities, html_to_text
from ringkas.corpus.options import FIELDS, Options
from ringkas.corpus.paths import Parts, nested_paths
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code

Cells = dict[str, tuple[str, Any]]  # For each field, its column's name and its value.

_ADJACENT_LINKS = re.compile(r"(</a>|</span>(?=\s*+<span))(?=\s*+<(?:a|span)\b)", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ABSENT = ("", None)
_ADDRESS = re.compile(r"(https?://|www\.|/).*", re.IGNORECASE)
MAX_CHARACTERS = 2_000_000
VERBATIM = "verbatim"  # The key that lists a record's fields that are not to be read as HTML.
_DETAILS = {field.name for field in dataclasses.fields(Prediction)} - set(FIELDS)
_TAG_KEYS = ("name", "term", "label", "title", "tag", "keyword", "text", "value")
_IDENTIFIER = re.compile(r"[\d.]+|[\da-fA-F-]{16,}|(?:https?:|urn:|/)\S*")
_NOT_WORD = re.compile(r"[\W_]+")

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


def to_stored_record(article: Article, *, has_empty_cells: bool = False) -> dict[str, Any]:
    """Returns the record for a file, which names the fields that reading would otherwise change.

    Those quote HTML or, in a format where an empty cell is an absent field, are empty.
    """
    record = to_record(article)
    verbatim = [
        field
        for field in FIELDS
        if _looks_like_html(field, getattr(article, field))
        or (has_empty_cells and record.get(field) == "")
    ]
    return record | {VERBATIM: " ".join(verbatim)} if verbatim else record


def verbatim_fields(record: Mapping[str, Any]) -> list[str]:
    listed = record.get(VERBATIM)
    fields = listed.split() if isinstance(listed, str) else []
    return fields if set(fields).issubset(FIELDS) else []


def own_keys(record: Mapping[str, Any], cells: Cells) -> set[str]:
    """Returns the keys that ringkas itself writes beside a record's fields."""
    keys = {VERBATIM} if verbatim_fields(record) else set()
    return keys if "article" in cells else keys | _DETAILS


def _looks_like_html(field: str, value: Any) -> bool:
    value = list(value) if isinstance(value, tuple) else value
    try:
        return bool(_without_html(field, value) != value)
    except UserError:  # It would be nested too deeply.
        return True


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
        for cell in joined:
            separators.add(cell)
        split_keyphrases(cells, separators.choose("The record"))
    return to_article(cells, number, language)


def select_fields(record: Mapping[str, Any], options: Options, *, html: bool = False) -> Cells:
    """Returns the column and value of each filled field. Keyphrases may still be joined.

    With `html`, markup in the values is read as text.
    """
    is_table = isinstance(record, Row)
    try:
        candidates = candidate_columns(tuple(record), options, is_table)
    except UserError as error:
        raise UserError(f"{error}{nested_paths(record)}") from None
    verbatim = verbatim_fields(record)
    cells: Cells = {}
    body_key = None
    for field, keys in candidates.items():
        # JSON from several sources may have the body under another key in each record.
        tries = len(keys) if field in ("article", "keyphrases") and not is_table else 1
        for key in keys[:tries]:
            value = "" if key in verbatim and is_null(record[key]) else record[key]
            is_named = (field, key) in options.columns
            if is_null(value) or (key == body_key and not is_named):
                continue
            value = _tags_or_value(value) if field == "keyphrases" else own_text(value)
            if key == field or is_named or _fits(field, key, value):
                is_html = html and key not in verbatim
                cells[field] = key, _cell(field, key, value, html=is_html, joins=is_named)
                body_key = key if field == "article" else body_key
                break
    return cells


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


def joined_keyphrases(cells: Cells) -> list[str]:
    """Returns the cells of keyphrases that wait to be split: one, or more if columns are joined."""
    value = cells.get("keyphrases", _ABSENT)[1]
    parts = value if isinstance(value, Parts) else [value]
    return [part for part in parts if part and isinstance(part, str)]


def split_keyphrases(cells: Cells, separator: re.Pattern[str]) -> None:
    key, value = cells["keyphrases"]
    if isinstance(value, Parts):
        value = Parts(split(x, separator) if isinstance(x, str) else x for x in value)
    cells["keyphrases"] = key, split(value, separator) if isinstance(value, str) else value


def has_r_vector(cells: Cells) -> bool:
    return isinstance(cells.get("keyphrases", _ABSENT)[1], RVector)


def _cell(field: str, key: str, value: Any, *, html: bool, joins: bool) -> Any:
    """Returns a field's value, with its lists parsed and, with `joins`, its texts joined."""
    if field in ("keyphrases", "images"):
        if isinstance(value, Parts):
            parts = map(_tags_or_value, _leaves(value, Parts))
            return Parts(_cell(field, key, part, html=html, joins=False) for part in parts)
        if isinstance(value, str):
            value = parse_list(_text(key, value) or "")
    elif isinstance(value, Parts) or (joins and isinstance(value, list)):
        # Each is read by itself, as one may be HTML and the next plain text.
        pieces = _leaves(map(own_text, value) if isinstance(value, Parts) else value, list)
        texts = [_text(key, _without_html(field, x) if html else x) for x in pieces]
        filled = [text.strip() for text in texts if text and not text.isspace()]
        return ("\n" if field == "article" else " ").join(filled) if filled else None
    return _without_html(field, value) if html else value


def _leaves(values: Iterable[Any], kind: type[list[Any]], depth: int = 3) -> Iterator[Any]:
    for value in values:
        if depth and isinstance(value, kind):
            yield from _leaves(value, kind, depth - 1)
        elif not is_null(value):
            yield value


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
    if isinstance(value, PlainText):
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


def is_filled(value: object) -> bool:
    if isinstance(value, str):
        return value.strip() not in ("", "[]", "character(0)")
    if isinstance(value, Parts):
        return any(map(is_filled, value))
    return not is_null(value) and value != []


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


def _prose(key: str, value: object) -> str | None:
    """Returns the text with its accents composed, however the system saved them."""
    text = _text(key, value)
    if text is None or unicodedata.is_normalized("NFC", text):
        return text
    if _ENDLESS_ACCENTS.search(text):  # Sorting them takes quadratic time.
        return text
    return _COMPOSABLE.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)


def _list(key: str, value: object) -> list[Any]:
    if isinstance(value, Parts):
        return [item for part in value for item in _list(key, part)]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict | bool):
        raise UserError(f'{key!r} is {_kind(value)}. Make it a list, such as ["one", "two"].')
    return [] if is_null(value) else [value]


def _keyphrases(key: str, value: object) -> tuple[str, ...]:
    phrases = (_prose(key, _tag_name(phrase)) for phrase in _list(key, value))
    filled = (phrase for phrase in phrases if phrase and not phrase.isspace())
    return tuple(dict.fromkeys(filled) if isinstance(value, Parts) else filled)


def _tags_or_value(value: object) -> object:
    """Returns the tags of an object that has them by name, as in WordPress.com's API."""
    if isinstance(value, dict) and all(isinstance(x, dict) and "name" in x for x in value.values()):
        return list(value.values())
    return value


def _tag_name(tag: object) -> object:
    """Returns the name of a tag that a publishing system exported as an object."""
    if not isinstance(tag, dict):
        return tag
    name, value = tag.get("name"), tag.get("value")
    if isinstance(name, str) and isinstance(value, str) and not _is_identifier(value, name):
        return value  # The name is the tag's kind, as in the New York Times' APIs.
    return next((tag[key] for key in _TAG_KEYS if key in tag), tag)


def _is_identifier(value: str, name: str) -> bool:
    """Whether the value is empty, a number, an address, or the name's slug."""
    letters, slug = (_NOT_WORD.sub("", text).casefold() for text in (name, value))
    return slug in ("", letters) or bool(_IDENTIFIER.fullmatch(value))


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
