"""`ringkas train`."""

import argparse
from collections.abc import Sequence

from ringkas.cli.gin_flags import run_gin_job


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    run_gin_job("train", parser, argv)
