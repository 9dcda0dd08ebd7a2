"""`ringkas compare`: several prediction files, with intervals and tests."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ringkas.cli.reading_flags import own_fields
from ringkas.cli.score import add_scoring_flags, embedder, read_inputs
from ringkas.eval.comparison.report_files import check_report
from ringkas.eval.comparison.results import Scoring, results_json
from ringkas.eval.comparison.systems import compare_systems
from ringkas.eval.comparison.tables import terminal_tables


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("predictions", nargs="+", help="JSON Lines files; each is tested against the first")
    add("--output", metavar="DIR", help="write results.json, the tables and report.html here")
    add("--json", action="store_true", help="print results.json, not tables")
    add("--scores", default="", metavar="KEYS", help="those to show, as in summary/rouge1,...")
    add("--by-language", action="store_true", help="add rows and tests for each language")
    add("--resamples", type=int, default=Scoring.resamples, help="default: %(default)s")
    add("--seed", type=int, default=0, help="of the resampling (default: %(default)s)")
    add_scoring_flags(parser)
    flags = parser.parse_intermixed_args(argv)
    if flags.output:
        check_report(flags.output, *flags.predictions, *flags.references)

    scoring = Scoring(
        scores=flags.scores.replace(",", " ").split(),
        convention=flags.convention,
        stem_rouge=flags.stem_rouge,
        by_language=flags.by_language,
        resamples=flags.resamples,
        seed=flags.seed,
        use_title=not flags.no_title,
        fields=own_fields(flags),
    )
    files, references = read_inputs(flags.predictions, flags)
    systems = dict(zip(_names(flags.predictions), files, strict=True))
    results = compare_systems(systems, references, scoring, embedder(flags), flags.output)
    print(json.dumps(results_json(results)) if flags.json else terminal_tables(results))


def _names(paths: Sequence[str]) -> list[str]:
    """Names each system by its file's stem, or by its path or number where stems repeat."""
    stems = [PurePath(path).stem for path in paths]
    alike = Counter(stems)
    names = [stem if alike[stem] == 1 else path for stem, path in zip(stems, paths, strict=True)]
    if len(set(names)) == len(names):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]
