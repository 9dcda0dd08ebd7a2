"""Finds the subcommand, and turns a user's mistake into a message and exit status 2."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from ringkas.errors import UserError, unknown_name

# Each is a module of this folder with `run(parser, argv)`. Only the chosen one is imported.
COMMANDS = {
    "train": "Fine-tune a model on a corpus.",
    "eval": "Score a checkpoint on a task's split, through SeqIO.",
    "infer": "Write a checkpoint's inputs and predictions for a task's split.",
    "predict": "Write summaries, titles and keyphrases for a file of articles.",
    "extract": "Pick sentences or keyphrases from articles, without a generator.",
    "score": "Score predictions against references.",
    "export": "Write a checkpoint as a folder that transformers loads.",
    "experiment": "Train and score the rows of a table, and report them with intervals.",
    "compare": "Score several prediction files, and test which differences are real.",
    "corpus": "Convert, split, describe or build a corpus.",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    name = arguments[0]
    _show_notices()
    try:
        if name not in COMMANDS:
            raise unknown_name("command", name, COMMANDS)
        parser = argparse.ArgumentParser(
            prog=f"ringkas {name}", description=COMMANDS[name], allow_abbrev=False
        )
        importlib.import_module(f"ringkas.cli.{name}").run(parser, arguments[1:])
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"ringkas: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _usage() -> str:
    rows = "\n".join(f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items())
    return (
        "usage: ringkas COMMAND ...\n\n"
        "Train, evaluate and run models that write summaries, titles and keyphrases.\n\n"
        f"commands:\n{rows}\n\n"
        "`ringkas COMMAND --help` lists a command's flags."
    )


def _show_notices() -> None:
    logger = logging.getLogger("ringkas")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False  # absl puts a handler on the root logger, which would repeat them.
