"""`ringkas score`: scores predictions against references."""

import argparse
import json
from collections.abc import Iterable, Sequence

from ringkas.cli.process import tune_process
from ringkas.cli.reading_flags import OneFile, add_reading_flags, reading_options
from ringkas.corpus import TARGET_FIELDS, Article, read_articles
from ringkas.corpus.leaks import without_tag_lists
from ringkas.corpus.lines import read_line_pairs
from ringkas.corpus.options import checked_options
from ringkas.errors import UserError
from ringkas.metrics import CONVENTIONS, signature
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL, EmbedTokens
from ringkas.metrics.grounding import UnsupportedShares
from ringkas.metrics.plain_output import read_predictions
from ringkas.metrics.rouge_f1 import TOKENISERS
from ringkas.metrics.scoring import average, average_by_language, score_each
from ringkas.report import format_table

# What fits across a terminal. --json has every score for every language.
_LANGUAGE_COLUMNS = (
    "summary/rouge1",
    "title/rouge1",
    "keyphrases/f1@m",
    "keyphrases/em_r@10",
    "keyphrases/ceiling",
)


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument("predictions", help="a file of predictions, or - for standard input")
    parser.add_argument(
        "--references",
        action=OneFile,
        required=True,
        metavar="FILE",
        help="the articles with the gold fields",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not tables")
    parser.add_argument(
        "--convention",
        default="lipkey",
        metavar="NAME",
        help=f"how keyphrase F1 is counted: {', '.join(CONVENTIONS)} (default: %(default)s)",
    )
    parser.add_argument("--stem-rouge", action="store_true", help="stem the words for ROUGE")
    parser.add_argument(
        "--no-title",
        action="store_true",
        help="the system read the body alone, so the title makes no keyphrase present",
    )
    parser.add_argument(
        "--rouge-tokeniser",
        default="ringkas",
        choices=TOKENISERS,
        help="rouge-score's keeps only a-z and digits, as in most papers (default: %(default)s)",
    )
    parser.add_argument(
        "--lines",
        choices=TARGET_FIELDS,
        help="read both files as plain text, with this field of one article on each line",
    )
    parser.add_argument(
        "--focus-coverage", action="store_true", help="add these two scores, which need BERT"
    )
    parser.add_argument(
        "--language", metavar="CODE", help="for references that name none (default: detect it)"
    )
    parser.add_argument(
        "--keep-leaks",
        action="store_true",
        help="leave closing tag lists in the references' bodies",
    )
    add_reading_flags(parser, "reading the references")
    flags = parser.parse_args(argv)
    if flags.predictions == flags.references == "-":
        raise UserError("Only one input can be standard input. Name a file for the other.")

    options = {
        name: getattr(flags, name) for name in ("convention", "stem_rouge", "rouge_tokeniser")
    }
    options["use_title"] = not flags.no_title
    predictions, references = _read(flags)
    unsupported = UnsupportedShares(predictions := list(predictions))
    references = unsupported.watch(references)
    rows = score_each(
        predictions, references, embed=_bert() if flags.focus_coverage else None, **options
    )
    scores = average(rows, flags.convention)
    languages = average_by_language(rows, flags.convention)
    shares = unsupported.shares()
    if flags.json:
        more = {"signature": signature(**options), "languages": languages}
        print(json.dumps(scores | more | ({"unsupported": shares} if shares else {})))
        return
    print(format_table({key: {"score": value} for key, value in scores.items()}), end="\n\n")
    if shares:
        print(format_table(shares, corner="% with an unsupported name or number"), end="\n\n")
    if len(languages) > 1:
        shown = {
            code: {key: row[key] for key in _LANGUAGE_COLUMNS if key in row}
            for code, row in languages.items()
        }
        print(format_table(shown, corner="language"), end="\n\n")
    print(f"signature: {signature(**options)}")


def _read(flags: argparse.Namespace) -> tuple[Iterable[Article], Iterable[Article]]:
    """Returns the predictions and the references."""
    reading = {"language": flags.language, "require_body": False, **reading_options(flags)}
    if flags.lines:
        options = checked_options(**reading)
        return read_line_pairs(flags.predictions, flags.references, flags.lines, options)
    references = read_articles(flags.references, **reading)
    if not flags.keep_leaks:
        references = without_tag_lists(references)
    return read_predictions(flags.predictions), references


def _bert() -> EmbedTokens:
    tune_process()
    from ringkas.eval import Embedder

    return Embedder(FOCUS_COVERAGE_MODEL).layers
