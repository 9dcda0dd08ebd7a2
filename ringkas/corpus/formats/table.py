"""Finds the header of a CSV file or worksheet, and turns the rows below it into records."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ringkas.corpus.columns import (
    Row,
    check_columns,
    fields_named,
    mentioned_names,
    no_body,
    no_such_column,
    normalize_name,
    ranked_columns,
)
from ringkas.corpus.formats.streams import Records
from ringkas.corpus.options import Options
from ringkas.errors import UserError

HEADER_WITHIN = 30  # Rows that are not empty.
_MAX_COLUMNS = 16_384

# How databases, pandas, R, spreadsheets and Scopus write a missing value.
_NULL = r"NULL|null|\\N|NaN|nan|None|<NA>|NA|N/A|n/a|#N/A|\[No abstract available\]"
_IS_NULL = re.compile(_NULL)
_NUMBER = re.compile(r"[\d.,]+")
_FLOAT_ID = re.compile(r"\d+\.0")
# What a spreadsheet would run, or we would read as something else, goes behind an apostrophe.
_GUARDED = re.compile(rf"'*+(\s*+[-=+@＝＋－＠]|[\t\r]|(\s++|{_NULL}|\d++\.0)\Z)")
_logger = logging.getLogger(__name__)


def escape_cell(text: str) -> str:
    return "'" + text if _GUARDED.match(text) else text


def find_header(rows: Sequence[Sequence[Any]], options: Options) -> tuple[int, int]:
    """Returns the index and score of the row that names the most fields. 0 means no header."""
    best, widest = (0, 0), 1
    named = {each for _, name in options.columns for each in mentioned_names(name)}
    for index, row in enumerate(rows):
        filled = {at: str(cell) for at, cell in enumerate(row[:_MAX_COLUMNS], 1) if is_filled(cell)}
        names, width = list(filled.values()), max(filled, default=0)
        fields = fields_named(names, options)
        score = len(fields) + ("article" in fields)
        # A value can look like a name, such as `Article` in a column of document types.
        is_data = len(fields) == 1 and 1 < widest >= width
        if len(fields) < (3 if index else 2) and named.isdisjoint(map(normalize_name, names)):
            is_data |= any(map(_is_sentence, names))
            is_data |= widest > 1 and any(map(_NUMBER.fullmatch, names))
        if score > best[1] and not is_data:
            best = (index, score)
        widest = max(widest, width if len(names) > 1 else 1)
    return best


def no_header(rows: Sequence[Sequence[Any]], options: Options, name: str) -> UserError:
    filled = [[str(cell) for cell in row[:_MAX_COLUMNS] if is_filled(cell)] for row in rows]
    widest = max(map(len, filled))
    # An index column may have no name, so the header may have one cell fewer than the data.
    names = next(row for row in filled if len(row) >= max(min(widest, 2), widest - 1))
    is_named = dict(options.columns).get("article")
    error = no_such_column("article", options, names) if is_named else no_body(names, True)
    return UserError(f"{name}: {error} A header row must name the columns.")


def records(
    rows: Iterable[tuple[str, Sequence[Any]]], options: Options, *, crlf: bool, is_grid: bool
) -> Records:
    """Yields a record for each row after the header. Only in a grid may a row be wider than it."""
    rows = iter(rows)
    place, header = next(rows)
    try:
        names = _names(header, options)
        check_columns(names, options, True)
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
    ids = ranked_columns(names, options)["id"]
    nulls: dict[str, str] = {}
    for place, row in rows:
        if not any(map(is_filled, row)) or _repeats(row, header):
            continue
        record = Row.fromkeys(names)
        for index, cell in enumerate(row):
            if not is_filled(cell):
                continue
            if index >= len(names) and not is_grid:
                raise UserError(
                    f"{place}: The row has {len(row):,} cells, and the header {len(names)}. Put "
                    "a cell that holds the separator in double quotes."
                )
            column = names[index] if index < len(names) else f"column {index + 1}"
            if isinstance(cell, str):
                if _IS_NULL.fullmatch(cell):
                    nulls.setdefault(cell, place)
                    continue
                if column in ids and _FLOAT_ID.fullmatch(cell):
                    cell = cell.removesuffix(".0")
                elif cell[0] == "'" and _GUARDED.match(cell):
                    cell = cell[1:]
                cell = cell.replace("\r\n", "\n") if crlf else cell
            record[column] = cell
        yield place, Row(record)
    for word, place in nulls.items():
        _logger.warning("%s: Here and below, a cell that says %r is read as empty.", place, word)


def is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and (not cell or cell.isspace()))


def _is_sentence(cell: str) -> bool:
    words = len(cell.split())
    return words > 15 or (words > 3 and cell.rstrip().endswith(".")) or "。" in cell


def _names(header: Sequence[Any], options: Options) -> tuple[str, ...]:
    if len(header) > _MAX_COLUMNS:
        raise UserError(f"The header is over the limit of {_MAX_COLUMNS:,} columns. Remove some.")
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(cell).strip() if is_filled(cell) else f"column {number}"
        if name in names and fields_named([name], options):
            raise UserError(f"Two columns are named {name[:60]!r}. Rename or remove one.")
        names[f"{name} (column {number})" if name in names else name] = None
    return tuple(names)


def _repeats(row: Sequence[Any], header: Sequence[Any]) -> bool:
    """Whether a row repeats the header, as in files that were concatenated."""
    return len(row) == len(header) > 1 and all(
        normalize_name(str(one)) == normalize_name(str(other))
        for one, other in zip(row, header, strict=True)
    )
