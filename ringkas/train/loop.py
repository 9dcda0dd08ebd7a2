"""The training loop: step, log, evaluate, save."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.errors import UserError
from ringkas.models.network import Params
from ringkas.train.batches import Batch
from ringkas.train.logs import TrainingLog
from ringkas.train.step import Trainer, TrainState

# From the parameters and the step to a score, of which more is better.
Evaluate = Callable[[Params, int], float | None]


class _Report(NamedTuple):
    step: int
    metrics: dict[str, Array]
    tokens: int


def train_loop(
    trainer: Trainer,
    state: TrainState,
    batches: Callable[[int], Batch],
    run: RunFolder,
    evaluate: Evaluate | None = None,
) -> TrainState:
    """Goes on from `state.step`. The last step is always logged, evaluated and saved."""
    training, first, last = trainer.training, int(state.step), trainer.total_steps

    def due(step: int, period: int | None) -> bool:
        return bool(period and (step % period == 0 or step == last))

    def report(step: int, on_device: dict[str, Array], tokens: int) -> None:
        metrics = {name: float(value) for name, value in jax.device_get(on_device).items()}
        if not all(map(math.isfinite, metrics.values())):
            raise UserError(
                f"The loss or its gradient is not finite at step {step}, so training stopped; the "
                "checkpoints before it are intact. Lower LEARNING_RATE, or set DTYPE=float32."
            )
        log.record(step, metrics, tokens, write=step == 1 or due(step, training.log_period))

    def score(step: int) -> None:
        if evaluate and due(step, training.eval_period) and step not in run.description.scores:
            run.record_score(step, evaluate(state.params, step), training.keep_checkpoints)

    if first:
        score(first)  # The job may have died between saving and evaluating.
    with contextlib.closing(TrainingLog(run, first, last)) as log:
        pending = None
        for step in range(first + 1, last + 1):
            batch = batches(step - 1)
            state, metrics = trainer.step(state, batch)
            # Metrics are read a step late, so that the devices always have work queued.
            if pending:
                report(*pending)
            tokens = np.count_nonzero(batch.source_mask) + np.count_nonzero(batch.weights)
            pending = _Report(step, metrics, int(tokens))
            evaluates = evaluate is not None and due(step, training.eval_period)
            if evaluates or due(step, training.checkpoint_period):
                report(*pending)
                pending = None
                # Saved first: nothing that goes wrong in evaluation may cost the training.
                run.save(step, state._asdict(), training.keep_checkpoints)
                score(step)
                log.restart_clock()
    return state
