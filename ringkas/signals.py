"""Ends a process cleanly on a signal, and a child process when its parent has gone."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

PARENT_VARIABLE = "RINGKAS_PARENT_PID"  # Set for a command that another command starts.
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 60  # For training to save a checkpoint.


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Gives these signals to `handler` during the block. Only the main thread can receive any."""
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                earlier = signal.signal(number, handler)  # None if it was set from C.
                restore.callback(signal.signal, number, earlier or signal.SIG_DFL)
        yield


def exit_on_signals() -> contextlib.AbstractContextManager[None]:
    """Makes SIGTERM and SIGHUP raise `SystemExit`, so that workers and staged files are removed.

    A signal that is ignored, as under `nohup`, stays so.
    """
    unhandled = [number for number in ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    return handling(unhandled, _exit)


def die_on_signals() -> None:
    """Undoes `exit_on_signals`, for a process that may wait long where Python runs no handler."""
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is _exit:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C, SIGTERM and SIGHUP until a short block has ended."""
    every = signal.SIGINT, *ENDING_SIGNALS
    # A handler that was set from C could not be put back.
    numbers = [number for number in every if signal.getsignal(number) is not None]
    received: list[int] = []
    try:
        with handling(numbers, lambda number, _: received.append(number)):
            yield
    finally:
        for held in received:
            signal.raise_signal(held)


def exit_with_parent(parent: int) -> None:
    """Stops this process once `parent` has ended, which after SIGKILL cannot stop it itself."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _exit(number: int, frame: Any) -> NoReturn:
    raise SystemExit(128 + number)
