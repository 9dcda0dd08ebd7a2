"""Finds the subcommand, and turns a user's mistake into a message and exit status 2."""

import argparse
import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ringkas.errors import UserError, escaped, no_space_reason, unknown_name
from ringkas.signals import PARENT_VARIABLE, exit_on_signals, exit_with_parent
from ringkas.storage_errors import storage_explained

# Each is a module of this folder with `run(parser, argv)`. Only the chosen one is imported.
COMMANDS = {
    "train": "Fine-tune a model on a corpus.",
    "eval": "Score a checkpoint on a task's split, through SeqIO.",
    "infer": "Write a checkpoint's inputs and predictions for a task's split.",
    "tune-decoding": "Choose a run's beam size, length penalty and least length on dev.",
    "predict": "Write summaries, titles and keyphrases for a file of articles.",
    "extract": "Pick sentences or keyphrases from articles, without a generator.",
    "score": "Score predictions against references.",
    "export": "Write a checkpoint for transformers or CTranslate2.",
    "serve": "Serve a tagger, a generator or both over HTTP, with a page to try them.",
    "experiment": "Train and score the rows of a table, and report them with intervals.",
    "compare": "Score several prediction files, and test which differences are real.",
    "corpus convert": "Write articles from any format as JSON Lines, CSV or Parquet.",
    "corpus split": "Divide articles into train, dev and test files.",
    "corpus stats": "Describe and audit a corpus.",
    "corpus build": "Make articles of saved or crawled web pages.",
}
# The modules of the packages that `setup.py` leaves out of the small install.
_FULL_INSTALL = frozenset(
    """flax ftfy gin jax jinja2 markupsafe matplotlib ml_dtypes optax orbax pyarrow
    rapidfuzz rich safetensors seqio tensorboard tensorflow tensorflow_datasets tensorstore
    trafilatura w3lib""".split()  # noqa: SIM905
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    words = 2 if arguments[:1] == ["corpus"] else 1
    if len(arguments) < words:
        print(_usage(), file=sys.stderr)
        return 2
    if arguments[words - 1] in ("-h", "--help"):
        print(_usage())
        return 0
    _show_notices()
    if parent := os.environ.pop(PARENT_VARIABLE, None):
        exit_with_parent(int(parent))
    try:
        with exit_on_signals(), storage_explained():
            _run(" ".join(arguments[:words]), arguments[words:])
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has gone, as with `| head`.
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (message := _error_message(error)) is None:
            raise
        with contextlib.suppress(OSError):
            print(f"ringkas: error: {message}", file=sys.stderr)
        return 2
    finally:
        _drop_unwritable_output()
    return 0


def _run(name: str, arguments: list[str]) -> None:
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    parser = _Parser(prog=f"ringkas {name}", description=COMMANDS[name], allow_abbrev=False)
    module = name.replace(" ", ".").replace("-", "_")
    command = importlib.import_module(f"ringkas.cli.{module}")
    command.run(parser, arguments)


def _drop_unwritable_output() -> None:
    """Empties a stream that is closed or full. Python would complain again when it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _usage() -> str:
    rows = "\n".join(f"  {name:<16}{purpose}" for name, purpose in COMMANDS.items())
    return (
        "usage: ringkas COMMAND ...\n\n"
        "Train, evaluate and run models that write summaries, titles and keyphrases.\n\n"
        f"commands:\n{rows}\n\n"
        "`ringkas COMMAND --help` lists a command's flags."
    )


class _Parser(argparse.ArgumentParser):
    """Escapes the arguments that an error repeats, which a wildcard may have supplied."""

    def error(self, message: str) -> NoReturn:
        super().error(escaped(message))


def _error_message(error: BaseException) -> str | None:
    """Returns the line that explains `error`, or None if it is a bug and needs its traceback."""
    if isinstance(error, UserError):
        return escaped(str(error))
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing and (package := missing.partition(".")[0]) in _FULL_INSTALL:
        return (
            f"This needs {package}, which the small install leaves out. For the full one, run "
            "`pip install .` in ringkas's folder, without RINGKAS_INSTALL=small."
        )
    if not (reason := no_space_reason(error)):
        return escaped(str(error)) if isinstance(error, OSError) else None
    # Closing a file fails again after a failed write, and only the first error knows which it is.
    file = None
    earlier: BaseException | None = error
    while earlier and no_space_reason(earlier):
        file = getattr(earlier, "filename", None) or file
        earlier = earlier.__context__
    return escaped(
        f"Could not write {file or 'the output'} ({reason}). Free some space, and run the same "
        "command again."
    )


def _show_notices() -> None:
    """Sends the logger `ringkas` to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Escaping())
    logger = logging.getLogger("ringkas")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False  # absl puts a handler on the root logger, which would repeat them.


class _Escaping(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A notice may start with a line break of its own, to step past a progress bar.
        start = "\n" if str(record.msg).startswith("\n") else ""
        return start + escaped(record.message.removeprefix(start))
