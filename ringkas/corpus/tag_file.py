"""Reads a newsroom's lists of tags and of spellings to merge: text, a table, or JSON."""

import contextlib
import csv
import json
import logging
import re
from collections.abc import Iterable, Iterator

import regex
from etils import epath

from ringkas.corpus.columns import fields_named, normalize_name, quote_names
from ringkas.corpus.formats.delimited import sniff
from ringkas.corpus.markup import html_to_text
from ringkas.corpus.options import Options
from ringkas.errors import UserError
from ringkas.files import open_binary

MOST_BYTES = 16 * 2**20
MOST_TAGS = 100_000
_JSON = (".json", ".jsonl")
_TABLES = (".csv", ".tsv")
_SEVERAL_TAGS = re.compile(r"\||; |,[^,]+,")
_HEADER_WITHIN = 10
_TITLE = re.compile(r"\b(?:tags|tag list|keywords|keyphrases)\b", re.IGNORECASE)
_CURE = "Save it as UTF-8 text with one tag on each line."
_MERGE_CURE = "Save it as UTF-8 text, with lines such as: wanted tag = other spelling = another"
# The names in the header of a file of spellings, in the singular.
_WANTED = frozenset({"tag", "to", "new", "wanted", "preferred", "canonical", "keyword"})
_OTHERS = frozenset({"from", "old", "other", "variant", "alia", "aliase", "synonym", "spelling"})
_SEPARATORS = "\t=;|＝；"  # Unlike a comma, these are hardly ever part of a tag.
_COMMA = r"[，、،]|,(?!(?<=\d,)\d{3}\b)"  # Not the one in 1,000.
_QUOTED = rf'(?<=(?:^|[{_SEPARATORS},]) *+)"(?:[^"]|"")*+"(*SKIP)(*FAIL)'
_ENTITY = r"&(?:amp|quot|apos|nbsp|#\d+);(*SKIP)(*FAIL)"
_UNQUOTED_SEPARATOR = regex.compile(rf"{_QUOTED}|{_ENTITY}|[{_SEPARATORS}]")
_UNQUOTED_COMMA = regex.compile(rf"{_QUOTED}|{_COMMA}")
_LIST_IN_CELL = re.compile("[;|；]")
_ARROW = re.compile(r"[-=]>|<[-=]|[→←⇒]")
_logger = logging.getLogger(__name__)


def checked_tags(tags: Iterable[str], may_be_empty: bool = False) -> list[str]:
    """Returns the distinct tags, and refuses an empty or overlong list."""
    if isinstance(tags, str):
        raise UserError(
            "tags must be a list of strings. To read a file, use ringkas.corpus.read_tags."
        )
    distinct: dict[str, None] = {}
    for tag in filter(None, map(str.strip, tags)):
        distinct[tag] = None
        if len(distinct) > MOST_TAGS:
            raise UserError(f"There are over {MOST_TAGS:,} tags, the limit. Drop the rarest.")
    if not distinct and not may_be_empty:
        raise UserError("The list of tags is empty. Write one tag on each line.")
    return list(distinct)


def read_tags(path: epath.PathLike) -> list[str]:
    with _text_of(path, "list of tags", _CURE) as (text, suffix):
        if suffix in _JSON:
            tags = json.loads(text)
            if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
                raise ValueError("it is not one JSON list of strings")
        else:
            tags = _column(text, str(path), is_table=suffix in _TABLES)
            if joined := next(filter(_SEVERAL_TAGS.search, tags), None):
                notice = "%s: %r is read as one tag. Put each tag on a line of its own."
                _logger.warning(notice, path, joined.strip()[:60])
    return [tag for each in tags if (tag := _tidy(each))]


def read_merges(path: epath.PathLike) -> dict[str, str]:
    """Returns the wanted spelling of each other one. A row has a tag, and then its others.

    A header such as `from,to` may put the wanted spelling in another column.
    """
    with _text_of(path, "list of spellings", _MERGE_CURE) as (text, suffix):
        if suffix in _JSON:
            merges = json.loads(text)
            if not isinstance(merges, dict) or not all(isinstance(x, str) for x in merges.values()):
                raise ValueError("it is not one JSON object from each spelling to the wanted one")
            return merges
        merges = {}
        for wanted, *others in _spellings(text, str(path), is_table=suffix in _TABLES):
            if not wanted:
                raise ValueError(f"the row of {max(others, default='')!r} has no wanted spelling")
            for other in filter(None, others):
                if merges.setdefault(other, wanted) != wanted:
                    raise ValueError(f"{other!r} stands with both {merges[other]!r} and {wanted!r}")
        if not merges:
            raise ValueError("no line has two spellings")
        return merges


def _spellings(text: str, file: str, is_table: bool) -> list[list[str]]:
    """Returns the rows of two or more spellings, with the wanted one first."""
    lines = [line for line in text.splitlines(keepends=True) if not line.startswith("# ")]
    delimiter = max("\t=;|,", key=lambda mark: sum(mark in line for line in lines))
    is_table = is_table and delimiter != "="
    table = _table_rows(lines, delimiter) if is_table else _typed_rows(lines)
    rows = [[_tidy(cell) for cell in row] for row in table]
    rows = _by_header([row for row in rows if any(row)], file)
    if is_table:
        rows = [[wanted, *_listed(others, file)] for wanted, *others in rows]
    if alone := [max(row) for row in rows if sum(map(bool, row)) == 1]:
        notice = "%s: Lines that merge nothing, as no = separates two spellings: %d, such as %r."
        _logger.warning(notice, file, len(alone), alone[-1][:60])
    return [row for row in rows if sum(map(bool, row)) > 1]


def _table_rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Yields the rows of a spreadsheet's file, in which some lines may have been typed."""
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        is_typed = len(row) == 1 or (row and " = " in row[0])
        yield _typed_cells(delimiter.join(row), commas_separate=True) if is_typed else row


def _typed_rows(lines: list[str]) -> list[list[str]]:
    # One line of commas may be a title, but several show that commas separate here.
    commas_separate = sum(map(_has_only_commas, lines)) > 1
    return [_typed_cells(line.strip("\r\n"), commas_separate) for line in lines]


def _typed_cells(line: str, commas_separate: bool) -> list[str]:
    """Splits a line at whichever separators it has. Refuses one that can be read in two ways."""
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


def _has_only_commas(line: str) -> bool:
    return bool(_UNQUOTED_COMMA.search(line)) and not _UNQUOTED_SEPARATOR.search(line)


def _listed(cells: list[str], file: str) -> list[str]:
    """Returns the spellings in a row's cells. A cell may list several."""
    spellings = [part.strip() for cell in cells for part in _LIST_IN_CELL.split(cell)]
    for spelling in (each for each in spellings if ", " in each):
        _logger.warning("%s: %r is read as one spelling. Put | between several.", file, spelling)
    return spellings


def _by_header(rows: list[list[str]], file: str) -> list[list[str]]:
    """Applies a header, if there is one: drops it, a title above it and columns such as `count`."""
    for index, cells in enumerate(rows[:_HEADER_WITHIN]):
        header = [normalize_name(cell).rstrip("s0123456789") for cell in cells]
        if not _WANTED.isdisjoint(header) and not _OTHERS.isdisjoint(header):
            break
        if index and sum(map(bool, cells)) > 1:  # Only a first line may be a title with a comma.
            return rows
    else:
        return rows
    wanted = [name in _WANTED for name in header].index(True)
    unread = {i for i, name in enumerate(header) if name and name not in _OTHERS}
    if skipped := [cells[i] for i in sorted(unread - {wanted})]:
        notice = "%s: Skipped %s. Head a column `alias` to read it."
        _logger.warning(notice, file, quote_names(skipped))
    if titles := [" ".join(row) for row in rows[:index] if sum(map(bool, row)) > 1]:
        _logger.warning("%s: %r, above the header, is read as a title.", file, titles[0][:60])
    return [
        [row[wanted] if wanted < len(row) else ""]
        + [cell for i, cell in enumerate(row) if i not in unread]
        for row in rows[index + 1 :]
    ]


def _tidy(tag: str) -> str:
    return " ".join(html_to_text(tag).split())


@contextlib.contextmanager
def _text_of(path: epath.PathLike, kind: str, cure: str) -> Iterator[tuple[str, str]]:
    """Yields a file's text and suffix, and explains why the block could not parse it."""
    file = epath.Path(path)
    with open_binary(file) as stream:
        data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise UserError(f"{path} is over the limit of {MOST_BYTES // 2**20} MiB for a tag list.")
    try:
        text = data.decode("utf-8-sig")
        if "\0" in text:
            raise ValueError("it holds zero bytes")
        yield text, file.suffix.lower()
    except (ValueError, RecursionError, csv.Error) as error:
        raise UserError(f"{path} is no {kind} ({error}). {cure}") from None


def _column(text: str, name: str, is_table: bool) -> list[str]:
    """Returns the cells under a header such as `tag`, or else those of the only column."""
    if not (lines := [line for line in text.splitlines(keepends=True) if line.strip()]):
        return []
    delimiter, header = sniff(lines[:_HEADER_WITHIN], _find_header, "\t")
    # In a text file, quotes and commas belong to the tags unless a header has several cells.
    delimiter = delimiter if is_table or header is not None else "\t"
    quote = '"' if is_table or delimiter != "\t" else None
    rows = list(csv.reader(lines[header:], delimiter=delimiter, quotechar=quote))
    if header is not None and len(rows[0]) > 1:
        column = min(range(len(rows[0])), key=lambda index: _header_rank(rows[0][index]))
        return [row[column] for row in rows[1:] if len(row) > column]
    rows = [[cell for cell in row if cell.strip()] for row in rows]
    wide = sum(len(row) > 1 for row in rows)
    if wide > (0 if delimiter == "\t" else len(rows) // 2):
        raise ValueError("it has several cells in a row, and no column is headed 'tag'")
    # A tag may hold a comma that no one put in quotes.
    tags = [delimiter.join(row) for row in rows if row]
    if header is not None:
        if header:
            _logger.warning("%s: The rows above %r are read as a title.", name, tags[0].strip())
        return tags[1:]
    if tags and _TITLE.search(tags[0]):
        notice = "%s: The first line, %r, is read as a tag. If it is a title, add `tag` below it."
        _logger.warning(notice, name, tags[0][:60])
    return tags


def _find_header(rows: list[list[str]]) -> tuple[int, int]:
    """Returns the widest row with a header's name, and of those the last: `Tags` may be a title."""
    found = [
        (len(row), index)
        for index, row in enumerate(rows)
        # Alone and further down, `name` or `label` is more likely a tag.
        if min(map(_header_rank, row), default=2) < (2 if len(row) > 1 or not index else 1)
    ]
    width, index = max(found, default=(0, 0))
    return index, width


def _header_rank(cell: str) -> int:
    """Returns 0 for a name such as `tag`, 1 for one such as `name`, and 2 for any other cell."""
    if fields_named([cell], Options()) == {"keyphrases"} or normalize_name(cell) == "tagname":
        return 0
    return 1 if normalize_name(cell) in ("name", "label", "term") else 2
