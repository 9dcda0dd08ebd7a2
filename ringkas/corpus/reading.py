"""The one reader behind every command."""

import itertools
import os
import sys
from collections.abc import Iterator

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.formats import FORMATS, maked, plain_text
from ringkas.corpus.formats.decoding import Records
from ringkas.corpus.records import from_record
from ringkas.errors import UserError
from ringkas.text import language_code


def read_articles(
    path: epath.PathLike, *, language: str | None = None, require_body: bool = True
) -> Iterator[Article]:
    """Streams the articles of a file, a MAKED folder or, for `-`, standard input.

    A record that names no language gets `language`, or else the detected one.
    """
    default = language_code(language) if language else None
    return to_articles(read_records(path), language=default, require_body=require_body)


def read_records(name: epath.PathLike) -> Records:
    """Checks the path at once, and reads it lazily."""
    if os.fspath(name) == "-":
        return plain_text.read_stream(sys.stdin.buffer, "standard input")
    path = epath.Path(name)
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        if sources := maked.find_sources(path):
            return itertools.chain.from_iterable(map(maked.read, sources))
        raise UserError(f"{path} is a folder, and not in MAKED's layout. Name a file in it.")
    suffix = path.suffix.lower() or ".txt"  # A pipe, such as /dev/fd/63, has none.
    if suffix not in FORMATS:
        raise UserError(
            f"{path}: Cannot read {suffix} files. Convert it to JSON Lines, or give it the suffix "
            f"of its format: {', '.join(FORMATS)}."
        )
    return FORMATS[suffix](path)


def to_articles(records: Records, *, language: str | None, require_body: bool) -> Iterator[Article]:
    for number, (place, record) in enumerate(records, 1):
        try:
            yield from_record(record, number=number, language=language, require_body=require_body)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
