"""`TrainingPlan`: settles all that a job's settings leave open, before anything is written."""

from dataclasses import replace

from etils import epath

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.training_record import TrainingRecord
from ringkas.devices import hosts
from ringkas.devices.memory import device_memory
from ringkas.errors import UserError
from ringkas.jobs import restart
from ringkas.jobs.job import Job
from ringkas.jobs.new_run import NewRun
from ringkas.jobs.prepared_tasks import prepare_tasks
from ringkas.models.network import Params
from ringkas.settings import Restart
from ringkas.spec.model import DEFAULT_LENGTHS, ModelSpec
from ringkas.train.batches import Batches
from ringkas.train.microbatches import fewest_microbatches
from ringkas.train.settings import Training
from ringkas.train.shapes import Layout, Shape, choose_shapes
from ringkas.train.step import Trainer


class TrainingPlan:
    """A job with nothing left open, its prepared batches, and the run so far if there is one."""

    def __init__(self, folder: epath.Path, job: Job, dry_run: bool = False) -> None:
        self.folder = folder
        self.earlier = restart.earlier_run(folder)
        training = _counted_from_zero(job, self.earlier)
        restart.check_origin(self.earlier, job)

        self._start = self.earlier or NewRun(job.model, job.data)
        network = self._start.record if isinstance(self._start, RunFolder) else self._start
        self._config, self._tuning = network.config, network.tuning
        self.vocabulary = self._start.vocabulary
        fitted = {"targets": self._start.spec.lengths["targets"]}
        lengths = self._config.fit_lengths({**DEFAULT_LENGTHS, **fitted, **job.data.lengths})
        data = replace(job.data, lengths=lengths)
        restart.check_unused(folder, self.vocabulary)

        with hosts.primary_host_first():
            self.tasks, examples, self.dev = prepare_tasks(
                data, self.vocabulary, training, will_evaluate=not dry_run
            )
        restart.check_origin(self.earlier, job, corpus=self.tasks.corpus_fingerprint)

        microbatches = training.num_microbatches or 1
        layout = Layout.of(job.hardware.mesh(), job.hardware.backend(), microbatches)
        if self._tuning.adapted:
            # Adapters' gradients cost nothing to accumulate, so a CPU can hold fewer activations.
            layout = layout._replace(max_microbatch_tokens=layout.max_microbatch_tokens / 4)
        self._layout = layout
        self._fitted: dict[str, object] = {}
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
            config=self._config,
            tuning=self._tuning,
            origin=job.stored(Restart.REFUSED) | {"corpus": tasks.corpus_fingerprint},
            schedule={
                "steps": self.steps,
                "batch_size": job.training.batch_size,
                "seed": job.training.seed,
                "rates": tasks.rates,
                **self._fitted,
            },
            history=[{"from_step": 1, **job.stored(Restart.RECORDED), **self.order}],
        )

    def initial_weights(self) -> Params:
        """Returns a new run's weights. They may correct the network in `record`."""
        assert isinstance(self._start, NewRun)
        self._config, self._tuning, params = self._start.load_weights()
        return params

    def trainer(self) -> Trainer:
        """Returns the job's trainer, and divides the batches into microbatches that fit it."""
        hardware = self.job.hardware
        trainer = Trainer(
            network=self._config.build(hardware.backend(), hardware.rematerialise),
            optimizer=self.job.optimizer,
            training=self.job.training,
            total_steps=self.steps,
            mesh=hardware.mesh(),
            fully_sharded=hardware.fully_sharded,
            tuning=self._tuning,
        )
        if not self.job.training.num_microbatches:
            self._fit_microbatches(trainer)
        return trainer

    @property
    def microbatches(self) -> int:
        return self.batches.shapes[0].microbatches

    def _fit_microbatches(self, trainer: Trainer) -> None:
        """A restart keeps the run's choice, as another would round differently."""
        job, batches = self.job, self.batches
        memory = min(hosts.on_all_hosts(device_memory()))
        conditions = {
            "devices": job.hardware.describe(),
            "memory_gb": round(memory / 1e9, 1),
            "rematerialise": job.hardware.rematerialise,
            "fully_sharded": job.hardware.fully_sharded,
            "attention": job.hardware.attention,
            "activation_dtype": job.hardware.activation_dtype,
            "batch_size": job.training.batch_size,
            "lengths": dict(job.data.lengths),
        }
        unfitted = batches.shapes

        def shapes_of(count: int) -> list[Shape]:
            if count <= unfitted[0].microbatches:
                return unfitted
            return choose_shapes(batches.sampler, self._layout._replace(microbatches=count))

        before = self.earlier.record.schedule if self.earlier else {}
        if before.get("microbatches_fitted_to") == conditions:
            batches.shapes = shapes_of(before["microbatches"])
        else:
            batches.shapes = list(fewest_microbatches(trainer, shapes_of, memory))
        self._fitted = {"microbatches": self.microbatches, "microbatches_fitted_to": conditions}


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
