"""JSON Lines: one object on each line. Other JSON is told from it by its first line."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import IO, Any

from ringkas.corpus.article import Article
from ringkas.corpus.formats import json_document
from ringkas.corpus.formats.decoding import Lines, Records, lines, not_text, parse_object, pieces
from ringkas.corpus.options import Options
from ringkas.corpus.records import to_record

# JSON allows these raw, but terminals obey some, and other readers take some for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def read(stream: IO[Any], name: str, options: Options) -> Records:
    return parse(pieces(stream, name, options), name, options)


def parse(parts: Lines, name: str, options: Options) -> Records:
    number, first = next((part for part in parts if part[1].strip()), (0, ""))
    parts = itertools.chain([(number, first)], parts)
    is_open = first.endswith(("\n", "\r")) and first.rstrip().endswith(("{", "[", ","))
    if is_open or first.lstrip().startswith("["):
        yield from json_document.parse(parts, name)
        return
    for number, line in lines(parts, name):
        place = f"{name}, line {number}"
        if "\0" in line:
            raise not_text(place, "it holds zero bytes", options)
        if record := line.removeprefix("\ufeff").strip():  # Joined files have a mark each.
            yield place, parse_object(record, place)


def write(articles: Iterable[Article], stream: IO[Any], bodies: bool = False) -> None:
    for article in articles:
        record = to_record(article) | ({"article": article.article} if bodies else {})
        line = json.dumps(record, ensure_ascii=False)
        stream.write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")
