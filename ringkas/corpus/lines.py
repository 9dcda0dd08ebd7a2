"""Reads predictions and references as papers publish them: two files with one text on each line."""

import sys
from typing import Any

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.formats import plain_text
from ringkas.corpus.list_cells import SeparatorDetector, split
from ringkas.corpus.options import Options
from ringkas.corpus.sources import read_lines
from ringkas.errors import UserError
from ringkas.text import detect_language

_SAMPLE_LINES = 100


def read_line_pairs(
    predictions: str, references: str, field: str, options: Options
) -> tuple[list[Article], list[Article]]:
    """Returns each file's lines as that `field` of an article, whose id is the line's number.

    A blank line is an empty text, unless only blank lines follow it in both files.
    """
    names = predictions, references
    sides = [_lines(name, options) for name in names]
    count = max((number for x in sides for number, line in enumerate(x, 1) if line), default=0)
    if min(map(len, sides)) < count:
        raise UserError(
            f"{predictions} has {len(sides[0]):,} lines, and {references} has {len(sides[1]):,}. "
            "Give each text one line in both, and leave the line of an empty text blank."
        )
    language = options.language or detect_language(" ".join(sides[1][:_SAMPLE_LINES]))

    def articles(name: str, lines: list[str]) -> list[Article]:
        values: list[Any] = _phrases(name, lines, options) if field == "keyphrases" else lines
        return [Article(str(i), language, **{field: x}) for i, x in enumerate(values[:count], 1)]

    return articles(predictions, sides[0]), articles(references, sides[1])


def _lines(name: str, options: Options) -> list[str]:
    if name == "-":
        records = plain_text.read_lines(sys.stdin.buffer, "standard input", options)
        return [record["article"] for _, record in records]
    if not (path := epath.Path(name)).exists() or path.is_dir():
        raise UserError(f"{name} is not a file. Check the path.")
    return [record["article"] for _, record in read_lines(path, options)]


def _phrases(name: str, lines: list[str], options: Options) -> list[tuple[str, ...]]:
    if separator := options.keyphrase_separator:
        parts = (line.split(separator) for line in lines)
    else:
        detector = SeparatorDetector()
        for line in lines:
            detector.add(line)
        pattern = detector.choose(name)
        parts = (split(line, pattern) for line in lines)
    return [tuple(filter(None, map(str.strip, phrases))) for phrases in parts]
