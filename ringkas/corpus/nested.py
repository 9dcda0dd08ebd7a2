"""Nested records: the articles inside a wrapper, and the values that `--column` reaches by path."""

from collections.abc import Iterator, Mapping
from typing import Any

from ringkas.corpus.columns import (
    Row,
    fields_named,
    matching_columns,
    no_such_column,
    quote_names,
    ranked_columns,
)
from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import Records
from ringkas.corpus.markup import PlainText
from ringkas.corpus.options import Options
from ringkas.corpus.paths import Parts, Path, nested_paths, parse_paths
from ringkas.corpus.records import verbatim_columns
from ringkas.corpus.values import is_filled, own_text
from ringkas.errors import UserError

_Lists = dict[tuple[str, ...], list[dict[str, Any]]]  # By the keys that lead to each.
_WRAPPERS = {
    *("articles", "data", "docs", "documents", "edges", "entries", "hits", "items", "nodes"),
    *("posts", "records", "results", "rows", "stories"),
}
_WRAPPER_DEPTH = 4
_LABEL_CHARACTERS = 200  # A wrapper may hold a status or a copyright line, but no prose.


def unwrapped(records: Records, options: Options) -> Records:
    """Yields the articles inside wrappers such as `{"data": [...]}`, and other records whole."""
    for place, record in records:
        tables = record.get("data")
        if "meta" in record and isinstance(tables, dict) and isinstance(tables.get("posts"), list):
            yield from cms.ghost_posts(tables, place)  # Ghost also imports its tables without `db`.
            continue
        lists = _article_lists(record, options)
        if not lists:
            yield place, record
            continue
        names = [".".join(keys) for keys in lists]
        if len(lists) > 1:
            raise UserError(
                f"{place}: Several lists could hold the articles: {quote_names(names)}. Save each "
                "in a file of its own."
            )
        is_json_feed = "jsonfeed.org" in str(record.get("version"))
        for number, item in enumerate(next(iter(lists.values())), 1):
            if is_json_feed and isinstance(item.get("content_text"), str):
                item["content_text"] = PlainText(item["content_text"])
            yield f"{place}, item {number} of {names[0][:40]!r}", item


class PathReader:
    """Reads the options' paths and joins, and remembers those that have found nothing."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._found: set[str] = set()
        self._missed: dict[str, UserError] = {}

    def values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each path's or join's value, as a column of that name."""
        values = {}
        for field, wanted in self._options.columns:
            if not wanted or matching_columns(wanted, tuple(record)):
                continue
            paths = parse_paths(wanted)
            if [path.names for path in paths] == [{wanted}]:
                continue  # A plain name, which flattening may yet make.
            parts = [self._value(field, path, record) for path in paths]
            if any(_columns(path, record) for path in paths):
                values[wanted] = parts[0] if len(parts) == 1 else Parts(parts)
        return values

    def check(self) -> None:
        """Refuses a path that found nothing in any record, as it is most likely misspelt."""
        for path, error in self._missed.items():
            if path not in self._found:
                raise error

    def _value(self, field: str, path: Path, record: Mapping[str, Any]) -> Any:
        value = _search(path, record)
        columns = _columns(path, record)
        if path.text in columns or value == "" or is_filled(value):
            self._found.add(path.text)
        elif path.text not in self._missed and (
            not columns or any(map(is_filled, columns.values()))
        ):
            error = no_such_column(field, path.text, record)
            self._missed[path.text] = UserError(f"{error}{nested_paths(record)}")
        return value


def _columns(path: Path, record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the columns that a path mentions, under its own spelling of their names."""
    names = tuple(record)
    return {name: record[key] for name in path.names for key in matching_columns(name, names)[:1]}


def _search(path: Path, record: Mapping[str, Any]) -> Any:
    columns = _columns(path, record)
    if path.text not in columns:
        return path.search(columns)
    value = columns[path.text]
    is_verbatim = isinstance(value, str) and path.text in verbatim_columns(record)
    return PlainText(value) if is_verbatim else value


def _article_lists(record: dict[str, Any], options: Options) -> _Lists:
    """Returns the lists that may hold the articles, or none if the record is itself an article."""
    if isinstance(record, Row) or _has_body_column(record, options):
        return {}
    if not (lists := dict(_object_lists(record, ()))):
        return {}
    fields = fields_named(record, Options())
    is_anonymous = fields.isdisjoint(("id", "title", "keyphrases"))
    named = {keys: items for keys, items in lists.items() if keys[-1].lower() in _WRAPPERS}

    if paths := _paths_with_a_body(record, options):
        # `data[].text` would merge all the articles into one, so it is tried on each of them.
        crossed = {name for path in paths for name in path.names}
        return {keys: named[keys] for keys in named if is_anonymous and keys[-1] in crossed}
    if found := _with_bodies(named, options):
        return found

    # Under other names, such a list may be an article's comments or paragraphs.
    is_alone = len(record) == 1 and "article" not in fields
    if is_anonymous and not any(map(_is_prose, record.values())):
        found = _with_bodies(lists, options)
        if not is_alone and "article" not in dict(options.columns):
            found = {keys: items for keys, items in found.items() if _is_titled(items[0], options)}
    if found or not fields.isdisjoint(("article", "keyphrases", "images")):
        return found

    # Items without a body are predictions, or else the error should list their keys.
    likely = named or (lists if is_alone else {})
    likely = {keys: items for keys, items in likely.items() if is_anonymous or len(keys) == 1}
    return likely if len(likely) == 1 else {}


def _with_bodies(lists: _Lists, options: Options) -> _Lists:
    return {
        keys: items for keys, items in lists.items() if any(_has_body(x, options) for x in items)
    }


def _object_lists(
    record: dict[str, Any], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[dict[str, Any]]]]:
    for key, value in record.items():
        if _is_list_of_objects(value):
            yield (*above, key), value
        elif isinstance(value, dict) and len(above) + 1 < _WRAPPER_DEPTH:
            yield from _object_lists(value, (*above, key))


def _has_body(record: dict[str, Any], options: Options) -> bool:
    return _has_body_column(record, options) or bool(_paths_with_a_body(record, options))


def _has_body_column(record: dict[str, Any], options: Options) -> bool:
    """Whether a key holds the body. Some APIs call their list of articles `content`."""
    keys = ranked_columns(tuple(record), options)["article"]
    values = (own_text(record[key]) for key in keys if key in record)
    return any(not value or not _is_list_of_objects(value) for value in values)


def _paths_with_a_body(record: dict[str, Any], options: Options) -> list[Path]:
    paths = parse_paths(dict(options.columns).get("article", ""))
    try:
        return [path for path in paths if is_filled(_search(path, record))]
    except UserError:  # It is reported with its place once the record is read.
        return []


def _is_titled(record: dict[str, Any], options: Options) -> bool:
    return "title" in fields_named(record, options)


def _is_prose(value: object) -> bool:
    return isinstance(value, str) and len(value) > _LABEL_CHARACTERS


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(type(item) is dict for item in value)
