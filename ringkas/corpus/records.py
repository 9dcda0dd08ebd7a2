"""Converts between an `Article` and a record: the plain dictionary that a file holds."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ringkas.corpus.article import PHRASES, REFERENCES, TEXT, Article, Fields, Prediction
from ringkas.corpus.columns import Row, candidate_columns, matching_columns
from ringkas.corpus.list_cells import RVector, SeparatorDetector, parse_list, split
from ringkas.corpus.options import FIELDS, Options
from ringkas.corpus.paths import Parts, nested_paths
from ringkas.corpus.values import (
    as_image,
    as_keyphrases,
    as_list,
    as_prose,
    as_shown,
    as_text,
    is_null,
    own_text,
    tag_name,
    tags_or_value,
)
from ringkas.errors import UserError
from ringkas.text import detect_language, language_code

Cells = dict[str, tuple[str, Any]]  # For each field, its column's name and its value.

_ABSENT = ("", None)
_READ_LIKE = {TEXT: "summary", PHRASES: "keyphrases"}  # For fields of one's own.
_ADDRESS = re.compile(r"(https?://|www\.|/).*", re.IGNORECASE)
_LIST_OF_TEXTS = re.compile(r"""\s*(\[\s*['"\]]|c\(")""")  # As JSON, Python and R write one.
VERBATIM = "verbatim"  # The key that lists a record's fields that are not to be read as HTML.
_DETAILS = {field.name for field in dataclasses.fields(Prediction)} - {*FIELDS, "extra"}


def to_record(article: Article) -> dict[str, Any]:
    """Returns the article as JSON values, without the fields that it lacks."""
    record = {field: getattr(article, field) for field in FIELDS}
    record["article"] = article.article or None
    record |= article.extra
    record = {field: list(x) if isinstance(x, tuple) else x for field, x in record.items()}
    record["images"] = [dataclasses.asdict(image) for image in article.images] or None
    return _present(record.items()) | details(article)


def to_stored_record(article: Article, *, has_empty_cells: bool = False) -> dict[str, Any]:
    """Returns the record for a file, which names the fields that reading would otherwise change.

    Those quote HTML or, in a format where an empty cell is an absent field, are empty.
    """
    record = to_record(article)
    verbatim = [
        field
        for field in (*FIELDS, *article.extra)
        if _changes_on_reading(field, article.get(field))
        or (has_empty_cells and record.get(field) == "")
    ]
    return record | {VERBATIM: " ".join(verbatim)} if verbatim else record


def verbatim_columns(record: Mapping[str, Any]) -> list[str]:
    """Returns the columns that `verbatim` lists, if it is a list of fields."""
    names = tuple(record)
    listed = next((record[key] for key in matching_columns(VERBATIM, names)), None)
    fields = listed.lower().split() if isinstance(listed, str) else []
    if not set(fields).issubset({*FIELDS, *names}):
        return []
    return [key for field in fields for key in matching_columns(field, names)]


def own_keys(record: Mapping[str, Any], cells: Cells) -> set[str]:
    """Returns the keys that ringkas itself writes beside a record's fields."""
    keys = set(matching_columns(VERBATIM, tuple(record)) if verbatim_columns(record) else ())
    return keys if "article" in cells else keys | _DETAILS


def _changes_on_reading(field: str, value: Any) -> bool:
    value = list(value) if isinstance(value, tuple) else value
    if field not in FIELDS:
        field = "keyphrases" if isinstance(value, list) else "summary"
    try:
        return bool(as_shown(field, value) != value)
    except UserError:  # It would be nested too deeply.
        return True


def details(article: Article) -> dict[str, Any]:
    """Returns as JSON values what a `Prediction` has beyond an article's fields."""
    if not isinstance(article, Prediction):
        return {}
    record = dataclasses.asdict(article, dict_factory=_present)
    return json.loads(json.dumps({key: x for key, x in record.items() if key in _DETAILS}))


def table_columns(first: Article | None) -> list[str]:
    """Returns the columns for a table that starts with this article.

    It shows which details all have. Predictions also get `notes`, which only some of them have.
    """
    extra = [*first.extra, *details(first)] if first else []
    if first and not first.article and "notes" not in extra:
        extra.append("notes")
    return [*FIELDS, *extra, VERBATIM]


def _present(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value is not None}


def from_record(
    record: Mapping[str, Any],
    *,
    number: int = 1,
    language: str | None = None,
    require_body: bool = False,
    html: bool = False,
    fields: Fields | None = None,
) -> Article:
    """Returns a record's article. `number` and `language` are the default id and language."""
    options = Options(language, require_body, fields=tuple((fields or {}).items()))
    cells = select_fields(record, options, html=html)
    for field in options.lists:
        if joined := joined_phrases(cells, field):
            split_phrases(cells, field, SeparatorDetector(joined).choose("The record"))
    return to_article(cells, number, options)


def select_fields(record: Mapping[str, Any], options: Options, *, html: bool = False) -> Cells:
    """Returns the column and value of each filled field. Keyphrases may still be joined.

    With `html`, markup in the values is read as text.
    """
    is_table = isinstance(record, Row)
    try:
        candidates = candidate_columns(tuple(record), options, is_table)
    except UserError as error:
        raise UserError(f"{error}{nested_paths(record)}") from None
    verbatim = verbatim_columns(record)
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
            value = tags_or_value(value) if field in options.lists else own_text(value)
            kind = options.extra.get(field)
            if key == field or is_named or kind or _fits(field, key, value):
                is_html = html and key not in verbatim
                if kind == REFERENCES:
                    cells[field] = key, _references(key, value, html=is_html)
                else:
                    like = _READ_LIKE[kind] if kind else field
                    cells[field] = key, _cell(like, key, value, html=is_html, joins=is_named)
                body_key = key if field == "article" else body_key
                break
        # Even empty, it gives a table that is written from these articles its column.
        if field in options.extra and (keys or options.extra[field] != REFERENCES):
            cells.setdefault(field, _ABSENT)
    return cells


def joined_phrases(cells: Cells, field: str) -> list[str]:
    """Returns a list's cells that wait to be split: one, or more if columns are joined."""
    value = cells.get(field, _ABSENT)[1]
    parts = value if isinstance(value, Parts) else [value]
    return [part for part in parts if part and isinstance(part, str)]


def split_phrases(
    cells: Cells, field: str, separator: re.Pattern[str], *, hashtags: bool = True
) -> None:
    """Splits, in place, any of a list's cells that are still joined."""

    def phrases(cell: Any) -> Any:
        return split(cell, separator, hashtags=hashtags) if isinstance(cell, str) else cell

    if joined_phrases(cells, field):
        key, value = cells[field]
        value = Parts(map(phrases, value)) if isinstance(value, Parts) else phrases(value)
        cells[field] = key, value


def has_r_vector(cells: Cells, field: str) -> bool:
    return isinstance(cells.get(field, _ABSENT)[1], RVector)


def _references(key: str, value: Any, *, html: bool) -> list[Any]:
    """Returns the texts of a list, of a table's cell that spells one, or of joined columns."""
    if isinstance(value, str) and _LIST_OF_TEXTS.match(value):
        value = parse_list(value)
    texts = _leaves([value], list)
    return [as_shown("summary", text) if html else text for text in texts]


def _cell(field: str, key: str, value: Any, *, html: bool, joins: bool) -> Any:
    """Returns a field's value, with its lists parsed and, with `joins`, its texts joined."""
    if field in ("keyphrases", "images"):
        if isinstance(value, Parts):
            parts = map(tags_or_value, _leaves(value, Parts))
            return Parts(_cell(field, key, part, html=html, joins=False) for part in parts)
        if isinstance(value, str):
            value = parse_list(as_text(key, value) or "")
    elif isinstance(value, Parts) or (joins and isinstance(value, list)):
        # Each is read by itself, as one may be HTML and the next plain text.
        pieces = _leaves(map(own_text, value) if isinstance(value, Parts) else value, list)
        texts = [as_text(key, as_shown(field, x) if html else x) for x in pieces]
        filled = [text.strip() for text in texts if text and not text.isspace()]
        return ("\n" if field == "article" else " ").join(filled) if filled else None
    return as_shown(field, value) if html else value


def _leaves(values: Iterable[Any], kind: type[list[Any]], depth: int = 3) -> Iterator[Any]:
    for value in values:
        if depth and isinstance(value, kind):
            yield from _leaves(value, kind, depth - 1)
        elif not is_null(value):
            yield value


def to_article(cells: Cells, number: int, options: Options) -> Article:
    def text(field: str) -> str | None:
        key, value = cells.get(field, _ABSENT)
        return as_text(key, value)

    def prose(field: str) -> str | None:
        key, value = cells.get(field, _ABSENT)
        return as_prose(key, value)

    body, title, summary = prose("article"), prose("title"), prose("summary")
    keyphrases = as_keyphrases(*cells["keyphrases"]) if "keyphrases" in cells else None
    language = (text("language") or "").strip() or options.language
    if not language:
        texts = [body, summary, title, *(keyphrases or ())]
        language = detect_language(" ".join(filter(None, texts)))
    article = Article(
        id=(text("id") or "").strip() or str(number),
        language=language_code(language),
        article=body or "",
        title=title,
        summary=summary,
        keyphrases=keyphrases,
        url=text("url"),
        date=text("date"),
        images=tuple(map(as_image, as_list(*cells.get("images", _ABSENT)))),
        english_url=text("english_url"),
    )
    if extra := {field: kind for field, kind in options.extra.items() if field in cells}:
        return _with_extra(article, cells, extra)
    return article


def _with_extra(article: Article, cells: Cells, kinds: Fields) -> Article:
    values: dict[str, Any] = {}
    for field, kind in kinds.items():
        key, value = cells[field]
        read = as_prose if kind == TEXT or value is None else as_keyphrases
        values[field] = read(key, value)
        if kind == REFERENCES and values[field]:
            main = field.removesuffix(REFERENCES)
            if not (values.get(main) or article.get(main) or "").strip():  # The first stands in.
                values[main], values[field] = values[field][0], values[field][1:]
    return article.with_values(values)


def _fits(field: str, key: str, value: object) -> bool:
    """Whether a value suits the field. A name such as `link` or `tags` alone is not enough."""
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
