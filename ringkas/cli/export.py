"""`ringkas export`."""

import argparse
from collections.abc import Sequence


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("run", help="a run folder, for its best checkpoint, or one checkpoint_<step> in it")
    add("folder", help="a new or empty folder")
    flags = parser.parse_args(argv)

    from ringkas.checkpoints.export import export

    export(flags.run, flags.folder)
