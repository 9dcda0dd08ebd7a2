"""The training job: tasks to token caches to batches, and the loop over them."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from etils import epath

from ringkas.checkpoints.description import DEFAULT_DECODING, RunDescription, changed_decoding
from ringkas.checkpoints.run_folder import RunFolder, absolute, checkpoint_steps, write_whole
from ringkas.errors import UserError
from ringkas.jobs.data import DEFAULT_LENGTHS, Data
from ringkas.jobs.model import Model
from ringkas.models.hardware import Hardware
from ringkas.train.batches import Batches
from ringkas.train.loop import train_loop
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training
from ringkas.train.step import Trainer, TrainState

_logger = logging.getLogger(__name__)


def train(
    model_dir: epath.PathLike,
    model: Model,
    data: Data,
    training: Training,
    optimizer: Optimizer | None = None,
    *,
    decoding: Mapping[str, Mapping[str, Any]] | None = None,
    hardware: Hardware | None = None,
    config_text: str = "",
) -> None:
    """Trains into `model_dir`, going on from its newest checkpoint if it has one.

    `decoding` changes the default settings by field. `config_text` is saved as `config.gin`.
    """
    optimizer, hardware, folder = (
        optimizer or Optimizer(),
        hardware or Hardware(),
        absolute(model_dir),
    )
    if not data.task:
        raise UserError(
            "Set MIXTURE_OR_TASK_NAME, as in --gin.MIXTURE_OR_TASK_NAME=lipkey_summary."
        )
    data = dataclasses.replace(data, lengths={**DEFAULT_LENGTHS, **data.lengths})
    by_field = changed_decoding(DEFAULT_DECODING, decoding or {})
    training.check_divides(hardware.mesh().shape["data"])
    data.check_split("train")
    earlier = RunFolder(folder) if checkpoint_steps(folder) else None
    vocabulary = earlier.vocabulary if earlier else model.load_vocabulary()

    data.register(vocabulary)
    from ringkas.jobs.training_tasks import TrainingTasks  # It needs TensorFlow.

    tasks = TrainingTasks(data, vocabulary, training)
    origin = {
        "model": model.initial_checkpoint or [dataclasses.asdict(model.config), model.vocabulary],
        "task": data.task,
        "corpus": tasks.corpus_fingerprint,
        "optimizer": optimizer.name,
    }
    settings = {
        "task": data.task,
        "fields": tasks.fields,
        "translates": tasks.translates,
        "lengths": dict(data.lengths),
        "decoding": by_field,
    }
    if earlier:
        _check_same(earlier, origin)
        run, params = earlier, None
        run.update(**settings)
    else:
        config, params = model.load_weights(vocabulary)
        description = RunDescription(config, vocabulary.description, origin=origin, **settings)
        run = RunFolder.create(folder, description, vocabulary)

    batches = Batches(tasks.examples(), vocabulary, training.batch_size, training.seed)
    steps = training.total_steps(batches.sampler.steps_per_epoch)
    network = hardware.network(run.description.model)
    trainer = Trainer(network, optimizer, training, steps, hardware.mesh())
    if earlier:
        state = TrainState(**run.restore(run.steps()[-1], trainer.abstract_state._asdict()))
        _logger.info("%s is at step %d of %d.", model_dir, state.step, steps)
    else:
        state = trainer.initial_state(params)
    del params
    if config_text:
        write_whole(folder / "config.gin", config_text)
    _logger.info(
        "Training %s for %d steps (%.1f epochs) in %s on a mesh of %s.",
        data.task,
        steps,
        steps / batches.sampler.steps_per_epoch,
        network.dtype,
        " x ".join(f"{size} {axis}" for axis, size in trainer.mesh.shape.items()),
    )
    train_loop(trainer, state, batches, run, tasks.evaluation(run, hardware))
    _logger.info("Done. `ringkas predict %s` uses checkpoint_%d.", model_dir, run.best_step())


def _check_same(run: RunFolder, origin: Mapping[str, Any]) -> None:
    for name, value in origin.items():
        if (before := run.description.origin[name]) != value:
            change = "" if name == "corpus" else f" ({before}, not {value})"
            raise UserError(
                f"{run.path} holds a run with another {name}{change}. To go on with it, change "
                "that back. To start afresh, choose another MODEL_DIR; INITIAL_CHECKPOINT_PATH can "
                "name this run."
            )
