"""Matches a table's columns, or a record's keys, to the fields of an `Article`."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ringkas.corpus.article import TARGET_FIELDS
from ringkas.corpus.options import FIELDS, Options
from ringkas.corpus.paths import parse_paths
from ringkas.errors import UserError
from ringkas.text import normal_form

PROSE_FIELDS = ("article", *TARGET_FIELDS)
# Fallbacks for a field's own name, best first. The names within one string rank equally.
_OTHER_NAMES = {
    "article": (
        "text body content",
        "full_text article_text article_body body_text main_text post_content document",
        "paragraphs clean_article content.rendered content_text",
        "content_html body_html bodies",
        "introtext",
        "abstract",
    ),
    "title": ("headline post_title", "title.rendered article_title document_title headlines"),
    "summary": (
        "description short_description",
        "excerpt highlights clean_summary",
        "abstract",
        "post_excerpt excerpt.rendered",
        "descriptions metadesc",
    ),
    "keyphrases": (
        "keywords keyword keyphrase tags tag",
        "author_keywords",
        "index_keywords metakey",
    ),
    "url": ("permalink article_url link_href source_url link",),
    "date": (
        "published published_at published_date publish_date date_published pub_date",
        "post_date publish_up",
    ),
    "language": ("lang",),
}
_WORD_GAP = re.compile(r"(?<=\w)[ _-]+(?=\w)")
_RANKS = {
    field: {
        _WORD_GAP.sub("", name): (tier, place)
        for tier, names in enumerate((field, *_OTHER_NAMES.get(field, ())))
        for place, name in enumerate(names.split())
    }
    for field in FIELDS
}


class Row(dict[str, Any]):
    """A record from a table. Unlike JSON records, all rows of a table use the same columns."""


def normalize_name(name: str) -> str:
    """Returns the form in which `Full Text`, `full_text` and `fullText` are equal."""
    return _WORD_GAP.sub("", normal_form(name[:200]))


def fields_named(names: Iterable[str], options: Options) -> set[str]:
    """Returns the fields that these columns could hold."""
    folded = set(map(normalize_name, names))
    known = {field for field in FIELDS if not folded.isdisjoint(_RANKS[field])}
    if "abstract" in folded and folded.isdisjoint(_RANKS["summary"].keys() - {"abstract"}):
        known.remove("summary")  # One column is one field.
    known.update(field for field in options.extra if normalize_name(field) in folded)
    return known | {
        field for field, name in options.columns if not folded.isdisjoint(mentioned_names(name))
    }


@functools.lru_cache(maxsize=64)
def mentioned_names(wanted: str) -> frozenset[str]:
    """Returns, normalised, the names of the columns that a name, path or join may read."""
    names = {wanted}.union(*(path.names for path in parse_paths(wanted)))
    return frozenset(map(normalize_name, names - {""}))


@functools.lru_cache(maxsize=256)
def source_columns(wanted: str, names: tuple[str, ...]) -> Sequence[str]:
    """Returns the columns that a name, path or join reads."""
    return [name for name in names if normalize_name(name) in mentioned_names(wanted)]


@functools.lru_cache(maxsize=256)
def matching_columns(wanted: str, names: tuple[str, ...]) -> Sequence[str]:
    if not wanted or wanted in names:
        return [wanted] if wanted else []
    return [name for name in names if normalize_name(name) == normalize_name(wanted)]


@functools.lru_cache(maxsize=64)
def ranked_columns(names: tuple[str, ...], options: Options) -> Mapping[str, Sequence[str]]:
    """Returns the columns whose names match each field, best first."""
    named = {field: matching_columns(field, names)[:1] for field in options.extra}
    named |= {field: matching_columns(name, names) for field, name in options.columns}
    joined = (path.text for _, name in options.columns for path in parse_paths(name))
    taken = {name for matches in named.values() for name in matches}
    taken.update(name for part in joined for name in matching_columns(part, names))
    free = {name: normalize_name(name) for name in names if name not in taken}
    return {
        field: sorted(
            (name for name, normal in free.items() if normal in ranks),
            key=lambda name: (ranks[free[name]], not name.islower()),
        )
        for field, ranks in _RANKS.items()
    } | named


@functools.lru_cache(maxsize=64)
def rival_columns(
    names: tuple[str, ...], options: Options, is_table: bool
) -> tuple[set[str], list[Sequence[str]]]:
    """Of the fields with several columns, returns the first choices, and each field's columns."""
    first_choices: set[str] = set()
    rivals = []
    for field, keys in ranked_columns(names, options).items():
        if len(keys) > 1 and field not in dict(options.columns):
            first_choices.update(keys[:2] if is_table and _is_tied(field, keys) else keys[:1])
            rivals.append(keys)
    return first_choices, rivals


@functools.lru_cache(maxsize=64)
def candidate_columns(
    names: tuple[str, ...], options: Options, is_table: bool
) -> Mapping[str, Sequence[str]]:
    """Returns each field's columns, best first. Refuses a missing body and ambiguous columns."""
    found, named = dict(ranked_columns(names, options)), dict(options.columns)
    for field, keys in found.items():
        if is_table and field not in named and _is_tied(field, keys):
            raise UserError(
                f"Both {keys[0]!r} and {keys[1]!r} could hold the {field}. Choose one: "
                f"--column {field}={keys[0]!r} (in gin, COLUMNS)."
            )
    if "article" not in named and list(map(normalize_name, found["article"])) == ["abstract"]:
        # KPTimes has a title, its summary under `headline`, and its body under `abstract`.
        spare = [name for name in found["title"][1:] if normalize_name(name) == "headline"]
        if "summary" not in named:
            found["summary"] = [n for n in found["summary"] if n not in found["article"]] + spare
    check_columns(names, options, is_table)
    return found


def check_columns(names: tuple[str, ...], options: Options, is_table: bool) -> None:
    """Refuses names without a body, and a table without a column that the options ask for."""
    found = ranked_columns(names, options)
    for field, name in options.columns:
        is_needed = is_table or (field == "article" and options.require_body)
        if not name or found[field] or not is_needed:
            continue
        for path in parse_paths(name):
            if not any(matching_columns(each, names) for each in path.names):
                raise no_such_column(field, path.text, names)
    if options.require_body and not found["article"] and "article" not in dict(options.columns):
        raise no_body(names, is_table)


def no_body(names: Iterable[str], is_table: bool) -> UserError:
    whole, part = ("table", "column") if is_table else ("record", "key")
    return UserError(
        f"The {whole} has no body. Name its {part} with --column article=NAME (in gin, COLUMNS). "
        f"{part.title()}s found: {quote_names(names)}."
    )


def no_such_column(field: str, wanted: str, names: Iterable[str]) -> UserError:
    return UserError(
        f"There is no column {wanted!r} for the {field}. Give --column (in gin, COLUMNS) one of: "
        f"{quote_names(names)}."
    )


def quote_names(names: Iterable[str]) -> str:
    """Formats names from a file for a message: shortened, and escaped for a terminal."""
    shown = [repr(name[:60]) for name in names]
    more = f" and {len(shown) - 30:,} more" if len(shown) > 30 else ""
    return ", ".join(shown[:30]) + more or "none"


def _is_tied(field: str, keys: Sequence[str]) -> bool:
    if field not in PROSE_FIELDS or len(keys) < 2:
        return False
    first, second = (_RANKS[field][normalize_name(key)][0] for key in keys[:2])
    return first == second
