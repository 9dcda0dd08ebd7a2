"""JSON Lines, arrays of objects, and objects one after another. One parser streams all three."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from ringkas.corpus.formats.cms import GHOST_TABLES, ghost_posts
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    Lines,
    Records,
    check_values,
    read_chunks,
    too_long,
)
from ringkas.corpus.options import Options
from ringkas.corpus.spool import empty_spool
from ringkas.errors import UserError

# JSON allows these raw, but terminals obey some, and other readers take some for line ends.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # Files that were joined have a BOM each.
_GHOST = re.compile(r'\s*\{\s*"db"\s*:\s*\[\s*\{\s*"(?:meta|data)"')
_DECODER = json.JSONDecoder()


def read(stream: IO[Any], name: str, options: Options) -> Records:
    return parse(read_chunks(stream, name, options), name)


def parse(chunks: Lines, name: str) -> Records:
    window = _Window(chunks, name)
    count, in_array = 0, False
    while mark := window.peek():
        if mark == ",":
            window.skip(mark)
        elif mark == ("]" if in_array else "["):
            in_array = not in_array
            window.skip(mark)
        elif window.starts_with(_GHOST):
            yield from _parse_ghost(window, name)
        else:
            count += 1
            place = f"{window.place()}, record {count}" if in_array else window.place()
            record = window.value()
            if not isinstance(record, dict):
                raise UserError(f'{place}: Not a JSON object. Write it as {{"article": "..."}}.')
            yield place, record
    if in_array:
        raise UserError(
            f"{window.place()}: Not valid JSON (the array never ends). The file is cut short: "
            "fetch or export it again."
        )


def write(records: Iterable[dict[str, Any]], columns: Sequence[str], stream: IO[Any]) -> None:
    """Writes each record with the keys that it has. Only a table needs `columns`."""
    for record in records:
        line = json.dumps(record, ensure_ascii=False)
        stream.write(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line).encode() + b"\n")


def _parse_ghost(window: "_Window", name: str) -> Records:
    """Reads Ghost's export a row at a time: it is one object, which may be far over the limit."""
    with empty_spool() as posts:
        tables: dict[str, Any] = {table: [] for table in GHOST_TABLES}
        tables["posts"] = posts
        for path, row in window.values_at(depth=5):  # db, 0, data, the table, the row's index
            if path[2] == "data" and path[3] in tables:
                tables[path[3]].append(row)
        yield from ghost_posts(tables, name)


class _Window:
    """Buffers text that is read but not yet parsed. ijson would refuse the NaN of pandas."""

    def __init__(self, chunks: Lines, name: str) -> None:
        self._chunks, self._name = chunks, name
        self._text = ""
        self._start = 0  # Of what is not yet parsed.
        self._line = 0  # Of `_start`.

    def place(self, at: int = 0) -> str:
        line = self._line + self._text.count("\n", self._start, at)
        return f"{self._name}, line {line}"

    def peek(self) -> str:
        """Skips white space and returns the next character, or `""` at the end."""
        while not (mark := _NOT_SPACE.search(self._text, self._start)):
            self._advance(len(self._text))
            if not self._grow():
                return ""
        self._advance(mark.start())
        return mark[0]

    def skip(self, mark: str) -> None:
        if self.peek() == mark:
            self._advance(self._start + 1)

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, self._start))

    def values_at(self, depth: int, path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
        """Yields the keys and the value of each part that lies `depth` levels within the next."""
        opening = self.peek()
        if len(path) == depth:
            yield path, self.value()
        elif closing := {"{": "}", "[": "]"}.get(opening):
            self.skip(opening)
            while self.peek() != closing:
                key = str(self.value()) if opening == "{" else ""
                self.skip(":")
                yield from self.values_at(depth, (*path, key))
                self.skip(",")
            self.skip(closing)
        else:
            self.value()

    def value(self) -> Any:
        """Parses the next value, and reads on for as long as the window's end may have cut it."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._start)
            except json.JSONDecodeError as error:
                self._grow_or_refuse(error)
                continue
            except RecursionError:
                raise UserError(f"{self.place()}: It is nested too deeply. Flatten it.") from None
            except ValueError:
                raise UserError(
                    f"{self.place()}: A number has too many digits. Quote it."
                ) from None
            length = end - self._start
            may_go_on = end == len(self._text) and isinstance(value, int | float)
            if not (may_go_on and self._grow()):
                self._advance(self._start + length)
                return value

    def _grow_or_refuse(self, error: json.JSONDecodeError) -> None:
        is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
        if is_cut and len(self._text) - self._start >= MAX_RECORD_BYTES:
            raise too_long(self.place()) from None
        # A record that was cut short is noticed only at the start of the next.
        place = self.place(len(self._text[: error.pos].rstrip()))
        if not is_cut or not self._grow():
            near = error.doc[max(0, error.pos - 20) : error.pos + 20]
            raise UserError(
                f"{place}: Not valid JSON ({error.msg.removesuffix(' at')}, near {near!r}). Mend "
                "or remove the record."
            ) from None
        check_values(self._text, ",[{", self.place())

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._start, to)
        self._start = to

    def _grow(self) -> bool:
        """Doubles the window, so that a long record is parsed only a few times."""
        held = [self._text[self._start :]]
        wanted = min(max(len(held[0]), 2**16), MAX_RECORD_BYTES - len(held[0]))
        for number, chunk in self._chunks:
            self._line = self._line or number
            held.append(chunk)
            if (wanted := wanted - len(chunk)) <= 0:
                break
        self._text, self._start = "".join(held), 0
        return len(held) > 1
