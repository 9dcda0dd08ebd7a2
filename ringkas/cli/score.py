"""`ringkas score`: scores predictions against references."""

import argparse
import json
from collections.abc import Iterable, Sequence

from ringkas.cli.process import tune_process
from ringkas.cli.reading_flags import add_field_flag, add_reading_flags, own_fields, reading_options
from ringkas.corpus import TARGET_FIELDS, Article, read_articles
from ringkas.corpus.leaks import without_tag_lists
from ringkas.corpus.lines import read_aligned_lines
from ringkas.corpus.options import checked_options
from ringkas.errors import UserError, unknown_name
from ringkas.metrics import CONVENTIONS, signature
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL, EmbedTokens
from ringkas.metrics.grounding import UNSUPPORTED_CAPTION, UnsupportedShares
from ringkas.metrics.lengths import LENGTHS_CAPTION, mean_lengths
from ringkas.metrics.plain_output import read_predictions
from ringkas.metrics.rouge_f1 import TOKENISERS
from ringkas.metrics.scoring import average, average_by_language, score_each, with_references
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
    add_scoring_flags(parser)
    flags = parser.parse_args(argv)

    options = {
        "convention": flags.convention,
        "stem_rouge": flags.stem_rouge,
        "rouge_tokeniser": flags.rouge_tokeniser,
        "use_title": not flags.no_title,
    }
    [written], references = read_inputs([flags.predictions], flags)
    predictions = list(written)
    unsupported = UnsupportedShares(predictions)
    rows = score_each(predictions, unsupported.watch(references), embed=embedder(flags), **options)
    scores = average(rows, flags.convention)
    languages = average_by_language(rows, flags.convention)
    shares = unsupported.shares()
    lengths = mean_lengths(row.lengths for row in rows)
    if flags.json:
        result = {**scores, "signature": signature(**options), "languages": languages}
        result["lengths"] = lengths
        if shares:
            result["unsupported"] = shares
        print(json.dumps(result))
        return
    print(format_table({key: {"score": value} for key, value in scores.items()}), end="\n\n")
    print(format_table(lengths, corner=LENGTHS_CAPTION.lower()), end="\n\n")
    if shares:
        print(format_table(shares, corner=UNSUPPORTED_CAPTION), end="\n\n")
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
    add(
        "--references",
        action="append",
        required=True,
        metavar="FILE",
        help="the gold articles; each further one adds references to them",
    )
    add("--lines", metavar="FIELD", help="read every file as this field, one text a line")
    add_field_flag(parser)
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


def read_inputs(
    paths: Sequence[str], flags: argparse.Namespace
) -> tuple[Sequence[Iterable[Article]], Iterable[Article]]:
    """Returns the predictions in each of these files, and the references."""
    names, fields = [*paths, *flags.references], own_fields(flags)
    if names.count("-") > 1:
        raise UserError("Only one input can be standard input. Name a file for the others.")
    reading = {"language": flags.language, "require_body": False, **reading_options(flags)}
    files: Sequence[Iterable[Article]]
    if not flags.lines:
        files = [
            *(read_predictions(path, fields) for path in paths),
            *(read_articles(path, **reading) for path in flags.references),
        ]
    elif flags.lines in (known := [*TARGET_FIELDS, *fields]):
        files = read_aligned_lines(names, flags.lines, checked_options(**reading))
    else:
        raise unknown_name("field for --lines", flags.lines, known)
    references, *further = files[len(paths) :]
    if not flags.keep_leaks:
        references = without_tag_lists(references)
    for name, others in zip(flags.references[1:], further, strict=True):
        references = with_references(references, others, name)
    return files[: len(paths)], references


def embedder(flags: argparse.Namespace) -> EmbedTokens | None:
    """Loads BERT if `--focus-coverage` asks for it."""
    if not flags.focus_coverage:
        return None
    tune_process()
    from ringkas.eval import Embedder

    return Embedder(FOCUS_COVERAGE_MODEL).layers
