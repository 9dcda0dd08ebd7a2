"""Plain text: the whole file is one article's body."""

import io
import itertools
import re
from typing import IO, Any

from etils import epath

from ringkas.corpus.formats import json_lines
from ringkas.corpus.formats.decoding import Records
from ringkas.corpus.records import MAX_CHARACTERS
from ringkas.errors import UserError

_JSON_START = re.compile(r"\s*(\[\s*)?\{\s*([\"'}]|$)|\s*\[\s*$")


def read(path: epath.Path) -> Records:
    with path.open("rb") as stream:
        yield from read_stream(stream, str(path))


def read_stream(stream: IO[Any], name: str) -> Records:
    """A pipe has no suffix to go by, so a stream that starts like JSON is read as JSON Lines."""
    lines = json_lines.numbered_lines(stream, name)
    body, length = io.StringIO(newline=None), 0
    for place, line in lines:
        if not length and line.isspace():
            continue
        if not length and _JSON_START.match(line):
            yield from json_lines.parse(itertools.chain([(place, line)], lines))
            return
        length += len(line) - line.endswith("\r\n")
        if length - line.endswith("\n") > MAX_CHARACTERS:
            raise UserError(
                f"{name}: The text is over the limit of {MAX_CHARACTERS:,} characters. "
                "Split it into several articles."
            )
        body.write(line)
    yield name, {"article": body.getvalue().strip()}
