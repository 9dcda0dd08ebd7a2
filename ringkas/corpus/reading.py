"""Reads articles from any source. Every command reads through this file."""

import collections
import contextlib
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from etils import epath

from ringkas.corpus import nested, published
from ringkas.corpus.article import Article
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
from ringkas.corpus.list_cells import SeparatorDetector, named_separator
from ringkas.corpus.options import Options, checked_options
from ringkas.corpus.records import (
    Cells,
    has_r_vector,
    joined_keyphrases,
    own_keys,
    select_fields,
    split_keyphrases,
    to_article,
)
from ringkas.corpus.sources import Source, find_sources
from ringkas.corpus.spool import Spool, spooled
from ringkas.corpus.values import is_filled
from ringkas.errors import UserError

_Selected = Iterator[tuple[str, Cells, str | None]]  # Place, fields and the corpus's language.
_Flattened = Iterator[tuple[tuple[str, str | None], dict[str, Any]]]  # With a whole record.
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
) -> Iterator[Article]:
    """Streams the articles of a file, a folder or, for `-`, standard input.

    A record that names no language gets `language`, or else the detected one. `columns` names the
    column of a field, as in `{"article": "isi"}`.
    """
    options = checked_options(
        language, columns, encoding, keyphrase_separator, require_body=require_body
    )
    return Reader(options).articles(find_sources(path))


class Reader:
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
            for place, cells, implied in self._split_keyphrases(
                self._selected(source), source.name
            ):
                number += 1
                with _at(place):
                    article = to_article(cells, number, self._options.language or implied)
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
                raise no_such_column(field, self._options, self._names)

    def _selected(self, source: Source) -> _Selected:
        posts = cms.published_posts(
            self._flattened(source), self._left_out, is_named=source.is_named
        )
        for (place, implied), record in self._without_empty_rivals(posts):
            with _at(place):
                cells = select_fields(record, self._options, html=True)
            self._count_unused(record, cells, place)
            yield place, cells, implied

    def _flattened(self, source: Source) -> _Flattened:
        file_name = os.path.basename(source.name)
        for place, record in nested.unwrapped(source.records(self._options), self._options):
            with _at(place):
                reached = self._paths.values(record)  # Paths are into the record as it was saved.
                cms.flatten(record, self._options)
                implied = published.flatten(record, file_name)
            record.update(reached)
            yield (place, implied), record

    def _without_empty_rivals(self, flattened: _Flattened) -> _Flattened:
        """Drops a column that is empty in the whole file, if another can fill its field.

        While a field's first choice has been empty so far, the records wait on disk.
        """
        filled: set[str] = set()
        for first in flattened:
            record = first[1]
            rivals = rival_columns(tuple(record), self._options, isinstance(record, Row))
            filled.update(key for _, keys in rivals for key in keys if is_filled(record[key]))
            doubtful = {key for best, _ in rivals for key in best}
            if doubtful <= filled:
                yield first
                continue
            with spooled([first]) as waiting:
                for each in flattened:
                    waiting.append(each)
                    filled.update(key for key, value in each[1].items() if is_filled(value))
                    if doubtful <= filled:
                        break
                # Of a field's columns that are all empty, the first is kept.
                empty = {
                    key for _, keys in rivals for key in keys[filled.isdisjoint(keys) :]
                } - filled
                for each in waiting:
                    for key in () if doubtful <= filled else empty:
                        each[1].pop(key, None)
                    yield each

    def _count_unused(self, record: dict[str, Any], cells: Cells, place: str) -> None:
        if len(self._names) < _MOST_NAMES:
            self._names.update(dict.fromkeys(record))
        used = {key for key, _ in cells.values()} | own_keys(record, cells)
        for _, name in self._options.columns:
            used.update(source_columns(name, tuple(record)))
        for key, value in record.items():
            if key in used or not is_filled(value):
                continue
            if key not in self.unused:
                if len(self.unused) >= _MOST_NAMES:
                    continue
                if key == cms.TAG_IDS:
                    _logger.warning(
                        "%s: The tags are ids, and are not read. Fetch the posts with ?_embed to "
                        "get their names.",
                        place,
                    )
                found = candidate_columns(tuple(record), self._options, isinstance(record, Row))
                for field in (f for f in PROSE_FIELDS if key in found[f][1:]):
                    _logger.warning(
                        "%s: %r is not read, as there is %r too. To choose it: --column %s=%r",
                        *(place, key, found[field][0], field, key),
                    )
            self.unused[key] += 1

    def _split_keyphrases(self, selected: _Selected, name: str) -> _Selected:
        """Splits joined keyphrases. Records wait on disk until the file's separator is known."""
        is_from_r = False
        for first in selected:
            if joined_keyphrases(first[1]):
                break
            is_from_r = is_from_r or has_r_vector(first[1])
            yield first
        else:
            return
        rest: Iterable[Any] = itertools.chain([first], selected)
        with contextlib.ExitStack() as stack:
            if given := self._options.keyphrase_separator:
                separator = named_separator(given)
            else:
                separators = SeparatorDetector()
                spool: Spool[Any] = stack.enter_context(spooled(()))
                has_bodies = False
                for each in rest:
                    for cell in joined_keyphrases(each[1]):
                        separators.add(cell)
                    is_from_r = is_from_r or has_r_vector(each[1])
                    has_bodies = has_bodies or "article" in each[1]
                    spool.append(each)
                if has_bodies and not is_from_r:  # A prediction may well be one long phrase.
                    separators.check_spaces(name)
                separator, rest = _NO_SEPARATOR if is_from_r else separators.choose(name), spool
            for place, cells, implied in rest:
                if joined_keyphrases(cells):
                    split_keyphrases(cells, separator, hashtags=not given)
                yield place, cells, implied


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
