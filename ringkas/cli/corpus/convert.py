"""`ringkas corpus convert`."""

import argparse
import sys
from collections.abc import Sequence

from ringkas.cli.reading_flags import add_field_flag, add_reading_flags, keyword_arguments
from ringkas.corpus import convert_corpus


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, a folder, or - for standard input")
    add(
        "--output",
        metavar="FILE",
        help=".jsonl, .csv, .tsv or .parquet, perhaps with .gz (default: standard output)",
    )
    add("--input-format", metavar="SUFFIX", help="such as csv or txt (default: an input's own)")
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add("--remove-tag-lists", action="store_true", help="the article's own tags at a body's end")
    add("--remove-openings", action="store_true", help="the title or summary at a body's start")
    add("--remove-datelines", action="store_true", help="such as 'Liputan6.com, Jakarta - '")
    add("--remove-baca-juga", action="store_true", help="the blocks of links to other articles")
    add(
        "--lipkey-filters",
        action="store_true",
        help="drop articles with a keyphrase over 6 words, a body under 15 or a summary under 5",
    )
    add_field_flag(parser)
    add_reading_flags(parser)
    flags = parser.parse_intermixed_args(argv)
    counts = convert_corpus(**keyword_arguments(flags))
    rows = {"read": counts.read}
    rows |= {f"had {name} removed": count for name, count in counts.cleaned.items()}
    rows |= {f"dropped for {reason}": count for reason, count in counts.dropped.items()}
    for label, count in (rows | {"written": counts.written}).items():
        print(f"{count:>9,} {label}", file=sys.stderr)
