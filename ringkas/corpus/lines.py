"""Reads predictions and references as papers publish them: files with one text on each line."""

from collections.abc import Sequence
from typing import Any

from ringkas.corpus.article import Article
from ringkas.corpus.list_cells import SeparatorDetector, named_separator, split
from ringkas.corpus.options import Options
from ringkas.corpus.sources import find_sources
from ringkas.errors import UserError
from ringkas.text import detect_language

_SAMPLE_LINES = 100


def read_aligned_lines(
    names: Sequence[str], field: str, options: Options, count: int | None = None
) -> list[list[Article]]:
    """Returns each file's lines as that `field` of an article, whose id is the line's number.

    A blank line is an empty text, unless only blank lines follow it in all the files. The last
    file, a reference, gives the language. `count` is the number of articles, if that is known.
    """
    files = [_lines(name, options) for name in names]
    filled = max((number for x in files for number, line in enumerate(x, 1) if line), default=0)
    sizes = [f"{name} has {len(x):,} lines" for name, x in zip(names, files, strict=True)]
    sizes += [f"there are {count:,} articles"] if count else []
    count = count or filled
    if not filled <= count <= min(map(len, files)):
        raise UserError(
            f"{', and '.join(sizes)}. Give each text one line in every file, and leave the line "
            "of an empty text blank."
        )
    language = options.language or detect_language(" ".join(files[-1][:_SAMPLE_LINES]))

    def articles(name: str, lines: list[str]) -> list[Article]:
        values: list[Any] = _phrases(name, lines, options) if field in options.lists else lines
        numbered = enumerate(values[:count], 1)
        return [Article(str(i), language).with_values({field: x}) for i, x in numbered]

    return list(map(articles, names, files))


def _lines(name: str, options: Options) -> list[str]:
    [source] = find_sources(name, input_format="source")
    return [record["article"] for _, record in source.records(options)]


def _phrases(name: str, lines: list[str], options: Options) -> list[tuple[str, ...]]:
    given = options.keyphrase_separator
    separator = named_separator(given) if given else SeparatorDetector(lines).choose(name)
    return [tuple(filter(None, split(line, separator, hashtags=not given))) for line in lines]
