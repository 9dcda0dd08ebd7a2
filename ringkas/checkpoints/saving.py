"""Saves a run's checkpoints in the background, one at a time."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ringkas.checkpoints.orbax_trees import start_saving
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.errors import UserError


class Saver:
    def __init__(self, run: RunFolder, keep: int) -> None:
        self._run, self._keep = run, keep
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Returns once `state` has been copied."""
        self.wait()
        with self._failure_explained(step):
            finish = start_saving(self._run.checkpoint(step), state)
        self._pending = self._thread.submit(self._finish, step, finish)

    def check(self) -> None:
        """Raises the error of a save that has failed, without waiting for one that goes on."""
        if self._pending and self._pending.done():
            self.wait()

    def wait(self) -> None:
        if self._pending:
            try:
                self._pending.result()
            finally:
                self._pending = None if self._pending.done() else self._pending

    def close(self) -> None:
        with self._thread:
            self.wait()

    def _finish(self, step: int, finish: Callable[[], None]) -> None:
        with self._failure_explained(step):
            finish()
        self._run.prune(self._keep)  # Only now is an older checkpoint spare.

    @contextlib.contextmanager
    def _failure_explained(self, step: int) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for any failure.
            self._run.remove_leftovers()
            reason = str(error).partition(" [source locations")[0].partition("\n")[0][-200:]
            raise cannot_write(self._run, f"checkpoint_{step}", reason) from error


def cannot_write(run: RunFolder, name: str, reason: str) -> UserError:
    return UserError(
        f"Could not write {name} in {run.path} ({reason}). If the disk is full, free some space, "
        "and start the job again: the earlier checkpoints are intact."
    )
