"""The training job: it plans the run, resumes or starts it, and hands it to the loop."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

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
from ringkas.jobs.model import Model
from ringkas.jobs.new_run import NewRun
from ringkas.jobs.trimming import trimming_advice
from ringkas.models.network import Params
from ringkas.spec.decoding import changed_decoding
from ringkas.spec.model import DEFAULT_DECODING, DEFAULT_LENGTHS
from ringkas.train.batches import Batches
from ringkas.train.loop import train_loop
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import LESS_MEMORY, Training
from ringkas.train.shapes import Layout
from ringkas.train.step import Trainer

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
    folder, hardware = absolute(model_dir), hardware or Hardware()
    training.check_divides(hardware.mesh().shape["data"])
    data.check_split("train")
    settings = training, optimizer or Optimizer(), decoding or {}, hardware
    if dry_run:
        print(_show_plan(TrainingPlan(folder, model, data, *settings)))
        return
    with restart.lock_folder(folder), memory_explained(LESS_MEMORY):
        plan = TrainingPlan(folder, model, data, *settings)
        run = _train(plan, config_text)
        hosts.barrier()
    if run.spec.fields:
        _logger.info("Done. `ringkas predict %s` uses checkpoint_%d.", model_dir, run.best_step())
    else:  # It has learned none of the fields that `predict` writes.
        _logger.info(
            "Done. The best checkpoint in %s is checkpoint_%d.", model_dir, run.best_step()
        )


class TrainingPlan:
    """A job's checked settings, its prepared batches, and the run so far if there is one."""

    def __init__(
        self,
        folder: epath.Path,
        model: Model,
        data: Data,
        training: Training,
        optimizer: Optimizer,
        decoding: Mapping[str, Mapping[str, Any]],
        hardware: Hardware,
    ) -> None:
        self.folder, self.model, self.training = folder, model, training
        self.optimizer, self.hardware = optimizer, hardware
        decoding_by_field = changed_decoding(DEFAULT_DECODING, decoding)
        self.earlier = earlier = restart.earlier_run(folder)
        self.training = training = training.after_pretraining(
            model.open().pretraining_steps if model.initial_checkpoint else 0,
            planned_before=earlier.record.schedule["steps"] if earlier else None,
        )
        origin = {
            "model": model.initial_checkpoint,
            "network": model.config and dataclasses.asdict(model.config),
            "vocabulary": model.vocabulary,
            "task": data.task,
            "optimizer": optimizer.name,
            "MARKER_IN_SOURCE": data.marker_in_source,
            "HOLD_OUT_LANGUAGES": data.held_out(),
            "TRIM_VOCABULARY": model.trim_vocabulary or False,
            "LORA_RANK": model.lora_rank or 0,
            "Model.lora_alpha": model.lora_alpha,
            "FREEZE": model.frozen_groups(),
            "Data.convention": data.convention,
            "Data.stem_rouge": data.stem_rouge,
        }
        restart.check_same(earlier, origin)
        self._new: NewRun | None = None
        if earlier:
            spec, self.vocabulary = earlier.spec, earlier.vocabulary
            config, tuning = earlier.record.config, earlier.record.tuning
        else:
            new = self._new = NewRun(model, data)
            spec, self.vocabulary = new.spec, new.vocabulary
            config, tuning = new.config, new.tuning
        lengths = {**DEFAULT_LENGTHS, "targets": spec.lengths["targets"], **data.lengths}
        self.data = data = dataclasses.replace(data, lengths=lengths)
        config.check_lengths(lengths)
        restart.check_unused(folder, self.vocabulary)

        with hosts.primary_host_first():
            data.register(self.vocabulary)
            from ringkas.jobs.dev_evaluation import DevEvaluation  # Both need TensorFlow.
            from ringkas.jobs.training_tasks import TrainingTasks

            tasks = TrainingTasks(data, self.vocabulary, training)
            self.dev = DevEvaluation(data, tasks, training)
            origin["corpus"] = tasks.corpus_fingerprint
            restart.check_same(earlier, origin)
            examples = tasks.examples()
        layout = Layout.of(hardware.mesh(), hardware.backend(), training.num_microbatches)
        if tuning.adapted:
            # Adapters' gradients cost nothing to accumulate, so a CPU can hold fewer activations.
            layout = layout._replace(max_microbatch_tokens=layout.max_microbatch_tokens / 4)
        self.batches = Batches(
            examples, self.vocabulary, training.batch_size, training.seed, layout
        )
        self.steps = training.total_steps(self.batches.sampler.steps_per_epoch)
        self.epochs = self.steps / self.batches.sampler.steps_per_epoch
        self.spec = dataclasses.replace(
            spec,
            task=str(data.task),
            fields=tasks.fields,
            translates=tasks.translates,
            lengths=dict(data.lengths),
            decoding=decoding_by_field,
            marker_in_source=data.marker_in_source,
            held_out_languages=data.held_out(),
        )
        settings = {
            "from_step": 1,
            "TASK_FEATURE_LENGTHS": self.spec.lengths,
            **_recorded_settings(training, optimizer, hardware, self.dev.best_mode),
            "TRAIN_STEPS": self.steps,
            "BATCH_SIZE": training.batch_size,
            "RANDOM_SEED": training.seed,
            "mixture rates": tasks.rates,
        }
        for field, how in decoding_by_field.items():
            settings |= {f"{field}/Decoding.{name}": value for name, value in vars(how).items()}
        self.record = TrainingRecord(
            config=config,
            tuning=tuning,
            origin=origin,
            schedule={
                "steps": self.steps,
                "batch_size": training.batch_size,
                "seed": training.seed,
                "rates": tasks.rates,
            },
            history=[settings],
        )

    def initial_weights(self) -> tuple[TrainingRecord, Params]:
        """Returns the run's record as the loaded weights correct it, and those weights."""
        assert self._new
        config, tuning, params = self._new.load_weights()
        return dataclasses.replace(self.record, config=config, tuning=tuning), params

    def trainer(self, record: TrainingRecord) -> Trainer:
        hardware, settings = self.hardware, (self.optimizer, self.training, self.steps)
        network = record.config.build(hardware.backend(), hardware.rematerialise)
        mesh = hardware.mesh()
        return Trainer(network, *settings, mesh, hardware.fully_sharded, record.tuning)


def _train(plan: TrainingPlan, config_text: str) -> RunFolder:
    if run := plan.earlier:
        trainer = plan.trainer(run.record)
        scores = plan.dev.logged_scores(run)
        state = restart.resume(run, plan.spec, plan.record, trainer, scores, config_text)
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
        plan.data.task,
        plan.steps,
        plan.epochs,
        plan.hardware.describe(),
    )
    evaluation = plan.dev.start(run, plan.vocabulary, plan.hardware)
    hosts.barrier()
    train_loop(trainer, state, plan.batches, run, evaluation)
    return run


def _show_plan(plan: TrainingPlan) -> str:
    """Returns what `--dry-run` prints. The memory is the compiler's count for the larger shape."""
    trainer, vocabulary = plan.trainer(plan.record), plan.vocabulary
    state, shapes, sampler = trainer.abstract_state, plan.batches.shapes, plan.batches.sampler
    needed, held = max(needed_memory(trainer.compile(x)) for x in shapes), device_memory()
    task, index = sampler.draws(0)[0, :2]
    source, packed = sampler.tasks[task].pair(index)
    targets = vocabulary.split_targets(list(packed))
    trained, frozen = (
        sum(x.size for x in jax.tree.leaves(tree))
        for tree in (state.params, trainer.abstract_frozen)
    )
    advice = None
    if not plan.earlier and not plan.model.trim_vocabulary:
        advice = trimming_advice(plan.record.config, vocabulary, sampler.tasks)
    rows = [
        ("task", f"{plan.data.task}, {sum(map(len, sampler.tasks)):,} examples"),
        ("evaluated on dev", ", ".join(each.name for each in plan.dev.splits) or "nothing"),
        ("parameters", f"{trained:,}" + (f" trained, {frozen:,} frozen" if frozen else "")),
        *([("could be smaller", advice)] if advice else []),
        ("mesh", plan.hardware.describe()),
        ("state per device", f"{bytes_per_device((state, trainer.abstract_frozen)) / 1e9:.2f} GB"),
        ("memory per device", f"{needed / 1e9:.2f} GB of {held / 1e9:.2f} GB"),
        *([("too little memory", LESS_MEMORY)] if needed > held else []),
        ("steps", f"{plan.steps:,} of {plan.training.batch_size} articles"),
        ("epochs", f"{plan.epochs:,.2f}"),
        ("goes on from step", plan.earlier.steps()[-1] if plan.earlier else 0),
        ("batch shapes", " or, if too long, ".join(map(str, shapes))),
        # `repr` keeps an article's control characters from the terminal.
        ("a source", repr(vocabulary.decode(source))),
        *(("its target", repr(vocabulary.decode(ids))) for ids in targets),
    ]
    return "\n".join(f"{name:<19}{value}" for name, value in rows)


def _recorded_settings(
    training: Training, optimizer: Optimizer, hardware: Hardware, best_mode: str
) -> dict[str, Any]:
    """Returns the other settings that decide the weights, or which checkpoint is the best."""
    named = {f"Optimizer.{name}": value for name, value in vars(optimizer).items()}
    return {
        "LEARNING_RATE": named.pop("Optimizer.learning_rate"),
        "DROPOUT_RATE": training.dropout_rate,
        "DTYPE": hardware.dtype,
        "Hardware.activation_dtype": hardware.activation_dtype,
        "batches": "packed",  # A run that lacks this grouped its articles by length.
        "Training.label_smoothing": training.label_smoothing,
        "Training.best_metric": training.best_metric,
        "Training.best_mode": best_mode,
        "Training.keyphrase_metric": training.keyphrase_metric,
        "LOSS_WEIGHTS": dict(training.loss_weights),
    } | named
