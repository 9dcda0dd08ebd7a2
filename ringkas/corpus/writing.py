"""Writes articles, in the format that the file's name asks for."""

import contextlib
import gzip
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.formats import (
    FEEDS,
    LINE_PAIRS,
    MARKDOWN,
    WRITERS,
    json_records,
    maked,
    name_parts,
)
from ringkas.corpus.records import table_columns, to_stored_record
from ringkas.corpus.sources import article_files, read_parts
from ringkas.errors import UserError
from ringkas.files import Incomplete, absolute, atomic_file, is_remote, refuse_inputs

# JSON Lines under one of these suffixes would be read back as something else.
_ONLY_READ = (".xlsx", ".xls", ".zip", *FEEDS, *MARKDOWN, *LINE_PAIRS)


def write_articles(
    articles: Iterable[Article], output: epath.PathLike | None = None, *, bodies: bool = False
) -> int:
    """Streams to a file, or to standard output, and returns the number of articles.

    The format is JSON Lines, unless the suffix names another. A file appears only once it is
    whole, so a failed run leaves an earlier one as it was. A prediction has no body, so JSON Lines
    holds an empty one only with `bodies`.
    """
    if output is None or os.fspath(output) == "-":
        sys.stdout.flush()
        return _write(articles, sys.stdout.buffer, "", bodies)
    check_output(output)
    name = os.path.basename(output)
    with atomic_file(output) as stream:
        return _write(articles, stream, name, bodies)


def check_output(output: epath.PathLike | None, *inputs: epath.PathLike | None) -> None:
    """Refuses an output that cannot be written, or is a file that the inputs are read from."""
    if output is None or os.fspath(output) == "-":
        return
    path = absolute(output)
    if name_parts(path.name)[1] in _ONLY_READ:
        raise UserError(f"Cannot write {path.name}. Write .jsonl, or a .csv file for spreadsheets.")
    if path.is_dir():
        example = epath.Path(output) / "out.jsonl"
        raise UserError(f"The output {output} is a folder. Name a file, such as {example}.")
    if not is_remote(path) and not path.exists():
        above = next(folder for folder in path.parents if folder.exists())
        if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
            raise UserError(f"Cannot write {output}: {above} is not a folder that you may write.")
    refuse_inputs([path], input_files(*inputs))


def input_files(*inputs: epath.PathLike | None) -> Iterator[epath.Path]:
    """Yields the files that reading these files, folders or `-` would open."""
    for name in filter(None, inputs):
        source = epath.Path("/dev/stdin" if os.fspath(name) == "-" else name)
        trees = maked.find_sources(source) if source.is_dir() else []
        for part in [*read_parts(source), *trees]:
            yield from article_files(part)


def _write(articles: Iterable[Article], stream: IO[Any], name: str, bodies: bool) -> int:
    _, suffix, is_gzipped = name_parts(name)
    write = WRITERS.get(suffix, json_records.write)
    count = 0
    ended_early: Incomplete | None = None

    def counted() -> Iterator[Article]:
        nonlocal count, ended_early
        try:
            for count, article in enumerate(articles, 1):  # noqa: B007
                yield article
        except Incomplete as error:  # The file must still get its format's ending.
            ended_early = error

    def record(article: Article) -> dict[str, Any]:
        stored = to_stored_record(article, has_empty_cells=suffix in (".csv", ".tsv"))
        if bodies and write is json_records.write:
            stored["article"] = article.article
        if write is not json_records.write and (late := article.extra.keys() - columns):
            raise UserError(
                f"Id {article.id[:80]!r} has {min(late)}, and the first article, which decides a "
                "table's columns, has none. Write JSON Lines."
            )
        return stored

    rest = counted()
    first = next(rest, None)
    columns = table_columns(first)
    records = map(record, itertools.chain([first] if first else [], rest))
    with contextlib.ExitStack() as stack:
        target: Any = stream
        if is_gzipped:  # With no name and no time in it, the same articles give the same bytes.
            packer = gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0)
            target = stack.enter_context(packer)
        write(records, columns, target)
    stream.flush()
    if ended_early:
        raise ended_early
    return count
