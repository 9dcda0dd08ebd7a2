"""Finds the subcommand, and turns a user's mistake into a message and exit status 2."""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from ringkas.cli.messages import Parser, error_message, show_notices
from ringkas.errors import unknown_name
from ringkas.signals import PARENT_VARIABLE, exit_on_signals, exit_with_parent

# Each is a module of this folder with `run(parser, argv)`. Only the chosen one is imported.
COMMANDS = {
    "train": "Fine-tune a model on a corpus.",
    "eval": "Score a checkpoint on a task's split, through SeqIO.",
    "infer": "Write a checkpoint's inputs and predictions for a task's split.",
    "predict": "Write summaries, titles and keyphrases for a file of articles.",
    "extract": "Pick sentences or keyphrases from articles, without a generator.",
    "score": "Score predictions against references.",
    "export": "Write a checkpoint for transformers or CTranslate2.",
    "serve": "Serve a tagger, a generator or both over HTTP, with a page to try them.",
    "experiment": "Train and score the rows of a table, and report them with intervals.",
    "compare": "Score several prediction files, and test which differences are real.",
    "corpus": "Convert, split, describe or build a corpus.",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    show_notices()
    if parent := os.environ.pop(PARENT_VARIABLE, None):
        exit_with_parent(int(parent))
    try:
        with exit_on_signals():
            _run(*arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has gone, as with `| head`.
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (message := error_message(error)) is None:
            raise
        with contextlib.suppress(OSError):
            print(f"ringkas: error: {message}", file=sys.stderr)
        return 2
    finally:
        _drop_unwritable_output()
    return 0


def _run(name: str, *arguments: str) -> None:
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    parser = Parser(prog=f"ringkas {name}", description=COMMANDS[name], allow_abbrev=False)
    importlib.import_module(f"ringkas.cli.{name}").run(parser, list(arguments))


def _drop_unwritable_output() -> None:
    """Empties a stream that is closed or full. Python would complain again when it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _usage() -> str:
    rows = "\n".join(f"  {name:<12}{purpose}" for name, purpose in COMMANDS.items())
    return (
        "usage: ringkas COMMAND ...\n\n"
        "Train, evaluate and run models that write summaries, titles and keyphrases.\n\n"
        f"commands:\n{rows}\n\n"
        "`ringkas COMMAND --help` lists a command's flags."
    )
