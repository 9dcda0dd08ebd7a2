"""Progress bars that suit both a terminal and a log file."""

import sys
from typing import Any

from tqdm import tqdm


def progress(*arguments: Any, **options: Any) -> tqdm:
    """A log file keeps every redrawing, so it gets few."""
    seconds = 0.5 if sys.stderr.isatty() else 30
    return tqdm(*arguments, mininterval=seconds, maxinterval=2 * seconds, **options)
