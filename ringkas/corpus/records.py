"""Between an `Article` and the plain dictionary that a file holds."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from ringkas.corpus.article import Article
from ringkas.corpus.cells import Separators, as_list, split
from ringkas.corpus.columns import Row, candidates
from ringkas.corpus.options import FIELDS, Options
from ringkas.corpus.values import MAX_CHARACTERS as MAX_CHARACTERS
from ringkas.corpus.values import (
    image_of,
    is_null,
    keyphrases_of,
    list_of,
    prose_of,
    tag_name,
    text_of,
)
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code

Cells = dict[str, tuple[str, Any]]  # For each field, its column's name and its value.

_ABSENT = ("", None)
_ADDRESS = re.compile(r"(https?://|www\.|/).*", re.IGNORECASE)


def to_record(article: Article) -> dict[str, Any]:
    """The article as JSON values, without the fields that it lacks."""
    record = {field: getattr(article, field) for field in FIELDS}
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
    cells = pick(record, Options(require_body=require_body))
    if joined := joined_keyphrases(cells):
        separators = Separators()
        separators.add(joined)
        cells["keyphrases"] = "keyphrases", split(joined, separators.choose("The record"))
    return to_article(cells, number, language)


def pick(record: Mapping[str, Any], options: Options) -> Cells:
    """The fields that a record fills. Keyphrases may still be one joined text."""
    is_table = isinstance(record, Row)
    cells: Cells = {}
    body_key = None
    for field, keys in candidates(tuple(record), options, is_table).items():
        # JSON from several sources may have the body under another key in each record.
        tries = len(keys) if field in ("article", "keyphrases") and not is_table else 1
        for key in keys[:tries]:
            value = record[key]
            if is_null(value) or (key == body_key and (field, key) not in options.columns):
                continue
            if key == field or (field, key) in options.columns or _fits(field, key, value):
                is_list = field in ("keyphrases", "images") and isinstance(value, str)
                cells[field] = key, as_list(text_of(key, value) or "") if is_list else value
                body_key = key if field == "article" else body_key
                break
    return cells


def joined_keyphrases(cells: Cells) -> str:
    value = cells.get("keyphrases", _ABSENT)[1]
    return value if isinstance(value, str) else ""


def to_article(cells: Cells, number: int, language: str | None) -> Article:
    body, title, summary = (
        prose_of(*cells.get(field, _ABSENT)) for field in ("article", "title", "summary")
    )
    url, date, english_url, own_id, own_language = (
        text_of(*cells.get(field, _ABSENT))
        for field in ("url", "date", "english_url", "id", "language")
    )
    keyphrases = keyphrases_of(*cells["keyphrases"]) if "keyphrases" in cells else None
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
        images=tuple(map(image_of, list_of(*cells.get("images", _ABSENT)))),
        english_url=english_url,
    )


def _fits(field: str, key: str, value: object) -> bool:
    """A name such as `link` or `tags` is only a hint, which the value has to bear out."""
    if field == "article" or key.strip().casefold() in (field, "keywords"):
        return True
    if field == "keyphrases" and isinstance(value, list):
        return not any(isinstance(tag_name(item), dict | bool) for item in value)
    if field == "url":
        return isinstance(value, str) and bool(_ADDRESS.fullmatch(value.strip()))
    if field == "language":
        try:
            return isinstance(value, str) and bool(language_code(value))
        except UserError:
            return False
    return not isinstance(value, list | dict | bool)
