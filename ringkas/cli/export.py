"""`ringkas export`: a checkpoint as a folder that transformers or CTranslate2 loads."""

import argparse
import os
from collections.abc import Sequence


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("run", help="a run folder, for its best checkpoint, or one checkpoint_<step> in it")
    add("folder", help="a new or empty folder")
    add(
        "--format",
        default="transformers",
        type=str.lower,
        help="transformers (the default), or ctranslate2: int8, for `predict` and `serve` on a CPU",
    )
    flags = parser.parse_args(argv)

    # Copying weights needs no accelerator, and a training job may be using it.
    os.environ["JAX_PLATFORMS"] = "cpu"
    from ringkas.checkpoints.export import export

    export(flags.run, flags.folder, flags.format)
