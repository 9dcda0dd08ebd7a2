"""Locks a run folder, checks that a job continues the run in it, and resumes that run."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
from etils import epath

from ringkas.checkpoints.orbax_trees import DamagedCheckpoint
from ringkas.checkpoints.run_folder import FROZEN, RunFolder
from ringkas.checkpoints.training_record import TrainingRecord
from ringkas.checkpoints.weights import checkpoint_steps
from ringkas.devices.hosts import barrier, is_primary_host
from ringkas.errors import UserError
from ringkas.files import is_remote, write_text
from ringkas.spec.model import ModelSpec
from ringkas.train.step import Trainer, TrainState
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_DATA_ORDER = {"BATCH_SIZE", "RANDOM_SEED", "mixture rates"}


@contextlib.contextmanager
def lock_folder(folder: epath.Path) -> Iterator[None]:
    """Keeps other jobs out of `folder`, unless it is in a bucket. A killed job's lock is freed."""
    with contextlib.ExitStack() as stack:
        if is_primary_host() and not is_remote(folder):
            if folder.exists() and not folder.is_dir():
                raise UserError(f"MODEL_DIR, {folder}, is a file. Name a folder.")
            try:
                stack.enter_context(filelock.FileLock(str(folder / ".lock"), timeout=0))
            except filelock.Timeout:
                raise UserError(
                    f"Another job is training in {folder}. Stop it, or choose another MODEL_DIR."
                ) from None
        barrier()
        yield


def earlier_run(folder: epath.Path) -> RunFolder | None:
    """Returns the run in `folder`, or None if it has no checkpoint to resume from."""
    run = RunFolder(folder) if checkpoint_steps(folder) else None  # Refuses another tool's folder.
    return run if run and run.steps() else None


def check_unused(folder: epath.Path, vocabulary: Vocabulary) -> None:
    """Refuses a folder in which a new run would replace a file that no run wrote."""
    if (folder / "run.json").exists():
        return
    names = "config.gin", "metrics.jsonl", "dev_loss.jsonl", "inference_eval", FROZEN
    files = [folder / name for name in names]
    own = folder / vocabulary.file_name
    if vocabulary.file_name and own.exists() and own.read_bytes() != vocabulary.data:
        files.append(own)
    if taken := next((file for file in files if file.exists()), None):
        raise UserError(f"Training would replace {taken}. Move it, or choose another MODEL_DIR.")


def check_same(run: RunFolder | None, origin: Mapping[str, Any]) -> None:
    """Refuses a job whose model, vocabulary, task, optimizer or corpus is not the run's."""
    if run is None:
        return
    for name, value in origin.items():
        before = run.record.origin.get(name, value)
        if isinstance(before, dict) and isinstance(value, dict):  # Show only what differs.
            changed = [key for key in before if before[key] != value.get(key)]
            before, value = ({key: each.get(key) for key in changed} for each in (before, value))
        if before != value:
            change = "" if name == "corpus" else f" ({before}, not {value})"
            raise UserError(
                f"{run.path} holds a run with another {name}{change}. To go on with it, change "
                "that back. To start afresh, choose another MODEL_DIR; INITIAL_CHECKPOINT_PATH can "
                "name this run."
            )


def resume(
    run: RunFolder,
    spec: ModelSpec,
    planned: TrainingRecord,
    trainer: Trainer,
    logged_scores: Mapping[int, float | None],
    config_text: str,
) -> TrainState:
    """Restores the newest whole checkpoint, and records the settings that hold from there on.

    `logged_scores` are the earlier evaluations' values of this job's `best_metric`.
    """
    trainer.frozen = run.restore_frozen(trainer.abstract_frozen)
    state, damaged = _newest_whole(run, trainer)
    step, before = int(state.step), run.record
    old = before.settings_at(step)
    # An older run may not have recorded a setting: that is new, but not known to have changed.
    new = {name: x for name, x in planned.settings_at(1).items() if old.get(name, ...) != x}
    changes = {name: (old[name], x) for name, x in new.items() if name in old}
    stored = {each: score for each, score in before.scores.items() if each <= step}
    has_new_metric = changes.keys() & {"Training.best_metric", "Training.best_mode"}
    comparable = dict.fromkeys(stored) if has_new_metric else stored
    after = dataclasses.replace(
        planned,
        scores={each: logged_scores.get(each, score) for each, score in comparable.items()},
        history=[entry for entry in before.history if entry["from_step"] <= step]
        + ([{"from_step": step + 1, **new}] if new else []),
    )
    patience = trainer.training.patience or math.inf
    is_finished = step >= trainer.total_steps or after.evaluations_without_gain() >= patience
    if is_finished and changes.keys() - {"TRAIN_STEPS"}:
        raise UserError(
            f"{run.path} finished at step {step}, so this job would train nothing with its new "
            f"settings: {_listed(changes)}. Choose another MODEL_DIR, or train on with more steps "
            "or patience. `ringkas eval` takes other lengths and decoding settings."
        )
    barrier()  # Every host has seen the folder as it was.
    for newer in damaged:
        _logger.warning("Going back to step %d. It is kept as %s.", step, run.set_aside(newer))
    run.remove_leftovers()
    _logger.info("%s is at step %d of %d.", run.path, step, trainer.total_steps)
    if is_finished and new:
        _logger.info("Nothing is left to train, so run.json and config.gin keep their settings.")
        run.write(dataclasses.replace(before, scores=stored))
        return state
    run.write(after, spec)
    write_config(run, config_text, keep_old_as=f"config_until_{step}.gin" if new else None)
    if "batches" not in old and not is_finished:
        _logger.warning(
            "This run began with batches grouped by length. From step %d they are packed, so the "
            "articles come in a new order, with other dropout masks.",
            step + 1,
        )
    if changes:
        _report_changes(changes, trainer, step)
    return state


def write_config(run: RunFolder, text: str, keep_old_as: str | None = None) -> None:
    """Writes `config.gin`, if the job came from gin."""
    if text and is_primary_host():
        file = run.path / "config.gin"
        if keep_old_as and file.exists() and not (run.path / keep_old_as).exists():
            write_text(run.path / keep_old_as, file.read_text())
        write_text(file, text)


def _newest_whole(run: RunFolder, trainer: Trainer) -> tuple[TrainState, list[int]]:
    """Returns the state of the newest checkpoint that restores, and the steps of newer ones."""
    damaged: list[int] = []
    for step in reversed(run.steps()):
        try:
            return TrainState(**run.restore(step, trainer.abstract_state._asdict())), damaged
        except DamagedCheckpoint as error:
            _logger.warning("%s", error.finding)
            damaged.append(step)
    raise UserError(
        f"Every checkpoint in {run.path} is damaged; none was changed. Copy one again, or choose "
        "another MODEL_DIR."
    )


def _listed(changes: Mapping[str, tuple[Any, Any]]) -> str:
    return "; ".join(f"{name} is {now}, not {old}" for name, (old, now) in changes.items())


def _report_changes(changes: Mapping[str, tuple[Any, Any]], trainer: Trainer, step: int) -> None:
    _logger.warning("From step %d, %s.", step + 1, _listed(changes))
    if changes.keys() & _DATA_ORDER:
        _logger.warning("The articles now come in a new order.")
    if "TRAIN_STEPS" in changes:
        old, now = changes["TRAIN_STEPS"]
        _logger.warning(
            "The learning rate follows the schedule of the new length: it goes from %.3g to %.3g.",
            trainer.optimizer.rates(min(step, old), old).decoder,
            trainer.optimizer.rates(step + 1, now).decoder,
        )
