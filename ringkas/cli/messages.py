"""Words a command's errors and notices. A file's name or content in them is escaped."""

import argparse
import logging
import sys
from typing import NoReturn

from ringkas.errors import UserError, escaped, no_space_reason

# The modules of the packages that `setup.py` leaves out of the small install.
_FULL_INSTALL = frozenset(
    """filelock flax gin jax jinja2 markupsafe matplotlib ml_dtypes optax orbax pyarrow
    rapidfuzz rich safetensors seqio tensorboard tensorflow tensorflow_datasets tensorstore
    trafilatura w3lib""".split()  # noqa: SIM905
)


class Parser(argparse.ArgumentParser):
    """Escapes the arguments that an error repeats, which a wildcard may have supplied."""

    def error(self, message: str) -> NoReturn:
        super().error(escaped(message))


def error_message(error: BaseException) -> str | None:
    """Returns the line that explains `error`, or None if it is a bug and needs its traceback."""
    if isinstance(error, UserError):
        return escaped(str(error))
    if isinstance(error, ModuleNotFoundError) and (name := _package(error)) in _FULL_INSTALL:
        return (
            f"This needs {name}, which the small install leaves out. For the full one, run "
            "`pip install .` in ringkas's folder, without RINGKAS_INSTALL=small."
        )
    if not (reason := no_space_reason(error)):
        return escaped(str(error)) if isinstance(error, OSError) else None
    # Closing a file fails again after a failed write, and only the first error knows which it is.
    file = None
    earlier: BaseException | None = error
    while earlier and no_space_reason(earlier):
        file, earlier = getattr(earlier, "filename", None) or file, earlier.__context__
    return escaped(
        f"Could not write {file or 'the output'} ({reason}). Free some space, and run the same "
        "command again."
    )


def _package(error: ModuleNotFoundError) -> str:
    return (error.name or "").partition(".")[0]


def show_notices() -> None:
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
