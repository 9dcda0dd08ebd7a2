"""`ringkas eval`."""

import argparse
import re
from collections.abc import Sequence

from ringkas.cli.gin_flags import parse_flags, run_gin_job
from ringkas.extract.lead import FITTED_LEAD
from ringkas.metrics.lengths import LENGTHS_CAPTION
from ringkas.report import format_table
from ringkas.tasks.catalogue import split_name

# What fits across a terminal when there is a row for each task. SeqIO's files have the rest.
_MAIN = re.compile(r"(?!keyphrases/)\w+/rouge1|\w+/f1@m|keyphrases/em_r@10")


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    if not (scores := run_gin_job("evaluate", parse_flags(parser, argv))):
        return
    *others, name = scores  # A mixture's means come last.
    means: dict[str, dict[str, float]] = {}  # With a column for each corpus, if there are several.
    for system, found in (("", scores[name]), (FITTED_LEAD, scores.lead.get(name, {}))):
        for key, value in found.items():
            corpus, metric = split_name(key) if any(":" in task for task in others) else ("", key)
            column = f"{corpus} {system}".strip() or name
            means.setdefault(metric, {})[column] = value
    print(format_table(means))
    if scores.lengths:
        print(f"\n{format_table(scores.lengths, corner=LENGTHS_CAPTION.lower())}")
    checkpoints = [each for each in others if re.fullmatch(r"checkpoint_\d+", each)]
    tasks = [each for each in others if each not in checkpoints]
    for corner, names in (("task", tasks), ("checkpoint", checkpoints)):
        rows = {}
        for each in names:
            rows[each] = _main(scores[each])
            if lead := scores.lead.get(each):
                rows[f"{each}, {FITTED_LEAD}"] = _main(lead)
        if rows:
            print(f"\n{format_table(rows, corner=corner)}")


def _main(scores: dict[str, float]) -> dict[str, float]:
    return {key: value for key, value in scores.items() if _MAIN.fullmatch(key)} or scores
