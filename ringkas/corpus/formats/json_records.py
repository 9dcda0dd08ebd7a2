"""JSON Lines, arrays of objects, and objects one after another. All three are streamed."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ringkas.corpus.article import Article
from ringkas.corpus.formats.cms import GHOST_TABLES, ghost_posts
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    Lines,
    Records,
    check_values,
    join_chunks,
    not_text,
    read_chunks,
    too_long,
)
from ringkas.corpus.options import Options
from ringkas.corpus.records import to_stored_record
from ringkas.corpus.spool import Spool, spooled
from ringkas.errors import UserError

# JSON allows these raw, but terminals obey some, and other readers take some for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
_SPACE = re.compile(r"[\s\ufeff]*")
_GHOST = re.compile(r'\s*\{\s*"db"\s*:\s*\[\s*\{\s*"(?:meta|data)"')
_DECODER = json.JSONDecoder()


def read(stream: IO[Any], name: str, options: Options) -> Records:
    return parse(read_chunks(stream, name, options), name, options)


def parse(chunks: Lines, name: str, options: Options) -> Records:
    """Yields the records. The first line tells JSON Lines from the other layouts."""
    number, first = next((chunk for chunk in chunks if chunk[1].strip()), (0, ""))
    chunks = itertools.chain([(number, first)], chunks)
    is_open = first.endswith(("\n", "\r")) and first.rstrip().endswith(("{", "[", ","))
    if is_open or first.lstrip().startswith("[") or _GHOST.match(first):
        yield from _parse_document(chunks, name)
        return
    for number, line in join_chunks(chunks, name):
        place = f"{name}, line {number}"
        if "\0" in line:
            raise not_text(place, "it holds zero bytes", options)
        if record := line.removeprefix("\ufeff").strip():  # Joined files have a BOM each.
            yield place, parse_object(record, place)


def parse_object(text: str, place: str) -> dict[str, Any]:
    check_values(text, ",[{", place)
    try:
        return _require_object(json.loads(text), place)
    except (ValueError, RecursionError) as error:
        raise _json_error(error, place) from None


def _require_object(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        kind = "A JSON array is no record" if isinstance(value, list) else "Not a JSON object"
        raise UserError(f'{place}: {kind}. Write a record as {{"article": "..."}}.')
    return value


def _json_error(error: Exception, place: str) -> UserError:
    if isinstance(error, json.JSONDecodeError):
        return UserError(
            f"{place}: Not valid JSON ({error.msg.removesuffix(' at')}, near "
            f"{error.doc[max(0, error.pos - 20) : error.pos + 20]!r}). Mend or remove the record."
        )
    if isinstance(error, RecursionError):
        return UserError(f"{place}: The JSON is nested too deeply. Flatten the record.")
    return UserError(f"{place}: A number has too many digits. Put it in quotes.")


def write(articles: Iterable[Article], stream: IO[Any], bodies: bool = False) -> None:
    for article in articles:
        record = to_stored_record(article) | ({"article": article.article} if bodies else {})
        line = json.dumps(record, ensure_ascii=False)
        stream.write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")


def _parse_document(chunks: Lines, name: str) -> Records:
    window = _Window(chunks, name)
    count, in_array = 0, False
    while mark := window.peek():
        if mark == "," or mark == ("]" if in_array else "["):
            in_array ^= mark != ","
            window.advance(window.start + 1)
            continue
        if window.starts_with(_GHOST):
            yield from _parse_ghost(window, name)
            continue
        count += 1
        place = f"{window.place()}, record {count}"
        yield place, _require_object(window.value(), place)
    if in_array:
        raise UserError(
            f"{window.place()}: Not valid JSON (the array never ends). The file is cut short: "
            "fetch or export it again."
        )


def _parse_ghost(window: "_Window", name: str) -> Records:
    """Reads Ghost's export a row at a time: it is one object, which may be far over the limit."""
    with contextlib.ExitStack() as stack:
        tables: dict[str, Spool[Any]] = {t: stack.enter_context(spooled(())) for t in GHOST_TABLES}
        for path, row in window.values_at(depth=5):  # db, 0, data, the table, the row's index
            if path[2] == "data" and path[3] in tables:
                tables[path[3]].append(row)
        yield from ghost_posts(tables, name)


class _Window:
    """Buffers text that is read but not yet parsed. ijson would refuse the NaN of pandas."""

    def __init__(self, chunks: Lines, name: str) -> None:
        self._chunks, self._name = chunks, name
        self._text, self.start, self._line = "", 0, 0

    def place(self, at: int = 0) -> str:
        line = self._line + self._text.count("\n", self.start, at)
        return f"{self._name}, line {line}"

    def advance(self, to: int) -> None:
        self._line += self._text.count("\n", self.start, to)
        self.start = to

    def peek(self) -> str:
        """Skips white space and returns the next character, or `""` at the end."""
        while True:
            space = _SPACE.match(self._text, self.start)
            assert space  # The pattern matches the empty string.
            self.advance(space.end())
            if self.start < len(self._text) or not self._grow():
                return self._text[self.start : self.start + 1]

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, self.start))

    def values_at(self, depth: int, path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
        """Yields the keys and the value of each part that lies `depth` levels within the next."""
        if len(path) == depth or not (closing := {"{": "}", "[": "]"}.get(self.peek())):
            self.peek()
            value = self.value()
            yield from [(path, value)] if len(path) == depth else []
            return
        self.advance(self.start + 1)
        while self.peek() != closing:
            key = str(self.value()) if closing == "}" else ""
            self._skip(":")
            yield from self.values_at(depth, (*path, key))
            self._skip(",")
        self.advance(self.start + 1)

    def _skip(self, mark: str) -> None:
        if self.peek() == mark:
            self.advance(self.start + 1)

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self.start)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if is_cut and len(self._text) - self.start >= MAX_RECORD_BYTES:
                    raise too_long(self.place()) from None
                place = self.place(error.pos if error.pos < len(self._text) else 0)
                if not is_cut or not self._grow():
                    raise _json_error(error, place) from None
                check_values(self._text, ",[{", self.place())
            except (ValueError, RecursionError) as error:
                raise _json_error(error, self.place()) from None
            else:
                # A number at the window's end may go on in the next chunk.
                length = end - self.start
                if end == len(self._text) and isinstance(value, int | float) and self._grow():
                    continue
                self.advance(self.start + length)
                return value

    def _grow(self) -> bool:
        """Doubles the window, so that a long record is parsed only a few times."""
        held = [self._text[self.start :]]
        wanted = min(max(len(held[0]), 2**16), MAX_RECORD_BYTES - len(held[0]))
        for number, chunk in self._chunks:
            self._line = self._line or number
            held.append(chunk)
            if (wanted := wanted - len(chunk)) <= 0:
                break
        self._text, self.start = "".join(held), 0
        return len(held) > 1
