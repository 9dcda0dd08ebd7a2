"""Unpacks and decodes a stream of bytes, within the limits that every format shares."""

import gzip
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ringkas.corpus.options import Options
from ringkas.corpus.values import MAX_CHARACTERS
from ringkas.errors import UserError

Records = Iterator[tuple[str, dict[str, Any]]]
Lines = Iterator[tuple[int, str]]

# Room for the longest text, even if JSON spells each character as two \uXXXX escapes.
MAX_RECORD_BYTES = 32 * 2**20
# Of separators and brackets: each begins a value, which takes far more memory than its one byte.
MAX_VALUES = 2_500_000
_CHUNK = 2**18
MAX_RATIO = 250  # News packs about 4 to 1, and deflate can reach 1,000.
# What gzip and zipfile raise on a damaged file.
UNPACK_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, OSError, RuntimeError, ValueError),
)


def read_chunks(stream: IO[Any], name: str, options: Options) -> Lines:
    """Yields each line's number and text, with its ending. A long line comes in several chunks."""
    # Decoding runs ahead of the lines, so bad bytes are marked and found again in their own line.
    text = io.TextIOWrapper(stream, options.encoding, "surrogateescape", newline="")
    number = 1
    try:
        while chunk := text.readline(_CHUNK):
            chunk.encode()
            if number == 1 and "\0" in chunk:
                raise not_text(f"{name}, line 1", "it holds zero bytes", options)
            yield number, chunk.removeprefix("\ufeff") if number == 1 else chunk
            number += chunk.endswith(("\n", "\r"))
    except UnicodeEncodeError as error:
        byte = ord(error.object[error.start]) & 0xFF
        raise not_text(f"{name}, line {number}", f"byte {byte:#04x}", options) from None
    except UnicodeError as error:
        raise not_text(name, getattr(error, "reason", str(error)), options) from None
    finally:
        if not stream.closed:
            text.detach()  # The stream is the caller's to close.


def join_chunks(chunks: Iterable[tuple[int, str]], name: str) -> Lines:
    """Joins chunks into whole lines. A line over the limit is refused without reading it all."""
    held: list[str] = []
    for number, chunk in chunks:
        held.append(chunk)
        if chunk.endswith(("\n", "\r")):
            yield number, "".join(held)
            held.clear()
        elif sum(map(len, held)) >= MAX_RECORD_BYTES:
            raise too_long(f"{name}, line {number}")
    if held:
        yield number, "".join(held)


def whole_text(chunks: Lines, name: str, options: Options) -> str:
    """Returns a file that is one text, with its line ends made alike."""
    text, length = io.StringIO(newline=None), 0
    for number, line in join_chunks(chunks, name):
        if "\0" in line:
            raise not_text(f"{name}, line {number}", "it holds zero bytes", options)
        length += len(line) - line.endswith("\r\n")
        if length - line.endswith("\n") > MAX_CHARACTERS:
            raise UserError(
                f"{name}: The text is over the limit of {MAX_CHARACTERS:,} characters. "
                "Split it into several articles."
            )
        text.write(line)
    return text.getvalue().strip()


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


def check_unpacked(unpacked: int, packed: int, name: str, *, always: int = 32 * 2**20) -> None:
    """Refuses a decompression bomb. Up to `always` bytes pass at any ratio."""
    if unpacked > max(always, MAX_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {MAX_RATIO} times its size, which is the limit. If you trust "
            "the file, save its articles as plain JSON Lines or CSV."
        )


def gunzip(stream: IO[Any], name: str) -> IO[Any]:
    """Returns the unpacked stream, after a first pass that refuses a truncated file or a bomb."""
    unpacked: Any = gzip.GzipFile(fileobj=stream, mode="rb")
    try:
        while unpacked.read(2**20):
            check_unpacked(unpacked.tell(), stream.tell(), name)
        unpacked.seek(0)
    except UNPACK_ERRORS as error:
        raise UserError(f"{name}: Cannot unpack it ({error}). Fetch the file again.") from None
    return unpacked
