"""Splits the lines of a file of spellings into cells, whichever separators its authors used."""

import csv
import re
from collections.abc import Iterator, Sequence

import regex

_SEPARATORS = "\t=;|＝；"  # Unlike a comma, these are hardly ever part of a tag.
_COMMA = r"[，、،]|,(?!(?<=\d,)\d{3}\b)"  # Not the one in 1,000.
_QUOTED = rf'(?<=(?:^|[{_SEPARATORS},]) *+)"(?:[^"]|"")*+"(*SKIP)(*FAIL)'
_ENTITY = r"&(?:amp|quot|apos|nbsp|#\d+);(*SKIP)(*FAIL)"
_UNQUOTED_SEPARATOR = regex.compile(rf"{_QUOTED}|{_ENTITY}|[{_SEPARATORS}]")
_UNQUOTED_COMMA = regex.compile(rf"{_QUOTED}|{_COMMA}")
_LIST_IN_CELL = re.compile("[;|；]")
_ARROW = re.compile(r"[-=]>|<[-=]|[→←⇒]")


def text_rows(lines: Sequence[str]) -> Iterator[list[str]]:
    """Yields each line's cells. Raises a ValueError for a line that can be read in two ways."""
    lines = [line.strip("\r\n") for line in lines]
    by_comma = sum(map(_has_only_commas, lines))
    for line in lines:
        # One line of commas may be a title, but several show that commas separate here.
        yield _cells(line, commas_separate=by_comma > 1)


def table_rows(lines: Sequence[str], delimiter: str) -> Iterator[list[str]]:
    """Yields the rows of a spreadsheet's file, in which some lines may have been typed."""
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        if len(row) == 1 or (row and " = " in row[0]):
            yield _cells(delimiter.join(row), commas_separate=True)
        else:
            yield row


def listed_in(cell: str) -> list[str]:
    """Returns the spellings in a table's cell, such as `bus; coach`."""
    return [part.strip() for part in _LIST_IN_CELL.split(cell)]


def _has_only_commas(line: str) -> bool:
    return bool(_UNQUOTED_COMMA.search(line)) and not _UNQUOTED_SEPARATOR.search(line)


def _cells(line: str, commas_separate: bool) -> list[str]:
    if arrow := _ARROW.search(line):
        raise ValueError(f"{arrow[0]} in {line[:60]!r} does not separate spellings")
    if _has_only_commas(line):
        return [_unquoted(cell) for cell in _UNQUOTED_COMMA.split(line)]
    cells = _UNQUOTED_SEPARATOR.split(line)
    # The first cell is one tag, which may be "Washington, D.C.".
    if any(map(_UNQUOTED_COMMA.search, cells if commas_separate else cells[1:])):
        raise ValueError(
            f"the comma in {line[:60]!r} may separate spellings or belong to one: write = in its "
            "place, or put that spelling in double quotes"
        )
    return [_unquoted(cell) for cell in cells]


def _unquoted(cell: str) -> str:
    text = cell.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"') if is_quoted else text
