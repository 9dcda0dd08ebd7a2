"""The training loop: step, log, save, evaluate."""

import contextlib
import logging
import math
from collections.abc import Callable
from typing import Any

import jax

from ringkas.checkpoints.run_folder import RunFolder, Saver
from ringkas.errors import UserError
from ringkas.models.network import Params
from ringkas.train.batches import Batches
from ringkas.train.logs import TrainingLog, logged_line, write_hyperparameters
from ringkas.train.loss import LossParts
from ringkas.train.step import Trainer, TrainState
from ringkas.train.stopping import StopRequest, stop
from ringkas.train.task_log import TaskLog

_logger = logging.getLogger(__name__)
_TRACED_STEPS = 3

# Takes the parameters and the step, and returns the dev score.
Evaluate = Callable[[Params, int], float | None]


def train_loop(
    trainer: Trainer,
    state: TrainState,
    batches: Batches,
    run: RunFolder,
    evaluate: Evaluate | None = None,
) -> TrainState:
    """Trains from `state.step` to the last step, which is always logged, saved and evaluated."""
    training = trainer.training
    first, last = int(state.step), trainer.total_steps
    rows = trainer.own_rows()
    peak = trainer.network.backend.peak_flops() * trainer.mesh.size
    tasks = TaskLog(batches, first, logged_line(run, first))
    write_hyperparameters(run)
    request = StopRequest()
    alone = jax.process_count() == 1

    def due(step: int, period: int | None) -> bool:
        return bool(period and (step % period == 0 or step == last))

    def report(step: int, on_device: dict[str, Any], *, write: bool = False) -> int:
        """Logs a step. Returns the signal that any host had received when it began, or 0."""
        metrics, parts = _fetch(on_device, step)
        agreed = int(metrics.pop("signal"))
        tasks.add(step, parts)
        write = write or step == 1 or due(step, training.log_period)
        log.record(step, metrics | tasks.line() if write else metrics, write=write)
        return agreed

    def own_signal() -> int:
        """Returns a signal that needs no agreement. Several hosts must stop at the same step."""
        return request.signal_number if alone else 0

    def stops_early(step: int) -> bool:
        """Evaluates a saved step if that is due, and returns whether patience has run out."""
        if evaluate and due(step, training.eval_period) and step not in run.record.scores:
            with request.at_once(alone):
                score = evaluate(trainer.model_params(state), step)
            saver.wait()
            run.record_score(step, score)
            run.prune(training.keep_checkpoints)
        stale = run.record.evaluations_without_gain()
        if not training.patience or stale < training.patience or step >= last:
            return False
        _logger.info("\nStopping early at step %d: %d evaluations with no gain.", step, stale)
        return True

    with (
        request.listening(),
        contextlib.closing(Saver(run, training.keep_checkpoints)) as saver,
        contextlib.closing(TrainingLog(run, first, last, peak)) as log,
        contextlib.ExitStack() as tracing,
    ):
        if first and stops_early(first):  # The job may have died between saving and evaluating.
            return state
        pending = None
        for step in range(first + 1, last + 1):
            if step == training.profile_step:
                jax.block_until_ready(state)
                tracing.enter_context(jax.profiler.trace(str(run.path / "profile")))
            batch = batches(step - 1, rows)
            with jax.profiler.TraceAnnotation("train_step"):
                state, metrics = trainer.step(state, batch, step, request.signal_number)
            if training.profile_step and step == training.profile_step + _TRACED_STEPS - 1:
                jax.block_until_ready(state)
                tracing.close()

            # Metrics are read a step late, so that the devices always have work queued.
            agreed = report(step - 1, pending) if pending else 0
            pending = metrics
            signal_number = own_signal() or agreed
            saver.check()
            evaluates = evaluate is not None and due(step, training.eval_period)
            if not (signal_number or evaluates or due(step, training.checkpoint_period)):
                continue

            agreed = report(step, metrics, write=True)
            pending = None
            log.flush()
            # Saved first: nothing that goes wrong in evaluation may cost the training.
            saver.save(step, state._asdict())
            signal_number = agreed or signal_number or own_signal()
            if signal_number:
                saver.wait()
                _logger.info("\nStopped, and saved step %d. The same command resumes.", step)
                stop(signal_number)
            if stops_early(step):
                break
            log.continue_from(step)
    if not evaluate and run.record.best_step:
        run.write(run.record)  # An earlier job's best no longer holds.
    return state


def _fetch(on_device: dict[str, Any], step: int) -> tuple[dict[str, float], LossParts]:
    """Returns a step's metrics, which must all be finite, and its loss in parts."""
    fetched = jax.device_get(on_device)
    parts = fetched.pop("parts")
    metrics = {name: value.item() for name, value in fetched.items()}
    if not all(map(math.isfinite, metrics.values())):
        raise UserError(
            f"The loss or its gradient is not finite at step {step}, so training stopped; the "
            "checkpoints before it are intact. Lower LEARNING_RATE, or set DTYPE=float32."
        )
    return metrics, parts
