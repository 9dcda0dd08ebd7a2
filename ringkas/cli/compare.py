"""`ringkas compare`: several prediction files, with intervals and tests."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ringkas.cli.process import tune_process
from ringkas.cli.reading_flags import OneFile, add_reading_flags, reading_options
from ringkas.corpus import read_articles
from ringkas.corpus.leaks import without_tag_lists
from ringkas.errors import UserError
from ringkas.eval.comparison.report_files import check_report
from ringkas.eval.comparison.results import Scoring
from ringkas.eval.comparison.systems import compare_systems
from ringkas.eval.comparison.tables import terminal_tables
from ringkas.metrics import CONVENTIONS
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL
from ringkas.metrics.plain_output import read_predictions


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("predictions", nargs="+", help="JSON Lines files; each is tested against the first")
    add(
        "--references",
        action=OneFile,
        required=True,
        metavar="FILE",
        help="the articles with the gold fields",
    )
    add("--output", metavar="DIR", help="write results.json, the tables and report.html here")
    add("--json", action="store_true", help="print results.json, not tables")
    add("--scores", default="", metavar="KEYS", help="those to show, as in summary/rouge1,...")
    add("--by-language", action="store_true", help="add rows and tests for each language")
    add("--resamples", type=int, default=Scoring.resamples, help="default: %(default)s")
    add("--seed", type=int, default=0, help="of the resampling (default: %(default)s)")
    add(
        "--convention",
        default="lipkey",
        metavar="NAME",
        help=f"how keyphrase F1 is counted: {', '.join(CONVENTIONS)} (default: %(default)s)",
    )
    add("--stem-rouge", action="store_true", help="stem the words for ROUGE")
    add(
        "--no-title",
        action="store_true",
        help="the systems read the body alone, so the title makes no keyphrase present",
    )
    add("--focus-coverage", action="store_true", help="add these two scores, which need BERT")
    add("--language", metavar="CODE", help="for references that name none (default: detect it)")
    add(
        "--keep-leaks",
        action="store_true",
        help="leave closing tag lists in the references' bodies",
    )
    add_reading_flags(parser, "reading the references")
    flags = parser.parse_intermixed_args(argv)
    if [*flags.predictions, flags.references].count("-") > 1:
        raise UserError("Only one input can be standard input. Name a file for the others.")
    if flags.output:
        check_report(flags.output, *flags.predictions, flags.references)

    keys = flags.scores.replace(",", " ").split()
    how = flags.convention, flags.stem_rouge, flags.by_language, flags.resamples, flags.seed
    scoring = Scoring(keys, *how, use_title=not flags.no_title)
    files = list(map(read_predictions, flags.predictions))
    references = read_articles(
        flags.references, language=flags.language, require_body=False, **reading_options(flags)
    )
    if not flags.keep_leaks:
        references = without_tag_lists(references)
    systems = dict(zip(_names(flags.predictions), files, strict=True))
    embed = None
    if flags.focus_coverage:
        tune_process()
        from ringkas.eval import Embedder

        embed = Embedder(FOCUS_COVERAGE_MODEL).layers
    results = compare_systems(systems, references, scoring, embed, flags.output)
    print(json.dumps(results.to_json()) if flags.json else terminal_tables(results))


def _names(paths: Sequence[str]) -> list[str]:
    """Names each system by its file's stem, or by its path or number where stems repeat."""
    stems = [PurePath(path).stem for path in paths]
    alike = Counter(stems)
    names = [stem if alike[stem] == 1 else path for stem, path in zip(stems, paths, strict=True)]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]
