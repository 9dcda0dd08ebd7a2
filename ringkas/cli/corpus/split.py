"""`ringkas corpus split`."""

import argparse
import datetime
import re
from collections.abc import Sequence

from ringkas.cli.reading_flags import add_field_flag, add_reading_flags, keyword_arguments
from ringkas.corpus import split_corpus
from ringkas.corpus.dates import DATE_ORDERS
from ringkas.corpus.sources import SPLITS
from ringkas.report import Table


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, a folder, or - for standard input")
    add("--output", required=True, metavar="DIR", help="a folder that holds no split yet")
    add("--format", default="jsonl", help="jsonl, csv, tsv or parquet (default: %(default)s)")
    add("--ratios", type=_ratios, help="of train, dev and test in a language (default: 80,10,10)")
    add("--seed", type=int, default=0, help="another number gives another split")
    add("--keep", metavar="CORPUS", help="an earlier split, whose articles keep their sides")
    add(
        "--near-duplicates",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="keep similar bodies on one side (the default), or only equal ones",
    )
    add("--keep-leaks", action="store_true", help="leave closing tag lists in the bodies")
    add("--by-date", action="store_true", help="the newest articles fill test, and the next dev")
    add("--dev-from", type=_day, metavar="YYYY-MM-DD", help="dev's first day, in place of ratios")
    add("--test-from", type=_day, metavar="YYYY-MM-DD", help="test's first day, likewise")
    add("--date-order", choices=DATE_ORDERS, help="for dates such as 01/02/2024")
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add_field_flag(parser)
    add_reading_flags(parser)
    flags = parser.parse_intermixed_args(argv)
    counts = split_corpus(**keyword_arguments(flags))
    rows = [[code, *(f"{row[split]:,}" for split in SPLITS)] for code, row in counts.items()]
    print(Table(["language", *SPLITS], rows).terminal())


def _ratios(text: str) -> list[float]:
    try:
        return [float(part) for part in re.split(r"[,/:]", text.replace("%", ""))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 80,10,10") from None


def _day(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day like 2024-01-31") from None
