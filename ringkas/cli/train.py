"""`ringkas train`."""

import argparse
from collections.abc import Sequence

from ringkas.cli.gin_flags import parse_flags, run_gin_job


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument(
        "--dry-run",
        "--dry_run",
        action="store_true",
        help="check and show the plan; load no weights",
    )
    parser.add_argument(
        "--exact-memory",
        action="store_true",
        help="a dry run that compiles the step, to show the memory that it needs",
    )
    flags = parse_flags(parser, argv)
    run_gin_job("train", flags, dry_run=flags.dry_run, exact_memory=flags.exact_memory)
