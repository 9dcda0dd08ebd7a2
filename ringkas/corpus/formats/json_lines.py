"""JSON Lines: one object on each line."""

import logging
from collections.abc import Iterable, Iterator
from typing import IO, Any

from etils import epath

from ringkas.corpus.formats.decoding import MAX_RECORD_BYTES, Records, decode, parse_object


def read(path: epath.Path) -> Records:
    with path.open("rb") as stream:
        records = parse(numbered_lines(stream, str(path)))
        if first := next(records, None):
            yield first
            yield from records
        else:
            logging.getLogger(__name__).warning("%s holds no articles.", path)


def numbered_lines(stream: IO[Any], name: str) -> Iterator[tuple[str, str]]:
    """Each line of a binary stream with its place. An endless line is not read to its end."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), b""), 1):
        place = f"{name}, line {number}"
        yield place, decode(line, place)


def parse(lines: Iterable[tuple[str, str]]) -> Records:
    for place, line in lines:
        for record in filter(str.strip, line.rstrip().split("\r")):  # A lone CR ends a line too.
            yield place, parse_object(record, place)
