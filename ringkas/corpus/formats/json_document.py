"""JSON in any layout: arrays of objects, or objects one after another. Neither is held whole."""

import json
import re
from typing import Any

from ringkas.corpus.formats.decoding import (
    MAX_RECORD_BYTES,
    Lines,
    Records,
    bad_json,
    check_values,
    require_object,
    too_long,
)
from ringkas.errors import UserError

_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder()


def parse(parts: Lines, name: str) -> Records:
    window = _Window(parts, name)
    count, in_array = 0, False
    while mark := window.peek():
        if mark == "," or mark == ("]" if in_array else "["):
            in_array ^= mark != ","
            window.advance(window.start + 1)
            continue
        count += 1
        place = f"{window.place()}, record {count}"
        yield place, require_object(window.value(), place)
    if in_array:
        raise UserError(
            f"{window.place()}: Not valid JSON (the array never ends). The file is cut short: "
            "fetch or export it again."
        )


class _Window:
    """The text that has been read and not yet parsed. ijson would refuse the NaN of pandas."""

    def __init__(self, parts: Lines, name: str) -> None:
        self._parts, self._name = parts, name
        self._text, self.start, self._line = "", 0, 0

    def place(self, at: int = 0) -> str:
        line = self._line + self._text.count("\n", self.start, at)
        return f"{self._name}, line {line}"

    def advance(self, to: int) -> None:
        self._line += self._text.count("\n", self.start, to)
        self.start = to

    def peek(self) -> str:
        """The next character that is not a space, if any."""
        while True:
            space = _SPACE.match(self._text, self.start)
            assert space  # The pattern matches the empty string.
            self.advance(space.end())
            if self.start < len(self._text) or not self._grow():
                return self._text[self.start : self.start + 1]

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
                    raise bad_json(error, place) from None
                check_values(self._text, ",[{", self.place())
            except (ValueError, RecursionError) as error:
                raise bad_json(error, self.place()) from None
            else:
                self.advance(end)
                return value

    def _grow(self) -> bool:
        """Doubles the window, so that a long record is parsed only a few times."""
        held = [self._text[self.start :]]
        wanted = min(max(len(held[0]), 2**16), MAX_RECORD_BYTES - len(held[0]))
        for number, piece in self._parts:
            self._line = self._line or number
            held.append(piece)
            if (wanted := wanted - len(piece)) <= 0:
                break
        self._text, self.start = "".join(held), 0
        return len(held) > 1
