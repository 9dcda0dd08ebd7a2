"""The training job: it plans the run, resumes or starts it, and hands it to the loop."""

import logging
from dataclasses import replace

import jax
from etils import epath

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.training_record import TrainingRecord
from ringkas.devices import hosts
from ringkas.devices.hardware import Hardware
from ringkas.devices.memory import bytes_per_device, device_memory, memory_explained, needed_memory
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.jobs import restart
from ringkas.jobs.data import Data
from ringkas.jobs.job import Job
from ringkas.jobs.model import Model
from ringkas.jobs.new_run import NewRun
from ringkas.jobs.prepared_tasks import prepare_tasks
from ringkas.jobs.trimming import trimming_advice
from ringkas.log_files import join_logs
from ringkas.models.network import Params
from ringkas.settings import Restart
from ringkas.spec.decoding import Changes
from ringkas.spec.model import DEFAULT_LENGTHS, ModelSpec
from ringkas.storage_errors import storage_explained
from ringkas.train.batches import Batches
from ringkas.train.logs import logged_dev_scores
from ringkas.train.loop import train_loop
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import LESS_MEMORY, Training
from ringkas.train.shapes import Layout
from ringkas.train.step import Trainer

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
) -> None:
    """Trains into `model_dir`, resuming from its newest checkpoint if it has one.

    `decoding` changes the default settings by field. `config_text` is saved as `config.gin`.
    A dry run prints the plan, and neither loads weights nor writes to `model_dir`.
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
    if dry_run:
        print(_show_plan(TrainingPlan(folder, job, dry_run=True)))
        return
    with restart.lock_folder(folder), memory_explained(LESS_MEMORY):
        run = _train(TrainingPlan(folder, job), config_text)
        hosts.barrier()
    best = run.best_step()
    if run.spec.fields:
        _logger.info("Done. `ringkas predict %s` uses checkpoint_%d.", model_dir, best)
    else:  # It has learned none of the fields that `predict` writes.
        _logger.info("Done. The best checkpoint in %s is checkpoint_%d.", model_dir, best)


class TrainingPlan:
    """A job with nothing left open, its prepared batches, and the run so far if there is one."""

    def __init__(self, folder: epath.Path, job: Job, dry_run: bool = False) -> None:
        self.folder = folder
        self.earlier = restart.earlier_run(folder)
        training = _counted_from_zero(job, self.earlier)
        restart.check_origin(self.earlier, job)

        self._start = self.earlier or NewRun(job.model, job.data)
        self._network = self._start.record if isinstance(self._start, RunFolder) else self._start
        self.vocabulary = self._start.vocabulary
        fitted = {"targets": self._start.spec.lengths["targets"]}
        data = replace(job.data, lengths={**DEFAULT_LENGTHS, **fitted, **job.data.lengths})
        self._network.config.check_lengths(data.lengths)
        restart.check_unused(folder, self.vocabulary)

        with hosts.primary_host_first():
            self.tasks, examples, self.dev = prepare_tasks(
                data, self.vocabulary, training, will_evaluate=not dry_run
            )
        restart.check_origin(self.earlier, job, corpus=self.tasks.corpus_fingerprint)

        layout = Layout.of(job.hardware.mesh(), job.hardware.backend(), training.num_microbatches)
        if self._network.tuning.adapted:
            # Adapters' gradients cost nothing to accumulate, so a CPU can hold fewer activations.
            layout = layout._replace(max_microbatch_tokens=layout.max_microbatch_tokens / 4)
        self.batches = Batches(
            examples, self.vocabulary, training.batch_size, training.seed, layout
        )
        self.steps = training.total_steps(self.batches.sampler.steps_per_epoch)
        self.epochs = self.steps / self.batches.sampler.steps_per_epoch
        training = replace(training, steps=self.steps, best_mode=self.tasks.best_mode)
        self.job = replace(job, data=data, training=training)

    @property
    def spec(self) -> ModelSpec:
        data = self.job.data
        return replace(
            self._start.spec,
            task=str(data.task),
            fields=self.tasks.fields,
            translates=self.tasks.translates,
            lengths=dict(data.lengths),
            decoding=self.job.decoding_by_field(),
            marker_in_source=data.marker_in_source,
            held_out_languages=data.held_out(),
        )

    @property
    def order(self) -> dict[str, object]:
        """What decides the order in which the articles come, as the history holds it."""
        drawing = {"mixture rates": self.tasks.rates, "batches": "packed"}
        return self.job.stored(Restart.REORDERS) | drawing

    @property
    def record(self) -> TrainingRecord:
        """The record of a run that has had this job's settings from its first step."""
        job, tasks = self.job, self.tasks
        return TrainingRecord(
            config=self._network.config,
            tuning=self._network.tuning,
            origin=job.stored(Restart.REFUSED) | {"corpus": tasks.corpus_fingerprint},
            schedule={
                "steps": self.steps,
                "batch_size": job.training.batch_size,
                "seed": job.training.seed,
                "rates": tasks.rates,
            },
            history=[{"from_step": 1, **job.stored(Restart.RECORDED), **self.order}],
        )

    def initial_weights(self) -> tuple[TrainingRecord, Params]:
        """Returns the run's record as the loaded weights correct it, and those weights."""
        assert isinstance(self._start, NewRun)
        config, tuning, params = self._start.load_weights()
        return replace(self.record, config=config, tuning=tuning), params

    def trainer(self, record: TrainingRecord) -> Trainer:
        hardware = self.job.hardware
        return Trainer(
            network=record.config.build(hardware.backend(), hardware.rematerialise),
            optimizer=self.job.optimizer,
            training=self.job.training,
            total_steps=self.steps,
            mesh=hardware.mesh(),
            fully_sharded=hardware.fully_sharded,
            tuning=record.tuning,
        )


def _counted_from_zero(job: Job, earlier: RunFolder | None) -> Training:
    """Returns the job's `Training` without any steps that its initial checkpoint has behind it."""
    try:
        pretrained = job.model.open().pretraining_steps if job.model.initial_checkpoint else 0
    except UserError:
        # A run that has begun needs its initial checkpoint only to subtract those steps.
        if not earlier or job.training.steps_include_pretraining:
            raise
        pretrained = 0
    planned_before = earlier.record.schedule["steps"] if earlier else None
    return job.training.after_pretraining(pretrained, planned_before)


def _train(plan: TrainingPlan, config_text: str) -> RunFolder:
    if run := plan.earlier:
        trainer = plan.trainer(run.record)
        metric = plan.tasks.best_metric
        state = restart.resume(
            run,
            trainer,
            spec=plan.spec,
            planned=plan.record,
            order=plan.order,
            logged_scores=logged_dev_scores(run, metric) if metric else {},
            config_text=config_text,
        )
    else:
        record, params = plan.initial_weights()
        run = RunFolder.create(plan.folder, plan.spec, record, plan.vocabulary)
        restart.write_config(run, config_text)
        trainer = plan.trainer(record)
        hosts.barrier()
        state = trainer.initial_state(params)
        del params
        run.save_frozen(trainer.frozen)
    _logger.info(
        "Training %s for %d steps (%.1f epochs) in %s.",
        plan.job.data.task,
        plan.steps,
        plan.epochs,
        plan.job.hardware.describe(),
    )
    evaluation = plan.dev.start(run, plan.vocabulary, plan.job.hardware) if plan.dev else None
    hosts.barrier()
    train_loop(trainer, state, plan.batches, run, evaluation)
    if hosts.is_primary_host():
        join_logs(run.path)
    return run


def _show_plan(plan: TrainingPlan) -> str:
    """Returns what `--dry-run` prints. The memory is the compiler's count for the larger shape."""
    job, vocabulary, sampler = plan.job, plan.vocabulary, plan.batches.sampler
    trainer = plan.trainer(plan.record)
    trained = _count(trainer.abstract_state.params)
    frozen = _count(trainer.abstract_frozen)
    state_bytes = bytes_per_device((trainer.abstract_state, trainer.abstract_frozen))
    needed = max(needed_memory(trainer.compile(shape)) for shape in plan.batches.shapes)
    held = device_memory()
    advice = None
    if not plan.earlier and not job.model.trim_vocabulary:
        advice = trimming_advice(plan.record.config, vocabulary, sampler.tasks)
    task, index = sampler.draws(0)[0, :2]
    source, targets = sampler.tasks[task].pair(index)
    rows = [
        ("task", f"{job.data.task}, {sum(map(len, sampler.tasks)):,} examples"),
        ("evaluated on dev", ", ".join(plan.tasks.evaluated) or "nothing"),
        ("parameters", f"{trained:,} trained, {frozen:,} frozen" if frozen else f"{trained:,}"),
        ("could be smaller", advice),
        ("mesh", job.hardware.describe()),
        ("state per device", f"{state_bytes / 1e9:.2f} GB"),
        ("memory per device", f"{needed / 1e9:.2f} GB of {held / 1e9:.2f} GB"),
        ("too little memory", LESS_MEMORY if needed > held else None),
        ("steps", f"{plan.steps:,} of {job.training.batch_size} articles"),
        ("epochs", f"{plan.epochs:,.2f}"),
        ("goes on from step", str(plan.earlier.steps()[-1] if plan.earlier else 0)),
        ("batch shapes", " or, if too long, ".join(map(str, plan.batches.shapes))),
        # `repr` keeps an article's control characters from the terminal.
        ("a source", repr(vocabulary.decode(source))),
    ]
    for ids in vocabulary.split_targets(list(targets)):
        rows.append(("its target", repr(vocabulary.decode(ids))))
    return "\n".join(f"{name:<19}{value}" for name, value in rows if value)


def _count(params: Params) -> int:
    return sum(array.size for array in jax.tree.leaves(params))
