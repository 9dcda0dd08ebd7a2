"""Unpacks and decodes a stream of bytes, within the limits that every format shares."""

import contextlib
import gzip
import io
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


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Puts a file's name, or a place in it, before the message of the block's `UserError`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def read_chunks(stream: IO[Any], name: str, options: Options) -> Lines:
    """Yields each line's number and text, with its ending. A long line comes in several chunks."""
    text = io.TextIOWrapper(stream, options.encoding, newline="")
    number = 1
    try:
        while chunk := text.readline(_CHUNK):
            if number == 1 and "\0" in chunk:  # UTF-16 may well be valid UTF-8.
                raise UnicodeError("it holds zero bytes")
            yield number, chunk.removeprefix("\ufeff") if number == 1 else chunk
            number += chunk.endswith(("\n", "\r"))
    except UnicodeError as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):  # Decoding runs some lines ahead.
            number += error.object.count(b"\n", 0, error.start)
            cause = f"byte {error.object[error.start]:#04x}"
        raise UserError(
            f"{name}, line {number}: Not {options.encoding.upper()} text ({cause}). Save the file "
            "as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16 (in gin, "
            "ENCODING)."
        ) from None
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


def whole_text(chunks: Lines, name: str) -> str:
    """Returns a file that is one text, with its line ends made alike."""
    text = io.StringIO(newline=None)
    for _, chunk in chunks:
        text.write(chunk)
        if text.tell() - chunk.endswith("\n") > MAX_CHARACTERS:
            raise UserError(
                f"{name}: The text is over the limit of {MAX_CHARACTERS:,} characters. "
                "Split it into several articles."
            )
    return text.getvalue().strip()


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


@contextlib.contextmanager
def refusing_damage(name: str, kind: str, cure: str = "Fetch it again.") -> Iterator[None]:
    """Explains a library's failure to read a file. Damage can lead to any kind of exception."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = str(error)[:100]
        raise UserError(f"{name}: Not {kind} that can be read ({cause!r}). {cure}") from None


def gunzip(stream: IO[Any], name: str) -> IO[Any]:
    """Returns the unpacked stream, after a first pass that refuses a truncated file or a bomb."""
    unpacked: Any = gzip.GzipFile(fileobj=stream, mode="rb")
    with refusing_damage(name, "a gzip file"):
        while unpacked.read(2**20):
            check_unpacked(unpacked.tell(), stream.tell(), name)
        unpacked.seek(0)
    return unpacked
