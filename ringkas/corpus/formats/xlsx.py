"""Excel workbooks: every visible sheet that has a header."""

import functools
import itertools
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from ringkas.corpus.columns import fields_named, quote_names
from ringkas.corpus.formats import table
from ringkas.corpus.formats.streams import Records, check_unpacked, refusing_damage
from ringkas.corpus.options import Options
from ringkas.errors import UserError

_MAX_UNPACKED = 2**30  # A workbook's texts are all held in memory.
_CELL_BYTES = 64
_MAX_ROWS = 2**20  # Excel's own limit.


def read(stream: IO[Any], name: str, options: Options) -> Records:
    with refusing_damage(name, "a workbook", "Save it again as .xlsx, without a password."):
        yield from _records(stream, name, options)


def _records(stream: IO[Any], name: str, options: Options) -> Records:
    parts = zipfile.ZipFile(stream).infolist()
    packed, unpacked = stream.seek(0, 2), sum(part.file_size for part in parts)
    check_unpacked(unpacked, packed, name, always=4 * 2**20)
    if unpacked > _MAX_UNPACKED:
        raise UserError(f"{name} unpacks to over 1 GiB, which is the limit. Save it as CSV.")

    book = functools.cache(functools.partial(_open, stream))
    tables, others, refusal = [], [], None
    for sheet in book(False).worksheets:
        rows = _rows(book, sheet.title, name, packed)
        head = list(itertools.islice(rows, table.HEADER_WITHIN))
        if not head:
            continue
        cells = [row for _, row in head]
        index, score = table.find_header(cells, options)
        has_body = "article" in fields_named(map(str, cells[index]), options)
        if sheet.sheet_state == "visible" and score and (has_body or not options.require_body):
            tables.append(itertools.chain(head[index:], rows))
        else:
            others.append(sheet.title)
            refusal = refusal or table.no_header(cells[index : index + 5], options, name)
    if refusal and not tables:
        raise refusal
    if others:
        logging.getLogger(__name__).warning(
            "%s: Sheets not read, being hidden or without a body: %s.", name, quote_names(others)
        )
    for each in tables:
        yield from table.records(each, options, crlf=True, is_grid=True)


def _open(stream: IO[Any], results: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # It warns of styles that it lacks.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state a size that would cut the table short.
    return book


def _rows(
    book: Callable[[bool], Any], title: str, name: str, packed: int
) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yields the filled rows. A formula gives its saved result, or else its own text."""
    from openpyxl.utils.escape import unescape

    results, size = None, 0
    for number, cells in enumerate(book(False)[title].iter_rows(), 1):
        if number > _MAX_ROWS:
            raise UserError(f"{name} has rows beyond Excel's last. Save it again as .xlsx.")
        row = [cell.value for cell in cells]
        if any(cell.data_type == "f" for cell in cells):
            results = results or enumerate(book(True)[title].iter_rows(), 1)
            saved = next(each for at, each in results if at == number)
            row = [
                own if new.value is None and new.data_type != "str" else new.value
                for own, new in zip(row, saved, strict=True)
            ]
        # Any number of cells can point to one long text, and a far cell implies all before it.
        size += sum(len(value) if isinstance(value, str) else _CELL_BYTES for value in row)
        check_unpacked(size, packed, name)
        if any(map(table.is_filled, row)):
            yield (
                f"{name}, sheet {title!r}, row {number}",
                [unescape(str(v)) if isinstance(v, str | bool) else v for v in row],
            )
