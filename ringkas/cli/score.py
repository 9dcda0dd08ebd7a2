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
    add = parser.add_argument
    add("predictions", help="a file of predictions, or - for standard input")
    add("--json", action="store_true", help="print one JSON object, not tables")
    add(
        "--rouge-tokeniser",
        default="ringkas",
        choices=TOKENISERS,
        help="rouge-score's keeps only a-z and digits, as in most papers (default: %(default)s)",
    )
    add("--lines", choices=TARGET_FIELDS, help="read both files as this field, one text a line")
    add_scoring_flags(parser)
    flags = parser.parse_args(argv)
    if flags.predictions == flags.references == "-":
        raise UserError("Only one input can be standard input. Name a file for the other.")

    options = {
        "convention": flags.convention,
        "stem_rouge": flags.stem_rouge,
        "rouge_tokeniser": flags.rouge_tokeniser,
        "use_title": not flags.no_title,
    }
    predictions, references = _read(flags)
    unsupported = UnsupportedShares(predictions)
    rows = score_each(predictions, unsupported.watch(references), embed=embedder(flags), **options)
    scores = average(rows, flags.convention)
    languages = average_by_language(rows, flags.convention)
    shares = unsupported.shares()
    if flags.json:
        result = {**scores, "signature": signature(**options), "languages": languages}
        if shares:
            result["unsupported"] = shares
        print(json.dumps(result))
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


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that `score` and `compare` share."""
    add = parser.add_argument
    add("--references", action=OneFile, required=True, metavar="FILE", help="the gold articles")
    add(
        "--convention",
        default="lipkey",
        metavar="NAME",
        help=f"how keyphrase F1 is counted: {', '.join(CONVENTIONS)} (default: %(default)s)",
    )
    add("--stem-rouge", action="store_true", help="stem the words for ROUGE")
    add("--no-title", action="store_true", help="only the body makes a keyphrase present")
    add("--focus-coverage", action="store_true", help="add these two scores, which need BERT")
    add("--language", metavar="CODE", help="for references that name none (default: detect it)")
    add("--keep-leaks", action="store_true", help="leave closing tag lists in the references")
    add_reading_flags(parser, "reading the references")


def read_references(flags: argparse.Namespace) -> Iterable[Article]:
    references = read_articles(
        flags.references, language=flags.language, require_body=False, **reading_options(flags)
    )
    return references if flags.keep_leaks else without_tag_lists(references)


def embedder(flags: argparse.Namespace) -> EmbedTokens | None:
    """Loads BERT if `--focus-coverage` asks for it."""
    if not flags.focus_coverage:
        return None
    tune_process()
    from ringkas.eval import Embedder

    return Embedder(FOCUS_COVERAGE_MODEL).layers


def _read(flags: argparse.Namespace) -> tuple[list[Article], Iterable[Article]]:
    """Returns the predictions and the references."""
    if not flags.lines:
        references = read_references(flags)
        return list(read_predictions(flags.predictions)), references
    options = checked_options(language=flags.language, require_body=False, **reading_options(flags))
    return read_line_pairs(flags.predictions, flags.references, flags.lines, options)
