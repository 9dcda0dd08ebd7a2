"""`ringkas tune-decoding`."""

import argparse
from collections.abc import Sequence

from ringkas.checkpoints.tuned_decoding import TUNED_SETTINGS
from ringkas.cli.generators import add_hardware_flags, hardware_settings, open_model
from ringkas.cli.process import tune_process
from ringkas.cli.reading_flags import add_reading_flags, reading_options
from ringkas.errors import UserError
from ringkas.eval.decoding_trials import MOST_ARTICLES, FieldTrials
from ringkas.report import Table


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("run", help="a run folder, for its best checkpoint, or one checkpoint_<step> in it")
    add("--fields", help="such as summary,title (default: all that the run learned)")
    add(
        "--articles",
        type=int,
        default=MOST_ARTICLES,
        metavar="N",
        help="at most N of dev's articles, drawn at random (default: %(default)s)",
    )
    add("--data", metavar="CORPUS", help="a corpus with a dev split (default: the run's)")
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add_hardware_flags(parser)
    add_reading_flags(parser, "reading --data")
    flags = parser.parse_args(argv)
    reading = reading_options(flags) | ({"language": flags.language} if flags.language else {})
    if reading and not flags.data:
        raise UserError("The run's own corpus is read as in training. For another way, add --data.")

    tune_process()
    from ringkas.jobs import Data, Hardware, tune_decoding

    own_fields = open_model(flags.run).spec.own_fields
    results = tune_decoding(
        flags.run,
        Data(data_dir=flags.data, fields=own_fields, **reading) if flags.data else None,
        fields=flags.fields and flags.fields.lower().replace(",", " ").split(),
        articles=flags.articles,
        hardware=Hardware(**hardware_settings(flags)),
    )
    print("\n\n".join(map(_report, results.values())))


def _report(result: FieldTrials) -> str:
    present, *others = result.trials
    lines = []
    for trial in (present, *sorted(others, key=lambda each: -each.score)):
        label = "present" if trial is present else "chosen" if trial is result.winner else ""
        test = ["", ""] if trial is present else [f"{trial.gain:+z.2f}", f"{trial.p:.3f}"]
        settings = map(str, trial.settings.values())
        lines.append([label, *settings, f"{trial.length:.1f}", f"{trial.score:.2f}", *test])
    caption = (
        f"{result.metric} on {result.articles:,} dev articles, whose references have a mean "
        f"length of {result.reference_length:.1f}"
    )
    verdict = "No gain is beyond noise, so nothing was changed."
    if winner := result.winner:
        verdict = f"Stored the chosen settings, which gain {winner.gain:.2f}."
    columns = ["", *TUNED_SETTINGS, "length", "score", "gain", "corrected p"]
    return Table(columns, lines, caption, verdict).terminal()
