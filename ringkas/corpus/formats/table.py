"""Finds the header of a CSV file or worksheet, and turns the rows below it into records."""

import json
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
from ringkas.corpus.formats.streams import Records, at
from ringkas.corpus.options import Options
from ringkas.errors import UserError

HEADER_WITHIN = 30  # Rows that are not empty.
_MAX_COLUMNS = 16_384

# How databases, pandas, R, spreadsheets and Scopus write a missing value.
_NULL = r"NULL|null|\\N|NaN|nan|None|<NA>|NA|N/A|n/a|#N/A|\[No abstract available\]"
_IS_NULL = re.compile(_NULL)
_NUMBER = re.compile(r"[\d.,]+")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum|jumlah", re.IGNORECASE)
_FLOAT_ID = re.compile(r"\d+\.0")
# What a spreadsheet would run, or we would read as something else, goes behind an apostrophe.
_GUARDED = re.compile(rf"'*+(\s*+[-=+@＝＋－＠]|[\t\r]|(\s++|{_NULL}|\d++\.0)\Z)")


class Notices(set[str]):
    """Gives each notice once, at the first place that calls for it."""

    def give(self, place: str, notice: str) -> None:
        if notice not in self:
            self.add(notice)
            logging.getLogger(__name__).warning("%s: %s", place, notice)


def to_cell(value: Any) -> str:
    """Returns a value as a cell that no spreadsheet runs, and that is read back as it was."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if _GUARDED.match(value) else value


def find_header(rows: Sequence[Sequence[Any]], options: Options) -> tuple[int, int]:
    """Returns the index and score of the row that names the most fields. 0 means no header."""
    best, widest = (0, 0), 1
    named = {each for _, name in options.columns for each in mentioned_names(name)}
    for index, row in enumerate(rows):
        filled = {n: str(cell) for n, cell in enumerate(row[:_MAX_COLUMNS], 1) if is_filled(cell)}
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
    wanted = dict(options.columns).get("article")
    error = no_such_column("article", wanted, names) if wanted else no_body(names, is_table=True)
    return UserError(f"{name}: {error} A header row must name the columns.")


def records(
    rows: Iterable[tuple[str, Sequence[Any]]], options: Options, *, crlf: bool, is_grid: bool
) -> Records:
    """Yields a record for each row after the header. Only in a grid may a row be wider than it."""
    rows = iter(rows)
    place, header = next(rows)
    with at(place):
        names = _names(header, options)
        check_columns(names, options, is_table=True)
    ids = ranked_columns(names, options)["id"]
    notices = Notices()
    for place, row in rows:
        filled = {index: cell for index, cell in enumerate(row) if is_filled(cell)}
        if not filled or _repeats(row, header):
            continue
        if _is_total(list(filled.values())):
            notices.give(place, "Here and below, a row of totals is skipped.")
            continue
        if max(filled) >= len(names) and not is_grid:
            raise UserError(
                f"{place}: The row has {len(row):,} cells, and the header {len(names)}. Put "
                "a cell that holds the separator in double quotes."
            )
        record = Row(dict.fromkeys(names))
        for index, cell in filled.items():
            column = names[index] if index < len(names) else f"column {index + 1}"
            if not isinstance(cell, str):
                record[column] = cell
            elif _IS_NULL.fullmatch(cell):
                notices.give(place, f"Here and below, a cell that says {cell!r} is read as empty.")
            elif column in ids and _FLOAT_ID.fullmatch(cell):
                record[column] = cell.removesuffix(".0")
            else:
                text = cell[1:] if cell[0] == "'" and _GUARDED.match(cell) else cell
                record[column] = text.replace("\r\n", "\n") if crlf else text
        yield place, record


def is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and (not cell or cell.isspace()))


def _is_total(cells: Sequence[Any]) -> bool:
    """Whether a row's filled cells are a word such as `Total`, and then only numbers."""
    label, *others = cells
    if not others or not _TOTAL.fullmatch(str(label).strip()):
        return False
    return all(_NUMBER.fullmatch(str(cell).strip(" -%")) for cell in others)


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
