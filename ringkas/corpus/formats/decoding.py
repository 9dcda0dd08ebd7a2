"""From bytes to lines of text and JSON objects, with errors that name the place."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ringkas.corpus.options import Options
from ringkas.errors import UserError

Records = Iterator[tuple[str, dict[str, Any]]]
Lines = Iterator[tuple[int, str]]

# Room for the longest text, even if JSON spells each character as two \uXXXX escapes.
MAX_RECORD_BYTES = 32 * 2**20
# Each begins a value, which takes far more memory than its one byte.
MAX_VALUES = 2_500_000
_PIECE = 2**18


def pieces(stream: IO[Any], name: str, options: Options) -> Lines:
    """Each line with its number and its ending. A long line comes in several pieces."""
    # Decoding runs ahead of the lines, so bad bytes are marked and found again in their own line.
    text = io.TextIOWrapper(stream, options.encoding, "surrogateescape", newline="")
    number = 1
    try:
        while piece := text.readline(_PIECE):
            piece.encode()
            if number == 1 and "\0" in piece:
                raise not_text(f"{name}, line 1", "it holds zero bytes", options)
            yield number, piece.removeprefix("\ufeff") if number == 1 else piece
            number += piece.endswith(("\n", "\r"))
    except UnicodeEncodeError as error:
        byte = ord(error.object[error.start]) & 0xFF
        raise not_text(f"{name}, line {number}", f"byte {byte:#04x}", options) from None
    except UnicodeError as error:
        raise not_text(name, getattr(error, "reason", str(error)), options) from None
    finally:
        if not stream.closed:
            text.detach()  # The stream is the caller's to close.


def lines(parts: Iterable[tuple[int, str]], name: str) -> Lines:
    """Whole lines. An endless one is not read to its end."""
    held: list[str] = []
    for number, piece in parts:
        held.append(piece)
        if piece.endswith(("\n", "\r")):
            yield number, "".join(held)
            held.clear()
        elif sum(map(len, held)) >= MAX_RECORD_BYTES:
            raise too_long(f"{name}, line {number}")
    if held:
        yield number, "".join(held)


def not_text(place: str, sign: str, options: Options) -> UserError:
    return UserError(
        f"{place}: Not {options.encoding.upper()} text ({sign}). Save the file as UTF-8, or name "
        "its encoding, as in --encoding cp1252 or --encoding utf-16 (in gin, ENCODING)."
    )


def too_long(place: str) -> UserError:
    return UserError(
        f"{place}: The record is over the limit of {MAX_RECORD_BYTES // 2**20} MiB. "
        "Give each article a record of its own."
    )


def check_values(text: str, marks: str, place: str) -> None:
    if len(text) > MAX_VALUES and sum(map(text.count, marks)) > MAX_VALUES:
        raise UserError(
            f"{place}: The record is over the limit of {MAX_VALUES:,} separators and brackets. "
            "Give each article a record of its own."
        )


def parse_object(text: str, place: str) -> dict[str, Any]:
    check_values(text, ",[{", place)
    try:
        return require_object(json.loads(text), place)
    except (ValueError, RecursionError) as error:
        raise bad_json(error, place) from None


def require_object(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        kind = "A JSON array is no record" if isinstance(value, list) else "Not a JSON object"
        raise UserError(f'{place}: {kind}. Write a record as {{"article": "..."}}.')
    return value


def bad_json(error: Exception, place: str) -> UserError:
    if isinstance(error, json.JSONDecodeError):
        return UserError(
            f"{place}: Not valid JSON ({error.msg.removesuffix(' at')}, near "
            f"{error.doc[max(0, error.pos - 20) : error.pos + 20]!r}). Mend or remove the record."
        )
    if isinstance(error, RecursionError):
        return UserError(f"{place}: The JSON is nested too deeply. Flatten the record.")
    return UserError(f"{place}: A number has too many digits. Put it in quotes.")
