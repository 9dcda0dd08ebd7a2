"""The training job: it plans the run, resumes or starts it, and hands it to the loop."""

import logging

from etils import epath

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.devices import hosts
from ringkas.devices.hardware import Hardware
from ringkas.devices.memory import memory_explained, require_memory
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.jobs import restart
from ringkas.jobs.data import Data
from ringkas.jobs.dry_run import show_plan
from ringkas.jobs.job import Job
from ringkas.jobs.memory_advice import memory_advice
from ringkas.jobs.model import Model
from ringkas.jobs.training_plan import TrainingPlan
from ringkas.log_files import join_logs
from ringkas.spec.decoding import Changes
from ringkas.storage_errors import storage_explained
from ringkas.train.logs import logged_dev_scores
from ringkas.train.loop import train_loop
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training
from ringkas.train.step import Trainer, TrainState

_logger = logging.getLogger(__name__)


@storage_explained()
def train(
    model_dir: epath.PathLike,
    model: Model,
    data: Data,
    training: Training,
    optimizer: Optimizer | None = None,
    *,
    decoding: Changes | None = None,
    hardware: Hardware | None = None,
    config_text: str = "",
    dry_run: bool = False,
    exact_memory: bool = False,
) -> None:
    """Trains into `model_dir`, resuming from its newest checkpoint if it has one.

    `decoding` changes the default settings by field. `config_text` is saved as `config.gin`.
    A dry run prints the plan, and neither loads weights nor writes to `model_dir`.
    `exact_memory` makes a dry run that also compiles the step.
    """
    if not data.task:
        raise UserError(
            "Set MIXTURE_OR_TASK_NAME, as in --gin.MIXTURE_OR_TASK_NAME=lipkey_summary."
        )
    hardware = hardware or Hardware()
    job = Job(model, data, training, optimizer or Optimizer(), hardware, decoding or {})
    training.check_divides(hardware.mesh().shape["data"])
    data.check_split("train")
    folder = absolute(model_dir)
    if dry_run or exact_memory:
        print(show_plan(TrainingPlan(folder, job, dry_run=True), exact_memory))
        return
    with restart.lock_folder(folder), memory_explained("Try a smaller model."):
        run = _train(TrainingPlan(folder, job), config_text)
        hosts.barrier()
    best = run.best_step()
    if run.spec.fields:
        _logger.info("Done. `ringkas predict %s` uses checkpoint_%d.", model_dir, best)
    else:  # It has learned none of the fields that `predict` writes.
        _logger.info("Done. The best checkpoint in %s is checkpoint_%d.", model_dir, best)


def _train(plan: TrainingPlan, config_text: str) -> RunFolder:
    params = {} if plan.earlier else plan.initial_weights()
    trainer = plan.trainer()
    with memory_explained(memory_advice(plan.job, trainer, plan.microbatches)):
        require_memory("the model with its optimizer", trainer.state_memory())
        if run := plan.earlier:
            state = _resume(plan, run, trainer, config_text)
        else:
            run = RunFolder.create(plan.folder, plan.spec, plan.record, plan.vocabulary)
            restart.write_config(run, config_text)
            hosts.barrier()
            state = trainer.initial_state(params)
            del params
            run.save_frozen(trainer.frozen)
        _announce(plan)
        evaluation = plan.dev.start(run, plan.vocabulary, plan.job.hardware) if plan.dev else None
        hosts.barrier()
        train_loop(trainer, state, plan.batches, run, evaluation)
    if hosts.is_primary_host():
        join_logs(run.path)
    return run


def _resume(plan: TrainingPlan, run: RunFolder, trainer: Trainer, config_text: str) -> TrainState:
    metric = plan.tasks.best_metric
    return restart.resume(
        run,
        trainer,
        spec=plan.spec,
        planned=plan.record,
        order=plan.order,
        logged_scores=logged_dev_scores(run, metric) if metric else {},
        config_text=config_text,
    )


def _announce(plan: TrainingPlan) -> None:
    _logger.info(
        "Training %s for %d steps (%.1f epochs) in %s.",
        plan.job.data.task,
        plan.steps,
        plan.epochs,
        plan.job.hardware.describe(),
    )
    if not plan.job.training.num_microbatches:
        _logger.info("Chose NUM_MICROBATCHES=%d for these devices.", plan.microbatches)
