"""Locks a run folder, checks that a job continues the run in it, and resumes that run."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import filelock
from etils import epath

from ringkas import settings
from ringkas.checkpoints.orbax_trees import DamagedCheckpoint
from ringkas.checkpoints.run_folder import FROZEN, RunFolder
from ringkas.checkpoints.training_record import TrainingRecord
from ringkas.checkpoints.tuned_decoding import TUNED_FILE
from ringkas.checkpoints.weights import RUN_FILE, checkpoint_steps
from ringkas.devices.hosts import barrier, is_primary_host
from ringkas.errors import UserError
from ringkas.files import is_remote, write_text
from ringkas.jobs.job import Job
from ringkas.spec.model import ModelSpec
from ringkas.train.step import Trainer, TrainState
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_Changes = Mapping[str, tuple[Any, Any]]  # The old and the new value, by name.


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
                    f"Another job is training in {folder}, or tuning its decoding. Wait for it, "
                    "stop it, or choose another MODEL_DIR."
                ) from None
        barrier()
        yield


def earlier_run(folder: epath.Path) -> RunFolder | None:
    """Returns the run in `folder`, or None if it has no checkpoint to resume from."""
    run = RunFolder(folder) if checkpoint_steps(folder) else None  # Refuses another tool's folder.
    return run if run and run.steps() else None


def check_unused(folder: epath.Path, vocabulary: Vocabulary) -> None:
    """Refuses a folder in which a new run would replace a file that no run wrote."""
    if (folder / RUN_FILE).exists():
        return
    names = "config.gin", "metrics.jsonl", "dev_loss.jsonl", "inference_eval", FROZEN
    files = [folder / name for name in names]
    own = folder / vocabulary.file_name
    if vocabulary.file_name and own.exists() and own.read_bytes() != vocabulary.data:
        files.append(own)
    if taken := next((file for file in files if file.exists()), None):
        raise UserError(f"Training would replace {taken}. Move it, or choose another MODEL_DIR.")


def check_origin(run: RunFolder | None, job: Job, **also: Any) -> None:
    """Refuses a job that differs from the run in what a restart may not change, or in `also`.

    A run that is older than a setting had that setting's default.
    """
    if run is None:
        return
    before = job.stored(settings.Restart.REFUSED, defaults=True) | run.record.origin
    wanted = job.stored(settings.Restart.REFUSED) | also
    for name, (old, new) in settings.changes(before, wanted).items():
        if isinstance(old, dict) and isinstance(new, dict):  # Show only the sizes that differ.
            keys = [key for key in old if old[key] != new.get(key)]
            old = {key: old[key] for key in keys}
            new = {key: new.get(key) for key in keys}
        if old != new:
            change = "" if name == "corpus" else f" ({old}, not {new})"
            raise UserError(
                f"{run.path} holds a run with another {name}{change}. To go on with it, change "
                "that back. To start afresh, choose another MODEL_DIR; INITIAL_CHECKPOINT_PATH can "
                "name this run."
            )


def resume(
    run: RunFolder,
    trainer: Trainer,
    *,
    spec: ModelSpec,
    planned: TrainingRecord,
    order: Collection[str],
    logged_scores: Mapping[int, float | None],
    config_text: str,
) -> TrainState:
    """Restores the newest whole checkpoint, and records the settings that hold from there on.

    `order` names the settings that decide the articles' order. `logged_scores` are the earlier
    evaluations' values of this job's `best_metric`.
    """
    trainer.frozen = run.restore_frozen(trainer.abstract_frozen)
    state, damaged = _newest_whole(run, trainer)
    step = int(state.step)

    old, wanted = run.record.settings_at(step), planned.settings_at(1)
    changes = settings.changes(old, wanted)
    # A setting that the run did not record is new, but is not known to have changed.
    new = {name: value for name, value in wanted.items() if name in changes or name not in old}
    history = [entry for entry in run.record.history if entry["from_step"] <= step]
    if new:
        history.append({"from_step": step + 1, **new})
    own_scores = {each: score for each, score in run.record.scores.items() if each <= step}
    has_new_metric = changes.keys() & {"Training.best_metric", "Training.best_mode"}
    comparable = dict.fromkeys(own_scores) if has_new_metric else own_scores
    scores = {each: logged_scores.get(each, score) for each, score in comparable.items()}
    resumed = dataclasses.replace(planned, scores=scores, history=history)

    patience = trainer.training.patience or math.inf
    is_finished = step >= trainer.total_steps or resumed.evaluations_without_gain() >= patience
    if is_finished and changes.keys() - {"TRAIN_STEPS", "batches"}:  # No setting chooses `batches`.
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
        run.write(dataclasses.replace(run.record, scores=own_scores))
        return state
    if not is_finished and any(run.path.glob(f"checkpoint_*/{TUNED_FILE}")):
        _logger.warning(
            "New checkpoints have no tuned decoding. Run tune-decoding again afterwards."
        )
    run.write(resumed, spec)
    write_config(run, config_text, keep_old_as=f"config_until_{step}.gin" if new else None)
    if changes:
        _report_changes(changes, order, trainer, step)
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


def _listed(changes: _Changes) -> str:
    return "; ".join(f"{name} is {now}, not {old}" for name, (old, now) in changes.items())


def _report_changes(changes: _Changes, order: Collection[str], trainer: Trainer, step: int) -> None:
    _logger.warning("From step %d, %s.", step + 1, _listed(changes))
    if changes.keys() & order:
        _logger.warning("The articles now come in a new order.")
    if "TRAIN_STEPS" in changes:
        old, now = changes["TRAIN_STEPS"]
        _logger.warning(
            "The learning rate follows the schedule of the new length: it goes from %.3g to %.3g.",
            trainer.optimizer.rates(min(step, old), old).decoder,
            trainer.optimizer.rates(step + 1, now).decoder,
        )
