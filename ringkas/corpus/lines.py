"""Reads predictions and references as papers publish them: two files with one text on each line."""

from typing import Any

from ringkas.corpus.article import Article
from ringkas.corpus.list_cells import SeparatorDetector, named_separator, split
from ringkas.corpus.options import Options
from ringkas.corpus.sources import find_sources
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
    [source] = find_sources(name, input_format="source")
    return [record["article"] for _, record in source.records(options)]


def _phrases(name: str, lines: list[str], options: Options) -> list[tuple[str, ...]]:
    given = options.keyphrase_separator
    separator = named_separator(given) if given else SeparatorDetector(lines).choose(name)
    return [tuple(filter(None, split(line, separator, hashtags=not given))) for line in lines]
