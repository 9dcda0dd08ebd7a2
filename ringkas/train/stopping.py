"""Turns SIGTERM and Ctrl-C into a request to save and stop."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any, NoReturn

from ringkas.signals import handling


class StopRequest:
    """Records SIGTERM or SIGINT while `listening`, for the caller to act on when it can."""

    signal_number = 0  # 0 until a signal comes.
    _at_once = False

    def listening(self) -> contextlib.AbstractContextManager[None]:
        return handling((signal.SIGTERM, signal.SIGINT), self._receive)

    @contextlib.contextmanager
    def at_once(self, allowed: bool) -> Iterator[None]:
        """Makes a signal stop the block at once, if `allowed`. For work that can be dropped."""
        self._at_once = allowed
        try:
            yield
        finally:
            self._at_once = False

    def _receive(self, number: int, frame: Any) -> None:
        pressed_again = number == self.signal_number == signal.SIGINT
        self.signal_number = number
        if self._at_once or pressed_again:
            stop(number)


def stop(signal_number: int) -> NoReturn:
    raise KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + signal_number)
