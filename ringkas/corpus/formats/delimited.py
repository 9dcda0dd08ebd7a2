"""CSV and TSV. The delimiter is the one that makes a header of one of the first lines."""

import codecs
import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

from ringkas.corpus.formats import table
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    Lines,
    Records,
    check_values,
    join_chunks,
    read_chunks,
    too_long,
)
from ringkas.corpus.options import Options
from ringkas.errors import UserError

DELIMITERS = ",;\t|"
_LONGEST_HEADER = 100_000
_OPENING_QUOTE = re.compile(f'[{DELIMITERS}]"')
_SHORT_ROW = (
    "The row has fewer cells than the header. Here and below, the last ones count as empty. A cell "
    "that spans lines needs double quotes."
)
_SWALLOWED = (
    "A double quote joins lines that look like rows into one cell. If they are rows, put each "
    'cell in double quotes, and write each " within it as "".'
)


def read(stream: IO[Any], name: str, options: Options, likeliest: str = ",") -> Records:
    return parse(read_chunks(stream, name, options), name, options, likeliest)


def parse(chunks: Lines, name: str, options: Options, likeliest: str = ",") -> Records:
    numbered = join_chunks(chunks, name)
    head: list[tuple[int, str]] = []
    filled: list[int] = []
    in_cell = False  # A line within a quoted cell is no header, even if it says `Summary`.
    for number, line in numbered:
        if not in_cell and line.strip(',;|\t\r\n "'):
            filled.append(len(head))
        if line.count('"') % 2:
            in_cell = not in_cell and bool(_OPENING_QUOTE.search(line))
        if filled:
            head.append((number, line))
        if len(filled) == table.HEADER_WITHIN or len(line) > _LONGEST_HEADER or len(head) > 10**4:
            break
    if not filled:
        return
    first_lines = [head[i][1] for i in filled]
    delimiter, index = sniff(first_lines, lambda rows: table.find_header(rows, options), likeliest)
    if index is None:
        raise table.no_header([cells(line, delimiter) for line in first_lines[:5]], options, name)
    body = head[filled[index] :]
    yield from table.records(
        _rows(itertools.chain(body, numbered), delimiter, name),
        options,
        crlf=body[0][1].endswith("\r\n"),  # Whatever changed the line ends did so within cells too.
        is_grid=False,
    )


def sniff(
    lines: Sequence[str], find_header: Callable[[list[list[str]]], tuple[int, int]], likeliest: str
) -> tuple[str, int | None]:
    """Returns the delimiter and the header's index, given a file's first filled lines.

    `find_header` gives the index and score of the best row. If all score 0, the index is None and
    the delimiter is the one that gives the most cells. `csv.Sniffer` is misled by prose in cells.
    """
    rows = {each: [cells(line, each) for line in lines] for each in likeliest + DELIMITERS}
    headers = {each: find_header(rows[each]) for each in rows}
    delimiter = max(headers, key=lambda each: headers[each][1])
    if headers[delimiter][1]:
        return delimiter, headers[delimiter][0]
    return max(rows, key=lambda each: min(map(len, rows[each][-2:])) + len(rows[each][0])), None


def cells(line: str, delimiter: str) -> list[str]:
    """Splits one line by itself, to see whether it is a header."""
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))


def _rows(numbered: Lines, delimiter: str, name: str) -> Iterator[tuple[str, Sequence[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    held: list[tuple[int, str]] = []  # The lines of the row that is being read.
    put_back: collections.deque[tuple[int, str]] = collections.deque()
    size = width = 0

    def feed() -> Iterator[str]:
        nonlocal size
        while size <= MAX_RECORD_BYTES:
            if not (each := put_back.popleft() if put_back else next(numbered, None)):
                return
            held.append(each)
            size += len(each[1])
            check_values(each[1], delimiter, f"{name}, line {held[0][0]}")
            yield each[1]

    notices = table.Notices()
    while True:
        held.clear()
        size = 0
        try:
            row = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error:
            row = None
        place = f"{name}, line {held[0][0]}"
        lines = [line for _, line in held if line.strip()]
        is_sound = row is not None and len(row) == width and len(held) == 1
        # Much TSV has no quoting, and a text may well open with a quotation.
        if delimiter == "\t" and not is_sound and _are_whole_rows(lines, width):
            row = held[0][1].rstrip("\r\n").split("\t")
            put_back.extendleft(reversed(held[1:]))
        elif size > MAX_RECORD_BYTES:
            raise UserError(f"{too_long(place)} Is a double quote left open?")
        elif row is None:
            raise UserError(
                f"{place}: A quoted cell does not end where it should. Close it, and write "
                'each " within it as "". Or is the file cut short?'
            )
        elif delimiter == "\t" and any(_is_whole_row(line, width) for line in lines[1:]):
            notices.give(place, _SWALLOWED)
        width = width or len(row)
        if len(row) < width and any(map(table.is_filled, row)):
            notices.give(place, _SHORT_ROW)
        yield place, row


def _are_whole_rows(lines: Sequence[str], width: int) -> bool:
    """Whether lines are rows if quotes are plain text. With one column, any line would be."""
    if not lines or lines[0].count("\t") != width - 1 or (width == 1 and len(lines) > 1):
        return False
    return all(_is_whole_row(line, width) for line in lines[1:])


def _is_whole_row(line: str, width: int) -> bool:
    is_indented_text = line.startswith("\t") and "\t" not in line.strip()
    return line.count("\t") == width - 1 and not is_indented_text


def write(
    records: Iterable[dict[str, Any]], columns: Sequence[str], stream: IO[Any], delimiter: str = ","
) -> None:
    stream.write(("\ufeff" + delimiter.join(columns) + "\n").encode())  # Excel needs the BOM.
    text = codecs.getwriter("utf-8")(stream)
    # With every cell in quotes, a spreadsheet that expects another separator splits none.
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for record in records:
        writer.writerow(table.to_cell(record.get(column, "")) for column in columns)
