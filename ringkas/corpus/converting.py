"""`corpus convert`: copies articles from any format into one file, and counts what it changed."""

import collections
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from etils import epath

from ringkas.corpus.article import Article, Fields
from ringkas.corpus.cleaning import FILTERS, failed_filters, without_baca_juga, without_dateline
from ringkas.corpus.columns import quote_names
from ringkas.corpus.leaks import without_openings, without_tag_list
from ringkas.corpus.options import checked_options
from ringkas.corpus.reading import Reader
from ringkas.corpus.sources import find_sources
from ringkas.corpus.writing import check_output, write_articles
from ringkas.errors import UserError
from ringkas.progress import progress

Inputs: TypeAlias = epath.PathLike | Sequence[epath.PathLike]
_logger = logging.getLogger(__name__)


@dataclass
class Conversion:
    """Counts of articles. One that fails several filters counts under each."""

    read: int = 0
    written: int = 0
    cleaned: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    unused_columns: dict[str, int] = field(default_factory=dict)


def convert_corpus(
    inputs: Inputs,
    output: epath.PathLike | None = None,
    *,
    remove_datelines: bool = False,
    remove_baca_juga: bool = False,
    remove_tag_lists: bool = False,
    remove_openings: bool = False,
    lipkey_filters: bool = False,
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    fields: Fields | None = None,
    input_format: str | None = None,
) -> Conversion:
    """Writes the inputs' articles in their order, in the format that `output`'s suffix names."""
    options = checked_options(language, columns, encoding, keyphrase_separator, fields)
    check_output(output, *as_paths(inputs))
    steps = (
        (remove_tag_lists, "tag lists", without_tag_list),
        (remove_openings, "openings", without_openings),
        (remove_datelines, "datelines", _on_body(without_dateline)),
        (remove_baca_juga, "Baca Juga blocks", _on_body(without_baca_juga)),
    )
    cleaners = {name: clean for is_wanted, name, clean in steps if is_wanted}
    counts = Conversion(cleaned=dict.fromkeys(cleaners, 0))
    if lipkey_filters:
        counts.dropped = dict.fromkeys(FILTERS, 0)

    def kept(articles: Iterable[Article]) -> Iterator[Article]:
        for article in articles:
            counts.read += 1
            for name, clean in cleaners.items():
                if (cleaned := clean(article)) != article:
                    counts.cleaned[name] += 1
                    article = cleaned
            reasons = failed_filters(article) if lipkey_filters else []
            for reason in reasons:
                counts.dropped[reason] += 1
            if not reasons:
                yield article

    reader = Reader(options)
    articles = read_and_report(inputs, reader, input_format)
    counts.written = write_articles(kept(articles), output, bodies=True)
    counts.unused_columns = dict(reader.unused)
    return counts


def _on_body(clean: Callable[[str], str]) -> Callable[[Article], Article]:
    return lambda article: dataclasses.replace(article, article=clean(article.article))


def as_paths(inputs: Inputs) -> list[str]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    names = [os.fspath(path) for path in paths]
    if len(set(names)) < len(names):
        raise UserError("An input is named twice. Name each once.")
    return names


def read_and_report(
    inputs: Inputs, reader: Reader, input_format: str | None = None
) -> Iterator[Article]:
    """Streams the inputs' articles, then warns of unused columns, empty bodies and repeated ids."""
    sources = [source for path in as_paths(inputs) for source in find_sources(path, input_format)]
    ids: collections.Counter[str] = collections.Counter()
    empty = 0
    for article in progress(reader.articles(sources), "reading", unit=" articles", delay=3):
        ids[article.id] += 1
        empty += not article.article.strip()
        yield article
    if reader.unused:
        unused = quote_names(reader.unused)
        _logger.warning("Columns not used: %s. --column FIELD=NAME reads one as a field.", unused)
    if empty:
        _logger.warning("Articles with an empty body: %d.", empty)
    if repeated := [each for each, count in ids.items() if count > 1]:
        _logger.warning(
            f"Ids that several articles share, which `score` refuses: {len(repeated)}, such as "
            f"{quote_names(repeated[:1])}. `--column id=` numbers the articles instead."
        )
