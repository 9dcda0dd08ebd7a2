"""Parses a list that was saved in one cell: in brackets, or joined by a separator."""

import ast
import collections
import csv
import json
import logging
import re
import warnings
from collections.abc import Iterable
from typing import Any

import regex

from ringkas.errors import UserError

# Each with its forms in Chinese, Japanese and the Arabic script.
_MARKS = {";": ";；؛", "|": "|｜", "\n": "\n", ",": ",，、،"}
_PATTERNS = {name: re.compile(f"[{marks}]") for name, marks in _MARKS.items()}
_COMMA_OUTSIDE_NUMBERS = re.compile(r"[，、،]|(?<!\d),|,(?!\d)")
_TIGHT_COMMA = re.compile(r"(?<!\d),\S|,[^\s\d]")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy prints no commas, and Python would read its strings as one.
_PYTHON_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_QUOTED}|None|nan|[\d.]++)[\s,]*+)*+[\])}}]")
_PYTHON_ITEM = re.compile(rf"{_QUOTED}|[\d.]+")
_R_ITEM = re.compile(rf"(?:(?:[\w.]++|`[^`]*+`)\s*+=\s*+)?({_QUOTED}|\d[\d.]*+|NA\w*+|NULL)L?")
_R_VECTOR = re.compile(rf"(?:list\()?+(?:c\()?+\s*+(?:{_R_ITEM.pattern}[\s,]*+)*+\)\)?")
_HASHTAG = re.compile(r"[#＃](?!\d+\b)\w")
_HASH = re.compile(r"[#＃]")
_AROUND_HASHTAG = "".join(_MARKS.values()) + " \t\r\xa0\u3000"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_SPACED_IDEOGRAPHS = regex.compile(rf"{_UNSPACED}\s++(?:\S++\s++)?{_UNSPACED}")
# Among Chinese tags, `Apple Watch` and `iPhone 15` are each one.
_SPACE_BETWEEN_TAGS = re.compile(r"\s++(?![A-Z][a-z]|\d++\b)|(?<![A-Za-z\s])\s++")
_STRAY = 10  # A separator that is this many times rarer than another is part of a phrase.


class RVector(list[str]):
    """The items of `c("a", "b")`. In such a column, R writes a list of one as its bare item."""


def parse_list(cell: str) -> list[Any] | str:
    """Returns the items of a JSON, Python, R or PostgreSQL list, or else the cell's text."""
    text = cell.strip()
    if text.startswith('"') and _PYTHON_LIST.fullmatch(f"[{text}]") and text.endswith('"'):
        text = f"[{text}]"  # Each phrase is in quotes.
    if text in ("character(0)", "logical(0)", "NA_character_", "list(character(0))"):
        return RVector()
    is_r = text.startswith(("c(", "list("))
    if not is_r and not text.startswith(("[", "{", "('", '("')):
        return text or []
    try:
        if isinstance(items := json.loads(text), list):
            return items
    except (ValueError, RecursionError):
        pass
    try:
        if _PYTHON_LIST.fullmatch(text):
            return _unquoted(_PYTHON_ITEM.findall(text))
        if is_r and _R_VECTOR.fullmatch(text):
            items = _R_ITEM.findall(text)
            return RVector(_unquoted(item for item in items if item[0] != "N"))
        if re.fullmatch(r"\{[^{}:]*\}", text):
            return next(csv.reader([text[1:-1]], skipinitialspace=True, escapechar="\\"))
    except (ValueError, SyntaxError, csv.Error):
        pass
    if re.match(r"""[\[{]\s*['"\[{]|(?:list\(|c\()+\\?\"""", text):
        raise UserError(
            f"The list {text[:40]!r} is cut short or malformed. Write it as "
            '["one", "two"], or as one; two.'
        )
    return text[1:-1] if re.fullmatch(r"\[[^\[\]]*\]", text) else text


def _unquoted(items: Iterable[str]) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # Unknown escapes would warn.
        return [ast.literal_eval(item) if item[0] in "'\"" else item for item in items]


class SeparatorDetector:
    """Counts the separators in a file's keyphrase cells, to choose one for the whole file."""

    def __init__(self, cells: Iterable[str] = ()) -> None:
        self._cells: collections.Counter[frozenset[str]] = collections.Counter()
        self._examples: dict[frozenset[str], str] = {}
        self._lone_commas = 0
        self._tight_commas = False
        self._unseparated_words = 0  # In the cells without a separator.
        self._has_spaced_ideographs = False
        for cell in cells:
            self.add(cell)

    def add(self, cell: str) -> None:
        if _hashtags(cell):
            return
        marks = frozenset(name for name, pattern in _PATTERNS.items() if pattern.search(cell))
        self._cells[marks] += 1
        if " " not in self._examples.setdefault(marks, cell[:60]) and not marks:
            self._examples[marks] = cell[:60]
        if marks == {","}:
            self._lone_commas += len(_PATTERNS[","].findall(cell))
        if not marks:
            self._unseparated_words += len(cell.split())
            self._has_spaced_ideographs |= bool(_SPACED_IDEOGRAPHS.search(cell))
        self._tight_commas = self._tight_commas or bool(_TIGHT_COMMA.search(cell))

    def choose(self, source: str) -> re.Pattern[str]:
        """Returns the separator. A comma needs more evidence, as phrases often contain one."""
        if self._has_spaced_ideographs and self._is_unseparated():
            return re.compile(f"[{''.join(_MARKS.values())}]|{_SPACE_BETWEEN_TAGS.pattern}")
        best, rival, *_ = sorted(";|\n", key=lambda mark: -self._count(mark, without=""))
        cells = self._count(best, without="")
        if "\n" in (best, rival) and cells == self._count(rival, without=""):
            rival = ""  # A line break after the separator is layout.
        if self._count(",", without=best) >= _STRAY * cells:
            best, rival = ",", best
        elif self._lone_commas > cells:
            raise self._ambiguous(source, best, ",")
        elif rival and (
            self._count(rival, without="") == cells
            or _STRAY * self._count(rival, without=best) > cells
        ):
            raise self._ambiguous(source, best, rival)
        if unsplit := [marks for marks in self._cells if marks and best not in marks]:
            example, count = self._examples[unsplit[0]], sum(self._cells[m] for m in unsplit)
            logging.getLogger(__name__).warning(
                f"{source}: Keyphrases are split at {best!r}, so a cell such as {example!r} is one "
                f"keyphrase ({count} in all). --keyphrase-separator chooses another."
            )
        # Where a space follows every other comma, `1,5 juta` is a number.
        spaced = best == "," and not self._tight_commas
        return _COMMA_OUTSIDE_NUMBERS if spaced else _PATTERNS[best]

    def check_spaces(self, source: str) -> None:
        """Refuses cells that have no separator, and more words than one keyphrase mostly has."""
        cells = self._cells[frozenset()]
        if not cells or self._has_spaced_ideographs or not self._is_unseparated():
            return
        words = self._unseparated_words / cells
        question = (
            f"{source}: A cell such as {self._examples[frozenset()]!r} could be one keyphrase, or "
            "several joined by spaces. Say which: --keyphrase-separator ';' keeps it whole, and "
            "--keyphrase-separator ' ' splits it (in gin, KEYPHRASE_SEPARATOR)."
        )
        if words >= (2.5 if cells > 1 else 4):
            raise UserError(question)
        if words >= 2 and cells > 1:
            logging.getLogger(__name__).warning("%s It is read as one.", question)

    def _is_unseparated(self) -> bool:
        """Whether nearly all cells have none of the separators."""
        cells = self._cells[frozenset()]
        return cells >= _STRAY * (self._cells.total() - cells)

    def _count(self, mark: str, without: str) -> int:
        return sum(n for marks, n in self._cells.items() if mark in marks and without not in marks)

    def _ambiguous(self, source: str, one: str, other: str) -> UserError:
        examples = dict.fromkeys(
            repr(self._examples[min((m for m in self._examples if mark in m), key=len)])
            for mark in (one, other)
        )
        return UserError(
            f"{source}: The keyphrases could be joined by {one!r} or by {other!r}, as in "
            f"{' and '.join(examples)}. Choose with --keyphrase-separator (in gin, "
            "KEYPHRASE_SEPARATOR)."
        )


def named_separator(text: str) -> re.Pattern[str]:
    """Returns the pattern of the separator that a user named. A space is any white space."""
    return re.compile(r"\s+" if text == " " else re.escape(text))


def split_unseparated(cell: str) -> list[str]:
    """Splits hashtags, or Chinese or Japanese tags at their spaces. Other text is one phrase."""
    if _SPACED_IDEOGRAPHS.search(cell) and not _hashtags(cell):
        return _SPACE_BETWEEN_TAGS.split(cell)
    return _hashtags(cell) or [cell]


def split(cell: str, separator: re.Pattern[str], *, hashtags: bool = True) -> list[str]:
    tags = _hashtags(cell) if hashtags else []
    return tags or [phrase.strip() for phrase in separator.split(cell)]


def _hashtags(cell: str) -> list[str]:
    """Returns the tags of a cell that has only hashtags, such as `#rain #roads` or `#暴雨#`."""
    if not _HASHTAG.match(cell):
        return []
    tags = [tag for part in _HASH.split(cell) if (tag := part.strip(_AROUND_HASHTAG))]
    has_other_tags = any(pattern.search(tag) for tag in tags for pattern in _PATTERNS.values())
    return [] if has_other_tags else tags
