"""A run folder: its `run.json`, vocabulary and checkpoints. It holds no path, so it can move."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import orbax.checkpoint as ocp
from etils import epath
from jax.sharding import Mesh

from ringkas.checkpoints.orbax_trees import DamagedCheckpoint, restore_tree, start_saving
from ringkas.checkpoints.training_record import TrainingRecord, best_of
from ringkas.checkpoints.weights import RUN_FILE, checkpoint_steps
from ringkas.devices.hosts import barrier, is_primary_host
from ringkas.devices.memory import bytes_per_device, require_memory
from ringkas.errors import UserError, no_space_reason
from ringkas.files import absolute, atomic_file, check_format_version, is_remote, write_text
from ringkas.migrations import upgrade_run
from ringkas.models.network import Params
from ringkas.models.tuning import abstract_params
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import VOCABULARIES

FORMAT_VERSION = 3
FROZEN = "frozen_params"


class RunFolder:
    """A run's files. Every host calls its methods, and only the primary host writes.

    Orbax's `CheckpointManager` would put each checkpoint in a subfolder, which our format
    has not, and it wants a checkpoint's score when saving, whereas we save before evaluating.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self.path = absolute(path)
        file = self.path / RUN_FILE
        if not file.exists():
            raise UserError(f"{path} has no {RUN_FILE}, so it is no run. Name another MODEL_DIR.")
        try:
            stored = json.loads(file.read_bytes())
            check_format_version(file, stored["format_version"], FORMAT_VERSION)
            upgrade_run(stored, self.path / "config.gin")
            self.spec = ModelSpec.from_json(stored)
            self.record = TrainingRecord.from_json(stored)
            self._vocabulary_description = stored["vocabulary"]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error!r}). Copy it again.") from error

    @classmethod
    def create(
        cls, path: epath.PathLike, spec: ModelSpec, record: TrainingRecord, vocabulary: Vocabulary
    ) -> "RunFolder":
        folder = absolute(path)
        if is_primary_host():
            if vocabulary.file_name:
                with atomic_file(folder / vocabulary.file_name) as file:
                    file.write(vocabulary.data)
            _write_json(folder, spec, record, vocabulary.description)
        barrier()
        run = cls(folder)
        run.remove_leftovers()
        return run

    @cached_property
    def vocabulary(self) -> Vocabulary:
        stored = self._vocabulary_description
        kind = VOCABULARIES[stored["kind"]]
        file = self.path / kind.file_name
        data = file.read_bytes() if kind.file_name else b""
        if Vocabulary.digest(data) != stored["digest"]:
            raise UserError(f"{file} is not the vocabulary of this run. Copy it again.")
        return kind(data, **stored["options"]).with_fields(self.spec.own_fields)

    def steps(self) -> list[int]:
        """Returns the steps of the checkpoints that Orbax has finished writing, in order."""
        return list(filter(self._is_committed, checkpoint_steps(self.path)))

    def best_step(self) -> int:
        """Returns the step with the best dev score, or the newest if no score can tell."""
        if not (steps := self.steps()):
            raise UserError(
                f"{self.path} has no checkpoint yet. Let training reach its first save."
            )
        best = self.record.best_step
        if best is None or best not in steps or self.record.outgrew_scores(steps[-1]):
            return steps[-1]
        return best

    def checkpoint(self, step: int) -> epath.Path:
        return self.path / f"checkpoint_{step}"

    def restore(self, step: int, abstract: dict[str, Any]) -> dict[str, Any]:
        return restore_tree(self.checkpoint(step), abstract)

    def restore_params(self, step: int, mesh: Mesh, fully_sharded: bool = False) -> Params:
        """Returns the whole network's parameters, with any adapters merged."""
        config, tuning = self.record.config, self.record.tuning
        trained, frozen = abstract_params(config, tuning, mesh, fully_sharded)
        require_memory("the model", bytes_per_device((trained, frozen)))
        trained = self.restore(step, {"params": trained})["params"]
        return tuning.merge(config, trained, self.restore_frozen(frozen))

    def save_frozen(self, params: Params) -> None:
        """Writes the parameters that no checkpoint holds. A killed job may have left others."""
        if not params:
            return
        if is_primary_host():
            (self.path / FROZEN).rmtree(missing_ok=True)
        barrier()
        with _failure_explained(self, FROZEN):
            start_saving(self.path / FROZEN, {"params": params})()

    def restore_frozen(self, abstract: Params) -> Params:
        try:
            return abstract and restore_tree(self.path / FROZEN, {"params": abstract})["params"]
        except DamagedCheckpoint as error:
            raise UserError(
                f"{error.finding} It holds the parameters that were not trained, which every "
                "checkpoint of this run needs. Copy it again."
            ) from error

    def record_score(self, step: int, score: float | None) -> None:
        """Records a saved step's score on dev."""
        scores = {**self.record.scores, step: score}
        self.write(dataclasses.replace(self.record, scores=scores))

    def write(self, record: TrainingRecord, spec: ModelSpec | None = None) -> None:
        """Writes `run.json`, with the best step that the scores give."""
        steps = self.steps()
        best = best_of(record.merits(), steps)
        if steps and record.outgrew_scores(steps[-1]):
            best = None
        self.record = dataclasses.replace(record, best_step=best)
        self.spec = spec or self.spec
        if is_primary_host():
            _write_json(self.path, self.spec, self.record, self._vocabulary_description)

    def prune(self, keep: int) -> None:
        """Deletes all checkpoints but the one with the best score and the `keep` newest."""
        steps = self.steps() if is_primary_host() else []
        best = best_of(self.record.merits(), steps)
        for step in steps[:-keep]:
            if step == best:
                continue
            # One atomic change comes first, so that a half-deleted folder never passes as whole.
            folder = self.checkpoint(step)
            if is_remote(folder):
                (folder / ocp.path.atomicity.COMMIT_SUCCESS_FILE).unlink()
            else:
                folder = folder.rename(self.path / f"deleting_{step}")
            folder.rmtree()

    def set_aside(self, step: int) -> str:
        """Renames a damaged checkpoint so that nothing reads or deletes it. Returns the name."""
        names = (f"damaged_{step}" + "_again" * count for count in itertools.count())
        name = next(name for name in names if not (self.path / name).exists())
        if is_primary_host():
            self.checkpoint(step).rename(self.path / name)
        return name

    def remove_leftovers(self) -> None:
        """Deletes what a failed save or a killed job left half written or half deleted."""
        if not is_primary_host():
            return
        folders = [*map(self.checkpoint, set(checkpoint_steps(self.path)) - set(self.steps()))]
        for pattern in ("deleting_*", "checkpoint_*.orbax-checkpoint-tmp*"):
            folders += self.path.glob(pattern)
        for folder in folders:
            folder.rmtree(missing_ok=True)

    def _is_committed(self, step: int) -> bool:
        # In a bucket Orbax writes in place, and adds a commit file last. On a disk its older
        # versions add none, but they record the time of the commit.
        folder, in_place = self.checkpoint(step), ocp.path.atomicity.CommitFileTemporaryPath
        return ocp.path.step.is_path_finalized(folder, temporary_path_cls=in_place) or bool(
            not is_remote(folder) and ocp.path.step.Metadata(step, folder).commit_timestamp_nsecs
        )


def _write_json(
    folder: epath.Path, spec: ModelSpec, record: TrainingRecord, vocabulary: dict[str, Any]
) -> None:
    stored = {"format_version": FORMAT_VERSION, "vocabulary": vocabulary}
    stored |= spec.to_json() | record.to_json()
    write_text(folder / RUN_FILE, json.dumps(stored, indent=2) + "\n")


class Saver:
    """Saves a run's checkpoints in the background, one at a time."""

    def __init__(self, run: RunFolder, keep: int) -> None:
        self._run, self._keep = run, keep
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def save(self, step: int, state: dict[str, Any]) -> None:
        """Starts a save, and returns once `state` has been copied."""
        self.wait()
        with _failure_explained(self._run, f"checkpoint_{step}"):
            finish = start_saving(self._run.checkpoint(step), state)
        self._pending = self._thread.submit(self._finish, step, finish)

    def check(self) -> None:
        """Raises the error of a failed save, without waiting for one in progress."""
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
        with _failure_explained(self._run, f"checkpoint_{step}"):
            finish()
        self._run.prune(self._keep)  # Only now is an older checkpoint spare.


@contextlib.contextmanager
def _failure_explained(run: RunFolder, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # TensorStore raises ValueError for any failure.
        with contextlib.suppress(OSError):  # Its other writes may still be under way.
            run.remove_leftovers()
        words = str(error).partition(" [source locations")[0].partition("\n")[0][-200:]
        raise cannot_write(run, name, no_space_reason(error) or words) from error


def cannot_write(run: RunFolder, name: str, reason: str) -> UserError:
    return UserError(
        f"Could not write {name} in {run.path} ({reason}). If the disk is full, free some space, "
        "and start the job again: the earlier checkpoints are intact."
    )
