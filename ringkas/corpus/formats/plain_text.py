"""Plain text: the whole file is one article's body."""

import io
import itertools
import re
from typing import IO, Any

from ringkas.corpus.columns import fields_named
from ringkas.corpus.formats import delimited, json_lines
from ringkas.corpus.formats.decoding import Records, lines, not_text, pieces
from ringkas.corpus.options import Options
from ringkas.corpus.values import MAX_CHARACTERS
from ringkas.errors import UserError

_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*([\"'}]|$)|\s*\[\s*\]?\s*$")


def read(stream: IO[Any], name: str, options: Options) -> Records:
    """A pipe has no suffix to go by, so a stream that starts like JSON or a table is read so."""
    parts = pieces(stream, name, options)
    number, first = next((part for part in parts if part[1].strip()), (0, ""))
    parts = itertools.chain([(number, first)], parts)
    if _JSON_START.match(first):
        yield from json_lines.parse(parts, name, options)
    elif any(_is_header(first, mark, options) for mark in ",;\t|"):
        yield from delimited.parse(lines(parts, name), name, options)
    else:
        body, length = io.StringIO(newline=None), 0
        for number, line in lines(parts, name):
            if "\0" in line:
                raise not_text(f"{name}, line {number}", "it holds zero bytes", options)
            length += len(line) - line.endswith("\r\n")
            if length - line.endswith("\n") > MAX_CHARACTERS:
                raise UserError(
                    f"{name}: The text is over the limit of {MAX_CHARACTERS:,} characters. "
                    "Split it into several articles."
                )
            body.write(line)
        yield name, {"article": body.getvalue().strip()}


def _is_header(line: str, mark: str, options: Options) -> bool:
    """A sentence may list `title, date` too, but has longer parts beside them."""
    names = delimited.cells(line, mark)
    if len(names) < 2 or any(len(name.split()) > 3 for name in names):
        return False
    fields = fields_named(names, options)
    return len(fields) > 1 or (bool(fields) and f"{mark} " not in line)
