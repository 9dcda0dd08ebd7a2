"""Reads articles from any source. Every command reads through this file."""

import collections
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from etils import epath

from ringkas.corpus import nested, published
from ringkas.corpus.article import Article, Fields
from ringkas.corpus.columns import (
    PROSE_FIELDS,
    Row,
    candidate_columns,
    mentioned_names,
    no_such_column,
    normalize_name,
    rival_columns,
    source_columns,
)
from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import Records, at
from ringkas.corpus.list_cells import SeparatorDetector, named_separator
from ringkas.corpus.options import Options, checked_options
from ringkas.corpus.records import (
    Cells,
    has_r_vector,
    joined_phrases,
    own_keys,
    select_fields,
    split_phrases,
    to_article,
)
from ringkas.corpus.sources import Source, find_sources
from ringkas.corpus.spool import empty_spool, spooled
from ringkas.corpus.values import is_filled

_Selected = Iterator[tuple[str, Cells]]  # Each with its place.
_MOST_NAMES = 1000
_NO_SEPARATOR = re.compile("(?!)")
_logger = logging.getLogger(__name__)


def read_articles(
    path: epath.PathLike,
    *,
    language: str | None = None,
    require_body: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    fields: Fields | None = None,
) -> Iterator[Article]:
    """Streams the articles of a file, a folder or, for `-`, standard input.

    A record that names no language gets `language`, or else the detected one. `columns` names the
    column of a field, as in `{"article": "isi"}`. `fields` are those of one's own, as in
    `{"section": "text", "people": "phrases"}`.
    """
    options = checked_options(
        language, columns, encoding, keyphrase_separator, fields, require_body=require_body
    )
    return Reader(options).articles(find_sources(path))


class Reader:
    """Turns sources into articles, and keeps count of what it did not read."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._names: dict[str, None] = {}
        self._paths = nested.PathReader(options)
        self._left_out: collections.Counter[str] = collections.Counter()  # Posts, by reason.
        self.unused: collections.Counter[str] = collections.Counter()  # Records, by column.

    def articles(self, sources: Iterable[Source]) -> Iterator[Article]:
        """Streams the articles. Those without an id are numbered on across the sources."""
        number = 0
        for source in sources:
            before = number + self._left_out.total()
            selected = self._selected(source)
            for field in self._options.lists:
                selected = _with_split_phrases(selected, field, source.name, self._options)
            for place, cells in selected:
                number += 1
                with at(place):
                    article = to_article(cells, number, self._options)
                yield article
            if number + self._left_out.total() == before:
                _logger.warning("%s holds no articles.", source.name)
        if self._left_out:
            counts = (f"{kind[:40]!r} ({n:,})" for kind, n in self._left_out.most_common(10))
            _logger.warning("Only published posts are read. Left out: %s.", ", ".join(counts))
        self._paths.check()
        seen = set(map(normalize_name, self._names))
        for field, name in self._options.columns:
            if number and name and seen.isdisjoint(mentioned_names(name)):
                raise no_such_column(field, name, self._names)

    def _selected(self, source: Source) -> _Selected:
        records = self._flattened(source)
        posts = cms.published_posts(records, self._left_out, is_named=source.is_named)
        for place, record in _without_empty_rivals(posts, self._options):
            with at(place):
                cells = select_fields(record, self._options, html=True)
            self._count_unused(record, cells, place)
            yield place, cells

    def _flattened(self, source: Source) -> Records:
        file_name = os.path.basename(source.name)
        for place, record in nested.unwrapped(source.records(self._options), self._options):
            with at(place):
                reached = self._paths.values(record)  # Paths are into the record as it was saved.
                cms.flatten(record, self._options)
                published.flatten(record, file_name, self._options)
            record.update(reached)
            yield place, record

    def _count_unused(self, record: dict[str, Any], cells: Cells, place: str) -> None:
        if len(self._names) < _MOST_NAMES:
            self._names.update(dict.fromkeys(record))
        used = {key for key, _ in cells.values()} | own_keys(record, cells)
        for _, name in self._options.columns:
            used.update(source_columns(name, tuple(record)))
        for key, value in record.items():
            if key in used or not is_filled(value):
                continue
            if key in self.unused:
                self.unused[key] += 1
            elif len(self.unused) < _MOST_NAMES:
                self.unused[key] = 1
                self._warn_of_unused(key, record, place)

    def _warn_of_unused(self, key: str, record: dict[str, Any], place: str) -> None:
        """Gives a notice if the column is one that the user would expect to be read."""
        if key == cms.TAG_IDS:
            cure = "Fetch the posts with ?_embed to get their names."
            _logger.warning("%s: The tags are ids, and are not read. %s", place, cure)
        found = candidate_columns(tuple(record), self._options, isinstance(record, Row))
        for field in PROSE_FIELDS:
            if key in found[field][1:]:
                cause = f"{key!r} is not read, as there is {found[field][0]!r} too"
                _logger.warning("%s: %s. To choose it: --column %s=%r", place, cause, field, key)


def _without_empty_rivals(records: Records, options: Options) -> Records:
    """Drops a column that is empty in the whole file, if another can fill its field.

    While a field's first choice has been empty so far, the records wait on disk.
    """
    filled: set[str] = set()
    for place, record in records:
        first_choices, rivals = rival_columns(tuple(record), options, isinstance(record, Row))
        filled.update(key for keys in rivals for key in keys if is_filled(record[key]))
        if first_choices <= filled:
            yield place, record
            continue
        with spooled([(place, record)]) as waiting:
            empty: set[str] = set()
            for place, record in records:
                waiting.append((place, record))
                filled.update(key for key, value in record.items() if is_filled(value))
                if first_choices <= filled:
                    break
            else:
                for keys in rivals:  # Of a field's columns that are all empty, the first is kept.
                    empty.update(keys[1:] if filled.isdisjoint(keys) else set(keys) - filled)
            for place, record in waiting:
                for key in empty:
                    record.pop(key, None)
                yield place, record


def _with_split_phrases(selected: _Selected, field: str, name: str, options: Options) -> _Selected:
    """Splits a field's joined phrases. Records wait on disk until the file's separator is known."""
    if options.keyphrase_separator:
        separator = named_separator(options.keyphrase_separator)
        for place, cells in selected:
            split_phrases(cells, field, separator, hashtags=False)
            yield place, cells
        return
    detector = SeparatorDetector()
    is_from_r = has_bodies = False
    with empty_spool() as waiting:
        for place, cells in selected:
            is_from_r |= has_r_vector(cells, field)
            has_bodies |= "article" in cells
            joined = joined_phrases(cells, field)
            for cell in joined:
                detector.add(cell)
            if joined or waiting:
                waiting.append((place, cells))
            else:
                yield place, cells
        if has_bodies and not is_from_r:  # A prediction may well be one long phrase.
            detector.check_spaces(name)
        separator = _NO_SEPARATOR if is_from_r else detector.choose(name)
        for place, cells in waiting:
            split_phrases(cells, field, separator)
            yield place, cells
