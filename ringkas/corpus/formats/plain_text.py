"""Plain text: one article's body in a file, or one on each line with summaries in a second file."""

import itertools
import re
from typing import IO, Any

from ringkas.corpus.columns import fields_named
from ringkas.corpus.formats import delimited, feeds, json_records, markdown
from ringkas.corpus.formats.streams import Records, join_chunks, read_chunks, whole_text
from ringkas.corpus.options import Options
from ringkas.errors import UserError

_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*([\"'}]|$)|\s*\[\s*\]?\s*$")
_FEED_START = re.compile(r"\s*<(?:\?xml|(?:\w{1,20}:)?(?:rss|feed|RDF)[\s>])")


def read(stream: IO[Any], name: str, options: Options) -> Records:
    yield name, {"article": whole_text(read_chunks(stream, name, options), name)}


def read_unnamed(stream: IO[Any], name: str, options: Options) -> Records:
    """Reads a stream whose format no suffix or flag names: one body, unless it opens otherwise.

    People pipe both texts and records. To read all as texts would make one article of a table.
    """
    chunks = read_chunks(stream, name, options)
    number, first = next((chunk for chunk in chunks if chunk[1].strip()), (0, ""))
    chunks = itertools.chain([(number, first)], chunks)
    if _JSON_START.match(first):
        yield from json_records.parse(chunks, name)
    elif _FEED_START.match(first):
        yield from feeds.parse(chunks, name)
    elif any(_is_header(first, delimiter, options) for delimiter in delimited.DELIMITERS):
        yield from delimited.parse(chunks, name, options)
    elif markdown.has_front_matter(text := whole_text(chunks, name)):
        yield name, markdown.parse(text, name, options)
    else:
        yield name, {"article": text}


def read_lines(stream: IO[Any], name: str, options: Options) -> Records:
    """Yields a record for each line, even a blank one, so that another file stays aligned."""
    for number, line in join_chunks(read_chunks(stream, name, options), name):
        yield f"{name}, line {number}", {"article": line.strip()}


def pair_lines(bodies: Records, summaries: Records | None, names: str) -> Records:
    """Gives each body the summary on the same line. Lines that are blank in both are skipped."""
    for body, summary in itertools.zip_longest(bodies, summaries or ()):
        if not any(each and each[1]["article"] for each in (body, summary)):
            continue
        if not body or (summaries and not summary):
            raise UserError(
                f"{(body or summary)[0]}: The other file has ended, so the lines of {names} do not "
                "match. Give each article one line in both."
            )
        yield body[0], body[1] | ({"summary": summary[1]["article"]} if summary else {})


def _is_header(line: str, delimiter: str, options: Options) -> bool:
    """Whether a line is a header, and not a sentence that happens to list `title, date`."""
    names = delimited.cells(line, delimiter)
    if len(names) < 2 or any(len(name.split()) > 3 for name in names):
        return False
    fields = fields_named(names, options)
    return len(fields) > 1 or (bool(fields) and f"{delimiter} " not in line)
