"""absl's logging flags, which T5X's command lines often carry."""

import argparse
import logging
import re
import time
from pathlib import Path

from ringkas.errors import UserError, unknown_name
from ringkas.files import is_remote

# Notices go to standard error whatever these say.
_SWITCH = re.compile(r"--?(no)?((also)?logtostderr|showprefixforinfo)(=.*)?")
_LEVELS = {
    "fatal": logging.CRITICAL,
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
}


def is_logging_switch(argument: str) -> bool:
    return bool(_SWITCH.fullmatch(argument))


def add_logging_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--verbosity", "-v", "--v", metavar="LEVEL", help="as in absl: -1 or warning shows less")
    add("--log_dir", metavar="DIR", help="copy the notices to a file in this folder")
    add("--stderrthreshold", "--logger_levels", help=argparse.SUPPRESS)


def apply_logging_flags(flags: argparse.Namespace) -> None:
    logger = logging.getLogger("ringkas")
    if flags.verbosity:
        logger.setLevel(_level(flags.verbosity))
    if flags.log_dir:
        if is_remote(flags.log_dir):
            raise UserError(f"--log_dir is {flags.log_dir}. Name a folder on a disk.")
        folder = Path(flags.log_dir)
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / time.strftime("ringkas.%Y%m%d-%H%M%S.log")
        handler = logging.FileHandler(file, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger.addHandler(handler)


def _level(verbosity: str) -> int:
    """Returns Python's level for absl's, which is a name, or a number from -3 up with 0 as info."""
    if re.fullmatch(r"-?\d+", verbosity):
        number = min(max(int(verbosity), -3), 1)
        return list(_LEVELS.values())[number + 3]
    if verbosity.lower() not in _LEVELS:
        raise unknown_name("--verbosity", verbosity, _LEVELS)
    return _LEVELS[verbosity.lower()]
